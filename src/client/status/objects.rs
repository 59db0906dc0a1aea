//! Whether federated objects are ready, by what the controller wrote in their status.

use anyhow::Result;
use serde::Serialize;

use super::{Report, delayed::Delayed, fraction, in_member, yes_or_no};
use crate::{
    api::{
        Meta, ObjectKey,
        code::Reason,
        condition::{Condition, READY},
        federated::FederatedObject,
    },
    client::{
        Session, host,
        members::Link,
        selection::{Selection, not_found},
    },
    cluster::Cluster,
    commands::{Ui, table::Table},
    plan::{is_synced, preview::Snapshot},
};

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub ready: bool,
    /// Whether a copy has failed, so that waiting is of no use.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The members that are down, if they are all that it waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members_down: Vec<String>,
    /// Empty unless it needs attention.
    pub reason: Reason,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
    #[serde(skip)]
    pub spread: Spread,
}

/// What tells a member's outage from a trouble of the object's own.
#[derive(Clone, Default)]
pub struct Spread {
    /// The members that do not hold what they should.
    pub flagged: Vec<String>,
    /// Whether any other member has a copy.
    pub has_others: bool,
    pub has_pods: bool,
}

#[derive(Serialize)]
pub struct Objects {
    pub objects: Vec<Summary>,
    #[serde(rename = "delayedDeletions", skip_serializing_if = "Vec::is_empty")]
    pub delayed: Vec<Delayed>,
    /// Why some types could not be listed.
    #[serde(skip)]
    pub unlisted: Vec<String>,
    /// The types that the user may not list. They hold up no wait.
    #[serde(skip)]
    pub forbidden: Vec<String>,
}

impl Summary {
    pub fn of(object: &FederatedObject, propagated: bool) -> Self {
        let (metadata, status) = (&object.metadata, &object.status);
        let failing = |reason: Reason, message: &str| Condition::new("", false, reason, message);
        // KubeFed's controller writes no Ready condition, and no message.
        let mut verdict = match object.readiness().or(object.propagation()) {
            _ if !propagated => {
                failing(Reason::TypeDisabled, "propagation of its type is disabled")
            }
            None => failing(
                Reason::Pending,
                "its latest change is waiting for the controller",
            ),
            Some(condition) => match object.propagation().filter(|it| !it.holds()) {
                // It is ready, and a copy that is kept or cannot be reached still deserves a look.
                Some(aside) if condition.holds() => {
                    Condition::new("", true, aside.reason.clone(), &aside.message)
                }
                Some(cause) if condition.reason == Reason::NotPropagated => {
                    failing(cause.reason.clone(), &condition.message)
                }
                Some(_)
                    if condition.reason != Reason::NoEligibleMember && condition.kind == READY =>
                {
                    condition.clone()
                }
                Some(cause) => cause.clone(),
                None => condition.clone(),
            },
        };
        if !verdict.holds() && verdict.message.is_empty() {
            let failed = status.clusters.iter().filter(|entry| !entry.is_ok());
            verdict.message = failed
                .map(|it| format!("{}: {}", it.name, it.status))
                .collect::<Vec<_>>()
                .join("; ");
        }
        if metadata.is_terminating() {
            verdict = failing(
                Reason::Terminating,
                if verdict.holds() {
                    "it is being deleted"
                } else {
                    &verdict.message
                },
            );
        }
        if let Some(decision) = status
            .scheduling
            .as_ref()
            .filter(|it| verdict.holds() && !it.reason.is_none())
        {
            (verdict.reason, verdict.message) = (decision.reason.clone(), decision.message.clone());
        }
        let is_live = propagated && !metadata.is_terminating();
        let stall = object.stall().filter(|_| is_live);
        if let Some(stall) = stall {
            verdict.message.clone_from(&stall.message);
        }
        let down = object
            .awaited_members()
            .filter(|_| is_live)
            .into_iter()
            .flatten();
        let flagged = status.clusters.iter().filter(|it| !it.is_ok());
        Self {
            failed: stall.is_some(),
            members_down: down.map(str::to_owned).collect(),
            replicas: status.replicas,
            ready_replicas: status.ready_replicas,
            spread: Spread {
                flagged: flagged
                    .filter(|_| is_live && object.propagation().is_some())
                    .map(|it| it.name.clone())
                    .collect(),
                has_others: status.clusters.iter().any(|it| it.is_ok()),
                has_pods: status.replicas.is_some() || !status.selector.is_empty(),
            },
            ..Self::new(&object.kind, metadata, &verdict)
        }
    }

