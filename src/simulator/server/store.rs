//! What a server holds: objects with versions, generations and finalizers, and a log of their changes.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    discovery::ServedTypes,
    object::{Id, Stored, is_terminating, items},
};
use crate::{
    api::{names, now},
    simulator::node::Disks,
};

/// Every server, by the name of its cluster.
pub type Clusters = BTreeMap<&'static str, Server>;

/// An object before and after one write.
pub type Logged = (Option<Arc<Stored>>, Option<Arc<Stored>>);

/// One API server. Its methods are a user's direct edits; requests go through `answer`.
#[derive(Clone, Default)]
pub struct Server {
    /// What its UIDs start with.
    name: String,
    objects: BTreeMap<Id, Arc<Stored>>,
    logs: BTreeMap<String, Vec<Logged>>,
    version: u64,
    pub(super) types: ServedTypes,
    /// Each with the Secret without which it is void.
    tokens: BTreeMap<String, Id>,
    pub disks: Disks,
    /// The plural of a type whose writes an admission webhook refuses.
    pub refuses_writes_to: Option<&'static str>,
}

impl Server {
    pub fn new(name: &str) -> Self {
        let mut server = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        server.apply(&Id::new("namespaces", "", "kube-system"), &json!({}));
        server
    }

    /// It grows with every change.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn get(&self, id: &Id) -> Option<&Value> {
        self.objects.get(id).map(|object| &***object)
    }

    pub fn stored(&self, id: &Id) -> Option<Arc<Stored>> {
        self.objects.get(id).cloned()
    }

    pub fn list<'a>(&'a self, plural: &'a str) -> impl Iterator<Item = (&'a Id, &'a Value)> {
        self.list_stored(plural).map(|(id, object)| (id, &**object))
    }

    pub fn list_stored<'a>(
        &'a self,
        plural: &'a str,
    ) -> impl Iterator<Item = (&'a Id, &'a Stored)> {
        let from = self.objects.range(Id::new(plural, "", "")..);
        from.take_while(move |(id, _)| id.plural == plural)
            .map(|(id, object)| (id, &**object))
    }

    pub fn all(&self) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter().map(|(id, object)| (id, &***object))
    }

    pub fn ids_where(&self, is_chosen: impl Fn(&Id, &Value) -> bool) -> Vec<Id> {
        let chosen = self.all().filter(|(id, object)| is_chosen(id, object));
        chosen.map(|(id, _)| id.clone()).collect()
    }

    /// The same among the objects of one type.
    pub fn ids_of(&self, plural: &str, is_chosen: impl Fn(&Value) -> bool) -> Vec<Id> {
        let chosen = self.list(plural).filter(|(_, object)| is_chosen(object));
        chosen.map(|(id, _)| id.clone()).collect()
    }

    pub fn log(&self, plural: &str) -> &[Logged] {
        self.logs.get(plural).map_or(&[], Vec::as_slice)
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.tokens.contains_key(token)
    }

    /// Puts a token into a Secret, and accepts it until that is deleted.
    pub fn issue_token(&mut self, secret: &Id) -> String {
        let token = format!("token-{}-{}", self.name, self.version);
        let data = json!({names::TOKEN_KEY: BASE64_STANDARD.encode(&token)});
        self.apply(secret, &json!({"data": data}));
        self.tokens.insert(token.clone(), secret.clone());
        token
    }

    /// Creates the object, or merges into it.
    pub fn apply(&mut self, id: &Id, patch: &Value) {
        let mut object = self.get(id).cloned().unwrap_or(json!({}));
        json_patch::merge(&mut object, patch);
        self.store(id, object);
    }

    /// Changes an object, if it exists.
    pub fn edit(&mut self, id: &Id, change: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.get(id).cloned() {
            change(&mut object);
            self.store(id, object);
        }
    }

    pub fn merge(&mut self, id: &Id, patch: Value) {
        self.edit(id, |object| json_patch::merge(object, &patch));
    }

    pub fn delete(&mut self, id: &Id) {
        self.edit(id, start_deleting);
    }

    /// The object is gone, finalizers or not, and no watch is told.
    pub fn lose(&mut self, id: &Id) -> Option<Value> {
        self.objects.remove(id).map(|object| Value::clone(&object))
    }

    pub(super) fn store(&mut self, id: &Id, mut object: Value) -> Arc<Stored> {
        let old = self.stored(id);
        self.fill_in_metadata(id, &mut object);
        if let Some(unchanged) = old.as_ref().filter(|old| ****old == object) {
            return unchanged.clone();
        }
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let stored = Arc::new(Stored::new(object));
        let has_finalizers = items(&stored["metadata"]["finalizers"]).next().is_some();
        let is_gone = is_terminating(&stored) && !has_finalizers;
        if id.plural == "customresourcedefinitions" {
            self.types.follow(&stored, is_gone);
        }
        let log = self.logs.entry(id.plural.clone()).or_default();
        if is_gone {
            log.push((Some(stored.clone()), None));
            self.objects.remove(id);
            self.collect_garbage(id, &stored["metadata"]["uid"]);
        } else {
            log.push((old, Some(stored.clone())));
            self.objects.insert(id.clone(), stored.clone());
        }
        stored
    }

    fn fill_in_metadata(&self, id: &Id, object: &mut Value) {
        let mut metadata = match self.get(id) {
            Some(old) => {
                let kept = &old["metadata"];
                let is_respecified =
                    old["spec"] != object["spec"] || is_terminating(old) != is_terminating(object);
                let generation = kept["generation"].as_i64().unwrap_or(0);
                json!({
                    "uid": kept["uid"],
                    "creationTimestamp": kept["creationTimestamp"],
                    "resourceVersion": kept["resourceVersion"],
                    "generation": generation + i64::from(is_respecified),
                })
            }
            None => json!({
                "uid": format!("{}-{}", self.name, self.version),
                "creationTimestamp": now(),
                "generation": 1,
            }),
        };
        if !self.types.has_generations(&id.plural) {
            metadata["generation"] = Value::Null;
        }
        metadata["name"] = json!(id.name);
        metadata["namespace"] = json!(Some(&id.namespace).filter(|name| !name.is_empty()));
        json_patch::merge(&mut object["metadata"], &metadata);
    }

    fn collect_garbage(&mut self, gone: &Id, uid: &Value) {
        self.tokens.retain(|_, secret| secret != gone);
        let goes_too = |id: &Id, object: &Value| match &*gone.plural {
            "namespaces" => id.namespace == gone.name,
            _ => {
                matches!(&*id.plural, "propagatedversions" | "moves")
                    && object["metadata"]["ownerReferences"][0]["uid"] == *uid
            }
        };
        for id in self.ids_where(goes_too) {
            self.delete(&id);
        }
    }
}

pub fn start_deleting(object: &mut Value) {
    if !is_terminating(object) {
        object["metadata"]["deletionTimestamp"] = json!(now());
    }
}
