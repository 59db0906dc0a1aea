//! Replacing a running KubeFed. Nothing here touches a member or a federated object.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::{
    helm::{Release, Revision},
    installation::Installation,
    stored::Stored,
};
use crate::{
    api::{
        Meta, Object, Partial, Resource, config::Scope, federated::FederatedObject, kinds, names,
    },
    cluster::{Cluster, Ignored},
    commands::Ui,
};

const ADMISSION: &str = "admissionregistration.k8s.io";
const WEBHOOKS: [(Resource, &str); 2] = [
    (
        Resource::cluster_scoped(
            ADMISSION,
            "v1",
            "ValidatingWebhookConfiguration",
            "validatingwebhookconfigurations",
        ),
        "validations.core.kubefed.io",
    ),
    (
        Resource::cluster_scoped(
            ADMISSION,
            "v1",
            "MutatingWebhookConfiguration",
            "mutatingwebhookconfigurations",
        ),
        "mutation.core.kubefed.io",
    ),
];
const WEBHOOK_CERTIFICATE: &str = "kubefed-admission-webhook-serving-cert";
const OLD_CONTROLLER: &str = "kubefed-controller-manager";

#[derive(Default, Deserialize)]
struct Scale {
    replicas: i64,
}

/// The pieces of KubeFed that are still at work in a host.
pub struct KubeFed {
    webhooks: Vec<(Resource, Meta)>,
    /// Its Deployment, unless that is scaled to zero.
    controller: Option<Meta>,
}

impl KubeFed {
    pub async fn find(host: &Cluster, namespace: &str, scope: Scope) -> Result<Self> {
        let suffix = if scope == Scope::Namespaced {
            format!("-{namespace}")
        } else {
            String::new()
        };
        let mut webhooks = Vec::new();
        for (resource, name) in WEBHOOKS {
            let found: Option<Partial> = host
                .api(&resource, None)
                .get(&format!("{name}{suffix}"))
                .await?;
            webhooks.extend(found.map(|found| (resource, found.metadata)));
        }
        let controller: Option<Object<Scale, Ignored>> = host
            .api(&kinds::DEPLOYMENT, namespace)
            .get(OLD_CONTROLLER)
            .await?;
        Ok(Self {
            webhooks,
            controller: controller
                .filter(|found| found.spec.replicas > 0)
                .map(|found| found.metadata),
        })
    }

    pub fn is_at_work(&self) -> bool {
        !self.webhooks.is_empty() || self.controller.is_some()
    }
}

/// What remains to be done of a takeover.
pub struct Takeover {
    kubefed: KubeFed,
    release: Option<Release>,
    /// Whether Helm's record of the release was found.
    recorded: bool,
    /// That record without the objects that we go on using, if it still has them.
    trimmed: Option<Revision>,
    /// Those objects, where they are not yet marked to be kept.
    unmarked: Vec<(Resource, Meta)>,
    /// The federated objects whose template has annotations, each with their keys.
    dormant: Vec<String>,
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
        let of_helm = |object: &Meta| {
            Release::of(object).is_some()
                && object.annotation(names::HELM_RESOURCE_POLICY) != Some("keep")
        };
        // A chart of the user's own may hold the KubeFedConfig, so that alone does not mean KubeFed.
        let stopped: Option<Partial> = host
            .api(&kinds::DEPLOYMENT, installation.namespace.as_str())
            .get(OLD_CONTROLLER)
            .await?;
        if !(kubefed.is_at_work() || stopped.is_some() && config.is_some_and(of_helm)) {
            return Ok(None);
        }

        let parts = installation.parts();
        let mut unmarked = Vec::new();
        for part in &parts {
            let found: Option<Partial> = part.api(host).metadata_only().get(&part.key.name).await?;
            unmarked.extend(
                found
                    .map(|found| (part.resource.clone(), found.metadata))
                    .filter(|(_, found)| of_helm(found)),
            );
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
        let outlives = |object: &Partial| {
            // A chart that wraps KubeFed's may hold anything else: members' credentials, namespaces, federated objects.
            !object.metadata.name.contains("kubefed")
                || (object.kind == kinds::SECRET.kind
                    && object.metadata.name != WEBHOOK_CERTIFICATE)
                || object.kind == kinds::NAMESPACE.kind
                || object.kind.starts_with("Federated")
                || object.kind == kinds::CRD.kind
                || object.api_version.contains(".kubefed.io/")
                || parts.iter().any(|part| {
                    part.resource.kind == object.kind && part.key.name == object.metadata.name
                })
        };
        Ok(Some(Self {
            kubefed,
            release,
            recorded: revision.is_some(),
            trimmed: revision.and_then(|revision| revision.without(outlives)),
            unmarked,
            dormant: dormant_annotations(host, installation, stored).await?,
        }))
    }

