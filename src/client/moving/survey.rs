//! What a move has to carry, as the two members tell it, and all the reasons to refuse before anything changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim as Claim, Pod};
use serde_json::{Value, json};

use super::record::Record;
use crate::{
    api::{ObjectKey, data::Moved, decode, kinds},
    cluster::{Cluster, Ignored},
    copies::movers::{Group, Origin, Volume, volumes},
    plan::{
        HeldData, LabelSet,
        data::{
            claims::{self, Claims, class_of, name_of, uid_of},
            relocation::{Relocation, beside, copy_in},
            stop::Stop,
        },
        preview::Planned,
        scheduling::dependencies,
    },
};

/// A look at both members, for one move.
pub struct Survey<'a> {
    pub record: &'a Record,
    /// Of the host as it will be.
    pub plans: &'a [Planned<'a>],
    pub source: &'a Cluster,
    pub destination: &'a Cluster,
}

/// What one member has in one namespace.
struct Contents {
    claims: Vec<Claim>,
    pods: Vec<Pod>,
}

impl Contents {
    async fn read(member: &Cluster, namespace: &str) -> Result<Self> {
        Ok(Self {
            claims: member
                .api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace)
                .list()
                .await?,
            pods: member.api(&kinds::POD, namespace).list().await?,
        })
    }

    fn bound_claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| claims::is_bound(claim))
    }

    fn users(&self, claim: &str) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| claims::uses(pod, claim))
    }
}

