//! The standby's copy that a failover would start. The source is never read, since it may be lost.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;
use serde_json::{Value, json};

use super::{consent::version_of, needs::Needs, subjects, volumes::Survey};
use crate::{
    api::{
        ObjectKey, Resource,
        moves::{Consent, Move, MovePlan, ObjectName, Origin},
        names,
    },
    cluster::Cluster,
    copies::{
        marks::{Holding, mark_of, read_claims, read_record},
        movers::{Group, Volume},
        standby::{self, StandbyCopy},
    },
    plan::{
        data::{
            claims::{Claims, is_bound, name_of, uid_of},
            mover_pod::template_of,
            relocation::{Relocation, beside_in, copy_in, is_a_tier_in},
            standby_copy::CopiedClaim,
        },
        preview::{Planned, Snapshot, Usages},
    },
};

/// The committed copies that a member has of some workloads.
pub struct Standby {
    pub copies: Vec<StandbyCopy>,
}

impl Standby {
    pub async fn read(member: &Cluster, workloads: &[ObjectName]) -> Result<Self> {
        let namespaces = BTreeSet::from_iter(workloads.iter().map(|name| name.namespace.as_str()));
        let mut copies = Vec::new();
        for namespace in namespaces {
            let mut found = standby::read(member, namespace).await?;
            found.retain(|copy| {
                let mut held = copy.workloads.iter();
                held.all(|holding| holding.workload.namespace == namespace)
                    && !copy.claims.is_empty()
                    && workloads.iter().any(|name| copy.is_of(name))
            });
            copies.append(&mut found);
        }
        copies.sort_by_key(|copy| copy.pass.clone());
        Ok(Self { copies })
    }

    /// What a consent names them by.
    pub fn passes(&self) -> Vec<String> {
        self.copies.iter().map(|copy| copy.pass.clone()).collect()
    }

    /// By the UID of the standby's claim.
    pub fn claim(&self, uid: &str) -> Option<&CopiedClaim> {
        self.copies.iter().find_map(|copy| copy.claim(uid))
    }

    /// The workloads that were copied together with a failover's own, and are still in its source. They are of one
    /// moment, so they start together, even if whoever asks cannot read the policy that says so.
    fn rest_beside(&self, relocation: &Relocation, plans: &[Planned]) -> Vec<ObjectName> {
        let is_left = |planned: &Planned| {
            let plan = &planned.plan;
            let is_in_source = if plan.mounts_claims {
                plan.data_homes().any(|home| home == relocation.from)
            } else {
                is_a_tier_in(planned, &relocation.from) && plan.selects(&relocation.from)
            };
            is_in_source && !planned.object.metadata.is_terminating()
        };
        let mut rest = Vec::new();
        for copy in &self.copies {
            let workloads = copy.workloads.iter().map(|holding| &holding.workload);
            let namespace = workloads.clone().next().map(|name| &name.namespace);
            for name in workloads.chain(copy.revision.objects()) {
                let is_taken = relocation.objects().any(|taken| taken == name);
                if !is_taken
                    && Some(&name.namespace) == namespace
                    && name.find(plans).is_ok_and(is_left)
                {
                    rest.push(name.clone());
                }
            }
        }
        rest
    }

    /// The workload's claims, with those that only the copy's revision mounts.
    pub fn widen(&self, mut holding: Holding) -> Holding {
        for copied in self.copies.iter().flat_map(|copy| &copy.workloads) {
            if copied.workload == holding.workload {
                holding.claims.add(copied.claims.clone());
            }
        }
        holding
    }
}

