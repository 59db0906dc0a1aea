//! What a failover takes, and at which revision.

use anyhow::{Context, Result, bail, ensure};

use super::{
    Relocation,
    presence::{follows, runs_in},
    revision::{KeptRevision, is_made_anew, under_todays_cluster_rules},
};
use crate::{
    api::kinds,
    plan::{
        data::{hand_over::Holding, lookup::copy_in, object_name::ObjectName, refusals},
        preview::Planned,
        scheduling::is_workload,
        waves::AppKey,
    },
};

/// The rest of an application goes wherever its data does. What is divided has a failover of its own.
pub(super) fn with_their_applications<'a, 'p>(
    plans: &'a [Planned<'p>],
    mut chosen: Vec<&'a Planned<'p>>,
) -> Vec<&'a Planned<'p>> {
    let app_of = |planned: &Planned| {
        let metadata = &planned.object.metadata;
        Some((metadata.namespace.clone(), AppKey::of(metadata)?))
    };
    let with_claims = chosen.iter().filter(|planned| planned.plan.mounts_claims);
    let apps = Vec::from_iter(with_claims.filter_map(|planned| app_of(planned)));
    let names = Vec::from_iter(chosen.iter().map(|planned| ObjectName::of(planned)));
    chosen.extend(plans.iter().filter(|planned| {
        !planned.plan.mounts_claims
            && !planned.object.metadata.is_terminating()
            && app_of(planned).is_some_and(|app| apps.contains(&app))
            && !names.contains(&ObjectName::of(planned))
    }));
    chosen.retain(|planned| {
        let plan = &planned.plan;
        plan.mounts_claims || !(plan.is_divided() || plan.has_preference)
    });
    chosen
}

fn runs_pods(planned: &Planned) -> bool {
    is_workload(planned.kind, &planned.object) || planned.plan.mounts_claims
}

impl Relocation {
    /// The chosen objects that it takes, and that are in no application of its workloads.
    pub(super) fn strangers_among(&self, chosen: &[&Planned]) -> Vec<ObjectName> {
        let app_of = |planned: &Planned| AppKey::of(&planned.object.metadata);
        let with_claims = chosen.iter().filter(|planned| planned.plan.mounts_claims);
        let apps = Vec::from_iter(with_claims.filter_map(|planned| app_of(planned)));
        let strangers = chosen.iter().filter(|planned| {
            !follows(planned, &self.from) && app_of(planned).is_none_or(|app| !apps.contains(&app))
        });
        let names = strangers.map(|planned| ObjectName::of(planned));
        names.filter(|name| self.others.contains(name)).collect()
    }

    /// Goes back to the revisions of the standby's copies, each of which is of some workloads in one namespace.
    pub fn rewind(
        &mut self,
        plans: &[Planned],
        copies: &[(&[Holding], &KeptRevision)],
    ) -> Result<()> {
        let copied = Vec::from_iter(copies.iter().flat_map(|(holdings, _)| *holdings));
        self.leave_out_the_uncopied(plans, &copied)?;
        for (holdings, kept) in copies {
            // Whoever may edit a namespace's Secrets has no say in any other.
            let is_beside = |name: &ObjectName| {
                let mut holdings = holdings.iter();
                holdings.any(|holding| holding.workload.namespace == name.namespace)
            };
            for frozen in kept
                .frozen
                .iter()
                .filter(|frozen| is_beside(&frozen.object))
            {
                let name = &frozen.object;
                let Ok(planned) = name.find(plans) else {
                    continue;
                };
                let is_a_setting = planned.kind.target.is(&kinds::CONFIG_MAP);
                let is_in_use = is_a_setting && runs_in(planned, &self.to);
                let is_kept = is_a_setting || runs_pods(planned);
                if !is_kept || is_in_use || planned.object.metadata.is_terminating() {
                    continue;
                }
                if is_a_setting && !self.others.contains(name) {
                    self.take(planned)?;
                }
                if self.objects().any(|taken| taken == name) {
                    self.frozen.retain(|own| own.object != *name);
                    self.frozen.push(under_todays_cluster_rules(frozen.clone()));
                }
            }
        }
        for name in Vec::from_iter(self.objects().cloned()) {
            self.date(name.find(plans)?, copies)?;
        }
        let later = self
            .workloads
            .extract_if(.., |name| self.later.contains(name));
        self.others.extend(later);
        self.tiers.retain(|name| !self.later.contains(name));
        ensure!(
            !self.workloads.is_empty(),
            "{} has no whole copy of it; `kubefedctl status` says why, and `kubefedctl move` with --without-data starts it on empty volumes",
            self.to
        );
        Ok(())
    }

    /// They would start empty.
    fn leave_out_the_uncopied(&mut self, plans: &[Planned], copied: &[&Holding]) -> Result<()> {
        for name in self.workloads.clone() {
            let planned = name.find(plans)?;
            let shares_a_claim = |holding: &&Holding| {
                let mut data = planned.plan.data.iter();
                holding.workload.namespace == name.namespace
                    && data.any(|data| data.claims.overlaps(&holding.claims))
            };
            if !copied.iter().any(shares_a_claim) {
                self.left_out.push(planned.title());
                self.workloads.retain(|other| *other != name);
                self.frozen.retain(|frozen| frozen.object != name);
            }
        }
        Ok(())
    }

    /// Notes whether an object had run before the copy was made, or has come since.
    fn date(&mut self, planned: &Planned, copies: &[(&[Holding], &KeptRevision)]) -> Result<()> {
        let name = ObjectName::of(planned);
        let revisions = || copies.iter().map(|(_, kept)| *kept);
        let mut ended = revisions().flat_map(|kept| &kept.ended);
        let ended = ended.find(|ended| ended.object == name);
        let mut frozen = revisions().flat_map(|kept| &kept.frozen);
        let mut holdings = copies.iter().flat_map(|(holdings, _)| *holdings);
        let is_later = if is_made_anew(planned) {
            let run = self.run_of(planned)?;
            ended.is_none_or(|ended| Some(&ended.run) != run.as_ref())
        } else {
            runs_pods(planned)
                && !frozen.any(|frozen| frozen.object == name)
                && !holdings.any(|holding| holding.workload == name)
        };
        if is_later {
            self.later.push(name);
        } else if ended.is_some() {
            self.have_run.push(name);
        }
        Ok(())
    }

    /// Only what keeps the copy's revision from starting counts, since the source may be lost for good.
    pub(super) fn check_failover(&self, plans: &[Planned]) -> Result<()> {
        for name in self.objects().filter(|name| !self.later.contains(name)) {
            let planned = name.find(plans)?;
            self.check_that_it_starts(planned, plans)
                .with_context(|| planned.title())?;
        }
        Ok(())
    }

    fn check_that_it_starts(&self, planned: &Planned, plans: &[Planned]) -> Result<()> {
        let Self { from, to, .. } = self;
        let plan = &planned.plan;
        if plan.lacks(to) {
            return refusals::check_destination(planned, plans, from, to);
        }
        ensure!(
            plan.selects(to) || !plan.mounts_claims,
            "it cannot go to {to}, since {}; change that first",
            planned.why(to)
        );
        let destination = planned.snapshot.member(to);
        if let Some(pause) = destination.and_then(|member| planned.pause(member)) {
            let command = pause.command().unwrap_or_default();
            bail!("{pause}; run `{command}` first");
        }
        copy_in(planned, to).map(drop)
    }
}