impl Survey<'_> {
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let mut all: Vec<Group> = Vec::new();
        for workload in &self.record.relocation.workloads {
            let planned = workload.find(self.plans)?;
            let taken = volumes(&all)
                .into_iter()
                .map(|volume| volume.key.clone())
                .collect();
            let groups = self.groups_of(planned, &taken).await;
            all.extend(groups.with_context(|| planned.title())?);
        }
        Ok(all)
    }

    /// Refuses if the destination lacks something that the Pods name, that the source has, and that nothing will bring.
    async fn check_unfederated(&self, planned: &Planned<'_>) -> Result<()> {
        let to = &self.record.relocation.to;
        let namespace = planned.object.metadata.namespace.as_str();
        for (kind, name) in dependencies(&planned.kind.target, &copy_in(planned, to)?) {
            let comes_by_itself = HeldData::of_kind(&kind).is_any()
                || (kind.is(&kinds::SERVICE_ACCOUNT) && name == "default");
            if comes_by_itself || beside(planned, self.plans, &kind, &name).is_some() {
                continue;
            }
            let has = async |member: &Cluster| {
                let api = member.api(&kind, namespace).metadata_only();
                anyhow::Ok(api.get::<Ignored>(&name).await?.is_some())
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
        let Relocation { from, to, .. } = &self.record.relocation;
        let target = &planned.kind.target;
        let key = planned.copy_key();
        let is_divided = planned.plan.is_divided() || planned.plan.has_preference;
        ensure!(
            !is_divided || !target.is(&kinds::STATEFUL_SET),
            "its replicas are divided, so a Pod's claim has no counterpart in {to}; use --without-data"
        );
        self.check_unfederated(planned).await?;

        let copies = self.source.api(target, key.namespace.as_str());
        let old = match copies.get::<Value>(&key.name).await? {
            Some(live) => {
                Stop::of(target, &live)?;
                live
            }
            None => copy_in(planned, from)?,
        };
        let new = copy_in(planned, to)?;
        let old_claims = Claims::of(target, &old);
        let new_claims = Claims::of(target, &new);
        let (here, there) = futures::try_join!(
            Contents::read(self.source, &key.namespace),
            Contents::read(self.destination, &key.namespace)
        )?;
        let carried: Vec<_> = here
            .bound_claims()
            .filter(|claim| old_claims.has(name_of(claim)))
            .collect();
        self.check_old_data(planned, &carried, &new_claims, &there)?;

        let mut groups = BTreeMap::new();
        for claim in carried {
            let name = name_of(claim);
            if taken.contains(&ObjectKey::new(&key.namespace, name)) {
                continue;
            }
            self.check_source(claim, &key.namespace, &here)
                .with_context(|| format!("the claim {name:?} in {from}"))?;
            ensure!(
                new_claims.has(name),
                "its Pods in {to} would not mount the claim {name:?}; give both members the same volumes"
            );
            let (template, ordinal) = new_claims.template_of(name).unzip();
            let volume = self.volume(planned, claim, template, &there).await;
            let volume = volume.with_context(|| format!("the claim {name:?} in {to}"))?;
            let pod_of = |copy| crate::plan::data::mover_pod::template_of(target, copy);
            let new_group = Group {
                namespace: key.namespace.clone(),
                volumes: Vec::new(),
                source_pod: pod_of(&old)?,
                destination_pod: pod_of(&new)?,
                live: here.users(name).next().cloned(),
                user: None,
            };
            groups
                .entry(ordinal)
                .or_insert(new_group)
                .volumes
                .push(volume);
        }
        Ok(groups.into_values().collect())
    }

    /// Refuses if the workload would come back to a claim that it has left behind, and that nothing overwrites.
    fn check_old_data(
        &self,
        planned: &Planned,
        carried: &[&Claim],
        mounted: &Claims,
        there: &Contents,
    ) -> Result<()> {
        let Relocation { from, to, .. } = &self.record.relocation;
        let data = planned.plan.data.as_ref();
        if !data.is_some_and(|data| data.left_behind.contains(to)) {
            return Ok(());
        }
        for name in there.bound_claims().map(name_of) {
            ensure!(
                !mounted.has(name) || carried.iter().any(|claim| name_of(claim) == name),
                "the claim {name:?} in {to} holds old data that nothing in {from} replaces; delete it there"
            );
        }
        Ok(())
    }

    fn check_source(&self, claim: &Claim, namespace: &str, here: &Contents) -> Result<()> {
        claims::check_source(claim)?;
        let workloads = self.record.relocation.workloads.iter();
        let moving: Vec<_> = workloads
            .filter(|workload| workload.namespace == namespace)
            .filter_map(|workload| workload.find(self.plans).ok())
            .collect();
        for pod in here.users(name_of(claim)) {
            ensure!(
                moving.iter().any(|workload| is_pod_of(workload, pod)),
                "the Pod {:?} uses it too, and would not be stopped; remove that, or move the whole --app",
                name_of_pod(pod)
            );
        }
        Ok(())
    }

    async fn volume(
        &self,
        planned: &Planned<'_>,
        source: &Claim,
        template: Option<&Claim>,
        there: &Contents,
    ) -> Result<Volume> {
        let name = name_of(source);
        let existing = there.claims.iter().find(|claim| name_of(claim) == name);
        let last_move = Moved::on(&planned.object.metadata).unwrap_or_default();
        let was_copied = |claim| last_move.has_copied(&self.record.relocation.to, uid_of(claim));
        let federated = beside(planned, self.plans, &kinds::PERSISTENT_VOLUME_CLAIM, name);
        let (destination, origin) = match (existing, federated) {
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
            bail!("the Pod {:?} uses it; stop that first", name_of_pod(pod));
        }
        if let Some(class) = class_of(&destination)
            && !class.is_empty()
            && !claims::is_bound(&destination)
        {
            ensure!(
                self.offers(class).await?,
                "that member has no storage class {class:?}; name another with --storage-class {class}=NEW"
            );
        }
        Ok(Volume {
            key: ObjectKey::new(&planned.object.metadata.namespace, name),
            source: source.clone(),
            destination,
            origin,
        })
    }

    /// Volumes that were made by hand need no StorageClass. An account for one namespace cannot tell.
    async fn offers(&self, class: &str) -> Result<bool> {
        let classes = self.destination.api(&kinds::STORAGE_CLASS, None);
        match classes.get::<Ignored>(class).await {
            Ok(None) => {}
            Err(error) if !error.is_forbidden() => return Err(error.into()),
            _ => return Ok(true),
        }
        let api = self.destination.api(&kinds::PERSISTENT_VOLUME, None);
        let volumes: Vec<PersistentVolume> = api.list().await?;
        let mut specs = volumes.iter().flat_map(|volume| &volume.spec);
        Ok(specs.any(|spec| spec.storage_class_name.as_deref() == Some(class)))
    }
}

fn name_of_pod(pod: &Pod) -> &str {
    pod.metadata.name.as_deref().unwrap_or_default()
}

fn is_pod_of(workload: &Planned, pod: &Pod) -> bool {
    let labels = LabelSet::of(Some(&json!(pod.metadata.labels)));
    // The Pods of a Job need no labels of their own.
    let is_of_its_job = workload.kind.target.group == "batch"
        && name_of_pod(pod).starts_with(&workload.copy_key().name);
    is_of_its_job || workload.plan.pod_labels.selects(&labels)
}
