//! What `uninstall` removes from a host, found before it writes anything.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;

use super::{
    installation::Installation,
    stored::{Stored, definition},
};
use crate::{
    api::{
        Meta, Object, Partial, Resource,
        config::Scope,
        crds::{self, CustomResourceDefinition, deployment, rbac},
        kinds,
        member::SecretReference,
        names,
    },
    cluster::{Cluster, Ignored},
};

/// An object that exists.
pub struct Found {
    pub resource: Resource,
    pub metadata: Meta,
}

impl std::fmt::Display for Found {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.metadata.name)
    }
}

pub struct Inventory {
    /// The federated types, enabled or not, whose objects may have our finalizer.
    pub federated: Vec<Resource>,
    /// To be deleted a stage at a time. Each stage holds what is needed to find the earlier ones, so that
    /// a run that was cut short can be repeated.
    pub stages: Vec<Vec<Found>>,
    pub members: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Credential {
    secret_ref: SecretReference,
}

#[derive(Deserialize)]
struct Role {
    rules: Option<Vec<PolicyRule>>,
}

impl Inventory {
    pub async fn take(host: &Cluster, namespace: &str, stored: &Stored) -> Result<Self> {
        let find = async |resource: &Resource, name: &str| -> Result<Option<Found>> {
            let object: Option<Partial> = host
                .api(resource, namespace)
                .metadata_only()
                .get(name)
                .await?;
            Ok(object.map(|object| Found {
                resource: resource.clone(),
                metadata: object.metadata,
            }))
        };
        let mut controller = Vec::from_iter(find(&kinds::DEPLOYMENT, deployment::NAME).await?);
        controller.extend(find(&kinds::SERVICE, deployment::METRICS_SERVICE).await?);

        // With the members gone first, not even a controller that ignores the lock can reach a copy.
        let (mut credentials, mut members) = (Vec::new(), Vec::new());
        for member in host
            .api(&kinds::MEMBER, namespace)
            .list_served::<Object<Credential, Ignored>>()
            .await?
        {
            let secret = member.spec.secret_ref.name;
            if !secret.is_empty() {
                credentials.extend(
                    find(&kinds::SECRET, &secret)
                        .await?
                        .filter(|found| !found.metadata.is_managed()),
                );
            }
            members.push(Found {
                resource: kinds::MEMBER,
                metadata: member.metadata,
            });
        }
        let member_names = members
            .iter()
            .map(|member| member.metadata.name.clone())
            .collect();

        let mut access = Vec::new();
        for part in Installation::new(namespace, stored.scope()).access() {
            access.extend(find(&part.resource, &part.key.name).await?);
        }
        let revisions = host
            .api(&kinds::SECRET, namespace)
            .metadata_only()
            .labelled(names::ROLLOUT);
        let revisions = revisions.list::<Partial>().await?.into_iter();
        credentials.extend(revisions.map(|it| Found {
            resource: kinds::SECRET,
            metadata: it.metadata,
        }));
        let type_configs = host
            .api(&kinds::TYPE_CONFIG, namespace)
            .list_served::<Partial>()
            .await?
            .into_iter();
        let type_configs = type_configs.map(|config| Found {
            resource: kinds::TYPE_CONFIG,
            metadata: config.metadata,
        });

        let federated = federated_definitions(host, namespace, stored).await?;
        let (mut federated_crds, mut fixed_crds, mut last) = (Vec::new(), Vec::new(), Vec::new());
        if stored.neighbours.is_empty() {
            for crd in &federated {
                federated_crds
                    .extend(find(&kinds::CRD, &crds::resource_of(crd).to_string()).await?);
            }
            for resource in crds::fixed(&[]).iter().map(crds::resource_of) {
                let stage = if resource == kinds::CONFIG {
                    &mut last
                } else {
                    &mut fixed_crds
                };
                stage.extend(find(&kinds::CRD, &resource.to_string()).await?);
            }
        } else {
            last.extend(find(&kinds::CONFIG, names::CONFIG).await?);
        }
        Ok(Self {
            federated: federated.iter().map(crds::resource_of).collect(),
            stages: vec![
                controller,
                credentials,
                members,
                federated_crds,
                type_configs.collect(),
                fixed_crds,
                access,
                last,
            ],
            members: member_names,
        })
    }
}

/// The CRDs of the enabled types, and those that `disable` left in a group that the controller was granted.
pub async fn federated_definitions(
    host: &Cluster,
    namespace: &str,
    stored: &Stored,
) -> Result<Vec<CustomResourceDefinition>> {
    let roles = host.api(&rbac::controller_role_kind(stored.scope()), namespace);
    let rules = roles
        .get::<Role>(rbac::CONTROLLER_ROLE)
        .await?
        .and_then(|role| role.rules)
        .unwrap_or_default();
    let mut groups: BTreeSet<String> = rules
        .into_iter()
        .flat_map(|rule| rule.api_groups)
        .flatten()
        .collect();
    groups.insert(names::DEFAULT_FEDERATED_GROUP.into());

    let mut found = Vec::new();
    for crd in host
        .api(&kinds::CRD, None)
        .metadata_only()
        .list::<Partial>()
        .await?
    {
        let name = crd.metadata.name;
        let enabled = stored
            .types
            .iter()
            .any(|(kind, _)| kind.federated.to_string() == name);
        let left = name.split_once('.').is_some_and(|(plural, group)| {
            plural.starts_with("federated") && groups.contains(group)
        });
        if enabled || left {
            found.extend(definition(host, &name).await?.filter(crds::is_federated));
        }
    }
    Ok(found)
}

/// Whether an object is the control plane's to release. While others share the CRDs, theirs are not.
pub fn is_within_reach(object: &Meta, namespace: &str, stored: &Stored) -> bool {
    match stored.scope() {
        _ if stored.neighbours.is_empty() => true,
        Scope::Namespaced => object.namespace == namespace,
        Scope::Cluster => stored
            .neighbours
            .iter()
            .all(|other| other.metadata.namespace != object.namespace),
    }
}
