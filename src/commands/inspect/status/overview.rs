//! The whole federation at a glance.

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Report,
    delayed::Delayed,
    objects::{Objects, Summary},
    yes_or_no,
};
use crate::{
    api::{
        Labels, Object, Resource,
        condition::Condition,
        dns::{DnsEndpoint, Source},
        kinds,
        member::Member,
        names, or_default,
    },
    cluster::{Api, Cluster, Ignored},
    commands::{
        Session, Ui,
        inspect::{
            host::leader,
            members::MemberFlags,
            selection::Selection,
            table::{Table, heading, paragraph},
        },
    },
    plan::{preview::Snapshot, status::paused},
};

/// Beyond this, the table of what needs attention is cut short.
const MOST_ROWS: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    controller: Controller,
    members: Vec<MemberRow>,
    types: Vec<TypeRow>,
    objects: usize,
    ready_objects: usize,
    attention: Vec<Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    delayed_deletions: Vec<Delayed>,
    dns: Vec<DnsRow>,
    #[serde(skip)]
    knows_members: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Controller {
    /// `None` if the lock cannot be read.
    leading: Option<bool>,
    holder: String,
    renew_time: Option<Timestamp>,
}

#[derive(Serialize)]
struct MemberRow {
    name: String,
    ready: bool,
    version: String,
    region: String,
    labels: Labels,
    /// Why it is not ready, and whether it is paused or drained.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct TypeRow {
    name: String,
    enabled: bool,
}

