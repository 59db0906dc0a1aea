//! The claims that a move carries, as the two members tell it, and their counterparts in the destination.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim as Claim, Pod};
use serde_json::{Value, json};

use crate::{
    api::{
        ObjectKey,
        code::Reason,
        consistency::Consistency,
        decode, kinds,
        moves::{DataChoice, MoveSpec, Origin},
        names,
    },
    cluster::{Cluster, Ignored},
    copies::{
        marks::mark_of,
        movers::{Group, Volume, volumes},
    },
    plan::{
        LabelSet,
        data::{
            claims::{self, Claims, class_of, name_of},
            mover_pod::template_of,
            pass::Objection,
            refusals,
            relocation::{Relocation, beside_in, copy_in},
            stop::{can_stop, started},
        },
        preview::Planned,
    },
};

/// A look at both members, for one move.
pub struct Survey<'a> {
    pub spec: &'a MoveSpec,
    pub relocation: &'a Relocation,
    /// Of the host as it will be.
    pub plans: &'a [Planned<'a>],
    /// Absent if it does not answer.
    pub source: Option<&'a Cluster>,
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
        let mut workloads = Vec::new();
        for name in &self.relocation.workloads {
            workloads.push(name.find(self.plans)?);
        }
        // Such as a hook that only the destination's variant has.
        workloads.retain(|planned| !planned.plan.lacks(&self.relocation.from));
        // A claim's mover is made like the workload that has it all the time, and not like a Job that visits it.
        workloads.sort_by_key(|planned| planned.kind.target.group == "batch");
        for planned in workloads {
            let taken = volumes(&all)
                .into_iter()
                .map(|volume| volume.key.clone())
                .collect();
            let groups = self.groups_of(planned, &taken).await;
            all.extend(groups.with_context(|| planned.title())?);
        }
        Ok(all)
    }

    /// Refuses while the source has Pods of two versions. It is asked before the consent, and not again.
    pub async fn check_rolled_out(&self) -> Result<()> {
        let (Some(source), DataChoice::Carry | DataChoice::KeepStandby) =
            (self.source, self.spec.data)
        else {
            return Ok(());
        };
        for name in &self.relocation.workloads {
            let planned = name.find(self.plans)?;
            let copies = source.api(&planned.kind.target, name.namespace.as_str());
            if let Some(live) = copies.get::<Value>(&name.name).await? {
                refusals::check_rolled_out(&live, &self.relocation.from)
                    .with_context(|| planned.title())?;
            }
        }
        Ok(())
    }

    async fn groups_of(
        &self,
        planned: &Planned<'_>,
        taken: &BTreeSet<ObjectKey>,
    ) -> Result<Vec<Group>> {
        let Relocation { from, to, .. } = self.relocation;
        let source = self.source.with_context(|| {
            format!("{from} is not ready, so nothing can be carried from it; wait, or use --without-data")
        })?;
        let target = &planned.kind.target;
        let key = planned.copy_key();
        let is_divided = planned.plan.is_divided() || planned.plan.has_preference;
        ensure!(
            !is_divided || !target.is(&kinds::STATEFUL_SET),
            "its replicas are divided, so a Pod's claim has no counterpart in {to}; use --without-data"
        );

        let copies = source.api(target, key.namespace.as_str());
        let old = match copies.get::<Value>(&key.name).await? {
            Some(live) if can_stop(target, &live) || !self.stops_the_source() => live,
            Some(_) => bail!(
                "a {} cannot be stopped, so its data cannot be carried; use --without-data",
                target.kind
            ),
            None => copy_in(planned, from)?,
        };
        let new = copy_in(planned, to)?;
        let old_claims = Claims::of(target, &old);
        let new_claims = Claims::of(target, &new);
        let (here, there) = futures::try_join!(
            Contents::read(source, &key.namespace),
            Contents::read(self.destination, &key.namespace)
        )?;

        let mut groups = BTreeMap::new();
        let mut filled = BTreeSet::new();
        let mut beside = None;
        for claim in here.bound_claims() {
            let name = name_of(claim);
            if !old_claims.has(name) {
                continue;
            }
            let new_name = old_claims.counterpart(name, &new_claims).with_context(|| {
                format!("its Pods in {to} would not mount the claim {name:?}; give both members the same volumes")
            })?;
            filled.insert(new_name.clone());
            if taken.contains(&ObjectKey::new(&key.namespace, name)) {
                if !claims::is_for_many_nodes(claim) {
                    beside = Some(ObjectKey::new(&key.namespace, &new_name));
                }
                continue;
            }
            self.check_source(claim, &key.namespace, &here)
                .with_context(|| format!("the claim {name:?} in {from}"))?;
            let (template, ordinal) = new_claims.template_of(&new_name).unzip();
            let volume = self.volume(planned, claim, &new_name, template, &there);
            let volume = volume.await;
            let volume = volume.with_context(|| format!("the claim {new_name:?} in {to}"))?;
            let new_group = Group {
                namespace: key.namespace.clone(),
                volumes: Vec::new(),
                source_pod: template_of(target, &old)?,
                destination_pod: template_of(target, &new)?,
                live: here.users(name).next().cloned(),
                user: None,
                beside: None,
            };
            groups
                .entry(ordinal)
                .or_insert(new_group)
                .volumes
                .push(volume);
        }

        join_the_first_pod(&mut groups);
        for group in groups.values_mut() {
            group.beside.clone_from(&beside);
        }

        // All of its claims there become the current ones.
        for claim in there.bound_claims() {
            let name = name_of(claim);
            if !new_claims.has(name) || filled.contains(name) || is_new_and_federated(claim) {
                continue;
            }
            // One that the source has lost to a scale-down is no part of the next copy.
            let replicas = decode::<u32>(&started(target, &old)["spec"]["replicas"]);
            let is_scaled_away = replicas.is_ok_and(|count| new_claims.is_beyond(name, count))
                && mark_of(claim).is_some_and(|mark| mark.standby);
            if is_scaled_away && self.spec.data == DataChoice::KeepStandby {
                continue;
            }
            ensure!(
                self.spec.data != DataChoice::KeepStandby,
                Objection::new(
                    Reason::SourceNotCurrent,
                    format!(
                        "{from} has no claim for {name:?} in {to}; fail over if it has lost its data, or else delete that claim in {to}"
                    )
                )
            );
            bail!(
                "the claim {name:?} in {to} holds old data that nothing in {from} replaces; delete it there"
            );
        }
        Ok(groups.into_values().collect())
    }

    fn stops_the_source(&self) -> bool {
        let mut asked = self.spec.standby.iter();
        self.spec.data != DataChoice::KeepStandby
            || asked.any(|standby| standby.consistency == Consistency::Stop)
    }

    fn check_source(&self, claim: &Claim, namespace: &str, here: &Contents) -> Result<()> {
        claims::check_source(claim)?;
        ensure!(
            mark_of(claim).is_none_or(|mark| !mark.superseded),
            Objection::new(
                Reason::SourceNotCurrent,
                "it is not the current copy of the data; see `kubefedctl status`"
            )
        );
        if !self.stops_the_source() {
            return Ok(());
        }
        let workloads = self.relocation.workloads.iter();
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
        name: &str,
        template: Option<&Claim>,
        there: &Contents,
    ) -> Result<Volume> {
        let classes = &self.spec.storage_classes;
        let existing = there.claims.iter().find(|claim| name_of(claim) == name);
        let to = &self.relocation.to;
        let federated = beside_in(
            to,
            planned,
            self.plans,
            &kinds::PERSISTENT_VOLUME_CLAIM,
            name,
        );
        let (destination, origin) = match (existing, federated) {
            (Some(claim), _) => (claim.clone(), origin_of(claim, source)?),
            (None, Some(federated)) if self.spec.data == DataChoice::KeepStandby => (
                unmanaged(decode(copy_in(federated, to)?)?),
                Origin::ThisMove,
            ),
            (None, Some(federated)) => (decode(copy_in(federated, to)?)?, Origin::Controller),
            (None, None) => (
                claims::replacement(source, name, template, classes),
                Origin::ThisMove,
            ),
        };
        claims::check_destination(&destination, source)?;
        if let Some(pod) = there.users(name).next() {
            bail!("the Pod {:?} uses it; stop that first", name_of_pod(pod));
        }
        if existing.is_some()
            && let Some(asked) = class_of(source).and_then(|old| classes.get(old))
        {
            ensure!(
                class_of(&destination) == Some(asked),
                "it exists, and its storage class is not {asked:?}; delete it there"
            );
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
            key: ObjectKey::new(&planned.object.metadata.namespace, name_of(source)),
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

/// A claim that a StatefulSet names is mounted beside those of its first Pod. One that only one node can mount must be
/// made where they are, so it gets the same mover.
fn join_the_first_pod(groups: &mut BTreeMap<Option<u32>, Group>) {
    let mut all = groups.iter_mut();
    if let (Some((None, named)), Some((_, first))) = (all.next(), all.next()) {
        let is_for_one_node = |volume: &mut Volume| !claims::is_for_many_nodes(&volume.destination);
        first
            .volumes
            .extend(named.volumes.extract_if(.., is_for_one_node));
    }
    groups.retain(|_, group| !group.volumes.is_empty());
}

/// Only a copy that this very data was carried out of, or into, may be overwritten. Any other may be the last of its kind.
fn origin_of(existing: &Claim, source: &Claim) -> Result<Origin> {
    let Some(mark) = mark_of(existing) else {
        return Ok(Origin::Existing);
    };
    ensure!(
        mark.superseded,
        "it holds current data, which no move overwrites; see `kubefedctl status`"
    );
    let is_this_data = mark_of(source).is_some_and(|source| source.id == mark.id);
    Ok(
        if (mark.replaceable || mark.is_reserved()) && is_this_data {
            Origin::LeftBehind
        } else {
            Origin::Existing
        },
    )
}

/// Nothing is placed in a standby, so the controller must not take its claim for a copy to remove.
fn unmanaged(mut claim: Claim) -> Claim {
    if let Some(labels) = &mut claim.metadata.labels {
        labels.remove(names::MANAGED);
    }
    claim
}

/// The controller has made it, and no workload has run on it.
fn is_new_and_federated(claim: &Claim) -> bool {
    let labels = claim.metadata.labels.as_ref();
    labels.is_some_and(|labels| labels.contains_key(names::MANAGED)) && mark_of(claim).is_none()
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
