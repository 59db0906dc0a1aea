//! FederatedTypeConfig: pairs a type that members serve with the federated type that wraps it.

use serde::{Deserialize, Serialize};

use super::{
    Meta, Object, ObjectKey, Resource,
    config::{ConfigSpec, Gate, Scope, Switch},
    derived_name::federated_name,
    kinds,
};

pub type TypeConfig = Object<TypeConfigSpec, TypeConfigStatus>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TypeConfigSpec {
    pub target_type: ApiReference,
    pub federated_type: ApiReference,
    pub propagation: Switch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_type: Option<ApiReference>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_collection: Option<Switch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthRules>,
}

pub const LONGEST_HEALTH_RULE: usize = 1024;

/// Expressions in CEL. An empty one is not set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthRules {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ready: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failed: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiReference {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural_name: String,
    pub scope: Scope,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TypeConfigStatus {
    pub observed_generation: i64,
    pub propagation_controller: ControllerState,
    pub status_controller: ControllerState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ControllerState {
    Running,
    #[default]
    NotRunning,
}

impl From<&Resource> for ApiReference {
    fn from(resource: &Resource) -> Self {
        Self {
            group: resource.group.to_string(),
            version: resource.version.to_string(),
            kind: resource.kind.to_string(),
            plural_name: resource.plural.to_string(),
            scope: if resource.namespaced {
                Scope::Namespaced
            } else {
                Scope::Cluster
            },
        }
    }
}

/// A FederatedTypeConfig with its blanks filled.
#[derive(Clone, Debug, PartialEq)]
pub struct FederatedType {
    pub target: Resource,
    pub federated: Resource,
    pub enabled: bool,
    pub collects_status: bool,
    pub status_type: Option<Resource>,
    pub health: HealthRules,
}

impl FederatedType {
    /// The type that `enable` makes for a target.
    pub fn wrapping(target: &Resource, group: &str, version: &str) -> Self {
        let federated = Resource {
            group: group.to_owned().into(),
            version: version.to_owned().into(),
            kind: format!("Federated{}", target.kind).into(),
            plural: format!("federated{}", target.plural).into(),
            namespaced: target.namespaced || target.is(&kinds::NAMESPACE),
        };
        Self {
            target: target.clone(),
            federated,
            enabled: true,
            collects_status: false,
            status_type: None,
            health: HealthRules::default(),
        }
    }

    /// The name of its FederatedTypeConfig.
    pub fn name(&self) -> String {
        self.target.to_string()
    }

    pub fn is_namespaces(&self) -> bool {
        self.target.is(&kinds::NAMESPACE)
    }

    pub fn to_config(&self, namespace: &str) -> TypeConfig {
        let spec = TypeConfigSpec {
            target_type: (&self.target).into(),
            federated_type: (&self.federated).into(),
            propagation: if self.enabled {
                Switch::Enabled
            } else {
                Switch::Disabled
            },
            status_type: self.status_type.as_ref().map(Into::into),
            status_collection: self.collects_status.then_some(Switch::Enabled),
            health: Some(self.health.clone()).filter(|rules| *rules != HealthRules::default()),
        };
        Object::new(
            &kinds::TYPE_CONFIG,
            Meta::named(namespace, &self.name()),
            spec,
        )
    }

    /// The federated object that a copy belongs to. A Namespace's wrapper lives in that namespace.
    pub fn owner_of(&self, copy: &Meta) -> ObjectKey {
        ObjectKey::new(
            if self.is_namespaces() {
                &copy.name
            } else {
                &copy.namespace
            },
            &federated_name(&copy.name),
        )
    }

    /// Whether the type's copies report their status in objects of its `statusType`.
    pub fn has_status_objects(&self, config: &ConfigSpec) -> bool {
        self.target.is(&kinds::SERVICE)
            && self.collects_status
            && self.status_type.is_some()
            && !config.enabled(Gate::RawResourceStatusCollection)
    }

    /// The kind that records what was written for an object of this type.
    pub fn version_kind(&self) -> Resource {
        if self.federated.namespaced {
            kinds::PROPAGATED_VERSION
        } else {
            kinds::CLUSTER_PROPAGATED_VERSION
        }
    }

    pub fn version_name(&self, object: &str) -> String {
        format!("{}-{object}", self.target.kind.to_lowercase())
    }
}

impl From<&TypeConfig> for FederatedType {
    fn from(config: &TypeConfig) -> Self {
        let (spec, name) = (&config.spec, config.metadata.name.as_str());
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        let namespaced = spec.target_type.scope == Scope::Namespaced;
        let mut target = spec.target_type.filled(group, "", plural, namespaced);
        // Whatever is stored: a Namespace inside a namespace would be planned from its own plan.
        target.namespaced &= !target.is(&kinds::NAMESPACE);
        let namespaced = namespaced || target.is(&kinds::NAMESPACE);
        let federated =
            spec.federated_type
                .filled("", "", &plural_of(&spec.federated_type.kind), namespaced);
        let status_type = spec.status_type.as_ref();
        Self {
            status_type: status_type.map(|status| {
                status.filled(
                    &federated.group,
                    &federated.version,
                    &plural_of(&status.kind),
                    namespaced,
                )
            }),
            target,
            federated,
            enabled: spec.propagation == Switch::Enabled,
            collects_status: spec.status_collection == Some(Switch::Enabled),
            health: spec.health.clone().unwrap_or_default(),
        }
    }
}

impl ApiReference {
    fn filled(&self, group: &str, version: &str, plural: &str, namespaced: bool) -> Resource {
        let or =
            |set: &str, blank: &str| if set.is_empty() { blank } else { set }.to_owned().into();
        Resource {
            group: or(&self.group, group),
            version: or(&self.version, version),
            kind: self.kind.clone().into(),
            plural: or(&self.plural_name, plural),
            namespaced,
        }
    }
}

/// KubeFed's guess at the plural of a kind.
pub fn plural_of(kind: &str) -> String {
    let kind = kind.to_lowercase();
    if ["s", "x", "z", "o", "ch", "sh"]
        .iter()
        .any(|end| kind.ends_with(end))
    {
        format!("{kind}es")
    } else if let Some(stem) = kind.strip_suffix('y') {
        format!("{stem}ies")
    } else {
        format!("{kind}s")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(name: &str, kind: &str) -> FederatedType {
        let config: TypeConfig = serde_json::from_value(serde_json::json!({
            "metadata": {"name": name},
            "spec": {
                "propagation": "Enabled",
                "targetType": {"version": "v1", "kind": kind, "scope": "Namespaced"},
                "federatedType": {"group": "types.kubefed.io", "version": "v1beta1", "kind": format!("Federated{kind}")},
            },
        }))
        .unwrap();
        FederatedType::from(&config)
    }

    #[test]
    fn a_namespace_is_cluster_scoped_whatever_is_stored() {
        assert_eq!(stored("namespaces", "Namespace").target, kinds::NAMESPACE);
    }

    #[test]
    fn blanks_are_filled_from_the_name_and_the_kinds() {
        assert_eq!(
            stored("ingresses.networking.k8s.io", "Ingress"),
            FederatedType::wrapping(&kinds::INGRESS, "types.kubefed.io", "v1beta1")
        );
    }
}
