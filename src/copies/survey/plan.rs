//! The plan of a move, as its user sees it before saying yes.

use anyhow::{Result, ensure};

use super::{
    consent::version_of, failover::rewind, needs::Needs, old_claims::OldClaims,
    subjects::relocation, volumes::Survey,
};
use crate::{
    api::moves::{ClaimPlan, ClaimVersion, Consent, DataChoice, Move, MovePlan, Origin, OtherPlan},
    cluster::Cluster,
    copies::{
        marks::{mark_of, read_claims, read_record},
        movers::{Group, volumes},
    },
    plan::{
        data::claims::{class_of, is_bound, name_of},
        preview::{Snapshot, Usages},
    },
};

/// The plan, without starting a mover. `None` if there is nothing to do.
pub async fn rehearse(
    host: &Cluster,
    snapshot: &Snapshot,
    asked: &Move,
    member: impl Fn(&str) -> Result<Cluster>,
) -> Result<Option<MovePlan>> {
    if asked.spec.data == DataChoice::GiveUpDestination {
        let old = OldClaims::of(snapshot, asked, &member(&asked.spec.to)?).await?;
        return Ok(Some(old.plan));
    }
    let Some(mut relocation) = relocation(snapshot, asked)? else {
        return Ok(None);
    };
    if asked.fails_over() {
        rewind(&mut relocation, snapshot, asked, &member(&asked.spec.to)?).await?;
    }
    let after = relocation.applied_to(snapshot, &asked.spec)?;
    let source = member(&relocation.from).ok();
    let survey = Survey {
        spec: &asked.spec,
        relocation: &relocation,
        plans: &after.plans(&Usages::default()),
        source: source.as_ref(),
        destination: &member(&relocation.to)?,
    };
    survey.check_rolled_out().await?;
    let (plan, _) = survey.plan(host, &snapshot.system_namespace).await?;
    Ok(Some(plan))
}

impl Survey<'_> {
    /// Makes every check that needs no mover.
    pub async fn plan(
        &self,
        host: &Cluster,
        system_namespace: &str,
    ) -> Result<(MovePlan, Vec<Group>)> {
        self.relocation.check(self.plans)?;
        if self.spec.data == DataChoice::UseStandby {
            let plan = self.plan_failover(host, system_namespace).await?;
            return Ok((plan, Vec::new()));
        }
        Needs::of(self)?.check(self).await?;
        let mut groups = Vec::new();
        let consent = if self.spec.data == DataChoice::Carry {
            groups = self.groups().await?;
            self.check_that_no_writes_are_lost(&groups)?;
            consent_to_carry(&groups)
        } else {
            self.consent_to_overrule(host, system_namespace).await?
        };
        Ok((self.describe(&groups, consent)?, groups))
    }

    /// The way back from a failover is open only once a person has given up what that left behind.
    fn check_that_no_writes_are_lost(&self, groups: &[Group]) -> Result<()> {
        let to = &self.relocation.to;
        for volume in volumes(groups) {
            let marks = mark_of(&volume.source).zip(mark_of(&volume.destination));
            let holds_writes = marks.is_some_and(|(current, old)| {
                current.failed_over_from.contains(to) && current.id == old.id && !old.replaceable
            });
            ensure!(
                !holds_writes,
                "the claim {} in {to} holds writes that the failover left behind; save what you need of them, and then give it up with `kubefedctl failover` and --give-up-claims-in {to}",
                volume.destination_key()
            );
        }
        Ok(())
    }

    /// A pass starts nothing in the destination, so only the claims count.
    pub async fn plan_a_pass(&self) -> Result<(MovePlan, Vec<Group>)> {
        let groups = self.groups().await?;
        let mut plan = self.describe(&groups, consent_to_carry(&groups))?;
        plan.others.clear();
        Ok((plan, groups))
    }

    /// No claim is read, and the source may be down. So each workload's DataRecord stands for the data that is given up.
    async fn consent_to_overrule(&self, host: &Cluster, system_namespace: &str) -> Result<Consent> {
        let to = &self.relocation.to;
        let mut consent = Consent::default();
        for name in &self.relocation.workloads {
            let Some(data) = &name.find(self.plans)?.plan.data else {
                continue;
            };
            if let Some(record) = read_record(host, system_namespace, name).await? {
                consent.read.push(ClaimVersion {
                    namespace: name.namespace.clone(),
                    name: name.name.clone(),
                    uid: record.metadata.uid,
                    generation: record.metadata.generation.unsigned_abs(),
                });
            }
            let there = read_claims(self.destination, &name.namespace, &data.claims).await?;
            for claim in there.iter().filter(|claim| is_bound(claim)) {
                ensure!(
                    mark_of(claim).is_none_or(|mark| !mark.standby),
                    "the claim {:?} in {to} is a standby; `kubefedctl failover` starts on its copy, or delete it there to do without",
                    name_of(claim)
                );
                ensure!(
                    mark_of(claim).is_none_or(|mark| !mark.is_reserved()),
                    "the claim {:?} in {to} holds only a part of a copy; delete it there or, if the source is lost and a copy that may be incomplete will do, remove its annotation kubefed.io/data and run this again",
                    name_of(claim)
                );
                consent.overwrite.push(version_of(claim));
            }
        }
        ensure!(
            self.spec.data != DataChoice::UseDestination || !consent.overwrite.is_empty(),
            "{to} has no claims of it; to start it there on empty ones, use --without-data"
        );
        Ok(consent)
    }

    fn describe(&self, groups: &[Group], consent: Consent) -> Result<MovePlan> {
        let relocation = self.relocation;
        let mut plan = MovePlan {
            from: relocation.from.clone(),
            to: relocation.to.clone(),
            consent,
            ..MovePlan::default()
        };
        for workload in &relocation.workloads {
            plan.workloads.push(workload.find(self.plans)?.title());
        }
        for other in &relocation.others {
            let planned = other.find(self.plans)?;
            if !relocation.places_anew(planned) {
                continue;
            }
            plan.others.push(OtherPlan {
                object: planned.title(),
                members: relocation.members_after(planned),
            });
        }
        for group in groups {
            for volume in &group.volumes {
                let new_key = volume.destination_key();
                plan.claims.push(ClaimPlan {
                    name: volume.key.to_string(),
                    new_name: (new_key != volume.key).then(|| new_key.to_string()),
                    class: class_of(&volume.source).map(str::to_owned),
                    new_class: class_of(&volume.destination).map(str::to_owned),
                    origin: volume.origin,
                    standby: mark_of(&volume.destination).is_some_and(|mark| mark.standby),
                    must_stop_first: group.must_stop_first(),
                    bytes: None,
                });
            }
        }
        Ok(plan)
    }
}

fn consent_to_carry(groups: &[Group]) -> Consent {
    let mut consent = Consent::default();
    for volume in volumes(groups) {
        consent.read.push(version_of(&volume.source));
        if volume.origin == Origin::LeftBehind {
            consent.overwrite.push(version_of(&volume.destination));
        }
    }
    consent
}
