//! What a move has to carry, as the two members tell it, and all the reasons to refuse before anything changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim as Claim, Pod, PodSpec};
use serde_json::{Value, json};

use super::record::Record;
use crate::{
    api::{ObjectKey, data::Moved, decode, kinds},
    cluster::{Cluster, Ignored},
    plan::{
        HeldData, LabelSet,
        data::{
            claims::{self, Claims, class_of, name_of, uid_of},
            relocation::{beside, copy_in},
            stop::Stop,
        },
        preview::Planned,
        scheduling::{dependencies, pod_spec},
    },
};

/// The claims that one Pod mounts. They get one mover on each side, so that they end up on one node.
pub struct Group {
    pub namespace: String,
    pub volumes: Vec<Volume>,
    pub source_pod: PodSpec,
    pub destination_pod: PodSpec,
    /// Where the workload has them mounted.
    pub node: Option<String>,
}

pub struct Volume {
    pub key: ObjectKey,
    pub source: Claim,
    pub destination: Claim,
    pub origin: Origin,
}

/// Where the destination's claim comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    ThisMove,
    Controller,
    Existing,
    /// An earlier move has copied it out of that member.
    LeftBehind,
}

impl Group {
    pub fn must_stop_first(&self) -> bool {
        self.volumes
            .iter()
            .any(|it| claims::is_for_one_pod(&it.source))
    }

    /// Whether a mover with the workload's `fsGroup` could change the files of a claim that is someone else's.
    pub fn could_change_others_files(&self, own: &BTreeSet<String>) -> bool {
        let context = self.destination_pod.security_context.as_ref();
        let is_unknown =
            |it: &Volume| it.origin == Origin::Existing && !own.contains(uid_of(&it.destination));
        context.is_some_and(|it| it.fs_group.is_some()) && self.volumes.iter().any(is_unknown)
    }
}

pub fn volumes(groups: &[Group]) -> impl Iterator<Item = &Volume> {
    groups.iter().flat_map(|it| &it.volumes)
}

pub struct Survey<'a> {
    pub record: &'a Record,
    /// Of the host as it will be.
    pub plans: &'a [Planned<'a>],
    pub source: &'a Cluster,
    pub destination: &'a Cluster,
}

/// What one member has in one namespace.
struct Side {
    claims: Vec<Claim>,
    pods: Vec<Pod>,
}

impl Side {
    async fn read(member: &Cluster, namespace: &str) -> Result<Self> {
        Ok(Self {
            claims: member
                .api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace)
                .list()
                .await?,
            pods: member.api(&kinds::POD, namespace).list().await?,
        })
    }

    fn users(&self, claim: &str) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |it| claims::uses(it, claim))
    }
}

