//! What `uninstall` removes from a host, found before it writes anything.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;

use super::{
    installation::Installation,
    part::PartName,
    stored::{Stored, definition},
};
use crate::{
    api::{
        Meta, Object, Partial, Resource,
        crds::{self, CustomResourceDefinition, deployment, rbac},
        kinds,
        member::SecretReference,
        names,
    },
    cluster::{Api, Cluster, Ignored},
};

/// An object that exists.
pub struct Found {
    pub resource: Resource,
    pub metadata: Meta,
}

impl Found {
    pub fn name(&self) -> PartName {
        PartName::new(&self.resource, &self.metadata.name)
    }

    pub fn api(&self, host: &Cluster) -> Api {
        host.api(&self.resource, self.metadata.namespace.as_str())
    }
}

/// All that the host has of one control plane.
pub struct Inventory {
    /// The federated types, enabled or not, whose objects may have our finalizer.
    pub federated: Vec<Resource>,
    /// To be deleted a stage at a time. Each stage holds what is needed to find the earlier ones, so that
    /// a run that was cut short can be repeated.
    pub stages: Vec<Vec<Found>>,
    pub members: Vec<String>,
}

/// Only this of a member's spec, so that a bad one can be removed too.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Credential {
    secret_ref: SecretReference,
}

/// What a Role or a ClusterRole allows.
#[derive(Deserialize)]
struct Rules {
    rules: Option<Vec<PolicyRule>>,
}

/// Looks for objects in the control plane's namespace, or in none.
struct Search<'a> {
    host: &'a Cluster,
    namespace: &'a str,
}

impl Search<'_> {
    fn api(&self, resource: &Resource) -> Api {
        self.host.api(resource, self.namespace)
    }

    async fn one(&self, resource: &Resource, name: &str) -> Result<Option<Found>> {
        let object: Option<Partial> = self.api(resource).metadata_only().get(name).await?;
        Ok(object.map(|object| found(resource, object.metadata)))
    }

    async fn crd(&self, resource: &Resource) -> Result<Option<Found>> {
        self.one(&kinds::CRD, &resource.to_string()).await
    }
}

fn found(resource: &Resource, metadata: Meta) -> Found {
    Found {
        resource: resource.clone(),
        metadata,
    }
}

impl Inventory {
    pub async fn take(host: &Cluster, stored: &Stored) -> Result<Self> {
        let search = Search {
            host,
            namespace: &stored.namespace,
        };
        let mut controller = Vec::new();
        controller.extend(search.one(&kinds::DEPLOYMENT, deployment::NAME).await?);
        controller.extend(
            search
                .one(&kinds::SERVICE, deployment::METRICS_SERVICE)
                .await?,
        );

        let mut secrets = Vec::new();
        let mut members = Vec::new();
        let entries: Vec<Object<Credential, Ignored>> =
            search.api(&kinds::MEMBER).list_served().await?;
        for member in entries {
            let name = &member.spec.secret_ref.name;
            if !name.is_empty()
                && let Some(secret) = search.one(&kinds::SECRET, name).await?
                && !secret.metadata.is_managed()
            {
                secrets.push(secret);
            }
            members.push(found(&kinds::MEMBER, member.metadata));
        }
        let revisions = search
            .api(&kinds::SECRET)
            .metadata_only()
            .labelled(names::ROLLOUT);
        for revision in revisions.list::<Partial>().await? {
            secrets.push(found(&kinds::SECRET, revision.metadata));
        }

        // Their CRD stays for as long as another control plane needs it.
        let mut data_records = Vec::new();
        let records = search.api(&kinds::DATA_RECORD).metadata_only();
        for record in records.list_served::<Partial>().await? {
            data_records.push(found(&kinds::DATA_RECORD, record.metadata));
        }

        let mut access = Vec::new();
        for part in Installation::new(&stored.namespace, stored.scope()).access() {
            access.extend(search.one(&part.resource, &part.key.name).await?);
        }
        let mut type_configs = Vec::new();
        for config in search
            .api(&kinds::TYPE_CONFIG)
            .list_served::<Partial>()
            .await?
        {
            type_configs.push(found(&kinds::TYPE_CONFIG, config.metadata));
        }

        let definitions = federated_definitions(host, stored).await?;
        let federated: Vec<_> = definitions.iter().map(crds::resource_of).collect();
        let mut federated_crds = Vec::new();
        let mut fixed_crds = Vec::new();
        let settings = if stored.neighbours.is_empty() {
            for resource in &federated {
                federated_crds.extend(search.crd(resource).await?);
            }
            for crd in crds::fixed(&[]) {
                let resource = crds::resource_of(&crd);
                if resource != kinds::CONFIG {
                    fixed_crds.extend(search.crd(&resource).await?);
                }
            }
            search.crd(&kinds::CONFIG).await?
        } else {
            search.one(&kinds::CONFIG, names::CONFIG).await?
        };
        Ok(Self {
            federated,
            members: members
                .iter()
                .map(|member| member.metadata.name.clone())
                .collect(),
            // With the members gone first, not even a controller that ignores the lock can reach a copy.
            stages: vec![
                controller,
                secrets,
                members,
                data_records,
                federated_crds,
                type_configs,
                fixed_crds,
                access,
                Vec::from_iter(settings),
            ],
        })
    }
}

/// The CRDs of the enabled types, and those that `disable` left in a group that the controller was granted.
pub async fn federated_definitions(
    host: &Cluster,
    stored: &Stored,
) -> Result<Vec<CustomResourceDefinition>> {
    let roles = host.api(
        &rbac::controller_role_kind(stored.scope()),
        stored.namespace.as_str(),
    );
    let rules = roles
        .get::<Rules>(rbac::CONTROLLER_ROLE)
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
    let crds = host.api(&kinds::CRD, None).metadata_only();
    for crd in crds.list::<Partial>().await? {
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