/// Takes a failover's objects back to the revision that the destination's copy was written by.
pub async fn rewind(
    relocation: &mut Relocation,
    snapshot: &Snapshot,
    asked: &Move,
    destination: &Cluster,
) -> Result<()> {
    let standby = Standby::read(destination, &relocation.workloads).await?;
    let plans = snapshot.plans(&Usages::default());
    let rest = standby.rest_beside(relocation, &plans);
    if !rest.is_empty() {
        let mut whole = asked.clone();
        whole.spec.from.clone_from(&relocation.from);
        whole.spec.objects.extend(rest);
        *relocation =
            subjects::relocation(snapshot, &whole)?.context("its objects have changed")?;
    }
    let copies = standby.copies.iter();
    let revisions = Vec::from_iter(copies.map(|copy| (copy.workloads.as_slice(), &copy.revision)));
    relocation.rewind(&plans, &revisions)?;
    if asked.metadata.namespace != snapshot.system_namespace {
        relocation.hide_cluster_rules();
    }
    Ok(())
}

impl Survey<'_> {
    pub(super) async fn plan_failover(
        &self,
        host: &Cluster,
        system_namespace: &str,
    ) -> Result<MovePlan> {
        let relocation = self.relocation;
        let standby = Standby::read(self.destination, &relocation.workloads).await?;
        let mut needs = Needs::of(self)?;
        for (kind, key, _) in self.pruned_settings(&standby) {
            needs.expect(&kind, &key);
        }
        needs
            .check(&Survey {
                source: None,
                ..*self
            })
            .await?;

        let mut consent = Consent {
            copies: standby.passes(),
            ..Consent::default()
        };
        for group in self.standby_groups(&standby).await? {
            let claims = group.volumes.iter();
            consent
                .overwrite
                .extend(claims.map(|volume| version_of(&volume.destination)));
        }
        self.check_that_it_is_their_data(&standby, host, system_namespace)
            .await?;
        let mut titles = Vec::new();
        for workload in &relocation.workloads {
            titles.push(workload.find(self.plans)?.title());
        }
        Ok(MovePlan {
            from: relocation.from.clone(),
            to: relocation.to.clone(),
            workloads: titles,
            left_out: relocation.left_out.clone(),
            copy_as_of: standby.copies.iter().map(|copy| copy.copy_as_of).min(),
            consent,
            ..MovePlan::default()
        })
    }

    /// A workload of the same name may have begun anew since the copy was made.
    async fn check_that_it_is_their_data(
        &self,
        standby: &Standby,
        host: &Cluster,
        system_namespace: &str,
    ) -> Result<()> {
        let to = &self.relocation.to;
        for name in &self.relocation.workloads {
            let Some(record) = read_record(host, system_namespace, name).await? else {
                continue;
            };
            let mut copied = Vec::from_iter(standby.copies.iter().flat_map(|copy| &copy.claims));
            copied.retain(|claim| {
                claim.namespace == name.namespace && record.spec.claims.has(&claim.name)
            });
            let locations = &record.spec.locations;
            let is_known =
                |claim: &&CopiedClaim| locations.iter().any(|location| location.id == claim.id);
            ensure!(
                copied.is_empty() || copied.iter().any(is_known),
                "the copy in {to} is of other data than {name} has now; delete its claims there, and the next pass makes another"
            );
        }
        Ok(())
    }

    /// The workloads' volumes in the standby, by the Pods that mount them. It fails unless each copy has all its claims.
    pub async fn standby_groups(&self, standby: &Standby) -> Result<Vec<Group>> {
        let to = &self.relocation.to;
        let mut workloads = Vec::new();
        for name in &self.relocation.workloads {
            workloads.push(name.find(self.plans)?);
        }
        workloads.retain(|planned| !planned.plan.lacks(to));
        // A claim's mover is made like the workload that has it all the time, and not like a Job that visits it.
        workloads.sort_by_key(|planned| planned.kind.target.group == "batch");
        let mut groups = Vec::new();
        let mut taken = BTreeSet::new();
        for planned in workloads {
            let Some(holding) = Holding::of(planned).map(|holding| standby.widen(holding)) else {
                continue;
            };
            let namespace = &holding.workload.namespace;
            let mut claims = read_claims(self.destination, namespace, &holding.claims).await?;
            claims.retain(|claim| is_bound(claim) && taken.insert(uid_of(claim).to_owned()));
            groups.extend(self.groups_by_pod(planned, claims, standby)?);
        }
        for copy in &standby.copies {
            let is_needed = |claim: &&CopiedClaim| {
                let mut holdings = copy.workloads.iter();
                holdings.any(|holding| {
                    self.relocation.workloads.contains(&holding.workload)
                        && holding.claims.has(&claim.name)
                })
            };
            let mut needed = copy.claims.iter().filter(is_needed);
            if let Some(lost) = needed.find(|claim| !taken.contains(&claim.uid)) {
                bail!(
                    "the copy in {to} is not whole, since its claim {} has gone",
                    lost.key()
                );
            }
        }
        Ok(groups)
    }

    fn groups_by_pod(
        &self,
        planned: &Planned,
        claims: Vec<Claim>,
        standby: &Standby,
    ) -> Result<Vec<Group>> {
        let to = &self.relocation.to;
        let target = &planned.kind.target;
        let namespace = &planned.object.metadata.namespace;
        let copy = copy_in(planned, to)?;
        let pod = template_of(target, &copy)?;
        let mounted = Claims::of(target, &copy);
        let ordinal = |claim: &Claim| {
            mounted
                .template_of(name_of(claim))
                .map(|(_, ordinal)| ordinal)
        };
        let first = claims.iter().filter_map(ordinal).min();
        let user = claims
            .iter()
            .find_map(|claim| standby.claim(uid_of(claim))?.user.clone());

        let mut groups = BTreeMap::new();
        for claim in &claims {
            let key = ObjectKey::new(namespace, name_of(claim));
            let origin =
                origin_of(claim, standby).with_context(|| format!("the claim {key} in {to}"))?;
            let new_group = || Group {
                namespace: namespace.clone(),
                volumes: Vec::new(),
                source_pod: pod.clone(),
                destination_pod: pod.clone(),
                live: None,
                user: user.as_ref().and_then(|user| user.parse().ok()),
                beside: None,
            };
            let group = groups
                .entry(ordinal(claim).or(first))
                .or_insert_with(new_group);
            group.volumes.push(Volume {
                key,
                source: claim.clone(),
                destination: claim.clone(),
                origin,
            });
        }
        Ok(groups.into_values().collect())
    }

    /// What the copy's revision names, and no federated object provides any more. Each is ready to be created.
    pub fn pruned_settings(&self, standby: &Standby) -> Vec<(Resource, ObjectKey, Value)> {
        let to = &self.relocation.to;
        let mut pruned = Vec::new();
        for copy in &standby.copies {
            let mut workloads = self.relocation.workloads.iter();
            let workload = workloads.find(|name| copy.is_of(name));
            let Some(workload) = workload.and_then(|name| name.find(self.plans).ok()) else {
                continue;
            };
            for (kind, name, setting) in copy.revision.settings() {
                let provides_it = |planned: &Planned| {
                    let is_staying =
                        !planned.object.metadata.is_terminating() || planned.plan.due(to).is_some();
                    is_staying && planned.plan.selects(to)
                };
                if beside_in(to, workload, self.plans, &kind, name).is_some_and(provides_it) {
                    continue;
                }
                let key = ObjectKey::new(&workload.object.metadata.namespace, name);
                let mut setting = setting.clone();
                let metadata =
                    json!({"namespace": key.namespace, "labels": {names::MANAGED: null}});
                json_patch::merge(&mut setting, &json!({"metadata": metadata}));
                pruned.push((kind, key, setting));
            }
        }
        pruned
    }
}

/// A claim outside the copy is of a replica or a release that came later. It starts empty.
fn origin_of(claim: &Claim, standby: &Standby) -> Result<Origin> {
    let mark = mark_of(claim);
    if let Some(copied) = standby.claim(uid_of(claim)) {
        ensure!(
            mark.is_some_and(|mark| mark.is_reserved() && mark.id == copied.id),
            "it has been used since the copy was made, so that is no longer whole"
        );
        return Ok(Origin::LeftBehind);
    }
    let Some(mark) = mark else {
        return Ok(Origin::Existing);
    };
    ensure!(
        mark.superseded && mark.replaceable,
        "it holds data that is no part of the copy; delete it there"
    );
    Ok(Origin::LeftBehind)
}