impl Survey<'_> {
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let mut all: Vec<Group> = Vec::new();
        for workload in &self.record.relocation.workloads {
            let planned = workload.find(self.plans)?;
            let taken = volumes(&all).map(|it| it.key.clone()).collect();
            all.extend(
                self.groups_of(planned, &taken)
                    .await
                    .with_context(|| planned.title())?,
            );
        }
        Ok(all)
    }

    /// Refuses if the destination lacks something that the Pods name, that the source has, and that nothing will bring.
    pub async fn check_unfederated(&self, planned: &Planned<'_>) -> Result<()> {
        let (to, namespace) = (
            &self.record.relocation.to,
            planned.object.metadata.namespace.as_str(),
        );
        for (kind, name) in dependencies(&planned.kind.target, &copy_in(planned, to)?) {
            let comes_by_itself = HeldData::of_kind(&kind).is_any()
                || (kind.is(&kinds::SERVICE_ACCOUNT) && name == "default");
            if comes_by_itself || beside(planned, self.plans, &kind, &name).is_some() {
                continue;
            }
            let has = async |member: &Cluster| {
                anyhow::Ok(
                    member
                        .api(&kind, namespace)
                        .metadata_only()
                        .get::<Ignored>(&name)
                        .await?
                        .is_some(),
                )
            };
            ensure!(
                has(self.destination).await? || !has(self.source).await?,
                "it needs the {} {name:?}, which is neither federated nor in {to}; federate it, or make it there",
                kind.kind
            );
        }
        Ok(())
    }

    async fn groups_of(
        &self,
        planned: &Planned<'_>,
        taken: &BTreeSet<ObjectKey>,
    ) -> Result<Vec<Group>> {
        let (relocation, target) = (&self.record.relocation, &planned.kind.target);
        let (from, to, key) = (&relocation.from, &relocation.to, planned.copy_key());
        let is_divided = planned.plan.is_divided() || planned.plan.has_preference;
        ensure!(
            !is_divided || !target.is(&kinds::STATEFUL_SET),
            "its replicas are divided, so a Pod's claim has no counterpart in {to}; use --without-data"
        );
        self.check_unfederated(planned).await?;

        let live: Option<Value> = self
            .source
            .api(target, key.namespace.as_str())
            .get(&key.name)
            .await?;
        live.as_ref().map(|it| Stop::of(target, it)).transpose()?;
        let (old, new) = (
            live.map_or_else(|| copy_in(planned, from), Ok)?,
            copy_in(planned, to)?,
        );
        let (old_claims, new_claims) = (Claims::of(target, &old), Claims::of(target, &new));
        let (here, there) = futures::try_join!(
            Side::read(self.source, &key.namespace),
            Side::read(self.destination, &key.namespace)
        )?;
        let carried = here
            .claims
            .iter()
            .filter(|it| old_claims.has(name_of(it)) && claims::is_bound(it));
        let was_there = planned
            .plan
            .data
            .as_ref()
            .is_some_and(|it| it.left_behind.contains(to));
        let mut in_destination = there
            .claims
            .iter()
            .filter(|it| claims::is_bound(it))
            .map(name_of);
        if let Some(stale) = in_destination.find(|name| {
            was_there && new_claims.has(name) && carried.clone().all(|it| name_of(it) != *name)
        }) {
            bail!(
                "the claim {stale:?} in {to} holds old data that nothing in {from} replaces; delete it there"
            );
        }

        let mut groups = BTreeMap::new();
        for claim in
            carried.filter(|it| !taken.contains(&ObjectKey::new(&key.namespace, name_of(it))))
        {
            let name = name_of(claim);
            self.check_source(claim, &key.namespace, &here)
                .with_context(|| format!("the claim {name:?} in {from}"))?;
            ensure!(
                new_claims.has(name),
                "its Pods in {to} would not mount the claim {name:?}; give both members the same volumes"
            );
            let template = new_claims.template_of(name);
            let volume = self
                .volume(planned, claim, template.map(|it| it.0), &there)
                .await;
            let volume = volume.with_context(|| format!("the claim {name:?} in {to}"))?;
            let pod_of = |copy| decode(pod_spec(target, copy).unwrap_or(&Value::Null));
            let new_group = Group {
                namespace: key.namespace.clone(),
                volumes: Vec::new(),
                source_pod: pod_of(&old)?,
                destination_pod: pod_of(&new)?,
                node: here
                    .users(name)
                    .find_map(|it| it.spec.as_ref()?.node_name.clone()),
            };
            groups
                .entry(template.map(|(_, ordinal)| ordinal))
                .or_insert(new_group)
                .volumes
                .push(volume);
        }
        Ok(groups.into_values().collect())
    }

    fn check_source(&self, claim: &Claim, namespace: &str, here: &Side) -> Result<()> {
        claims::check_source(claim)?;
        let moving = self
            .record
            .relocation
            .workloads
            .iter()
            .filter(|it| it.namespace == namespace);
        let moving: Vec<_> = moving.filter_map(|it| it.find(self.plans).ok()).collect();
        for pod in here.users(name_of(claim)) {
            let labels = LabelSet::of(Some(&json!(pod.metadata.labels)));
            // The Pods of a Job need no labels of their own.
            let is_its = |it: &&Planned| {
                it.plan.pod_labels.selects(&labels)
                    || (it.kind.target.group == "batch"
                        && pod
                            .metadata
                            .name
                            .as_ref()
                            .is_some_and(|pod| pod.starts_with(&it.copy_key().name)))
            };
            ensure!(
                moving.iter().any(is_its),
                "the Pod {:?} uses it too, and would not be stopped; remove that, or move the whole --app",
                pod.metadata.name.as_deref().unwrap_or_default()
            );
        }
        Ok(())
    }

    async fn volume(
        &self,
        planned: &Planned<'_>,
        source: &Claim,
        template: Option<&Claim>,
        there: &Side,
    ) -> Result<Volume> {
        let (name, namespace) = (name_of(source), &planned.object.metadata.namespace);
        let existing = there.claims.iter().find(|it| name_of(it) == name);
        let last_move = Moved::on(&planned.object.metadata).unwrap_or_default();
        let was_copied = |claim| last_move.has_copied(&self.record.relocation.to, uid_of(claim));
        let (destination, origin) = match (
            existing,
            beside(planned, self.plans, &kinds::PERSISTENT_VOLUME_CLAIM, name),
        ) {
            (Some(claim), _) if was_copied(claim) => (claim.clone(), Origin::LeftBehind),
            (Some(claim), _) => (claim.clone(), Origin::Existing),
            (None, Some(federated)) => (
                decode(copy_in(federated, &self.record.relocation.to)?)?,
                Origin::Controller,
            ),
            (None, None) => (
                claims::replacement(source, template, &self.record.classes),
                Origin::ThisMove,
            ),
        };
        claims::check_destination(&destination, source)?;
        if let Some(pod) = there.users(name).next() {
            bail!(
                "the Pod {:?} uses it; stop that first",
                pod.metadata.name.as_deref().unwrap_or_default()
            );
        }
        if let Some(class) =
            class_of(&destination).filter(|it| !it.is_empty() && !claims::is_bound(&destination))
        {
            ensure!(
                self.offers(class).await?,
                "that member has no storage class {class:?}; name another with --storage-class {class}=NEW"
            );
        }
        Ok(Volume {
            key: ObjectKey::new(namespace, name),
            source: source.clone(),
            destination,
            origin,
        })
    }

    /// Volumes that were made by hand need no StorageClass. An account for one namespace cannot tell.
    async fn offers(&self, class: &str) -> Result<bool> {
        match self
            .destination
            .api(&kinds::STORAGE_CLASS, None)
            .get::<Ignored>(class)
            .await
        {
            Ok(None) => {}
            Err(error) if !error.is_forbidden() => return Err(error.into()),
            _ => return Ok(true),
        }
        let volumes: Vec<PersistentVolume> = self
            .destination
            .api(&kinds::PERSISTENT_VOLUME, None)
            .list()
            .await?;
        Ok(volumes
            .iter()
            .flat_map(|it| &it.spec)
            .any(|it| it.storage_class_name.as_deref() == Some(class)))
    }
}
