//! A hook works on its application's data. So it runs only where that is, and once.

use super::{member_names::members, part::Part};
use crate::plan::{data::company::Company, proof::WantedDigest};

impl Part<'_> {
    /// `held` is how it would be overruled if it were any other part.
    pub fn as_a_hook(&self, held: Option<Company>) -> Option<Company> {
        let held = held.or_else(|| self.goes_to_the_data());
        let mut arrivals = self.placed.clone();
        arrivals.extend(held.iter().flat_map(|held| held.kept_in.clone()));
        arrivals.retain(|member| !self.present.contains(member) && self.has_carried_data(member));
        if arrivals.is_empty() {
            return held;
        }
        let has_run_before = |member: &&str| {
            let is_left = self.present.contains(*member) && !self.placed.contains(*member);
            let waits = held.iter().any(|held| held.waiting.contains(*member));
            (is_left || waits) && self.has_run_in(member)
        };
        let Some(source) = members(self.host).find(has_run_before) else {
            return held;
        };
        let mut company = held.unwrap_or_default();
        // The old copy stays until the new one stands for the run.
        if !self.placed.contains(source) {
            company.kept_in.insert(source.to_owned());
        }
        for member in arrivals {
            company.ran_in.insert(member, source.to_owned());
        }
        Some(company)
    }

    /// It is placed only where a workload waits for its data. That it once ran there, as a restored status may say, is
    /// no reason to run there again.
    fn goes_to_the_data(&self) -> Option<Company> {
        // A tier that a move has yet to remove is no reason to keep a migration from the data that it was applied with.
        let lives_apart = self.has_neighbours() && self.placed_like().is_none();
        let is_with_data = self.placed.iter().any(|member| self.has_data_in(member));
        if self.plan.is_moving() || lives_apart || is_with_data {
            return None;
        }
        let mut with_data = self.with_data.iter();
        let (workload, data) = with_data.find(|(_, data)| self.placed.is_subset(&data.held))?;
        self.beside(workload, data.unplaced.clone(), self.placed.clone())
            .or_else(|| self.waits_with_its_workload(&self.placed))
    }

    fn has_carried_data(&self, member: &str) -> bool {
        let mut all = self.with_data.iter();
        all.any(|(_, data)| data.homes.contains(member) && !data.begun_empty.contains(member))
    }

    /// Whether the Job has succeeded in the member, just as it is wanted now.
    fn has_run_in(&self, member: &str) -> bool {
        let (Some(entry), Some(record)) = (
            self.stored.object.status.entry(member),
            self.host.members().get(member),
        ) else {
            return false;
        };
        let wanted = self.plan.wanted(&self.host.world(), self.subject, record);
        entry.failure.is_empty()
            && wanted.is_ok_and(|wanted| WantedDigest::of(&wanted).is_run(&entry.finished))
    }
}
