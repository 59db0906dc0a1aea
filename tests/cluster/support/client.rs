//! A JSON client that shares no code with the product's, so that it can judge it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use http::{Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use kubefedctl::sandbox::{ControlPlane, Image, Images};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{block_on, eventually, wait::PATIENCE};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A request that failed. `code` is 0 if the server did not answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// An administrator's connection to one cluster. Its writes are credited to the field manager `test`.
#[derive(Clone)]
pub struct Cluster {
    pub name: String,
    client: kube::Client,
    manager: String,
    user: Option<String>,
    served: Arc<Mutex<HashMap<String, Served>>>,
    images: Option<Images>,
}

#[derive(Clone)]
struct Served {
    root: String,
    plural: String,
    namespaced: bool,
}

impl Cluster {
    pub(super) fn new(server: &ControlPlane) -> Self {
        let mut config = server.config().unwrap();
        config.default_retry = false;
        let client = block_on(async { kube::Client::try_from(config) }).unwrap();
        Self {
            name: server.name().to_owned(),
            client,
            manager: "test".to_owned(),
            user: None,
            served: Arc::default(),
            images: server.images(),
        }
    }

    /// Decides what the containers of an image do in this cluster, those that exist too. Any other image runs.
    #[track_caller]
    pub fn set_image(&self, name: &str, image: Image) {
        let images = self
            .images
            .as_ref()
            .expect("a cluster with a stand-in node");
        images.set(name, image);
    }

