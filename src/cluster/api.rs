//! Reads and writes of one collection of objects.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ListMeta, Preconditions};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Cause, Cluster, Error, client::JSON};
use crate::api::{Meta, Resource, names, or_default};

/// The type of a reply that is not wanted.
pub type Ignored = serde::de::IgnoredAny;

const PAGE_SIZE: usize = 500;
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

/// The objects of one type, in one namespace or in all.
#[derive(Clone)]
pub struct Api {
    pub(super) cluster: Cluster,
    pub(super) path: String,
    /// Query parameters of lists and watches, each led by `&`.
    pub(super) selectors: String,
    dry_run: bool,
    form: Form,
}

/// How the server is asked to show objects.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Whole,
    Metadata,
    Table,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(default = "Vec::new", deserialize_with = "or_default")]
    items: Vec<T>,
}

impl Cluster {
    /// The objects of a type in `namespace`, or in all namespaces.
    pub fn api<'a>(&self, resource: &Resource, namespace: impl Into<Option<&'a str>>) -> Api {
        Api::new(self.clone(), resource.path(namespace.into()))
    }
}

impl Api {
    fn new(cluster: Cluster, path: String) -> Self {
        Self {
            cluster,
            path,
            selectors: String::new(),
            dry_run: false,
            form: Form::Whole,
        }
    }

    /// Has the server check each write and store nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Asks for replies that hold only metadata.
    pub fn metadata_only(self) -> Self {
        Self {
            form: Form::Metadata,
            ..self
        }
    }

    /// Asks for the server's own columns, in [`Self::pages`] and in watches. Each row has the object's metadata, or all of it.
    pub fn tabulated(mut self, with_objects: bool) -> Self {
        if with_objects {
            self.selectors += "&includeObject=Object";
        }
        Self {
            form: Form::Table,
            ..self
        }
    }

    /// Narrows lists and watches by a label selector.
    pub fn labelled(mut self, selector: &str) -> Self {
        self.selectors += &format!("&labelSelector={}", Resource::escape(selector));
        self
    }

    /// Narrows lists and watches by a field selector.
    pub fn with_fields(mut self, selector: &str) -> Self {
        self.selectors += &format!("&fieldSelector={}", Resource::escape(selector));
        self
    }

