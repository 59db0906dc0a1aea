//! Replacing a running KubeFed. Nothing here touches a member or a federated object.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::{
    helm::{Release, Revision},
    installation::Installation,
    kubefed::{KubeFed, OLD_CONTROLLER},
    part::{Part, PartName},
    stored::Stored,
};
use crate::{
    api::{Meta, Partial, Resource, config::Scope, federated::FederatedObject, kinds, names},
    client::{Advice, steps::OnStep},
    cluster::{Cluster, Ignored},
};

const WEBHOOK_CERTIFICATE: &str = "kubefed-admission-webhook-serving-cert";

/// One of the writes that stop KubeFed.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum TakeoverAction {
    /// Takes the objects that we go on using out of the Helm release of this name.
    TrimRelease(String),
    DeleteWebhook(PartName),
    /// Scales the Deployment of this name to zero.
    StopController(String),
}

/// What a takeover does, and what its user must know afterwards.
#[derive(Debug, Serialize)]
pub struct TakeoverReport {
    pub actions: Vec<TakeoverAction>,
    /// The release that `helm uninstall` can then remove without harm, if Helm's record of it was found.
    pub release: Option<Release>,
    pub dormant: Vec<DormantAnnotations>,
}

/// The annotations in a federated object's template, which KubeFed kept from its copies.
#[derive(Clone, Debug, Serialize)]
pub struct DormantAnnotations {
    pub kind: String,
    /// `namespace/name`.
    pub object: String,
    pub keys: Vec<String>,
}

/// What remains to be done of a takeover.
pub struct Takeover {
    kubefed: KubeFed,
    /// Present if Helm has a record of it.
    release: Option<Release>,
    /// That record without the objects that we go on using, if it still has them.
    trimmed: Option<Revision>,
    /// Those objects, where they are not yet marked to be kept.
    unmarked: Vec<(Resource, Meta)>,
    dormant: Vec<DormantAnnotations>,
}

impl Takeover {
    /// `None` if the host has nothing of KubeFed to take over.
    pub async fn find(
        host: &Cluster,
        installation: &Installation,
        stored: &Stored,
    ) -> Result<Option<Self>> {
        let kubefed = KubeFed::find(host, &installation.namespace, installation.scope).await?;
        let config = stored.config.as_ref().map(|config| &config.metadata);
        // A chart of the user's own may hold the KubeFedConfig, so that alone does not mean KubeFed.
        let stopped: Option<Partial> = host
            .api(&kinds::DEPLOYMENT, installation.namespace.as_str())
            .get(OLD_CONTROLLER)
            .await?;
        if !(kubefed.is_at_work() || stopped.is_some() && config.is_some_and(is_helms_to_delete)) {
            return Ok(None);
        }

        let parts = installation.parts();
        let mut unmarked = Vec::new();
        for part in &parts {
            let found: Option<Partial> = part.api(host).metadata_only().get(&part.key.name).await?;
            if let Some(found) = found
                && is_helms_to_delete(&found.metadata)
            {
                unmarked.push((part.resource.clone(), found.metadata));
            }
        }
        // The mark on the KubeFedConfig ends the takeover.
        unmarked.sort_by_key(|(resource, _)| *resource == kinds::CONFIG);

        let release = stopped
            .iter()
            .map(|found| &found.metadata)
            .chain(config)
            .find_map(Release::of);
        let revision = match &release {
            Some(release) => release.latest(host).await?,
            None => None,
        };
        Ok(Some(Self {
            kubefed,
            release: revision.as_ref().and(release),
            trimmed: revision
                .and_then(|revision| revision.without(|object| outlives(object, &parts))),
            unmarked,
            dormant: dormant_annotations(host, installation, stored).await?,
        }))
    }

    pub fn report(&self) -> TakeoverReport {
        let mut actions = Vec::new();
        if let Some((release, _)) = self.untrimmed() {
            actions.push(TakeoverAction::TrimRelease(release.name.clone()));
        }
        for (resource, webhook) in &self.kubefed.webhooks {
            actions.push(TakeoverAction::DeleteWebhook(PartName::new(
                resource,
                &webhook.name,
            )));
        }
        if let Some(controller) = &self.kubefed.controller {
            actions.push(TakeoverAction::StopController(controller.name.clone()));
        }
        TakeoverReport {
            actions,
            release: self.release.clone(),
            dormant: self.dormant.clone(),
        }
    }

