//! The whole federation at a glance.

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, ser::SerializeStruct};

use super::{
    controller_pods,
    delayed::Delayed,
    objects::{Objects, Source},
    summary::Summary,
};
use crate::{
    api::{
        Labels, Meta, Object, Resource, clock,
        condition::Condition,
        dns::{self, DnsEndpoint},
        kinds,
        member::Member,
        names, or_default,
    },
    client::{
        Session,
        host::{self, RULE_KINDS},
        members::MemberContexts,
    },
    cluster::{Api, Cluster, Ignored},
    plan::{ObjectState, Pause, standby::StandbyState},
};

/// The controller, the members, and whatever needs attention.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub controller: Controller,
    pub members: Vec<MemberState>,
    pub types: Vec<TypeState>,
    pub objects: usize,
    pub ready_objects: usize,
    pub attention: Vec<Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delayed_deletions: Vec<Delayed>,
    pub dns: Vec<DnsName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<StandbyState>,
    #[serde(skip)]
    pub knows_members: bool,
    /// The types that could not be listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

/// Who holds the controller's lock.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Controller {
    /// `None` if the lock cannot be read.
    pub leading: Option<bool>,
    pub holder: String,
    pub renew_time: Option<Timestamp>,
    /// Why its Pods do not run, if none leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// How a member is doing, and what an operator has done to it.
pub struct MemberState {
    pub name: String,
    pub version: String,
    pub region: String,
    pub labels: Labels,
    /// Absent if it is ready.
    pub outage: Option<Outage>,
    pub pause: Option<Pause>,
    pub is_drained: bool,
    pub is_cordoned: bool,
    /// That its credentials are running out.
    pub warning: Option<String>,
}

/// Why a member is not ready.
pub struct Outage {
    pub cause: String,
    pub since: Option<Timestamp>,
}

/// A type that has a FederatedTypeConfig.
#[derive(Serialize)]
pub struct TypeState {
    pub name: String,
    pub enabled: bool,
}

/// A name that the controller has published.
#[derive(Serialize)]
pub struct DnsName {
    pub name: String,
    pub r#type: String,
    pub targets: Vec<String>,
    pub namespace: String,
}

/// What kind of attention an object needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    ShortOfReplicas,
    /// Members that are down are all that is wrong with it.
    WaitsForMembers,
    Other,
}

/// The status of any kind that has conditions.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditions {
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

impl Overview {
    pub(super) async fn read(
        session: &Session,
        contexts: &MemberContexts,
        source: &Source<'_>,
        objects: Objects,
    ) -> Result<Self> {
        let snapshot = source.snapshot;
        let other_kinds: Vec<_> = RULE_KINDS
            .into_iter()
            .chain(dns::Source::ALL.map(dns::Source::record_kind))
            .filter(|kind| kind.namespaced || snapshot.namespace.is_none())
            .collect();
        let others = join_all(
            other_kinds
                .iter()
                .map(|kind| failing(session, chosen(source, kind))),
        );
        let (controller, others, dns) = futures::join!(
            Controller::read(session, source),
            others,
            dns_names(session, chosen(source, &kinds::DNS_ENDPOINT))
        );
        let mut members: Vec<_> = snapshot
            .members
            .iter()
            .map(|member| MemberState::of(member))
            .collect();
        // Without a controller, what the host says of the members may be long out of date.
        if controller.leading == Some(false) {
            let links = contexts
                .connect(session, source.host, snapshot)
                .await?
                .links;
            let versions = join_all(links.iter().map(|link| link.call(Cluster::version))).await;
            for (member, version) in members.iter_mut().zip(versions) {
                member.outage = None;
                match version {
                    Ok(version) => member.version = version,
                    Err(error) => {
                        member.outage = Some(Outage {
                            cause: error.cause.to_string(),
                            since: None,
                        })
                    }
                }
            }
        }
        let types = snapshot.collections.iter().map(|collection| TypeState {
            name: collection.kind.name(),
            enabled: collection.kind.enabled,
        });
        let unlisted = objects.unlisted.into_iter().map(|unlisted| unlisted.kind);
        let mut overview = Self {
            controller,
            members,
            types: types.collect(),
            objects: objects.objects.len(),
            ready_objects: objects.objects.iter().filter(|object| object.ready).count(),
            attention: objects
                .objects
                .into_iter()
                .filter(Summary::needs_attention)
                .collect(),
            delayed_deletions: objects.delayed,
            dns,
            standbys: objects.standbys,
            knows_members: !snapshot.is_hidden,
            unread: unlisted.chain(objects.forbidden).collect(),
        };
        for (kind, failing) in other_kinds.iter().zip(others) {
            match failing {
                Some(failing) => overview.attention.extend(failing),
                None => overview.unread.push(kind.to_string()),
            }
        }
        let standbys = overview.standbys.iter();
        for state in standbys.filter(|state| state.needs_attention()) {
            overview.attention.push(Summary::new(
                &kinds::STANDBY_POLICY.kind,
                &Meta::named(&state.namespace, &state.policy),
                ObjectState::not_ready(state.reason.clone(), &state.message),
            ));
        }
        Ok(overview)
    }