    pub fn preview(&self, ui: &Ui) -> Result<()> {
        ui.result("A takeover keeps every stored object and setting, and writes to no member.")?;
        if let (Some(release), Some(_)) = (&self.release, &self.trimmed) {
            ui.result(format_args!(
                "Helm release {} would give up the settings, types and RBAC",
                release.name
            ))?;
        }
        for (resource, webhook) in &self.kubefed.webhooks {
            ui.result(format_args!(
                "{} {} would be deleted",
                resource.kind, webhook.name
            ))?;
        }
        if let Some(controller) = &self.kubefed.controller {
            ui.result(format_args!(
                "Deployment {} would be scaled to 0",
                controller.name
            ))?;
        }
        self.warn_of_dormant_annotations(ui)
    }

    /// The record goes first, so that `helm uninstall` is safe however early this is cut short. The webhooks go
    /// before any setting is written, since they refuse every write once their Pod is gone.
    pub async fn stop_kubefed(&self, host: &Cluster, ui: &Ui) -> Result<()> {
        if let (Some(release), Some(trimmed)) = (&self.release, &self.trimmed) {
            trimmed
                .store()
                .await
                .context("cannot update Helm's record of the release; nothing was changed")?;
            ui.result(format_args!(
                "Helm release {} gave up the settings, types and RBAC",
                release.name
            ))?;
        }
        for (resource, webhook) in &self.kubefed.webhooks {
            host.api(resource, None).delete(webhook).await?;
            ui.result(format_args!("{} {} deleted", resource.kind, webhook.name))?;
        }
        if let Some(controller) = &self.kubefed.controller {
            let deployments = host.api(&kinds::DEPLOYMENT, controller.namespace.as_str());
            deployments
                .merge::<Ignored>(&controller.name, &json!({"spec": {"replicas": 0}}))
                .await?;
            ui.result(format_args!("Deployment {} scaled to 0", controller.name))?;
        }
        Ok(())
    }

    /// Marks the objects that we go on using: `helm upgrade` and `helm rollback` do look at live objects.
    pub async fn finish(&self, host: &Cluster, ui: &Ui) -> Result<()> {
        let keep = json!({"metadata": {"annotations": {names::HELM_RESOURCE_POLICY: "keep"}}});
        for (resource, object) in &self.unmarked {
            host.api(resource, object.namespace.as_str())
                .merge::<Ignored>(&object.name, &keep)
                .await?;
        }
        self.warn_of_dormant_annotations(ui)
    }

    pub fn advise(&self, ui: &Ui) {
        ui.note("Once the controller runs, check the fleet with `kubefedctl status` and `kubefedctl audit`.");
        match &self.release {
            Some(Release { name, namespace }) if self.recorded => {
                ui.note(format_args!("Then remove what is left of KubeFed: helm uninstall {name} --namespace {namespace}"));
            }
            _ => ui.warn(format_args!(
                "no Secret holds Helm's record of this KubeFed, so the tool that installed it may still delete the settings, types and RBAC; \
                 remove the Deployments {OLD_CONTROLLER} and kubefed-admission-webhook by hand instead"
            )),
        }
    }

    fn warn_of_dormant_annotations(&self, ui: &Ui) -> Result<()> {
        if !self.dormant.is_empty() {
            ui.result("KubeFed dropped these template annotations. They reach the copies at each object's next edit:")?;
        }
        self.dormant
            .iter()
            .try_for_each(|line| ui.result(format_args!("  {line}")))
    }
}

async fn dormant_annotations(
    host: &Cluster,
    installation: &Installation,
    stored: &Stored,
) -> Result<Vec<String>> {
    let confinement =
        (installation.scope == Scope::Namespaced).then_some(installation.namespace.as_str());
    let mut lines = Vec::new();
    for (kind, _) in stored
        .types
        .iter()
        .filter(|(kind, _)| kind.federated.namespaced || confinement.is_none())
    {
        for object in host
            .api(&kind.federated, confinement)
            .list_served::<FederatedObject>()
            .await?
        {
            let template = object
                .read_spec()
                .ok()
                .and_then(|spec| spec.template)
                .unwrap_or_default();
            let annotations = template
                .get("metadata")
                .and_then(|metadata| metadata["annotations"].as_object());
            let keys: Vec<&str> = annotations
                .into_iter()
                .flatten()
                .map(|(key, _)| key.as_str())
                .collect();
            if !keys.is_empty() {
                lines.push(format!(
                    "{} {}: {}",
                    kind.federated.kind,
                    object.metadata.key(),
                    keys.join(", ")
                ));
            }
        }
    }
    Ok(lines)
}
