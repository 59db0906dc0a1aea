//! The whole federation at a glance.

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Report,
    delayed::Delayed,
    objects::{Objects, Summary},
    troubles::{self, Outage},
    yes_or_no,
};
use crate::{
    api::{
        Labels, Object, Resource, clock,
        condition::Condition,
        dns::{DnsEndpoint, Source},
        kinds,
        member::Member,
        names, or_default,
    },
    client::{Session, host::leader, members::MemberContexts, selection::Selection},
    cluster::{Api, Cluster, Ignored},
    commands::{
        Ui,
        table::{Table, heading, paragraph},
    },
    plan::{Pause, preview::Snapshot},
};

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
    /// What could not be listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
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
#[serde(rename_all = "camelCase")]
struct MemberRow {
    name: String,
    ready: bool,
    version: String,
    region: String,
    labels: Labels,
    /// Why it is not ready, and whether it is paused or drained.
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    down_since: Option<Timestamp>,
    /// That its credentials are running out.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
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
    flags: &MemberContexts,
    snapshot: &Snapshot,
    selection: &Selection,
    Objects {
        objects,
        delayed,
        unlisted,
        forbidden,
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
        .map(async |kind| failing(ui, chosen(&kind)).await.ok_or(kind.to_string()));
    let (controller, others, dns) = futures::join!(
        controller(ui, host, snapshot),
        join_all(others),
        dns_names(ui, chosen(&kinds::DNS_ENDPOINT))
    );
    let unlisted = unlisted
        .iter()
        .filter_map(|it| it.split(' ').next())
        .map(str::to_owned);
    let unread = unlisted
        .chain(forbidden)
        .chain(others.iter().filter_map(|it| it.clone().err()))
        .collect();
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
            (row.ready, row.notes, row.down_since) = (version.is_ok(), holds_on(member), None);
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
        unread,
        controller,
        members,
        types: types.collect(),
        objects: objects.len(),
        delayed_deletions: delayed,
        ready_objects: objects.iter().filter(|object| object.ready).count(),
        attention: objects
            .into_iter()
            .filter(Summary::needs_attention)
            .chain(others.into_iter().flatten().flatten())
            .collect(),
        dns,
    })
}

async fn controller(ui: &Ui, host: &Cluster, snapshot: &Snapshot) -> Controller {
    match leader(host, snapshot).await {
        Ok(record) => {
            let leading = record.is_held_at(clock::now())
                && !record.holder_identity.starts_with(names::RESTORE_HOLDER);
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

/// The policies, preferences or DNS records that have a condition that does not hold; `None` if they cannot be listed.
async fn failing(ui: &Ui, api: Api) -> Option<Vec<Summary>> {
    let objects: Vec<Object<Ignored, Conditions>> = api
        .list_served()
        .await
        .inspect_err(|error| ui.warn(error))
        .ok()?;
    let summary = |object: &Object<Ignored, Conditions>| {
        let failed = object
            .status
            .as_ref()?
            .conditions
            .iter()
            .find(|condition| !condition.holds())?;
        Some(Summary::new(&object.kind, &object.metadata, failed))
    };
    Some(objects.iter().filter_map(summary).collect())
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
    Pause::of_member(&member.metadata)
        .map(|pause| pause.said_of("it"))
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
            down_since: member
                .readiness()
                .or(status.conditions.first())
                .and_then(|it| it.last_transition_time)
                .filter(|_| !member.is_ready()),
            warning: status
                .credentials
                .and_then(|it| it.warning(&member.metadata.name, clock::now())),
            version: status.kubernetes_version,
            region: status.region,
            labels: member.metadata.labels.clone(),
        }
    }
}

impl Report for Overview {
    fn print_tables(&self, ui: &Ui) -> Result<()> {
        if self.controller.holder.starts_with(names::RESTORE_HOLDER) {
            paragraph(
                ui,
                "A restore holds the controller; `kubefedctl restore --finish` lets it go.",
            )?;
        }
        if self.controller.leading == Some(false) {
            paragraph(
                ui,
                "Controller: none is leading, so nothing propagates, and what follows about objects may be out of date",
            )?;
        }
        for member in self.members.iter().filter(|it| it.ready) {
            if let Some(warning) = &member.warning {
                paragraph(ui, &format!("Member {}: {warning}", member.name))?;
            }
        }
        let down = self.members.iter().filter(|it| !it.ready);
        let outages = down.map(|it| Outage {
            member: &it.name,
            since: it.down_since,
            cause: it.notes.first().map_or("", String::as_str),
        });
        troubles::print(
            ui,
            &outages.collect::<Vec<_>>(),
            &self.attention,
            &self.unread,
        )?;
        ui.result("")?;
        match self.controller.leading {
            Some(true) => paragraph(
                ui,
                &format!("Controller: {} is leading", self.controller.holder),
            )?,
            Some(false) => {}
            None => paragraph(ui, "Controller: unknown")?,
        }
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
        Ok(())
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
        for member in &self.members {
            // Why it is down has been said.
            let notes = &member.notes[usize::from(!member.ready)..];
            if !notes.is_empty() {
                paragraph(ui, &format!("{}: {}", member.name, notes.join("; ")))?;
            }
        }
        Ok(())
    }
}