    /// The same connection, writing as another field manager, such as `kubectl-edit`.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self {
            manager: manager.to_owned(),
            ..self.clone()
        }
    }

    /// The same connection, impersonating a user, such as `system:serviceaccount:NAMESPACE:NAME`.
    pub fn as_user(&self, user: &str) -> Self {
        Self {
            user: Some(user.to_owned()),
            ..self.clone()
        }
    }

    /// The objects of a kind, written `Deployment` or `apps/v1/Deployment`. It waits until the kind is served.
    /// The namespace is `""` for all namespaces, and is ignored for a cluster-scoped kind.
    #[track_caller]
    pub fn api(&self, kind: &str, namespace: &str) -> Api {
        let known = || self.served.lock().unwrap().get(kind).cloned();
        let Served {
            root,
            plural,
            namespaced,
        } = eventually(&format!("{} to serve {kind}", self.name), || {
            known().or_else(|| {
                self.discover();
                known()
            })
        });
        let scope = if namespaced && !namespace.is_empty() {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        Api {
            cluster: self.clone(),
            path: format!("{root}{scope}/{plural}"),
            selector: String::new(),
        }
    }

    /// POSTs an object, into its own namespace if it names one.
    #[track_caller]
    pub fn create(&self, namespace: &str, object: &Value) -> Value {
        self.try_create(namespace, object).unwrap()
    }

    #[track_caller]
    pub fn try_create(&self, namespace: &str, object: &Value) -> Result<Value, Refusal> {
        self.write("POST", &self.api_of(namespace, object).path, JSON, object)
    }

    /// Applies each document of a YAML or JSON stream on the server's side, and returns the last as stored.
    #[track_caller]
    pub fn apply(&self, namespace: &str, yaml: impl ToString) -> Value {
        self.try_apply(namespace, yaml).unwrap()
    }

    #[track_caller]
    pub fn try_apply(&self, namespace: &str, yaml: impl ToString) -> Result<Value, Refusal> {
        let mut stored = Value::Null;
        for object in serde_saphyr::from_multiple::<Value>(&yaml.to_string()).unwrap() {
            let path = self
                .api_of(namespace, &object)
                .path_of(text(&object["metadata"]["name"]))
                + "?force=true";
            stored = self.write("PATCH", &path, "application/apply-patch+yaml", &object)?;
        }
        Ok(stored)
    }

    /// Makes a namespace in this cluster alone, with a name that starts with `prefix` and is new.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> String {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": format!("{prefix}-")}});
        text(&self.create("", &namespace)["metadata"]["name"]).to_owned()
    }

    /// A token for a ServiceAccount.
    #[track_caller]
    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self
            .write(
                "POST",
                &path,
                JSON,
                &json!({"spec": {"expirationSeconds": 86_400}}),
            )
            .unwrap();
        text(&reply["status"]["token"]).to_owned()
    }

    /// How many requests to change a resource (a plural, subresources included) the server has had, dry runs apart.
    /// It counts everyone's, so it suits only a private fleet.
    #[track_caller]
    pub fn writes(&self, resource: &str) -> u64 {
        self.requests(resource, &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
    }

    /// The same for requests with these verbs.
    #[track_caller]
    pub fn requests(&self, resource: &str, verbs: &[&str]) -> u64 {
        let has = |line: &str, label: &str, value: &str| {
            [',', '{']
                .iter()
                .any(|before| line.contains(&format!("{before}{label}=\"{value}\"")))
        };
        let metrics = self.read("/metrics").unwrap();
        let counts = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{")
                && has(line, "resource", resource)
                && has(line, "dry_run", "")
                && verbs.iter().any(|verb| has(line, "verb", verb))
        });
        counts
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64)
            .sum()
    }

    /// GETs any path, as text.
    pub fn read(&self, path: &str) -> Result<String, Refusal> {
        self.send("GET", path, JSON, Vec::new())
    }

    /// GETs any path, as JSON.
    pub fn get(&self, path: &str) -> Result<Value, Refusal> {
        Ok(serde_json::from_str(&self.read(path)?).unwrap())
    }

    /// Sends any other request.
    pub fn write(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, Refusal> {
        let path = format!(
            "{path}{}fieldManager={}",
            if path.contains('?') { '&' } else { '?' },
            self.manager
        );
        Ok(serde_json::from_str(&self.send(
            method,
            &path,
            content_type,
            body.to_string().into_bytes(),
        )?)
        .unwrap())
    }

    #[track_caller]
    fn api_of(&self, namespace: &str, object: &Value) -> Api {
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        self.api(
            &kind,
            object["metadata"]["namespace"]
                .as_str()
                .unwrap_or(namespace),
        )
    }

    /// Where groups share a kind, the first that the server lists gets the short spelling.
    fn discover(&self) {
        let groups = self.get("/apis").unwrap_or_default();
        let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
        let roots = versions.map(|version| format!("/apis/{}", text(&version["groupVersion"])));
        for root in ["/api/v1".to_owned()].into_iter().chain(roots) {
            let list = self.get(&root).unwrap_or_default();
            let mut served = self.served.lock().unwrap();
            for resource in
                items(&list["resources"]).filter(|resource| !text(&resource["name"]).contains('/'))
            {
                let (kind, plural) = (text(&resource["kind"]), text(&resource["name"]).to_owned());
                let found = Served {
                    root: root.clone(),
                    plural,
                    namespaced: resource["namespaced"] == true,
                };
                served.entry(kind.to_owned()).or_insert(found.clone());
                served.insert(format!("{}/{kind}", text(&list["groupVersion"])), found);
            }
        }
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<String, Refusal> {
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        if let Some(user) = &self.user {
            request = request.header("Impersonate-User", user);
        }
        let request = request.body(Body::from(body)).unwrap();
        let exchange = async {
            let reply = self.client.send(request).await?;
            anyhow::Ok((
                reply.status(),
                reply.into_body().collect().await?.to_bytes(),
            ))
        };
        let refusal = |code, why: &str| Refusal {
            code,
            message: format!("{}: {method} {path}: {why}", self.name),
        };
        let (status, body) = block_on(async { tokio::time::timeout(PATIENCE, exchange).await? })
            .map_err(|error| refusal(0, &format!("{error:#}")))?;
        let body = String::from_utf8_lossy(&body).into_owned();
        if status.is_success() {
            return Ok(body);
        }
        let details: Value = serde_json::from_str(&body).unwrap_or_default();
        Err(refusal(
            status.as_u16(),
            details["message"].as_str().unwrap_or(&body),
        ))
    }
}

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub struct Api {
    cluster: Cluster,
    path: String,
    selector: String,
}

impl Api {
    pub fn plural(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    /// Narrows lists by a label selector.
    pub fn labelled(self, selector: &str) -> Self {
        Self {
            selector: utf8_percent_encode(selector, NON_ALPHANUMERIC).to_string(),
            ..self
        }
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> Option<Value> {
        match self.try_get(name) {
            Err(Refusal { code: 404, .. }) => None,
            found => Some(found.unwrap()),
        }
    }

    pub fn try_get(&self, name: &str) -> Result<Value, Refusal> {
        self.cluster.get(&self.path_of(name))
    }

    #[track_caller]
    pub fn require(&self, name: &str) -> Value {
        self.try_get(name).unwrap()
    }

    /// The value at a JSON pointer, or null if it or the object is absent.
    #[track_caller]
    pub fn field(&self, name: &str, pointer: &str) -> Value {
        self.get(name)
            .and_then(|object| object.pointer(pointer).cloned())
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        items(
            &self
                .cluster
                .get(&format!("{}?labelSelector={}", self.path, self.selector))
                .unwrap()["items"],
        )
        .cloned()
        .collect()
    }

    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.list()
            .iter()
            .map(|object| text(&object["metadata"]["name"]).to_owned())
            .collect()
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub fn merge(&self, name: &str, patch: Value) -> Value {
        self.try_merge(name, patch).unwrap()
    }

    pub fn try_merge(&self, name: &str, patch: Value) -> Result<Value, Refusal> {
        self.cluster
            .write("PATCH", &self.path_of(name), MERGE_PATCH, &patch)
    }

    /// Merges `status` into the object's status.
    #[track_caller]
    pub fn merge_status(&self, name: &str, status: Value) -> Value {
        self.merge(&format!("{name}/status"), json!({"status": status}))
    }

    /// Stands in for a workload's controller: all replicas are updated, and this many are ready.
    #[track_caller]
    pub fn set_ready(&self, name: &str, ready: i64) {
        let copy = self.require(name);
        let asked = &copy["spec"]["replicas"];
        let status = json!({
            "observedGeneration": copy["metadata"]["generation"],
            "replicas": asked, "updatedReplicas": asked, "readyReplicas": ready, "availableReplicas": ready,
        });
        self.merge_status(name, status);
    }

    /// Asks for the deletion, and does not wait for finalizers.
    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.cluster
            .write(
                "DELETE",
                &self.path_of(name),
                JSON,
                &json!({"propagationPolicy": "Background"}),
            )
            .unwrap();
    }

    /// Waits until the object exists.
    #[track_caller]
    pub fn wait_for(&self, name: &str) -> Value {
        self.wait_until(name, "exist", |_| true)
    }

    /// Waits until the object exists and passes the check. A failure shows the object.
    #[track_caller]
    pub fn wait_until(&self, name: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(
            &format!("{} in {}: {what}", self.path_of(name), self.cluster.name),
            || {
                let object = self.try_get(name).map_err(|refusal| refusal.message)?;
                if check(&object) {
                    Ok(object)
                } else {
                    Err(without_managed_fields(object).to_string().replace('"', "'"))
                }
            },
        )
    }

    /// Waits until one of `status.conditions` has this status, such as `True`.
    #[track_caller]
    pub fn wait_condition(&self, name: &str, condition: &str, status: &str) -> Value {
        self.wait_until(name, &format!("{condition}={status}"), |object| {
            items(&object["status"]["conditions"])
                .any(|found| found["type"] == condition && found["status"] == status)
        })
    }

    #[track_caller]
    pub fn wait_gone(&self, name: &str) {
        eventually(
            &format!("{} in {} to go", self.path_of(name), self.cluster.name),
            || match self.try_get(name) {
                Err(Refusal { code: 404, .. }) => Ok(()),
                other => Err(other
                    .map(|object| without_managed_fields(object).to_string().replace('"', "'"))),
            },
        );
    }

    fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }
}

fn without_managed_fields(mut object: Value) -> Value {
    object["metadata"]
        .as_object_mut()
        .map(|metadata| metadata.remove("managedFields"));
    object
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
