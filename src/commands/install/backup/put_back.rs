//! Putting one object of a backup into a host.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::file::Role;
use crate::{
    api::{Meta, Resource, decode, kinds, names},
    cluster::{Api, Cluster, Ignored},
    commands::{conflicts::retry_on_conflict, install::part::Outcome},
};

/// Like a status, these say where data is now.
const NEVER_REPLACED: [&str; 3] = [names::MOVED, names::MOVING, names::MOVE_RECORD];

pub struct Restorer<'a> {
    host: &'a Cluster,
    is_dry: bool,
    /// The UIDs in the host, by those in the backup.
    uids: RefCell<HashMap<String, String>>,
    pub outcomes: RefCell<BTreeMap<String, usize>>,
}

impl<'a> Restorer<'a> {
    pub fn new(host: &'a Cluster, is_dry: bool) -> Self {
        Self {
            host,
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
        let (outcome, stored): (_, Value) = match found.map(|it| (over(role, &it, &wanted), it)) {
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
        // The status holds decisions. One that the host has is newer than the backup's.
        let has_decisions = matches!(role, Role::Member | Role::Object | Role::Record)
            && saved["status"].is_object();
        if has_decisions && stored["status"].is_null() && !self.is_dry {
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
fn over(role: Role, found: &Value, wanted: &Value) -> Value {
    let mut merged = found.clone();
    let mut take = |parent: &str, field: &str| {
        let value = wanted.pointer(parent).and_then(|it| it.get(field));
        if let Some(fields) = merged.pointer_mut(parent).and_then(Value::as_object_mut) {
            match value {
                Some(value) => fields.insert(field.to_owned(), value.clone()),
                None => fields.remove(field),
            };
        }
    };
    match role {
        Role::Member => take("/metadata", "labels"),
        Role::Setting | Role::Object => {
            let fields = [found, wanted]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|it| it.keys());
            fields
                .filter(|it| *it != "metadata" && *it != "status")
                .for_each(|field| take("", field));
            take("/metadata", "labels");
            take("/metadata", "annotations");
            // Without it, a workload that goes back to its saved placement would start on the data that it left there.
            let guard = found["metadata"]["annotations"]
                .get(names::MOVE_DATA)
                .map(|_| names::MOVE_DATA);
            for name in NEVER_REPLACED.into_iter().chain(guard) {
                let (now, then) = (
                    &found["metadata"]["annotations"][name],
                    &wanted["metadata"]["annotations"][name],
                );
                if now != then {
                    json_patch::merge(
                        &mut merged,
                        &json!({"metadata": {"annotations": {name: now}}}),
                    );
                }
            }
        }
        _ => {}
    }
    merged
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
            over(Role::Object, &object(found), &object(saved)),
            object(json!({names::MOVE_DATA: "true", names::MOVED: "to b", "note": "old"}))
        );
    }
}