    /// A whole copy in a member that is down is no lack while others serve. A share of divided replicas is.
    pub fn trouble_of(&self, object: &Summary) -> Trouble {
        let is_down = |name: &String| {
            self.members
                .iter()
                .any(|member| member.name == *name && member.outage.is_some())
        };
        let others_serve = !object.members_down.is_empty();
        let has_lost_replicas =
            object.has_pods && !others_serve && object.flagged.iter().any(is_down);
        let are_others_well = object.ready || others_serve || !object.has_other_copies;
        if !object.ready && (object.ready_replicas < object.replicas || has_lost_replicas) {
            Trouble::ShortOfReplicas
        } else if are_others_well
            && !object.flagged.is_empty()
            && object.flagged.iter().all(is_down)
        {
            Trouble::WaitsForMembers
        } else {
            Trouble::Other
        }
    }
}

impl Controller {
    async fn read(session: &Session, source: &Source<'_>) -> Self {
        let record = match host::leader(source.host, source.snapshot).await {
            Ok(record) => record,
            Err(error) => {
                if !source.snapshot.is_hidden {
                    session.warn(error);
                }
                return Self::default();
            }
        };
        let is_held = record.is_held_at(clock::now());
        let mut controller = Self {
            leading: None,
            holder: record.holder_identity,
            renew_time: record.renew_time,
            cause: None,
        };
        controller.leading = Some(is_held && !controller.is_held_by_a_restore());
        if !is_held {
            controller.cause =
                controller_pods::trouble(source.host, session.system_namespace()).await;
        }
        controller
    }

    pub fn is_held_by_a_restore(&self) -> bool {
        self.holder.starts_with(names::RESTORE_HOLDER)
    }
}

impl MemberState {
    fn of(member: &Member) -> Self {
        let metadata = &member.metadata;
        let status = member.status.clone().unwrap_or_default();
        let probed = member.readiness().or(status.conditions.first());
        let outage = (!member.is_ready()).then(|| Outage {
            cause: probed
                .map_or("it has not been probed yet", |condition| &condition.message)
                .to_owned(),
            since: probed.and_then(|condition| condition.last_transition_time),
        });
        Self {
            name: metadata.name.clone(),
            version: status.kubernetes_version,
            region: status.region,
            labels: metadata.labels.clone(),
            outage,
            pause: Pause::of_member(metadata),
            is_drained: metadata.flag(names::UNSCHEDULABLE),
            is_cordoned: metadata.flag(names::CORDONED),
            warning: status
                .credentials
                .and_then(|validity| validity.warning(&metadata.name, clock::now())),
        }
    }

    /// What an operator has done to it, in words.
    pub fn restrictions(&self) -> Vec<String> {
        let restrictions = [
            self.pause.as_ref().map(|pause| pause.said_of("it")),
            self.is_drained.then(|| "it is drained".to_owned()),
            self.is_cordoned.then(|| "it is cordoned".to_owned()),
        ];
        restrictions.into_iter().flatten().collect()
    }
}

/// In the form that the manual promises, where `notes` has the outage and the restrictions in words.
impl Serialize for MemberState {
    fn serialize<S: serde::Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        let cause = self.outage.as_ref().map(|outage| outage.cause.clone());
        let notes: Vec<_> = cause.into_iter().chain(self.restrictions()).collect();
        let mut fields = target.serialize_struct("MemberState", 8)?;
        fields.serialize_field("name", &self.name)?;
        fields.serialize_field("ready", &self.outage.is_none())?;
        fields.serialize_field("version", &self.version)?;
        fields.serialize_field("region", &self.region)?;
        fields.serialize_field("labels", &self.labels)?;
        fields.serialize_field("notes", &notes)?;
        if let Some(since) = self.outage.as_ref().and_then(|outage| outage.since) {
            fields.serialize_field("downSince", &since)?;
        }
        if let Some(warning) = &self.warning {
            fields.serialize_field("warning", warning)?;
        }
        fields.end()
    }
}

/// The objects of a kind that are in the chosen namespace and have the chosen labels.
fn chosen(source: &Source, kind: &Resource) -> Api {
    let api = source.host.api(kind, source.snapshot.namespace.as_deref());
    match &source.selection.selector {
        Some(selector) => api.labelled(selector),
        None => api,
    }
}

/// The policies, preferences or DNS records that have a condition that does not hold; `None` if they cannot be listed.
async fn failing(session: &Session, api: Api) -> Option<Vec<Summary>> {
    let listed = api.list_served::<Object<Ignored, Conditions>>().await;
    let objects = listed.inspect_err(|error| session.warn(error)).ok()?;
    let summaries = objects.iter().filter_map(|object| {
        let conditions = &object.status.as_ref()?.conditions;
        let failed = conditions.iter().find(|condition| !condition.holds())?;
        Some(Summary::new(&object.kind, &object.metadata, failed.into()))
    });
    Some(summaries.collect())
}

async fn dns_names(session: &Session, api: Api) -> Vec<DnsName> {
    let listed = api.list_served::<DnsEndpoint>().await;
    let mut names = Vec::new();
    for DnsEndpoint { metadata, spec, .. } in listed
        .inspect_err(|error| session.warn(error))
        .unwrap_or_default()
    {
        names.extend(spec.endpoints.into_iter().map(|endpoint| DnsName {
            name: endpoint.dns_name,
            r#type: endpoint.record_type,
            targets: endpoint.targets,
            namespace: metadata.namespace.clone(),
        }));
    }
    names
}
