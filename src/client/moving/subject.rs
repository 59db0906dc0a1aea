//! The federated objects that a user wants to move, and where their data is.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::leader::NO_LEADER;
use crate::{
    api::{Meta, ObjectKey, data::DataStatus, moves::ObjectName},
    client::{
        Session, host, requests,
        selection::{Selection, find, not_found},
    },
    cluster::{
        Cluster,
        waiting::{until, until_some},
    },
    plan::preview::{Planned, Snapshot, Usages},
};

/// For a status that describes the last edit.
const PATIENCE: Duration = Duration::from_secs(30);

/// What is to move.
pub struct Subject {
    /// The application, if the objects are all of one.
    pub(super) app: Option<ObjectKey>,
    pub(super) objects: Vec<Chosen>,
}

/// One federated object.
pub(super) struct Chosen {
    pub name: ObjectName,
    /// Its federated kind.
    pub kind: String,
    pub metadata: Meta,
    /// Empty unless it is a workload with claims.
    pub data: DataStatus,
    /// The members that have its namespace, as far as the user may know.
    reach: Option<BTreeSet<String>>,
}

impl Subject {
    pub fn of<'a>(plans: impl IntoIterator<Item = &'a Planned<'a>>) -> Self {
        let chosen = |planned: &Planned| Chosen {
            name: ObjectName::of(planned),
            kind: planned.kind.federated.kind.to_string(),
            metadata: planned.object.metadata.clone(),
            data: planned
                .plan
                .data
                .as_ref()
                .map(|data| data.status.clone())
                .unwrap_or_default(),
            reach: Some(reach_of(planned)),
        };
        Self {
            app: None,
            objects: plans.into_iter().map(chosen).collect(),
        }
    }

    /// Plans the objects afresh, so that an edit or a policy that the controller has yet to hear of counts too.
    pub(super) fn planned(selection: &Selection, snapshot: &Snapshot) -> Result<Self> {
        let plans = snapshot.plans(&Usages::default());
        if let Some((kind, key)) = selection.object() {
            find(snapshot, &plans, kind, &key)?;
        }
        let chosen = plans.iter().filter(|planned| {
            selection.has_kind(planned.kind)
                && selection.has(planned.kind, &planned.object.metadata)
        });
        Ok(Self {
            app: app_of(selection),
            ..Self::of(chosen)
        })
    }

    /// For a tenant, who cannot plan: it goes by what the controller has said.
    pub(super) async fn reported(
        session: &Session,
        host: &Cluster,
        selection: &Selection,
        visible: &Snapshot,
    ) -> Result<Self> {
        ensure!(
            selection.app.is_none() || selection.namespace.is_some(),
            "the application has objects outside its namespace, so only an administrator may move it"
        );
        let look = || async {
            let kinds = selection.kinds_in(visible);
            let namespace = visible.namespace.as_deref();
            let mut objects = Vec::new();
            for collection in host::collections(host, kinds, namespace, None).await? {
                if let Some(error) = collection.unlisted {
                    return Err(error.into());
                }
                for (key, object) in collection.objects {
                    if !selection.has(&collection.kind, &object.metadata) {
                        continue;
                    }
                    let data = object.status.data.as_deref().cloned();
                    if data.is_some() && object.propagation().is_none() {
                        return Ok(None);
                    }
                    let name = ObjectName {
                        kind: collection.kind.name(),
                        namespace: key.namespace,
                        name: key.name,
                    };
                    objects.push(Chosen {
                        name,
                        kind: collection.kind.federated.kind.to_string(),
                        metadata: object.metadata,
                        data: data.unwrap_or_default(),
                        reach: None,
                    });
                }
            }
            Ok(Some(objects))
        };
        let patience = session.timeout_or(PATIENCE);
        let mut objects = until_some(patience, look).await?.context(NO_LEADER)?;
        if !session.options.dry_run && ask_the_leader(host, visible, &objects, patience).await? {
            objects = until_some(patience, look).await?.context(NO_LEADER)?;
        }
        if let Some((kind, key)) = selection.object() {
            ensure!(!objects.is_empty(), not_found(kind, &key));
        }
        Ok(Self {
            app: app_of(selection),
            objects,
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ObjectName> {
        self.objects.iter().map(|object| &object.name)
    }

    /// The one namespace that has all of it, if there is one.
    pub(super) fn namespace(&self) -> Option<&str> {
        let namespaces = Vec::from_iter(self.namespaces());
        match namespaces[..] {
            [only] if !only.is_empty() => Some(only),
            _ => None,
        }
    }

    /// Whether a move takes it to or from a member that its namespace is not placed in, which no tenant's Move may.
    pub(super) fn leaves_its_namespace(&self, to: &str) -> bool {
        self.objects.iter().any(|object| {
            let reach = object.reach.as_ref();
            reach.is_some_and(|reach| !reach.contains(to) || !object.data.members.is_subset(reach))
        })
    }

    /// A cluster-scoped object adds the empty one.
    pub(super) fn namespaces(&self) -> BTreeSet<&str> {
        let of_app = self.app.iter().map(|app| app.namespace.as_str());
        let of_objects = self.names().map(|name| name.namespace.as_str());
        of_app.chain(of_objects).collect()
    }

    /// The member in which it waits for the data that lies in `from`, or anywhere.
    pub(super) fn awaited_in(&self, from: Option<&str>) -> Result<Option<&str>> {
        let all = self.objects.iter().map(|object| &object.data);
        let concerned = all.filter(|data| from.is_none_or(|from| data.members.contains(from)));
        let waiting = concerned.flat_map(|data| &data.waiting);
        let members: BTreeSet<_> = waiting.map(String::as_str).collect();
        if members.len() > 1 {
            bail!(
                "data is awaited in {}, and goes to one member at a time; choose it with --to",
                Vec::from_iter(members).join(", ")
            );
        }
        Ok(members.into_iter().next())
    }
}

/// Waits until a leader stands behind the statuses beside these objects. Says no if the user may annotate none.
async fn ask_the_leader(
    host: &Cluster,
    visible: &Snapshot,
    objects: &[Chosen],
    patience: Duration,
) -> Result<bool> {
    for Chosen { name, .. } in objects {
        let mut kinds = visible.collections.iter().map(|listed| &listed.kind);
        let Some(kind) = kinds.find(|kind| kind.name() == name.kind) else {
            continue;
        };
        let api = host.api(&kind.federated, name.namespace.as_str());
        let sent = match requests::ask_the_leader(&api, &name.name).await {
            Err(error) if error.is_forbidden() => continue,
            sent => sent?,
        };
        let is_answered = until(patience, || async { Ok(sent.is_answered().await?) });
        ensure!(is_answered.await?, NO_LEADER);
        return Ok(true);
    }
    Ok(false)
}

fn reach_of(planned: &Planned) -> BTreeSet<String> {
    let name = &planned.object.metadata.namespace;
    let all = planned.snapshot.namespaces();
    let namespace = all.and_then(|all| all.objects.get(&ObjectKey::new(name, name)));
    let entries = namespace
        .into_iter()
        .flat_map(|namespace| namespace.status.clusters.iter());
    let placed = entries.filter(|entry| entry.is_ok());
    placed.map(|entry| entry.name.clone()).collect()
}

fn app_of(selection: &Selection) -> Option<ObjectKey> {
    let app = &selection.app.as_ref()?.app;
    Some(ObjectKey::new(&app.namespace, &app.name))
}