    fn untrimmed(&self) -> Option<(&Release, &Revision)> {
        self.release.as_ref().zip(self.trimmed.as_ref())
    }

    /// The record goes first, so that `helm uninstall` is safe however early this is cut short. The webhooks go
    /// before any setting is written, since they refuse every write once their Pod is gone.
    pub async fn stop_kubefed(
        &self,
        host: &Cluster,
        on_done: &mut OnStep<'_, TakeoverAction>,
    ) -> Result<()> {
        if let Some((release, trimmed)) = self.untrimmed() {
            let stored = trimmed.store().await;
            stored.context(Advice::new(
                "cannot update Helm's record of the release",
                "nothing was changed",
            ))?;
            on_done(&TakeoverAction::TrimRelease(release.name.clone()))?;
        }
        for (resource, webhook) in &self.kubefed.webhooks {
            host.api(resource, None).delete(webhook).await?;
            on_done(&TakeoverAction::DeleteWebhook(PartName::new(
                resource,
                &webhook.name,
            )))?;
        }
        if let Some(controller) = &self.kubefed.controller {
            let deployments = host.api(&kinds::DEPLOYMENT, controller.namespace.as_str());
            let stop = json!({"spec": {"replicas": 0}});
            deployments
                .merge::<Ignored>(&controller.name, &stop)
                .await?;
            on_done(&TakeoverAction::StopController(controller.name.clone()))?;
        }
        Ok(())
    }

    /// Marks the objects that we go on using: `helm upgrade` and `helm rollback` do look at live objects.
    pub async fn finish(&self, host: &Cluster) -> Result<()> {
        let keep = json!({"metadata": {"annotations": {names::HELM_RESOURCE_POLICY: "keep"}}});
        for (resource, object) in &self.unmarked {
            host.api(resource, object.namespace.as_str())
                .merge::<Ignored>(&object.name, &keep)
                .await?;
        }
        Ok(())
    }
}

fn is_helms_to_delete(object: &Meta) -> bool {
    Release::of(object).is_some() && object.annotation(names::HELM_RESOURCE_POLICY) != Some("keep")
}

/// Whether an object of the release must stay when that goes. A chart that wraps KubeFed's may hold anything else:
/// members' credentials, namespaces, federated objects.
fn outlives(object: &Partial, parts: &[Part]) -> bool {
    let kind = &object.kind;
    let name = &object.metadata.name;
    !name.contains("kubefed")
        || (*kind == kinds::SECRET.kind && name != WEBHOOK_CERTIFICATE)
        || *kind == kinds::NAMESPACE.kind
        || *kind == kinds::CRD.kind
        || kind.starts_with("Federated")
        || object.api_version.contains(".kubefed.io/")
        || parts
            .iter()
            .any(|part| part.resource.kind == *kind && part.key.name == *name)
}

async fn dormant_annotations(
    host: &Cluster,
    installation: &Installation,
    stored: &Stored,
) -> Result<Vec<DormantAnnotations>> {
    let confinement =
        (installation.scope == Scope::Namespaced).then_some(installation.namespace.as_str());
    let mut dormant = Vec::new();
    for (kind, _) in &stored.types {
        if confinement.is_some() && !kind.federated.namespaced {
            continue;
        }
        let api = host.api(&kind.federated, confinement);
        for object in api.list_served::<FederatedObject>().await? {
            if let Some(keys) = template_annotations(&object)
                && !keys.is_empty()
            {
                dormant.push(DormantAnnotations {
                    kind: kind.federated.kind.to_string(),
                    object: object.metadata.key().to_string(),
                    keys,
                });
            }
        }
    }
    Ok(dormant)
}

fn template_annotations(object: &FederatedObject) -> Option<Vec<String>> {
    let template = object.read_spec().ok()?.template?;
    let annotations = template.get("metadata")?.get("annotations")?.as_object()?;
    Some(annotations.keys().cloned().collect())
}