#[derive(Serialize)]
struct DnsRow {
    name: String,
    r#type: String,
    targets: Vec<String>,
    namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditions {
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

pub async fn read(
    session: &Session,
    host: &Cluster,
    flags: &MemberFlags,
    snapshot: &Snapshot,
    selection: &Selection,
    Objects {
        objects, delayed, ..
    }: Objects,
) -> Result<Overview> {
    let (ui, namespace) = (&session.ui, snapshot.namespace.as_deref());
    let chosen = |kind: &Resource| {
        let api = host.api(kind, namespace);
        if let Some(selector) = &selection.selector {
            api.labelled(selector)
        } else {
            api
        }
    };
    let rules = [
        kinds::PREFERENCE,
        kinds::PROPAGATED_POLICY,
        kinds::OVERRIDE_POLICY,
        kinds::CLUSTER_PROPAGATED_POLICY,
        kinds::CLUSTER_OVERRIDE_POLICY,
        kinds::ROLLOUT_POLICY,
        kinds::CLUSTER_ROLLOUT_POLICY,
    ];
    let others = rules
        .into_iter()
        .chain(Source::ALL.map(Source::record_kind));
    let others = others
        .filter(|kind| kind.namespaced || namespace.is_none())
        .map(|kind| failing(ui, chosen(&kind)));
    let (controller, others, dns) = futures::join!(
        controller(ui, host, snapshot),
        join_all(others),
        dns_names(ui, chosen(&kinds::DNS_ENDPOINT))
    );
    let mut members: Vec<_> = snapshot
        .members
        .iter()
        .map(|member| MemberRow::of(member))
        .collect();
    // Without a controller, what the host says of the members may be long out of date.
    if controller.leading == Some(false) {
        let links = flags.connect(session, host, snapshot).await?.links;
        let versions = join_all(
            links
                .iter()
                .map(|link| link.call(async |member| member.version().await)),
        )
        .await;
        for ((row, member), version) in members.iter_mut().zip(&snapshot.members).zip(versions) {
            (row.ready, row.notes) = (version.is_ok(), holds_on(member));
            match version {
                Ok(version) => row.version = version,
                Err(error) => row.notes.insert(0, error.cause.to_string()),
            }
        }
    }
    let types = snapshot.collections.iter().map(|it| TypeRow {
        name: it.kind.name(),
        enabled: it.kind.enabled,
    });
    Ok(Overview {
        knows_members: !snapshot.is_hidden,
        controller,
        members,
        types: types.collect(),
        objects: objects.len(),
        delayed_deletions: delayed,
        ready_objects: objects.iter().filter(|object| object.ready).count(),
        attention: objects
            .into_iter()
            .filter(Summary::needs_attention)
            .chain(others.into_iter().flatten())
            .collect(),
        dns,
    })
}

async fn controller(ui: &Ui, host: &Cluster, snapshot: &Snapshot) -> Controller {
    match leader(host, snapshot).await {
        Ok(record) => {
            let leading = record.is_held_at(Timestamp::now());
            Controller {
                leading: Some(leading),
                holder: record.holder_identity,
                renew_time: record.renew_time,
            }
        }
        Err(_) if snapshot.is_hidden => Controller::default(),
        Err(error) => {
            ui.warn(error);
            Controller::default()
        }
    }
}

/// The policies, preferences or DNS records that have a condition that does not hold.
async fn failing(ui: &Ui, api: Api) -> Vec<Summary> {
    let objects: Vec<Object<Ignored, Conditions>> = api
        .list_served()
        .await
        .inspect_err(|error| ui.warn(error))
        .unwrap_or_default();
    let summary = |object: &Object<Ignored, Conditions>| {
        let failed = object
            .status
            .as_ref()?
            .conditions
            .iter()
            .find(|condition| !condition.holds())?;
        Some(Summary::new(&object.kind, &object.metadata, failed))
    };
    objects.iter().filter_map(summary).collect()
}

async fn dns_names(ui: &Ui, api: Api) -> Vec<DnsRow> {
    let all: Vec<DnsEndpoint> = api
        .list_served()
        .await
        .inspect_err(|error| ui.warn(error))
        .unwrap_or_default();
    let rows = all
        .into_iter()
        .flat_map(|DnsEndpoint { metadata, spec, .. }| {
            spec.endpoints.into_iter().map(move |it| DnsRow {
                name: it.dns_name,
                r#type: it.record_type,
                targets: it.targets,
                namespace: metadata.namespace.clone(),
            })
        });
    rows.collect()
}

/// What an operator has done to the member.
fn holds_on(member: &Member) -> Vec<String> {
    let drained = member
        .metadata
        .flag(names::UNSCHEDULABLE)
        .then(|| "it is drained".to_owned());
    member
        .metadata
        .paused()
        .map(|reason| paused("it", reason))
        .into_iter()
        .chain(drained)
        .chain(
            member
                .metadata
                .flag(names::CORDONED)
                .then(|| "it is cordoned".to_owned()),
        )
        .collect()
}

impl MemberRow {
    fn of(member: &Member) -> Self {
        let status = member.status.clone().unwrap_or_default();
        let cause = member
            .readiness()
            .or(status.conditions.first())
            .map_or("it has not been probed yet", |it| &it.message);
        Self {
            name: member.metadata.name.clone(),
            ready: member.is_ready(),
            notes: (!member.is_ready())
                .then(|| cause.to_owned())
                .into_iter()
                .chain(holds_on(member))
                .collect(),
            version: status.kubernetes_version,
            region: status.region,
            labels: member.metadata.labels.clone(),
        }
    }
}

impl Report for Overview {
    fn print_tables(&self, ui: &Ui) -> Result<()> {
        paragraph(ui, &match self.controller.leading {
            Some(true) => format!("Controller: {} is leading", self.controller.holder),
            Some(false) => "Controller: none is leading, so nothing propagates, and what follows about objects may be out of date".into(),
            None => "Controller: unknown".into(),
        })?;
        let enabled: Vec<_> = self
            .types
            .iter()
            .filter(|kind| kind.enabled)
            .map(|kind| kind.name.as_str())
            .collect();
        paragraph(
            ui,
            &format!(
                "Enabled types: {}",
                if enabled.is_empty() {
                    "none".into()
                } else {
                    enabled.join(", ")
                }
            ),
        )?;
        paragraph(
            ui,
            &format!(
                "Federated objects: {} of {} ready",
                self.ready_objects, self.objects
            ),
        )?;
        if self.knows_members {
            self.print_members(ui)?;
        }
        if !self.dns.is_empty() {
            heading(ui, "DNS")?;
            let mut table = Table::new(["NAME", "TYPE", "TARGETS"]);
            self.dns
                .iter()
                .for_each(|row| table.row([&row.name, &row.r#type, &row.targets.join(", ")]));
            table.print(ui)?;
        }
        self.print_attention(ui)
    }
}

impl Overview {
    fn print_members(&self, ui: &Ui) -> Result<()> {
        heading(ui, "Members")?;
        if self.members.is_empty() {
            return ui.result("None; `kubefedctl join NAME` adds one.");
        }
        let mut table = Table::new(["NAME", "READY", "VERSION", "REGION", "LABELS"]);
        for it in &self.members {
            let labels: Vec<_> = it
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            table.row([
                &it.name,
                yes_or_no(it.ready),
                &it.version,
                &it.region,
                &labels.join(" "),
            ]);
        }
        table.print(ui)?;
        let noted = self
            .members
            .iter()
            .filter(|member| !member.notes.is_empty());
        noted.into_iter().try_for_each(|member| {
            paragraph(ui, &format!("{}: {}", member.name, member.notes.join("; ")))
        })
    }

    fn print_attention(&self, ui: &Ui) -> Result<()> {
        if self.attention.is_empty() {
            return ui.result("\nNo object needs attention.");
        }
        heading(ui, "Needs attention")?;
        let mut table = Table::new(["KIND", "OBJECT", "CAUSE"]);
        self.attention
            .iter()
            .take(MOST_ROWS)
            .for_each(|it| table.row([&it.kind, &it.key().to_string(), it.cause()]));
        table.print(ui)?;
        match self.attention.len().saturating_sub(MOST_ROWS) {
            0 => Ok(()),
            more => paragraph(
                ui,
                &format!("And {more} more; narrow with -n, -l or a TYPE, or see all with -o json."),
            ),
        }
    }
}
