//! What a host already holds of a control plane.

use anyhow::Result;
use serde::Deserialize;

use crate::{
    api::{
        Meta, Object, Resource,
        config::Scope,
        crds::{self, CustomResourceDefinition},
        kinds, names, or_default,
        type_config::{FederatedType, TypeConfig},
    },
    cluster::Cluster,
};

/// Only what installing needs of a KubeFedConfig, so that a bad setting does not stand in its way.
pub type Settings = Object<SettingsSpec, serde::de::IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SettingsSpec {
    pub scope: Scope,
    #[serde(deserialize_with = "or_default")]
    pub feature_gates: Vec<GateName>,
    #[serde(deserialize_with = "or_default")]
    pub leader_elect: Election,
}

impl SettingsSpec {
    pub fn gate_names(&self) -> Vec<String> {
        self.feature_gates
            .iter()
            .map(|gate| gate.name.clone())
            .collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Election {
    pub resource_lock: String,
}

#[derive(Deserialize)]
pub struct GateName {
    pub name: String,
}

/// A control plane's settings and types, as they are in the host.
pub struct Stored {
    pub namespace: String,
    pub config: Option<Settings>,
    /// The control planes in other namespaces, which share the CRDs.
    pub neighbours: Vec<Settings>,
    /// The enabled types whose federated CRD exists.
    pub types: Vec<(FederatedType, CustomResourceDefinition)>,
    /// The others.
    pub undefined_types: Vec<FederatedType>,
}

impl Stored {
    pub async fn read(host: &Cluster, namespace: &str) -> Result<Self> {
        let configs = host
            .api(&kinds::CONFIG, None)
            .with_fields(&format!("metadata.name={}", names::CONFIG));
        let (mut own, neighbours): (Vec<Settings>, _) = configs
            .list_served()
            .await?
            .into_iter()
            .partition(|config: &Settings| config.metadata.namespace == namespace);
        let mut stored = Self {
            namespace: namespace.to_owned(),
            config: own.pop(),
            neighbours,
            types: Vec::new(),
            undefined_types: Vec::new(),
        };
        let type_configs = host.api(&kinds::TYPE_CONFIG, namespace);
        for config in type_configs.list_served::<TypeConfig>().await? {
            let kind = FederatedType::from(&config);
            match definition(host, &kind.federated.to_string()).await? {
                Some(crd) if crds::is_federated(&crd) => stored.types.push((kind, crd)),
                _ => stored.undefined_types.push(kind),
            }
        }
        Ok(stored)
    }

    pub fn scope(&self) -> Scope {
        self.config
            .as_ref()
            .map_or(Scope::Cluster, |config| config.spec.scope)
    }

    /// Whether an object is this control plane's. While others share the CRDs, theirs are not.
    pub fn reaches(&self, object: &Meta) -> bool {
        match self.scope() {
            _ if self.neighbours.is_empty() => true,
            Scope::Namespaced => object.namespace == self.namespace,
            Scope::Cluster => self
                .neighbours
                .iter()
                .all(|other| other.metadata.namespace != object.namespace),
        }
    }

    /// Whether it is this control plane's, and no other would go on serving it.
    pub fn serves_alone(&self, object: &Meta) -> bool {
        let mut neighbours = self.neighbours.iter();
        self.reaches(object) && neighbours.all(|other| other.spec.scope == Scope::Namespaced)
    }

    /// The type of the leader lock.
    pub fn lock(&self) -> Resource {
        Self::lock_of(self.config.as_ref())
    }

    pub fn lock_of(config: Option<&Settings>) -> Resource {
        match config {
            Some(config) if config.spec.leader_elect.resource_lock == kinds::ENDPOINTS.plural => {
                kinds::ENDPOINTS
            }
            _ => kinds::CONFIG_MAP,
        }
    }
}

pub async fn definition(host: &Cluster, name: &str) -> Result<Option<CustomResourceDefinition>> {
    Ok(host.api(&kinds::CRD, None).get(name).await?)
}
