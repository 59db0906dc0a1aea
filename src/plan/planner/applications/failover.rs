//! A failover edits no placement. So whatever is placed in the member that it left goes where the data is now.

use super::{data::Data, part::Part};
use crate::{
    api::{Meta, names},
    plan::{
        data::company::{Company, Failover, PlacementWait},
        key::Key,
        waves,
    },
};

/// The workload with claims that an object has failed over with, outside any application.
pub fn leader_of(object: &Meta) -> Option<Key> {
    let (kind, key) = object.annotation(names::FAILS_OVER_WITH)?.split_once('/')?;
    let (namespace, name) = key.split_once('/')?;
    Some(Key::new(&kind.into(), namespace, name))
}

impl Part<'_> {
    /// `None` if its placement does not ask for a member that was left, and for what has a Move or data of its own.
    pub fn goes_with_the_failover(&self) -> Option<Company> {
        let (workload, data, Failover { home, from }) = self.failover()?;
        let mut waiting = &self.placed & from;
        let has_left = |member: &String| self.host.members().get(member).is_none();
        let has_lost_its_placement =
            self.placed.is_empty() && self.plan.gets_no_member() && from.iter().any(has_left);
        let has_data = self.plan.mounts_claims && !self.is_a_first_start();
        if (waiting.is_empty() && !has_lost_its_placement)
            || self.placed.contains(home)
            || self.plan.is_moving()
            || self.stored.key.is_of_namespaces()
            || has_data
        {
            return None;
        }
        // A CRD holds the others, and a workload that had no standby may still need its neighbours.
        let is_held_back = waves::waits(&self.stored.kind.target);
        waiting.retain(|member| is_held_back && !self.has_data_in(member));
        if data.is_moving
            && !self.present.contains(home)
            && let Some(moving) = self.host.moves().of(workload)
        {
            return Some(Company {
                waiting,
                wait: Some(PlacementWait::Move(moving.name.clone())),
                ..Company::default()
            });
        }
        Some(Company {
            kept_in: [home.clone()].into(),
            waiting,
            wait: Some(PlacementWait::FailedOver {
                home: home.clone(),
                arguments: self.arguments(workload),
            }),
            beside: Some(workload.clone()),
            ..Company::default()
        })
    }

    /// Adds which members the object is ready without.
    pub fn note_the_failover(&self, company: Option<Company>) -> Option<Company> {
        let Some((_, data, failover)) = self.failover() else {
            return company;
        };
        let mut company = company.unwrap_or_default();
        let mut failover = failover.clone();
        // The outage may have made a propagation policy choose a member that nobody has asked the data to go to.
        if self.plan.ruling.decision.is_some() && company.kept_in.contains(&failover.home) {
            failover.from.extend(&company.waiting - &data.held);
        }
        company.failover = Some(failover);
        Some(company)
    }

    fn failover(&self) -> Option<(&Key, &Data, &Failover)> {
        let mut with_data = self.with_data.iter();
        with_data.find_map(|(workload, data)| Some((*workload, *data, data.failover.as_ref()?)))
    }
}