    pub fn new(kind: &str, metadata: &Meta, verdict: &Condition) -> Self {
        Self {
            kind: kind.to_owned(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            ready: verdict.holds(),
            reason: verdict.reason.clone(),
            message: verdict.message.clone(),
            ..Self::default()
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.key())
    }

    pub fn needs_attention(&self) -> bool {
        !self.ready || !self.reason.is_none()
    }

    pub fn cause(&self) -> &str {
        if self.message.is_empty() {
            self.reason.as_str()
        } else {
            &self.message
        }
    }
}

/// Where objects are read from, again and again during a wait.
pub struct Source<'a> {
    pub host: &'a Cluster,
    pub snapshot: &'a Snapshot,
    pub selection: &'a Selection,
    /// With a member, each object stands for its copy there.
    pub member: Option<&'a Link>,
    /// The kinds and keys to keep to.
    pub only: Option<&'a std::collections::BTreeSet<(String, ObjectKey)>>,
}

impl Source<'_> {
    pub async fn read(&self) -> Result<Objects> {
        let Self {
            host,
            snapshot,
            selection,
            member,
            only,
        } = *self;
        let kinds = selection.kinds_in(snapshot);
        let collections = host::collections(
            host,
            kinds,
            snapshot.namespace.as_deref(),
            selection.selector.as_deref(),
        )
        .await?;
        let (mut objects, mut delayed, mut unlisted, mut forbidden) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for collection in collections {
            let (kind, propagated) = (&collection.kind, snapshot.propagates(&collection.kind));
            match collection.unlisted {
                Some(cause) if selection.kind.is_some() => return Err(cause.into()),
                Some(cause) if cause.is_forbidden() => {
                    forbidden.extend(propagated.then(|| kind.name()))
                }
                cause => unlisted.extend(
                    cause
                        .filter(|_| propagated)
                        .map(|cause| format!("{} is unknown: {cause}", kind.name())),
                ),
            }
            if let Some((_, key)) = selection
                .object()
                .filter(|(_, key)| !collection.objects.contains_key(key))
            {
                return Err(not_found(kind, &key));
            }
            // In a namespaced control plane, a FederatedNamespace only limits where its contents go.
            let only_limits = |key: &ObjectKey| {
                !is_synced(kind, key, &snapshot.system_namespace)
                    || (kind.is_namespaces() && kind.enabled && !propagated)
            };
            let chosen: Vec<_> = collection
                .objects
                .iter()
                .filter(|(key, object)| selection.has(kind, &object.metadata) && !only_limits(key))
                .map(|(_, object)| object)
                .collect();
            delayed.extend(chosen.iter().flat_map(|object| Delayed::of(object)));
            match member.filter(|_| propagated) {
                Some(link) => {
                    objects.extend(in_member::summaries(snapshot, kind, chosen, link).await)
                }
                None => objects.extend(
                    chosen
                        .into_iter()
                        .map(|object| Summary::of(object, propagated)),
                ),
            }
        }
        delayed.retain(|it: &Delayed| member.is_none_or(|link| link.name == it.cluster));
        if let Some(only) = only {
            objects.retain(|object| only.contains(&(object.kind.clone(), object.key())));
        }
        Ok(Objects {
            objects,
            delayed,
            unlisted,
            forbidden,
        })
    }
}

impl Objects {
    /// A type that could be listed earlier holds up a wait while it is refused, or its objects would pass for ready.
    pub fn after(mut self, earlier: &Self) -> Self {
        let lost = self
            .forbidden
            .extract_if(.., |it| !earlier.forbidden.contains(it));
        self.unlisted
            .extend(lost.map(|it| format!("{it} is unknown: you may no longer list it")));
        self
    }

    pub fn warn_of_gaps(&self, session: &Session) {
        self.unlisted.iter().for_each(|cause| session.warn(cause));
        if !self.forbidden.is_empty() {
            session.warn(format_args!(
                "these types are unknown, since you may not list them: {}",
                self.forbidden.join(", ")
            ));
        }
    }
}

impl Report for Objects {
    fn print_tables(&self, ui: &Ui) -> Result<()> {
        if self.objects.is_empty() {
            ui.note("No federated object is chosen; -A looks in all namespaces.");
            return Ok(());
        }
        let is_mixed = self
            .objects
            .iter()
            .any(|it| it.kind != self.objects[0].kind);
        let mut table = Table::new(["KIND", "NAMESPACE", "NAME", "READY", "REPLICAS", "CAUSE"]);
        for it in &self.objects {
            table.row([
                if is_mixed { it.kind.as_str() } else { "" },
                &it.namespace,
                &it.name,
                yes_or_no(it.ready),
                &fraction(it.ready_replicas, it.replicas),
                it.cause(),
            ]);
        }
        table.print(ui)
    }
}
