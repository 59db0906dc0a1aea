//! Keeping the parts of an application with its data, whoever wrote placements that say otherwise.
//!
//! Each type has its own watch, so a part's new placement may be heard of before that of the workload with the data. A
//! part is therefore judged by where it is, and not by how the two placements compare:
//!
//! - One that is in a member with data does not trade that member for another.
//! - One that is not there yet goes there, if the application runs nothing where the part is placed, and the workload
//!   with the data is placed in the same way.
//!
//! After a failover the data itself says which member stands in for which, so nothing has to be guessed.

mod data;
mod failover;
mod hook;
mod member_names;
mod part;
mod stay;

use std::collections::{BTreeMap, BTreeSet};

use self::{
    data::Data,
    member_names::{members, owned},
    part::Part,
    stay::Stay,
};
use super::{links::Links, observer::Observer};
use crate::{
    api::{application::Application, names},
    plan::{
        data::company::Company,
        host::{Host, Stored},
        key::Key,
        subject::Subject,
        verdict::{Plan, Verdict},
        waves::AppKey,
        why::Why,
    },
};

/// The parts of every application, and those of them that have claims.
#[derive(Default)]
pub struct Applications {
    parts: Links<AppKey>,
    with_data: BTreeMap<Key, Data>,
    with_data_by_app: Links<AppKey>,
    /// What a failover has taken along from outside any application, by the workload that it went with.
    followers: Links<Key>,
}

impl Applications {
    pub fn follow_edit(&mut self, stored: Stored) {
        let app = AppKey::of(&stored.object.metadata);
        self.parts.set(stored.key, Vec::from_iter(app));
        let leader = failover::leader_of(&stored.object.metadata);
        self.followers.set(stored.key, Vec::from_iter(leader));
    }

    /// Returns the other parts, if this makes a difference to them.
    pub fn follow_plan(&mut self, stored: Stored, plan: &Plan) -> Vec<Key> {
        let metadata = &stored.object.metadata;
        // A rollout may keep a pruned workload running for long.
        let has_gone = metadata.is_terminating() && plan.data_homes().next().is_none();
        let counts = plan.mounts_claims && !has_gone && !is_divided(plan);
        let data = counts.then(|| Data::of(AppKey::of(metadata), plan));
        let matters =
            |data: &Data| data.app.is_some() || data.failover.is_some() || data.is_unknown;
        self.set(stored.key, data.filter(matters))
    }

    pub fn forget(&mut self, key: &Key) -> Vec<Key> {
        self.parts.set(key, Vec::new());
        self.followers.set(key, Vec::new());
        self.set(key, None)
    }

    fn set(&mut self, workload: &Key, new: Option<Data>) -> Vec<Key> {
        if self.with_data.get(workload) == new.as_ref() {
            return Vec::new();
        }
        let old = self.with_data.remove(workload);
        let apps = old.iter().chain(&new).flat_map(|data| &data.app);
        let parts = apps.flat_map(|app| self.parts.to(app));
        let parts = parts.chain(self.followers.to(workload));
        let others = parts.filter(|part| *part != workload).cloned().collect();
        let app = new.iter().flat_map(|data| data.app.clone());
        self.with_data_by_app.set(workload, app.collect());
        self.with_data
            .extend(new.map(|data| (workload.clone(), data)));
        others
    }

    /// How the data of its application overrules an object, if it does. `plan` is what the object gets by itself.
    pub fn company(
        &self,
        host: &Host,
        observer: &dyn Observer,
        stored: Stored,
        plan: &Plan,
        subject: &Subject,
    ) -> Option<Company> {
        static NONE: BTreeSet<Key> = BTreeSet::new();
        let metadata = &stored.object.metadata;
        let app = AppKey::of(metadata);
        let leader = failover::leader_of(metadata);
        if app.is_none() && leader.is_none() {
            return None;
        }
        let with_data = app
            .as_ref()
            .map_or(&NONE, |app| self.with_data_by_app.to(app));
        let leader = leader.and_then(|leader| self.with_data.get_key_value(&leader));
        let may_have_data = !with_data.is_empty()
            || leader.is_some()
            || host.kinds().are_loading()
            || metadata.annotation(names::BESIDE).is_some();
        if !may_have_data || plan.problem.is_some() || is_divided(plan) {
            return None;
        }
        let with_data = with_data
            .iter()
            .filter(|workload| speaks_for(workload, stored))
            .filter_map(|workload| self.with_data.get_key_value(workload))
            .chain(leader)
            .filter(|(workload, _)| *workload != stored.key);
        let stay = |member: &str| Stay::of(host, observer, stored, member);
        let is_present = |member: &&str| match stay(member) {
            Stay::No => false,
            Stay::Missing => !plan.is_placed_in(member),
            Stay::Perhaps | Stay::Yes => true,
        };
        let part = Part {
            host,
            observer,
            stored,
            plan,
            subject,
            others: app.as_ref().map_or(&NONE, |app| self.parts.to(app)),
            with_data: with_data.collect(),
            placed: owned(plan.placed()),
            present: owned(members(host).filter(is_present)),
            settled: owned(plan.placed().filter(|member| stay(member) == Stay::Yes)),
        };
        let follows = |verdict: &Verdict| verdict.why() == Why::FollowsWorkload;
        let is_going = metadata.is_terminating() && !plan.is_held_by_a_rollout();
        let company = if is_going || plan.members.any(follows) {
            None
        } else {
            part.goes_with_the_failover().or_else(|| part.company())
        };
        part.note_the_failover(company)
    }
}

/// Any tenant can copy the labels, and must not move what is in another namespace by that.
fn speaks_for(workload: &Key, part: Stored) -> bool {
    let metadata = &part.object.metadata;
    let is_at_home = |app: &String| Application::new(&workload.namespace, app).owns(metadata);
    workload.namespace == part.key.namespace
        || metadata.labels.get(names::APP).is_some_and(is_at_home)
}

fn is_divided(plan: &Plan) -> bool {
    plan.is_divided() || plan.has_preference
}
