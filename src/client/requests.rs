//! Asking something of the controller by an annotation, and waiting until the leader has acknowledged it.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use crate::{
    api::{Labels, Meta, clock, duration::GoDuration, kinds, names, requests},
    cluster::{self, Api, Cluster, Ignored, waiting::until_some},
};

/// How long a command waits for an acknowledgement, unless the user says.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A request that is stored on an object.
pub struct Sent {
    api: Api,
    name: String,
    annotation: &'static str,
}

/// Any object that takes requests.
#[derive(Deserialize)]
struct Asked {
    metadata: Meta,
    #[serde(default)]
    status: Answers,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answers {
    handled: Labels,
}

/// A host without Moves has the CRDs of KubeFed or of version 0.12, which have no place for an acknowledgement.
pub async fn are_acknowledged(host: &Cluster) -> Result<bool, cluster::Error> {
    host.serves(&kinds::MOVE).await
}

pub async fn send(
    api: &Api,
    name: &str,
    annotation: &'static str,
    value: &str,
) -> Result<Sent, cluster::Error> {
    send_beside(api, name, annotation, value, Labels::new()).await
}

/// The same, with other annotations in the same write.
pub async fn send_beside(
    api: &Api,
    name: &str,
    annotation: &'static str,
    value: &str,
    mut annotations: Labels,
) -> Result<Sent, cluster::Error> {
    annotations.insert(annotation.to_owned(), value.to_owned());
    let patch = json!({"metadata": {"annotations": annotations}});
    api.merge::<Ignored>(name, &patch).await?;
    Ok(Sent {
        api: api.clone(),
        name: name.to_owned(),
        annotation,
    })
}

/// Asks whether a leader stands behind the statuses in an object's namespace.
pub async fn ask_the_leader(api: &Api, name: &str) -> Result<Sent, cluster::Error> {
    send(api, name, names::ASKED_AT, &clock::now().to_string()).await
}

impl Sent {
    /// For [`ask_the_leader`]. A question that somebody has taken off the object proves nothing, and is asked again.
    pub async fn is_answered(&self) -> Result<bool, cluster::Error> {
        match self.handled().await? {
            Some(answer) if answer.is_empty() => {
                ask_the_leader(&self.api, &self.name).await?;
                Ok(false)
            }
            answer => Ok(answer.is_some()),
        }
    }

    /// What the leader has acted on, once that is this request or a later one in its place.
    async fn handled(&self) -> Result<Option<String>, cluster::Error> {
        let Asked { metadata, status } = self.api.require(&self.name).await?;
        if !requests::is_handled(&metadata, &status.handled, self.annotation) {
            return Ok(None);
        }
        let value = metadata.annotation(self.annotation);
        Ok(Some(value.unwrap_or_default().to_owned()))
    }

    /// The same, once it is so. It is empty if somebody has taken the request back.
    pub async fn until_handled(&self, patience: Duration) -> Result<String> {
        let handled = until_some(patience, || async { Ok(self.handled().await?) });
        handled.await?.with_context(|| {
            format!(
                "no controller has acted on it within {}; the request stays stored",
                GoDuration(patience)
            )
        })
    }
}
