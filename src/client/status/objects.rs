//! Whether federated objects are ready, by what the controller wrote in their status.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::Result;
use serde::Serialize;

use super::{
    delayed::Delayed,
    in_member,
    summary::Summary,
    version::{Id, Version},
};
use crate::{
    api::{ObjectKey, application::MovedWithApp, federated::FederatedObject},
    client::{
        Session, host,
        members::Link,
        selection::{Selection, not_found},
    },
    cluster::{self, Cluster},
    plan::{
        is_synced,
        preview::{Collection, Snapshot},
        standby::StandbyState,
    },
};

/// The chosen objects at one moment.
#[derive(Default, Serialize)]
pub struct Objects {
    pub objects: Vec<Summary>,
    #[serde(rename = "delayedDeletions", skip_serializing_if = "Vec::is_empty")]
    pub delayed: Vec<Delayed>,
    /// They are read once, and hold up no wait.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<StandbyState>,
    #[serde(skip)]
    pub unlisted: Vec<Unlisted>,
    /// The types that the user may not list. They hold up no wait.
    #[serde(skip)]
    pub forbidden: Vec<String>,
    /// What the moves of applications have noted on them.
    #[serde(skip)]
    pub moves: Vec<MovedWithApp>,
    /// Only during a wait: all that was listed, whether or not it is propagated.
    #[serde(skip)]
    pub(super) versions: BTreeMap<Id, Version>,
    /// The federated kinds that were listed, and the namespace that was kept to.
    #[serde(skip)]
    listed: (BTreeSet<String>, Option<String>),
}

/// A type whose objects are not known.
pub struct Unlisted {
    pub kind: String,
    /// Absent if the user has lost the right to list it.
    pub error: Option<cluster::Error>,
}

impl fmt::Display for Unlisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            Some(error) => write!(f, "{} is unknown: {error}", self.kind),
            None => write!(f, "{} is unknown: you may no longer list it", self.kind),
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
    pub only: Option<&'a BTreeSet<Id>>,
    pub is_for_a_wait: bool,
}

impl Source<'_> {
    pub async fn read(&self) -> Result<Objects> {
        let Self {
            snapshot,
            selection,
            ..
        } = *self;
        let kinds = selection.kinds_in(snapshot);
        let namespace = snapshot.namespace.as_deref();
        let collections =
            host::collections(self.host, kinds, namespace, selection.selector.as_deref()).await?;
        let mut all = Objects::default();
        all.listed.1.clone_from(&snapshot.namespace);
        for collection in &collections {
            let kind = &collection.kind;
            let is_propagated = snapshot.propagates(kind);
            match collection.unlisted.clone() {
                Some(error) if selection.kind.is_some() => return Err(error.into()),
                Some(error) if is_propagated && error.is_forbidden() => {
                    all.forbidden.push(kind.name())
                }
                Some(error) if is_propagated => all.unlisted.push(Unlisted {
                    kind: kind.name(),
                    error: Some(error),
                }),
                _ => {}
            }
            if let Some((_, key)) = selection.object()
                && !collection.objects.contains_key(&key)
            {
                return Err(not_found(kind, &key));
            }
            if self.is_for_a_wait && collection.unlisted.is_none() {
                let federated = &kind.federated;
                all.listed.0.insert(federated.kind.to_string());
                for (key, object) in &collection.objects {
                    if selection.has(kind, &object.metadata) {
                        let id = (federated.kind.to_string(), key.clone());
                        all.versions.insert(id, Version::of(federated, object));
                    }
                }
            }
            let chosen = self.chosen(collection);
            all.delayed
                .extend(chosen.iter().flat_map(|object| Delayed::of(object)));
            let notes = chosen
                .iter()
                .filter_map(|object| MovedWithApp::on(&object.metadata));
            all.moves.extend(notes);
            let summaries = match self.member {
                Some(link) if is_propagated => {
                    in_member::summaries(link, kind, namespace, chosen).await
                }
                _ => chosen
                    .iter()
                    .map(|object| Summary::of(object, is_propagated))
                    .collect(),
            };
            all.objects.extend(summaries);
        }
        if let Some(link) = self.member {
            all.delayed.retain(|copy| copy.cluster == link.name);
        }
        Ok(all)
    }

    fn chosen<'a>(&self, collection: &'a Collection) -> Vec<&'a FederatedObject> {
        let kind = &collection.kind;
        // In a namespaced control plane, a FederatedNamespace only limits where its contents go.
        if kind.is_namespaces() && kind.enabled && !self.snapshot.propagates(kind) {
            return Vec::new();
        }
        let is_kept = |key: &ObjectKey| {
            self.only
                .is_none_or(|only| only.contains(&(kind.federated.kind.to_string(), key.clone())))
        };
        collection
            .objects
            .iter()
            .filter(|(key, _)| {
                is_kept(key) && is_synced(kind, key, &self.snapshot.system_namespace)
            })
            .map(|(_, object)| object)
            .filter(|object| self.selection.has(kind, &object.metadata))
            .collect()
    }
}

impl Objects {
    /// Whether an object of this kind and key would be among the versions, if there were one.
    pub(super) fn has_listed(&self, kind: &str, key: &ObjectKey) -> bool {
        let (kinds, only) = &self.listed;
        kinds.contains(kind) && only.as_ref().is_none_or(|only| *only == key.namespace)
    }

    /// A type that could be listed earlier holds up a wait while it is refused, or its objects would pass for ready.
    pub(super) fn after(mut self, earlier: &Self) -> Self {
        let lost = self
            .forbidden
            .extract_if(.., |kind| !earlier.forbidden.contains(kind));
        self.unlisted
            .extend(lost.map(|kind| Unlisted { kind, error: None }));
        self
    }

    pub(super) fn warn_of_gaps(&self, session: &Session) {
        for unlisted in &self.unlisted {
            session.warn(unlisted);
        }
        if !self.forbidden.is_empty() {
            let kinds = self.forbidden.join(", ");
            session.warn(format!(
                "these types are unknown, since you may not list them: {kinds}"
            ));
        }
    }
}
