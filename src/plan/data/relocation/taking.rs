//! Which objects a move takes.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::{
    Relocation, Replacement,
    failover::with_their_applications,
    presence::{follows, is_a_tier_in, is_in, placed, runs_in},
    source::{leaders, only_adds, source, source_of_the_rest},
};
use crate::{
    api::{
        kinds,
        moves::{DataChoice, MoveSpec},
    },
    plan::{
        data::{
            lookup::{beside, copy_in, must_stay},
            object_name::ObjectName,
            refusals,
        },
        preview::{Planned, Usages},
        scheduling::dependencies,
    },
};

impl Relocation {
    /// Of the `chosen` objects, among the `plans` of the host as it is. `None` if there is nothing to do.
    pub fn of(plans: &[Planned], chosen: &[&Planned], spec: &MoveSpec) -> Result<Option<Self>> {
        ensure!(spec.from != spec.to, "--from and --to name the same member");
        let mut chosen = chosen.to_vec();
        chosen.retain(|planned| !planned.object.metadata.is_terminating());
        let has_a_standby = matches!(spec.data, DataChoice::KeepStandby | DataChoice::UseStandby);
        if has_a_standby {
            chosen = with_their_applications(plans, chosen);
        }
        let leaders = leaders(&chosen, spec)?;
        let from = match source(&leaders, spec)? {
            None if !spec.keep_placement && !has_a_standby => {
                source_of_the_rest(&chosen, &leaders, spec)?
            }
            from => from,
        };
        let Some(from) = from else {
            return Ok(None);
        };
        let mut relocation = Self {
            source_stays: spec.data == DataChoice::LeaveBehind
                && only_adds(&leaders, &from, &spec.to),
            from,
            to: spec.to.clone(),
            data: spec.data,
            ..Self::default()
        };
        for planned in relocation.taken(plans, &chosen, &leaders, spec) {
            relocation.take(planned).with_context(|| planned.title())?;
        }
        if spec.data == DataChoice::UseStandby {
            relocation.followers = relocation.strangers_among(&chosen);
        }
        relocation.await_only_what_arrives(plans, spec)?;
        relocation.freeze_stamps(plans, spec)?;
        Ok(Some(relocation))
    }

