//! The writes to objects that are leaving an application. Each first makes sure that the object is still part of it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    api::{Meta, Partial, application::Application, names},
    client::Advice,
    cluster::{self, Api, Cluster, Conflicts},
    plan::{KeepMark, application::Stored, data::retention::spares_claims},
};

/// What is done to an object that has left the input.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Sets this annotation to `true`.
    Mark(&'static str),
    /// Deletes it, with the mark that lets its copies stay while they are in use.
    Prune {
        deletes_data: bool,
        goes_after: &'a str,
    },
    Delete {
        deletes_data: bool,
        goes_after: &'a str,
    },
    /// Marks it as pruned by an apply that is not over, with the author of that.
    Stage(Option<&'a str>),
    /// Deletes a policy, which has no copies to think of.
    Discard,
    /// Makes it an object of no application.
    Release,
}

impl Change<'_> {
    /// An object that is gone needs no change.
    pub async fn make(self, host: &Cluster, app: &Application, stored: &Stored) -> Result<()> {
        let namespace = stored.metadata.namespace.as_str();
        let api = host.api(&stored.resource, namespace).metadata_only();
        let title = stored.title();
        let mut read = stored.metadata.clone();
        let mut conflicts = Conflicts::default();
        loop {
            match self.send(&api, &read, stored.is_federated()).await {
                Err(error) if conflicts.allow_retry(&error) => {}
                Err(error) if error.is_not_found() => return Ok(()),
                sent => {
                    return sent.with_context(|| {
                        Advice::new(
                            format!("cannot change {title}"),
                            "the same command will do the rest",
                        )
                    });
                }
            }
            let Some(Partial { metadata, .. }) = api.get(&read.name).await? else {
                return Ok(());
            };
            ensure!(
                metadata.uid == read.uid && app.owns(&metadata),
                "{title} is no longer part of {app}, and is left alone; the same command will do the rest"
            );
            ensure!(
                !self.deletes() || metadata.is_terminating() || !may_be_protected(&metadata, &read),
                "{title} was edited meanwhile, and is left alone; the same command will look at it again"
            );
            read = metadata;
        }
    }

    fn deletes(self) -> bool {
        matches!(
            self,
            Self::Prune { .. } | Self::Delete { .. } | Self::Discard
        )
    }

    async fn send(self, api: &Api, read: &Meta, has_copies: bool) -> Result<(), cluster::Error> {
        match self {
            Self::Mark(annotation) => mark(api, read, annotation).await.map(drop),
            Self::Prune {
                deletes_data,
                goes_after,
            } => {
                let mut marks = deletion_marks(deletes_data, goes_after);
                marks["annotations"][names::PRUNED] = json!("true");
                let marked = patch(api, read, marks).await?;
                api.delete_unchanged(&marked).await.map(drop)
            }
            Self::Delete {
                deletes_data,
                goes_after,
            } if has_copies && (spares_claims(read) == deletes_data || !goes_after.is_empty()) => {
                let marked = patch(api, read, deletion_marks(deletes_data, goes_after)).await?;
                api.delete_unchanged(&marked).await.map(drop)
            }
            Self::Delete { .. } | Self::Discard => api.delete_unchanged(read).await.map(drop),
            Self::Stage(signature) => {
                let marks = json!({"annotations": {
                    names::PRUNED: "true",
                    names::APPLYING: "true",
                    names::APPLIED_BY: signature,
                }});
                patch(api, read, marks).await.map(drop)
            }
            Self::Release => {
                let metadata = json!({
                    "labels": {names::APP: null, names::PART_OF: null},
                    "annotations": {names::APPLIED: null, names::AFTER: null, names::RETIRED: null, names::APPLYING: null, names::APPLIED_BY: null},
                });
                patch(api, read, metadata).await.map(drop)
            }
        }
    }
}

/// A deletion was decided on by the object's spec and annotations, which may have come to protect it since.
fn may_be_protected(now: &Meta, read: &Meta) -> bool {
    now.generation != read.generation || KeepMark::on(now) != KeepMark::on(read)
}

/// What the controller has to know about a deletion.
fn deletion_marks(deletes_data: bool, goes_after: &str) -> Value {
    json!({"annotations": {
        names::KEEP_CLAIMS: (!deletes_data).to_string(),
        names::GOES_AFTER: (!goes_after.is_empty()).then_some(goes_after),
    }})
}

async fn mark(api: &Api, read: &Meta, annotation: &str) -> Result<Meta, cluster::Error> {
    patch(api, read, json!({"annotations": {annotation: "true"}})).await
}

async fn patch(api: &Api, read: &Meta, mut metadata: Value) -> Result<Meta, cluster::Error> {
    metadata["resourceVersion"] = json!(read.resource_version);
    let patch = json!({"metadata": metadata});
    let stored: Partial = api.merge(&read.name, &patch).await?;
    Ok(stored.metadata)
}
