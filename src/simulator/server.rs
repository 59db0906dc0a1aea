//! A small model of an API server: versions, conflicts, finalizers, generations, namespaces and a log for watches.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value, json};

use crate::api::names;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(plural: &str, namespace: &str, name: &str) -> Self {
        Self {
            plural: plural.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

/// An object before and after one write.
pub type Logged = (Option<Arc<Value>>, Option<Arc<Value>>);
/// An HTTP code and a body.
pub type Answer = (u16, Value);

#[derive(Default)]
pub struct Server {
    name: &'static str,
    objects: BTreeMap<Id, Arc<Value>>,
    logs: BTreeMap<String, Vec<Logged>>,
    version: u64,
}

pub struct Request {
    pub method: http::Method,
    /// Its name is empty for a collection, but for a create.
    pub id: Id,
    pub is_status: bool,
    pub is_dry_run: bool,
    pub managed_only: bool,
    pub body: Value,
}

impl Request {
    pub fn parse(request: &http::Request<bytes::Bytes>) -> Self {
        let segments: Vec<_> = request.uri().path().split('/').collect();
        let (namespace, rest) = match &segments[if segments[1] == "api" { 3 } else { 4 }..] {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let name = rest.get(1).copied().or(body["metadata"]["name"].as_str());
        let query = request.uri().query().unwrap_or_default();
        Self {
            method: request.method().clone(),
            id: Id::new(rest[0], namespace, name.unwrap_or_default()),
            is_status: rest.get(2) == Some(&"status"),
            is_dry_run: query.contains("dryRun"),
            managed_only: query.contains("managed"),
            body,
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != http::Method::GET && !self.is_dry_run
    }
}

pub fn is_managed(object: &Value) -> bool {
    object["metadata"]["labels"][names::MANAGED] == "true"
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn refusal(code: u16, reason: &str) -> Answer {
    (
        code,
        json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason}),
    )
}

impl Server {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    pub fn get(&self, id: &Id) -> Option<&Value> {
        self.objects.get(id).map(|object| &**object)
    }

    pub fn list<'a>(&'a self, plural: &'a str) -> impl Iterator<Item = (&'a Id, &'a Value)> {
        let from = self.objects.range(Id::new(plural, "", "")..);
        from.take_while(move |(id, _)| id.plural == plural)
            .map(|(id, object)| (id, &**object))
    }

    pub fn all(&self) -> impl Iterator<Item = (&Id, &Value)> {
        self.objects.iter().map(|(id, object)| (id, &**object))
    }

    pub fn log(&self, plural: &str) -> &[Logged] {
        self.logs.get(plural).map_or(&[], Vec::as_slice)
    }

    /// Creates the object, or merges into it, as a user does.
    pub fn apply(&mut self, id: &Id, patch: &Value) {
        let mut object = self.get(id).cloned().unwrap_or(json!({}));
        json_patch::merge(&mut object, patch);
        self.store(id, object);
    }

    /// Changes an object that exists.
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
        self.merge(
            id,
            json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}),
        );
    }

    /// The object is gone, finalizers or not, and no watch is told.
    pub fn lose(&mut self, id: &Id) -> Option<Value> {
        self.objects.remove(id).map(Arc::unwrap_or_clone)
    }

    pub fn answer(&mut self, request: &Request) -> Answer {
        let id = &request.id;
        if id.name.is_empty() {
            let is_asked_for = |(found, object): &(&Id, &Value)| {
                (id.namespace.is_empty() || found.namespace == id.namespace)
                    && (!request.managed_only || is_managed(object))
            };
            let items: Vec<_> = self
                .list(&id.plural)
                .filter(is_asked_for)
                .map(|(_, object)| object)
                .collect();
            return (
                200,
                json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items}),
            );
        }
        let (method, body) = (request.method.as_str(), &request.body);
        let Some(live) = self.get(id) else {
            return match method {
                "POST" => self.create(request),
                _ => refusal(404, "NotFound"),
            };
        };
        let expected = if method == "DELETE" {
            &body["preconditions"]
        } else {
            &body["metadata"]
        };
        let is_stale =
            |field| !expected[field].is_null() && expected[field] != live["metadata"][field];
        let mut object = live.clone();
        match method {
            "GET" => return (200, object),
            "POST" => return refusal(409, "AlreadyExists"),
            _ if is_stale("uid") || is_stale("resourceVersion") => return refusal(409, "Conflict"),
            "DELETE" => object["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z"),
            "PATCH" => json_patch::merge(&mut object, body),
            _ if request.is_status => object["status"] = body["status"].clone(),
            _ => {
                object = credited(body.clone());
                json_patch::merge(
                    &mut object,
                    &json!({"status": null, "metadata": {"deletionTimestamp": live["metadata"]["deletionTimestamp"]}}),
                );
                json_patch::merge(&mut object, &json!({"status": live["status"]}));
            }
        }
        (
            200,
            if request.is_dry_run {
                object
            } else {
                self.store(id, object)
            },
        )
    }

    fn create(&mut self, request: &Request) -> Answer {
        let id = &request.id;
        if !id.namespace.is_empty()
            && self
                .get(&Id::new("namespaces", "", &id.namespace))
                .is_none()
        {
            let (code, mut status) = refusal(404, "NotFound");
            status["details"] = json!({"kind": "namespaces"});
            return (code, status);
        }
        let object = credited(request.body.clone());
        // Nothing reads an Event, and its name is random.
        let is_dropped = request.is_dry_run || id.plural == "events";
        (
            201,
            if is_dropped {
                object
            } else {
                self.store(id, object)
            },
        )
    }

    fn store(&mut self, id: &Id, mut object: Value) -> Value {
        let old = self.objects.get(id).cloned();
        let kept = |field| old.as_ref().map(|old| old["metadata"][field].clone());
        let is_respecified = old.as_ref().is_none_or(|old| {
            old["spec"] != object["spec"] || is_terminating(old) != is_terminating(&object)
        });
        let generation =
            kept("generation").and_then(|it| it.as_i64()).unwrap_or(0) + i64::from(is_respecified);
        let has_generation = id.plural == "deployments"
            || id.plural.starts_with("federated")
            || id.plural.ends_with("policies");
        let metadata = json!({
            "name": id.name,
            "namespace": Some(&id.namespace).filter(|it| !it.is_empty()),
            "uid": kept("uid").unwrap_or_else(|| format!("{}-{}", self.name, self.version).into()),
            "resourceVersion": kept("resourceVersion"),
            "generation": has_generation.then_some(generation),
        });
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        if old.as_deref() == Some(&object) {
            return object;
        }

        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let stored = Arc::new(object.clone());
        let is_gone =
            is_terminating(&object) && items(&object["metadata"]["finalizers"]).next().is_none();
        let entry = if is_gone {
            self.objects.remove(id);
            (Some(stored), None)
        } else {
            self.objects.insert(id.clone(), stored.clone());
            (old, Some(stored))
        };
        self.logs.entry(id.plural.clone()).or_default().push(entry);
        if is_gone && id.plural == "namespaces" {
            let contents: Vec<_> = self
                .objects
                .keys()
                .filter(|it| it.namespace == id.name)
                .cloned()
                .collect();
            contents.iter().for_each(|id| self.delete(id));
        }
        object
    }
}

/// Credits the controller with all that it wrote to a copy. Every list counts as one value.
fn credited(mut object: Value) -> Value {
    fn fields(value: &Value) -> Value {
        let entries = value.as_object().into_iter().flatten();
        entries
            .map(|(name, value)| (format!("f:{name}"), fields(value)))
            .collect::<Map<_, _>>()
            .into()
    }
    if is_managed(&object) {
        let written = json!({"metadata": {"labels": object["metadata"]["labels"]}, "spec": object["spec"], "data": object["data"]});
        object["metadata"]["managedFields"] = json!([{"manager": names::FIELD_MANAGER, "operation": "Update", "apiVersion": object["apiVersion"], "fieldsV1": fields(&written)}]);
    }
    object
}
