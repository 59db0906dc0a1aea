//! Where one workload of an application has its data, and where it waits for that.

use std::collections::BTreeSet;

use super::member_names::owned;
use crate::plan::{
    data::company::Failover,
    verdict::{Plan, Verdict},
    waves::AppKey,
    why::Why,
};

/// What the other parts go by, of one workload with claims.
#[derive(PartialEq)]
pub struct Data {
    pub app: Option<AppKey>,
    /// The members in which it stays with current data.
    pub homes: BTreeSet<String>,
    /// Those of them that its placement leaves out.
    pub unplaced: BTreeSet<String>,
    /// The members that its placement asks for instead.
    pub awaiting: BTreeSet<String>,
    /// The placed members in which it waits for data.
    pub held: BTreeSet<String>,
    /// The homes in which it began without the data that it had, or with an older copy.
    pub begun_empty: BTreeSet<String>,
    pub failover: Option<Failover>,
    /// Whether all of its data is in members that have left the federation.
    pub is_stranded: bool,
    pub is_unknown: bool,
    /// New parts wait while it is.
    pub is_moving: bool,
}

impl Data {
    pub fn of(app: Option<AppKey>, plan: &Plan) -> Self {
        let placed = owned(plan.placed());
        let is_held = |member: &&str| {
            plan.data
                .iter()
                .any(|data| data.status.waiting.contains(*member))
        };
        let counts = |member: &&str| match plan.members.get(member) {
            Some(Verdict::Excluded(why)) => *why == Why::OutsideNamespace,
            verdict => verdict.is_some(),
        };
        let homes = owned(plan.data_homes().filter(counts));
        let failover = plan
            .data
            .as_ref()
            .zip(homes.first())
            .and_then(|(data, home)| {
                let from = &data.status.failed_over_from;
                (!from.is_empty()).then(|| Failover {
                    home: home.clone(),
                    from: from.clone(),
                })
            });
        Self {
            app,
            unplaced: &homes - &placed,
            awaiting: &placed - &homes,
            held: owned(plan.placed().filter(is_held)),
            begun_empty: owned(
                plan.data_homes()
                    .filter(|member| plan.began_without_data(member) || failover.is_some()),
            ),
            failover,
            homes,
            is_stranded: plan.data_homes().next().is_some()
                && plan
                    .data_homes()
                    .all(|member| !plan.members.contains_key(member)),
            is_unknown: plan.is_checking_data(),
            is_moving: plan.is_moving(),
        }
    }
}