    /// The chosen objects that have to move, and all that cannot stay without them.
    fn taken<'a>(
        &self,
        plans: &'a [Planned<'a>],
        chosen: &[&Planned],
        leaders: &[&Planned],
        spec: &MoveSpec,
    ) -> Vec<&'a Planned<'a>> {
        let Self { from, to, .. } = self;
        let chosen = names_of(chosen);
        let leaders = names_of(leaders);
        let is_asked_for = |planned: &Planned| {
            let name = ObjectName::of(planned);
            if leaders.contains(&name) {
                return is_in(planned, from) || (from.is_empty() && !runs_in(planned, to));
            }
            let has_to_go = if spec.keep_placement || self.source_stays {
                planned.plan.waits_for_data(to)
            } else {
                !runs_in(planned, to)
            };
            chosen.contains(&name) && is_in(planned, from) && has_to_go
        };
        let is_pruned = |planned: &Planned| planned.object.metadata.is_terminating();
        // The source's revision may name a setting that the destination's has dropped.
        let (mut taken, mut left): (Vec<_>, Vec<_>) = plans
            .iter()
            .filter(|planned| !is_pruned(planned) || planned.plan.is_held_by_a_rollout())
            .partition(|planned| !is_pruned(planned) && is_asked_for(planned));
        left.retain(|planned| is_in(planned, from) || from.is_empty());
        let mut next = 0;
        while let Some(&leader) = taken.get(next) {
            let needed = self.needed_by(leader, plans);
            taken.extend(left.extract_if(.., |other| {
                (!is_pruned(other) && self.belongs_with(other, leader))
                    || (needed.contains(&ObjectName::of(other)) && self.gets_there(other, &chosen))
            }));
            next += 1;
        }
        taken
    }

    /// Whether it names the same claims, or is in the source only for their sake.
    fn belongs_with(&self, other: &Planned, workload: &Planned) -> bool {
        let Some(data) = &workload.plan.data else {
            return false;
        };
        let its_claims = other.plan.data.as_ref().map(|data| &data.claims);
        let shares_a_claim = other.key().namespace == workload.key().namespace
            && its_claims.is_some_and(|claims| claims.overlaps(&data.claims));
        let company = other.plan.company.as_ref();
        let kept_by = company.and_then(|company| company.beside.as_ref());
        let is_kept_by_it = kept_by
            .is_some_and(|key| *key.kind == workload.kind.name() && key.object() == workload.key());
        if self.source_stays {
            return shares_a_claim && other.plan.waits_for_data(&self.to);
        }
        shares_a_claim || is_kept_by_it
    }

    fn needed_by(&self, workload: &Planned, plans: &[Planned]) -> BTreeSet<ObjectName> {
        let Ok(copy) = copy_in(workload, &self.from) else {
            return BTreeSet::new();
        };
        let named = dependencies(&workload.kind.target, &copy).into_iter();
        let federated = named.filter_map(|(kind, name)| beside(workload, plans, &kind, &name));
        federated.map(ObjectName::of).collect()
    }

    /// Whether something that a workload needs is in the destination without an edit, and must have the source's
    /// revision or storage class there.
    fn gets_there(&self, needed: &Planned, chosen: &BTreeSet<ObjectName>) -> bool {
        let may_differ = needed.plan.staging.is_some()
            || needed.kind.target.is(&kinds::PERSISTENT_VOLUME_CLAIM)
            || chosen.contains(&ObjectName::of(needed));
        // After a failover, the workload itself keeps there what it needs.
        let is_fetched = self.data == DataChoice::UseStandby && !runs_in(needed, &self.to);
        is_fetched
            || follows(needed, &self.from)
            || (may_differ && needed.plan.is_placed_in(&self.to))
    }

    /// What the destination's variant lacks never gets ready there. It is only placed anew, with the others.
    fn await_only_what_arrives(&mut self, plans: &[Planned], spec: &MoveSpec) -> Result<()> {
        let Some(varied) = plans
            .iter()
            .find(|planned| planned.plan.variation.is_some())
        else {
            return Ok(());
        };
        // Which occasion the destination has is known only once the move is under way.
        let snapshot = self.applied_to(varied.snapshot, spec)?;
        let plans = snapshot.plans(&Usages::default());
        let from = &self.from;
        let to = &self.to;
        let lacking = |name: &ObjectName| {
            let planned = name.find(&plans).ok();
            planned.filter(|planned| planned.plan.lacks(to))
        };
        self.tiers.retain(|name| lacking(name).is_none());
        let dispensable = self.workloads.extract_if(.., |name| {
            lacking(name).is_some_and(|planned| refusals::is_dispensable(planned, &plans, from, to))
        });
        self.others.extend(dispensable);
        Ok(())
    }

    pub(super) fn take(&mut self, planned: &Planned) -> Result<()> {
        let Self { from, to, .. } = &*self;
        let plan = &planned.plan;
        let name = ObjectName::of(planned);
        ensure!(
            !plan.mounts_claims || !runs_in(planned, to) || self.data == DataChoice::UseDestination,
            "it runs in {to} already, with data of its own there; take that member out of its placement first"
        );
        let reads_the_source = matches!(self.data, DataChoice::Carry | DataChoice::KeepStandby);
        if reads_the_source && !planned.object.metadata.is_terminating() {
            refusals::check_at_rest(planned, from)?;
        }
        let is_placed_anew = !plan.is_placed_in(to) || plan.keeps_data_in(from);
        let edits_placements = !self.source_stays && self.data != DataChoice::UseStandby;
        if is_placed_anew && edits_placements && !follows(planned, from) {
            ensure!(
                !plan.has_preference,
                "a ReplicaSchedulingPreference places it; change that instead"
            );
            let listed = placed(planned);
            let waiting = plan.selected().filter(|member| plan.waits_for_data(member));
            let source = (!must_stay(planned)).then_some(from.as_str());
            let replaced = listed.iter().map(String::as_str);
            let replaced =
                replaced.filter(|member| plan.successor_of(member) == Some(from.as_str()));
            let leaves = waiting
                .chain(source)
                .chain(replaced)
                .filter(|member| member != to);
            self.replacements.push(Replacement {
                object: name.clone(),
                leaves: leaves.map(str::to_owned).collect(),
                before: listed.clone(),
            });
        }
        if is_a_tier_in(planned, &self.from) {
            self.tiers.push(name.clone());
        }
        self.frozen.extend(self.freeze(planned)?);
        if plan.mounts_claims {
            self.workloads.push(name);
        } else {
            self.others.push(name);
        }
        Ok(())
    }
}

fn names_of(plans: &[&Planned]) -> BTreeSet<ObjectName> {
    plans
        .iter()
        .map(|planned| ObjectName::of(planned))
        .collect()
}
