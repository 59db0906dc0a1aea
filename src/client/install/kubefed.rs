//! What of KubeFed itself runs in a host.

use anyhow::Result;
use serde::Deserialize;

use crate::{
    api::{Meta, Object, Partial, Resource, config::Scope, kinds},
    cluster::{Cluster, Ignored},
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
pub const OLD_CONTROLLER: &str = "kubefed-controller-manager";

#[derive(Default, Deserialize)]
struct Scale {
    replicas: i64,
}

/// The pieces of KubeFed that are still at work in a host.
pub struct KubeFed {
    pub webhooks: Vec<(Resource, Meta)>,
    /// Its Deployment, unless that is scaled to zero.
    pub controller: Option<Meta>,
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
