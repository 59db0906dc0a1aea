//! Putting one object of a backup into a host.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::file::Role;
use crate::{
    api::{Meta, Resource, decode, kinds, names},
    client::install::part::Outcome,
    cluster::{Api, Cluster, Ignored, retry_on_conflict},
};

/// Like a status, these say where data is now.
const WHEREABOUTS_OF_DATA: [&str; 3] = [names::MOVED, names::MOVING, names::MOVE_RECORD];

/// Whose credentials, decisions and records count, where both have some.
#[derive(Clone, Copy, PartialEq)]
pub enum Newer {
    Host,
    /// It comes from a host that has taken over from this one.
    Backup,
}

pub struct Restorer<'a> {
    host: &'a Cluster,
    newer: Newer,
    is_dry: bool,
    /// The UIDs in the host, by those in the backup.
    uids: RefCell<HashMap<String, String>>,
    pub outcomes: RefCell<BTreeMap<String, usize>>,
}

impl<'a> Restorer<'a> {
    pub fn new(host: &'a Cluster, newer: Newer, is_dry: bool) -> Self {
        Self {
            host,
            newer,
            is_dry,
            uids: RefCell::default(),
            outcomes: RefCell::default(),
        }
    }

    pub async fn put_back(&self, role: Role, resource: &Resource, saved: Value) -> Result<()> {
        let metadata: Meta = decode(&saved["metadata"])?;
        let api = self.host.api(resource, metadata.namespace.as_str());
        let attempt = async || self.attempt(&api, role, resource, &metadata, &saved).await;
        let outcome = retry_on_conflict(attempt)
            .await
            .with_context(|| format!("cannot restore the {} {}", resource.kind, metadata.key()))?;
        *self
            .outcomes
            .borrow_mut()
            .entry(outcome.to_string())
            .or_default() += 1;
        Ok(())
    }

    async fn attempt(
        &self,
        api: &Api,
        role: Role,
        resource: &Resource,
        metadata: &Meta,
        saved: &Value,
    ) -> Result<Outcome> {
        let Some(wanted) = self.as_new(role, resource, metadata, saved) else {
            return Ok(Outcome::Unchanged);
        };
        let found: Option<Value> = api.get(&metadata.name).await?;
        // Without the pause or the orphaning that it may have got since the backup, its copies would go with it.
        ensure!(
            found
                .as_ref()
                .is_none_or(|it| it["metadata"]["deletionTimestamp"].is_null()),
            "it is being deleted, which cannot be taken back; run this again once it is gone. A federated object goes at once, and leaves its copies, if you remove its finalizers"
        );
        let merge = |found| (over(role, self.newer, &found, &wanted), found);
        let (outcome, stored): (_, Value) = match found.map(merge) {
            None if self.is_dry => return Ok(Outcome::Created),
            None => (Outcome::Created, api.create(&wanted).await?),
            Some((merged, found)) if merged == found => (Outcome::Unchanged, found),
            Some((_, found)) if self.is_dry => (Outcome::Configured, found),
            Some((merged, _)) => (
                Outcome::Configured,
                api.replace(&metadata.name, &merged).await?,
            ),
        };
        let now: Meta = decode(&stored["metadata"])?;
        // The status holds decisions.
        let has_decisions = matches!(role, Role::Member | Role::Object | Role::Record)
            && saved["status"].is_object();
        let takes_status = stored["status"].is_null() || self.newer == Newer::Backup;
        if has_decisions && takes_status && !self.is_dry {
            let mut status = saved["status"].clone();
            if let Some(observed) = status.get_mut("observedGeneration") {
                *observed = (now.generation - i64::from(*observed != metadata.generation)).into();
            }
            api.clone()
                .metadata_only()
                .replace_status::<Ignored>(resource, &now, &status)
                .await?;
        }
        if role == Role::Object {
            self.uids.borrow_mut().insert(metadata.uid.clone(), now.uid);
        }
        Ok(outcome)
    }

