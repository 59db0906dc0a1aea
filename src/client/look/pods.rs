//! From `deployment/web`, a Pod's name or a selector to the Pods of one member.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde_json::{Value, json};

use super::fleet::resolve;
use crate::{
    api::{ObjectKey, decode, kinds, selector::LabelSelector},
    cluster::{Api, Cluster},
};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Object { kind: &'a str, name: &'a str },
    Labels(&'a str),
}

impl Target<'_> {
    /// Its Pods; `None` if the member has no such object.
    pub async fn pods(self, member: &Cluster, namespace: &str) -> Result<Option<Api>> {
        let pods = member.api(&kinds::POD, namespace);
        let (kind, name) = match self {
            Self::Labels(selector) => return Ok(Some(pods.labelled(selector))),
            Self::Object { kind, name } => (kind, name),
        };
        let kind = resolve(member, &[kind])
            .await?
            .pop()
            .context("no type is named")??;
        let Some(object) = member.api(&kind, namespace).get::<Value>(name).await? else {
            return Ok(None);
        };
        if kind.is(&kinds::POD) {
            return Ok(Some(pods.with_fields(&format!("metadata.name={name}"))));
        }
        let selector = &object["spec"]["selector"];
        // A Service has a plain map of labels.
        let selector = decode::<LabelSelector>(json!({"matchLabels": selector}))
            .or_else(|_| decode(selector))
            .ok();
        let selector = selector
            .map(|it| it.to_string())
            .filter(|it| !it.is_empty());
        Ok(Some(pods.labelled(&selector.with_context(|| {
            format!(
                "the {} {name:?} selects no Pods; name a Pod or a workload",
                kind.kind
            )
        })?)))
    }
}

impl std::fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Object { kind, name } => write!(f, "{kind}/{name}"),
            Self::Labels(selector) => f.write_str(selector),
        }
    }
}

pub fn key_of(pod: &Pod) -> ObjectKey {
    ObjectKey::new(
        pod.metadata.namespace.as_deref().unwrap_or_default(),
        pod.metadata.name.as_deref().unwrap_or_default(),
    )
}

/// The one that kubectl would take.
pub fn default_container(pod: &Pod) -> &str {
    let annotated = pod
        .metadata
        .annotations
        .as_ref()
        .and_then(|it| it.get(DEFAULT_CONTAINER));
    let first = pod
        .spec
        .as_ref()
        .and_then(|it| it.containers.first())
        .map(|it| &it.name);
    annotated.or(first).map_or("", String::as_str)
}

/// Those of the init containers come first.
pub fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|it| {
        it.init_container_statuses
            .iter()
            .chain(&it.container_statuses)
            .flatten()
    })
}