    /// The object, or `None` if it is absent or its type is not served.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        match self.require(name).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn require<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        self.cluster.parse(
            &self
                .cluster
                .read(&self.path_of(name)?, self.accept())
                .await?,
        )
    }

    /// Every object. The items of a built-in type come without `apiVersion` and `kind`.
    pub async fn list<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        self.list_pages(|page| all.extend(page)).await?;
        Ok(all)
    }

    /// The same; a type that is not served has none.
    pub async fn list_served<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        match self.list().await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Hands over the objects a page at a time, and returns the list's resourceVersion.
    pub async fn list_pages<T: DeserializeOwned>(
        &self,
        mut each: impl FnMut(Vec<T>),
    ) -> Result<String, Error> {
        self.pages(|page: Page<T>| {
            each(page.items);
            page.metadata
        })
        .await
    }

    /// The same for pages of any shape. `each` hands back the page's metadata.
    pub async fn pages<P: DeserializeOwned>(
        &self,
        mut each: impl FnMut(P) -> ListMeta,
    ) -> Result<String, Error> {
        let accept = if self.form == Form::Metadata {
            METADATA_LIST
        } else {
            self.accept()
        };
        let mut next = String::new();
        loop {
            let path = format!("{}?limit={PAGE_SIZE}{}{next}", self.path, self.selectors);
            let metadata = each(
                self.cluster
                    .parse(&self.cluster.read(&path, accept).await?)?,
            );
            match metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => next = format!("&continue={}", Resource::escape(&token)),
                None => return Ok(metadata.resource_version.unwrap_or_default()),
            }
        }
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        object: &(impl Serialize + ?Sized),
    ) -> Result<T, Error> {
        self.cluster.parse(
            &self
                .write(Method::POST, &self.path, JSON, self.encode(object)?)
                .await?,
        )
    }

    pub async fn replace<T: DeserializeOwned>(
        &self,
        name: &str,
        object: &(impl Serialize + ?Sized),
    ) -> Result<T, Error> {
        self.cluster.parse(
            &self
                .write(
                    Method::PUT,
                    &self.path_of(name)?,
                    JSON,
                    self.encode(object)?,
                )
                .await?,
        )
    }

    /// PUTs the status of the object as it was read. The server takes nothing else from such a request.
    pub async fn replace_status<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        read: &Meta,
        status: &impl Serialize,
    ) -> Result<T, Error> {
        let object = serde_json::json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": Meta { uid: read.uid.clone(), resource_version: read.resource_version.clone(), ..Meta::named(&read.namespace, &read.name) },
            "status": status,
        });
        let path = self.path_of(&read.name)? + "/status";
        self.cluster.parse(
            &self
                .write(Method::PUT, &path, JSON, self.encode(&object)?)
                .await?,
        )
    }

    /// Sends a JSON merge patch. A `metadata.resourceVersion` in it acts as a precondition.
    pub async fn merge<T: DeserializeOwned>(
        &self,
        name: &str,
        patch: &(impl Serialize + ?Sized),
    ) -> Result<T, Error> {
        let reply = self
            .write(
                Method::PATCH,
                &self.path_of(name)?,
                "application/merge-patch+json",
                self.encode(patch)?,
            )
            .await?;
        self.cluster.parse(&reply)
    }

    /// Deletes the object that was read, and no successor of the same name. Says whether it was still there.
    pub async fn delete(&self, read: &Meta) -> Result<bool, Error> {
        let preconditions = Preconditions {
            uid: Some(read.uid.clone()),
            resource_version: None,
        };
        self.delete_with(
            &read.name,
            DeleteOptions {
                preconditions: Some(preconditions),
                ..DeleteOptions::default()
            },
        )
        .await
    }

    /// Deletes the object only if it is still exactly what was read, and then its dependents. Anything else is a conflict.
    pub async fn delete_unchanged(&self, read: &Meta) -> Result<bool, Error> {
        self.delete_unchanged_with(read, DeleteOptions::default())
            .await
    }

    /// The same with a user's options, which win where they say something.
    pub async fn delete_unchanged_with(
        &self,
        read: &Meta,
        asked: DeleteOptions,
    ) -> Result<bool, Error> {
        let mut preconditions = asked.preconditions.unwrap_or_default();
        preconditions.uid.get_or_insert_with(|| read.uid.clone());
        preconditions
            .resource_version
            .get_or_insert_with(|| read.resource_version.clone());
        // The server's default for a Job would leave its Pods running.
        let propagation = asked
            .propagation_policy
            .unwrap_or_else(|| "Background".to_owned());
        let options = DeleteOptions {
            preconditions: Some(preconditions),
            propagation_policy: Some(propagation),
            grace_period_seconds: asked.grace_period_seconds,
            ..DeleteOptions::default()
        };
        self.delete_with(&read.name, options).await
    }

    /// Deletes whatever has this name. It is for an object that was never read.
    pub async fn delete_named(&self, name: &str) -> Result<bool, Error> {
        self.delete_with(name, DeleteOptions::default()).await
    }

    async fn delete_with(&self, name: &str, mut options: DeleteOptions) -> Result<bool, Error> {
        // With a body, the server ignores the query.
        options.dry_run = self.dry_run.then(|| vec!["All".to_owned()]);
        match self
            .cluster
            .call(
                Method::DELETE,
                &self.path_of(name)?,
                JSON,
                Some((JSON, self.encode(&options)?)),
            )
            .await
        {
            Err(error) if error.is_not_found() => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    /// Reads a reply that was kept as it came.
    pub fn parse<T: DeserializeOwned>(
        &self,
        json: &serde_json::value::RawValue,
    ) -> Result<T, Error> {
        self.cluster.parse(json.get().as_bytes())
    }

    pub(super) fn accept(&self) -> &'static str {
        match self.form {
            Form::Whole => JSON,
            Form::Metadata => METADATA,
            Form::Table => TABLE,
        }
    }

    fn path_of(&self, name: &str) -> Result<String, Error> {
        // Any of these would address the whole collection, or its parent.
        if matches!(name, "" | "." | "..") {
            return Err(self
                .cluster
                .error(Cause::Malformed(format!("{name:?} is not a valid name"))));
        }
        Ok(format!("{}/{}", self.path, Resource::escape(name)))
    }

    fn encode(&self, body: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, Error> {
        serde_json::to_vec(body)
            .map_err(|error| self.cluster.error(Cause::Malformed(error.to_string())))
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<bytes::Bytes, Error> {
        let dry_run = if self.dry_run { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager={}{dry_run}", names::FIELD_MANAGER);
        self.cluster
            .call(method, &path, self.accept(), Some((content_type, body)))
            .await
    }
}
