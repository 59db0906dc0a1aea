//! The writes to objects that are leaving an application. Each first makes sure that the object is still part of it.

use anyhow::{Context, Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::{Value, json};

use crate::{
    api::{Meta, Partial, application::Application, names},
    cluster::{self, Api, Cluster},
    plan::application::Stored,
};

/// How often an object is read again because it changed under a write, as it does with each new status.
const ATTEMPTS: usize = 8;

/// Sets an annotation to `true`.
pub async fn flag(
    host: &Cluster,
    app: &Application,
    stored: &Stored,
    annotation: &str,
) -> Result<()> {
    let mark = async |api: &Api, read: &Meta| {
        patch(api, read, json!({"annotations": {annotation: "true"}}))
            .await
            .map(drop)
    };
    while_owned(host, app, stored, Write::Harmless, mark).await
}

/// Deletes it, with the mark that lets its copies stay while they are in use.
pub async fn prune(host: &Cluster, app: &Application, stored: &Stored) -> Result<()> {
    let mark_and_delete = async |api: &Api, read: &Meta| {
        let marked = patch(api, read, json!({"annotations": {names::PRUNED: "true"}})).await?;
        delete_exactly(api, &marked).await
    };
    while_owned(host, app, stored, Write::Deletion, mark_and_delete).await
}

pub async fn delete(host: &Cluster, app: &Application, stored: &Stored) -> Result<()> {
    while_owned(host, app, stored, Write::Deletion, delete_exactly).await
}

/// Makes it an object of no application.
pub async fn release(host: &Cluster, app: &Application, stored: &Stored) -> Result<()> {
    let unlabel = async |api: &Api, read: &Meta| {
        let labels = json!({names::APP: null, names::PART_OF: null});
        let annotations = json!({names::APPLIED: null, names::AFTER: null, names::RETIRED: null});
        patch(
            api,
            read,
            json!({"labels": labels, "annotations": annotations}),
        )
        .await
        .map(drop)
    };
    while_owned(host, app, stored, Write::Harmless, unlabel).await
}

async fn patch(api: &Api, read: &Meta, mut metadata: Value) -> Result<Meta, cluster::Error> {
    metadata["resourceVersion"] = json!(read.resource_version);
    let stored: Partial = api
        .merge(&read.name, &json!({"metadata": metadata}))
        .await?;
    Ok(stored.metadata)
}

pub async fn delete_exactly(api: &Api, read: &Meta) -> Result<(), cluster::Error> {
    let preconditions = Preconditions {
        uid: Some(read.uid.clone()),
        resource_version: Some(read.resource_version.clone()),
    };
    let options = DeleteOptions {
        preconditions: Some(preconditions),
        ..DeleteOptions::default()
    };
    api.delete_with(&read.name, options).await.map(drop)
}

#[derive(PartialEq)]
enum Write {
    Harmless,
    /// It was decided on by the object's spec and annotations, which may have come to protect it since.
    Deletion,
}

async fn while_owned(
    host: &Cluster,
    app: &Application,
    stored: &Stored,
    kind: Write,
    write: impl AsyncFn(&Api, &Meta) -> Result<(), cluster::Error>,
) -> Result<()> {
    let api = host
        .api(&stored.resource, stored.metadata.namespace.as_str())
        .metadata_only();
    let (mut read, mut retries) = (stored.metadata.clone(), 1..ATTEMPTS);
    loop {
        match write(&api, &read).await {
            Err(error) if error.is_conflict() && retries.next().is_some() => {}
            Err(error) if error.is_not_found() => return Ok(()),
            written => {
                return written.with_context(|| {
                    format!(
                        "cannot change {}; the same command will do the rest",
                        stored.title()
                    )
                });
            }
        }
        let Some(Partial { metadata, .. }) = api.get(&read.name).await? else {
            return Ok(());
        };
        ensure!(
            metadata.uid == read.uid && app.owns(&metadata),
            "{} is no longer part of {app}, and is left alone; the same command will do the rest",
            stored.title()
        );
        let protection = |it: &Meta| {
            (
                it.generation,
                it.annotation(names::HELM_RESOURCE_POLICY)
                    .map(str::to_owned),
            )
        };
        ensure!(
            kind == Write::Harmless
                || metadata.is_terminating()
                || protection(&metadata) == protection(&read),
            "{} was edited meanwhile, and is left alone; the same command will look at it again",
            stored.title()
        );
        read = metadata;
    }
}
