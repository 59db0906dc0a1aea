//! The objects that make up a control plane, and what of a stored one an upgrade may change.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use k8s_openapi::{
    api::rbac::v1::{PolicyRule, RoleRef, Subject},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::part::Part;
use crate::api::{
    ObjectKey, Resource,
    config::{ConfigSpec, FeatureGate, Gate, Scope, Switch},
    crds::{self, CustomResourceDefinition, deployment, rbac},
    kinds, names,
    type_config::FederatedType,
};

/// Tells the aggregated roles that we wrote from those of KubeFed's chart, which have the same names.
const INSTALLED_BY: &str = "kubefed.io/installed-by";

/// A control plane as it is to be.
pub struct Installation {
    pub namespace: String,
    pub scope: Scope,
    pub dns: bool,
    /// The names of the feature gates that the host's KubeFedConfig lists.
    pub stored_gates: Vec<String>,
    pub types: Vec<(FederatedType, CustomResourceDefinition)>,
    pub image: Option<String>,
    pub pull_secrets: Vec<String>,
}

/// A Role or a ClusterRole.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct StoredRole {
    metadata: ObjectMeta,
    rules: Option<Vec<PolicyRule>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredBinding {
    role_ref: RoleRef,
    #[serde(default)]
    subjects: Vec<Subject>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Installation {
    /// What a new host gets when no option is given.
    pub fn new(namespace: &str, scope: Scope) -> Self {
        Self {
            namespace: namespace.to_owned(),
            scope,
            dns: false,
            stored_gates: Vec::new(),
            types: crds::default_types(),
            image: None,
            pull_secrets: Vec::new(),
        }
    }

    /// Every part, each after those that it needs.
    pub fn parts(&self) -> Vec<Part> {
        [
            self.definitions(),
            self.settings(),
            self.access(),
            self.controller(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The namespace and the CRDs.
    pub fn definitions(&self) -> Vec<Part> {
        let namespace = Part::new(
            kinds::NAMESPACE,
            ObjectKey::new("", &self.namespace),
            json!({}),
        );
        let federated = self.types.iter().map(|(_, crd)| crd.clone());
        let crds = crds::fixed(&self.stored_gates)
            .into_iter()
            .chain(federated)
            .map(|crd| {
                let key = ObjectKey::new("", crd.metadata.name.as_deref().unwrap_or_default());
                Part::new(kinds::CRD, key, &crd).upgraded_by(move |stored| {
                    crds::upgrade(stored, &crd);
                    Ok(())
                })
            });
        std::iter::once(namespace).chain(crds).collect()
    }

    /// The KubeFedConfig and the FederatedTypeConfigs.
    pub fn settings(&self) -> Vec<Part> {
        let mut turned_on = Vec::new();
        if self.dns {
            turned_on.extend(Gate::DNS.map(|gate| FeatureGate {
                name: gate.name(),
                configuration: Switch::Enabled,
            }));
        }
        let mut spec = ConfigSpec {
            scope: self.scope,
            ..crds::default_settings()
        };
        spec.feature_gates.extend(turned_on.clone());
        spec.feature_gates.sort_by_key(|gate| gate.name.clone());
        let config = self
            .part(kinds::CONFIG, names::CONFIG, json!({"spec": spec}))
            .upgraded_by(move |stored| {
                turned_on
                    .iter()
                    .try_for_each(|gate| set_gate(stored, gate))
                    .context("its featureGates are not a list")
            });
        let types = self.types.iter().map(|(kind, _)| {
            self.part(
                kinds::TYPE_CONFIG,
                &kind.name(),
                kind.to_config(&self.namespace),
            )
        });
        std::iter::once(config).chain(types).collect()
    }

    /// The controller's account, and all roles and bindings.
    pub fn access(&self) -> Vec<Part> {
        let groups: BTreeSet<&str> = self
            .types
            .iter()
            .map(|(kind, _)| &*kind.federated.group)
            .collect();
        let mut rules = rbac::controller_rules(self.scope);
        let of_groups: Vec<_> = groups.into_iter().map(rbac::federated_group_rule).collect();
        add_missing(&mut rules, &of_groups);
        let role_kind = rbac::controller_role_kind(self.scope);
        let mut parts = vec![
            self.part(kinds::SERVICE_ACCOUNT, rbac::SERVICE_ACCOUNT, json!({})),
            self.role(role_kind.clone(), rbac::CONTROLLER_ROLE, rules),
            self.role(kinds::ROLE, rbac::SYSTEM_ROLE, rbac::system_rules()),
            self.role(
                role_kind.clone(),
                rbac::READER_ROLE,
                rbac::reader_rules(self.scope),
            ),
            self.role(role_kind.clone(), rbac::MOVER_ROLE, rbac::mover_rules()),
            self.binding(rbac::CONTROLLER_BINDING, &role_kind, rbac::CONTROLLER_ROLE),
            self.binding(rbac::SYSTEM_BINDING, &kinds::ROLE, rbac::SYSTEM_ROLE),
        ];
        if self.scope == Scope::Cluster {
            parts.extend(
                rbac::tenant_rules().map(|(role, rules)| self.aggregated_role(role, rules)),
            );
        }
        parts
    }

    /// The Deployment and the Service of its metrics, if there is an image.
    pub fn controller(&self) -> Vec<Part> {
        let Some(image) = self.image.clone() else {
            return Vec::new();
        };
        let secrets = self.pull_secrets.clone();
        let wanted = deployment::controller(&self.namespace, &image, &secrets);
        vec![
            self.part(
                kinds::SERVICE,
                deployment::METRICS_SERVICE,
                deployment::metrics_service(),
            ),
            self.part(kinds::DEPLOYMENT, deployment::NAME, wanted)
                .upgraded_by(move |stored| {
                    deployment::set_image(stored, &image, &secrets).context(
                        "it has no container named \"controller\"; delete it, or leave out --image",
                    )
                }),
        ]
    }

    fn part(&self, resource: Resource, name: &str, object: impl Serialize) -> Part {
        let namespace = if resource.namespaced {
            &self.namespace
        } else {
            ""
        };
        Part::new(resource, ObjectKey::new(namespace, name), object)
    }

    fn role(&self, resource: Resource, name: &str, rules: Vec<PolicyRule>) -> Part {
        self.part(resource, name, json!({"rules": rules}))
            .upgraded_by(move |stored: &mut StoredRole| {
                add_missing(stored.rules.get_or_insert_default(), &rules);
                Ok(())
            })
    }

    fn aggregated_role(&self, into: &str, rules: Vec<PolicyRule>) -> Part {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{into}");
        let metadata =
            json!({"labels": {label: "true"}, "annotations": {INSTALLED_BY: "kubefedctl"}});
        let part = self.part(
            kinds::CLUSTER_ROLE,
            &format!("kubefed-{into}"),
            json!({"metadata": metadata, "rules": rules}),
        );
        part.upgraded_by(move |stored: &mut StoredRole| {
            let annotations = stored.metadata.annotations.get_or_insert_default();
            let from_chart = annotations
                .insert(INSTALLED_BY.into(), "kubefedctl".into())
                .is_none();
            let stored = stored.rules.get_or_insert_default();
            if from_chart {
                stored.retain(|rule| !covers_whole_kubefed_groups(rule));
            }
            add_missing(stored, &rules);
            Ok(())
        })
    }

    fn binding(&self, name: &str, role_kind: &Resource, role: &str) -> Part {
        let resource = if role_kind.namespaced {
            kinds::ROLE_BINDING
        } else {
            kinds::CLUSTER_ROLE_BINDING
        };
        let account = Subject {
            kind: kinds::SERVICE_ACCOUNT.kind.into(),
            name: rbac::SERVICE_ACCOUNT.into(),
            namespace: Some(self.namespace.clone()),
            api_group: None,
        };
        let role_ref = RoleRef {
            api_group: role_kind.group.to_string(),
            kind: role_kind.kind.to_string(),
            name: role.into(),
        };
        let wanted = StoredBinding {
            role_ref,
            subjects: vec![account],
            rest: Map::new(),
        };
        self.part(resource, name, &wanted)
            .upgraded_by(move |stored: &mut StoredBinding| {
                let role = &stored.role_ref.name;
                ensure!(
                    stored.role_ref == wanted.role_ref,
                    "it binds another role, {role:?}; delete it and try again"
                );
                add_missing(&mut stored.subjects, &wanted.subjects);
                Ok(())
            })
    }
}

fn set_gate(config: &mut Value, gate: &FeatureGate) -> Option<()> {
    let gates = config
        .get_mut("spec")?
        .as_object_mut()?
        .entry("featureGates")
        .or_insert(json!([]))
        .as_array_mut()?;
    match gates.iter_mut().find(|stored| stored["name"] == gate.name) {
        Some(stored) => stored["configuration"] = json!(gate.configuration),
        None => gates.push(json!(gate)),
    }
    Some(())
}

fn covers_whole_kubefed_groups(rule: &PolicyRule) -> bool {
    rule.resources
        .iter()
        .flatten()
        .any(|resource| resource == "*")
        && rule
            .api_groups
            .iter()
            .flatten()
            .all(|group| group.ends_with(".kubefed.io"))
}

fn add_missing<T: Clone + PartialEq>(stored: &mut Vec<T>, wanted: &[T]) {
    for item in wanted {
        if !stored.contains(item) {
            stored.push(item.clone());
        }
    }
}
