//! The copies that `unjoin --delete-copies` removes from a member.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};

use crate::{
    api::{Meta, ObjectKey, Partial, Resource, kinds, names, type_config::FederatedType},
    cluster::{Api, Cluster},
    commands::Session,
};

const PARALLEL_DELETES: usize = 8;
const SWEEPS: usize = 5;

pub struct Copies {
    member: Cluster,
    confinement: Option<String>,
    /// Each type, with the federated objects whose copies go.
    doomed: Vec<(FederatedType, HashSet<ObjectKey>)>,
}

impl Copies {
    pub async fn survey(session: &Session, host: &Cluster, member: &Cluster) -> Result<Self> {
        let confinement = session
            .config(host)
            .await?
            .spec
            .confinement(session.system_namespace());
        let mut doomed = Vec::new();
        for kind in session.federated_types(host).await? {
            let out_of_scope = confinement.is_some() && !kind.target.namespaced;
            if out_of_scope || kinds::holds_data(&kind.target) {
                continue;
            }
            let owners = list(host.api(&kind.federated, confinement)).await?;
            let kept = |owner: &Meta| {
                owner.flag(names::ORPHAN)
                    || owner.flag(names::KEEP_WHEN_DESELECTED)
                    || owner.paused().is_some()
            };
            doomed.push((
                kind,
                owners
                    .iter()
                    .filter(|owner| !kept(owner))
                    .map(Meta::key)
                    .collect(),
            ));
        }
        Ok(Self {
            member: member.clone(),
            confinement: confinement.map(str::to_owned),
            doomed,
        })
    }

    /// Those that are in the member now.
    pub async fn present(&self) -> Result<Vec<(&Resource, Meta)>> {
        let mut present = Vec::new();
        for (kind, owners) in self.doomed.iter().filter(|(_, owners)| !owners.is_empty()) {
            let api = self
                .member
                .api(&kind.target, self.confinement.as_deref())
                .labelled(names::MANAGED_SELECTOR);
            let copies = list(api).await?.into_iter();
            let copies = copies
                .filter(|copy| !copy.is_terminating() && owners.contains(&kind.owner_of(copy)));
            present.extend(copies.map(|copy| (&kind.target, copy)));
        }
        Ok(present)
    }

    /// Deletes until a fresh look finds none, since a copy may change, or be written once more, meanwhile.
    pub async fn delete(&self) -> Result<()> {
        for _ in 0..SWEEPS {
            let present = self.present().await?;
            if present.is_empty() {
                return Ok(());
            }
            let deletes =
                stream::iter(present).map(|(resource, copy)| self.delete_one(resource, copy));
            deletes
                .buffer_unordered(PARALLEL_DELETES)
                .try_collect::<()>()
                .await?;
        }
        bail!(
            "copies in cluster {:?} keep changing or coming back; stop what writes them, and unjoin again",
            self.member.name()
        )
    }

    async fn delete_one(&self, resource: &Resource, copy: Meta) -> Result<()> {
        tracing::debug!("delete {} {}", resource.kind, copy.key());
        let options = DeleteOptions {
            preconditions: Some(Preconditions {
                uid: Some(copy.uid),
                resource_version: Some(copy.resource_version),
            }),
            // By default, a Job's pods would be left running.
            propagation_policy: Some("Background".to_owned()),
            ..DeleteOptions::default()
        };
        match self
            .member
            .api(resource, copy.namespace.as_str())
            .delete_with(&copy.name, options)
            .await
        {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

async fn list(api: Api) -> Result<Vec<Meta>> {
    Ok(api
        .metadata_only()
        .list_served::<Partial>()
        .await?
        .into_iter()
        .map(|object| object.metadata)
        .collect())
}