    /// Without what the old host gave it. `None` for a record of something that is not in the backup.
    fn as_new(
        &self,
        role: Role,
        resource: &Resource,
        metadata: &Meta,
        saved: &Value,
    ) -> Option<Value> {
        // An owner that does not exist would have the object collected at once.
        let mut owners = metadata.owner_references.clone();
        owners.retain_mut(|owner| {
            self.uids
                .borrow()
                .get(&owner.uid)
                .map(|uid| owner.uid.clone_from(uid))
                .is_some()
        });
        if role == Role::Record && owners.len() < metadata.owner_references.len() && !self.is_dry {
            return None;
        }
        let Meta {
            labels,
            annotations,
            finalizers,
            ..
        } = metadata.clone();
        let mut wanted = saved.clone();
        wanted["metadata"] = json!(Meta {
            labels,
            annotations,
            finalizers,
            owner_references: owners,
            ..Meta::named(&metadata.namespace, &metadata.name)
        });
        json_patch::merge(&mut wanted, &json!({"status": null}));
        if resource.is(&kinds::SERVICE) {
            json_patch::merge(
                &mut wanted,
                &json!({"spec": {"clusterIP": null, "clusterIPs": null, "ipFamilies": null}}),
            );
        }
        Some(wanted)
    }
}

/// What an object that the host has becomes.
fn over(role: Role, newer: Newer, found: &Value, wanted: &Value) -> Value {
    let mut merged = found.clone();
    match (role, newer) {
        (Role::Member, Newer::Host) => take(&mut merged, wanted, "/metadata", "labels"),
        (Role::Setting | Role::Object, Newer::Host) => {
            take_content(&mut merged, wanted);
            keep_whereabouts_of_data(&mut merged, found);
        }
        (Role::Container | Role::FederatedType | Role::Controller, _) | (_, Newer::Host) => {}
        (_, Newer::Backup) => take_content(&mut merged, wanted),
    }
    merged
}

/// All but the status, and the metadata that the server keeps.
fn take_content(merged: &mut Value, wanted: &Value) {
    let fields = [&*merged, wanted].into_iter().filter_map(Value::as_object);
    let mut fields: Vec<_> = fields.flat_map(|it| it.keys().cloned()).collect();
    fields.retain(|it| it != "metadata" && it != "status");
    for field in fields {
        take(merged, wanted, "", &field);
    }
    take(merged, wanted, "/metadata", "labels");
    take(merged, wanted, "/metadata", "annotations");
}

/// Makes one field as `wanted` has it, or lacks it.
fn take(merged: &mut Value, wanted: &Value, parent: &str, field: &str) {
    let value = wanted.pointer(parent).and_then(|it| it.get(field));
    if let Some(fields) = merged.pointer_mut(parent).and_then(Value::as_object_mut) {
        match value {
            Some(value) => fields.insert(field.to_owned(), value.clone()),
            None => fields.remove(field),
        };
    }
}

fn keep_whereabouts_of_data(merged: &mut Value, found: &Value) {
    let now = &found["metadata"]["annotations"];
    // Without it, a workload that goes back to its saved placement would start on the data that it left there.
    let guard = now.get(names::MOVE_DATA).map(|_| names::MOVE_DATA);
    for name in WHEREABOUTS_OF_DATA.into_iter().chain(guard) {
        if now[name] != merged["metadata"]["annotations"][name] {
            let patch = json!({"metadata": {"annotations": {name: now[name]}}});
            json_patch::merge(merged, &patch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_backup_does_not_change_where_data_is() {
        let object = |annotations| json!({"metadata": {"annotations": annotations}});
        let found = json!({names::MOVE_DATA: "true", names::MOVED: "to b", "note": "new"});
        let saved = json!({names::MOVING: "db", "note": "old"});
        assert_eq!(
            over(Role::Object, Newer::Host, &object(found), &object(saved)),
            object(json!({names::MOVE_DATA: "true", names::MOVED: "to b", "note": "old"}))
        );
    }
}
