//! The rules by which the data of an application overrules the placement of one of its parts.

use std::collections::BTreeSet;

use super::{data::Data, member_names::members, stay::Stay};
use crate::{
    api::{kinds, moves::ObjectName, names},
    plan::{
        data::{
            company::{Company, PlacementWait},
            together::is_hook,
        },
        host::{Host, Stored},
        key::Key,
        planner::observer::Observer,
        scheduling::is_workload,
        subject::Subject,
        verdict::Plan,
        waves,
    },
};

/// One object of an application that may have data.
pub struct Part<'a> {
    pub host: &'a Host<'a>,
    pub observer: &'a dyn Observer,
    pub stored: Stored<'a>,
    pub plan: &'a Plan,
    pub subject: &'a Subject<'a>,
    pub others: &'a BTreeSet<Key>,
    pub with_data: Vec<(&'a Key, &'a Data)>,
    pub placed: BTreeSet<String>,
    /// The members that it may be in.
    pub present: BTreeSet<String>,
    /// The placed members that it surely is in.
    pub settled: BTreeSet<String>,
}

impl Part<'_> {
    pub fn company(&self) -> Option<Company> {
        if !waves::waits(&self.stored.kind.target) {
            return self.as_a_container();
        }
        if self.plan.mounts_claims && !self.is_a_first_start() {
            return None;
        }
        let is_hook = is_hook(self.stored.kind, self.stored.object);
        let may_run_apart = is_hook && self.with_data.iter().any(|(_, data)| data.is_unknown);
        if may_run_apart || (self.is_unknown() && self.may_come_or_go()) {
            return Some(self.undecided());
        }
        let held = if self.placed == self.settled {
            self.stays_as_well()
        } else {
            let arrivals = &self.placed - &self.present;
            self.stays(&(&self.placed - &self.settled))
                .or_else(|| self.waits_for_its_workload())
                .or_else(|| self.joins(&arrivals))
                .or_else(|| self.waits_with_its_workload(&arrivals))
        };
        if is_hook { self.as_a_hook(held) } else { held }
    }

    /// Whether following its placement could give a member a copy, or take one away.
    fn may_come_or_go(&self) -> bool {
        self.placed != self.settled
            || self.placed != self.present
            || self.stored.object.status.clusters.is_empty()
            || (!self.with_data.is_empty()
                && members(self.host).any(|member| self.is_unlisted(member)))
    }

    /// It is where it is placed already, and also with data that waits to go there.
    fn stays_as_well(&self) -> Option<Company> {
        if self.plan.is_moving() {
            return None;
        }
        let leaving = &self.present - &self.placed;
        self.with_data.iter().find_map(|(workload, data)| {
            let held = &data.held & &self.placed;
            let kept_in = &data.unplaced & &leaving;
            // A Job that once ran in a member does not live there.
            if self.stored.kind.target.is(&kinds::JOB) {
                return self.beside(workload, kept_in, held);
            }
            (!held.is_empty() && !kept_in.is_empty()).then(|| Company {
                kept_in,
                ..Company::default()
            })
        })
    }

    /// It has no data to go to, as when the member with that is down or has left. It stays where it is meanwhile.
    pub fn waits_with_its_workload(&self, arrivals: &BTreeSet<String>) -> Option<Company> {
        self.with_data.iter().find_map(|(workload, data)| {
            let mut waiting = arrivals.clone();
            waiting.retain(|member| data.is_stranded || data.held.contains(member));
            waiting.retain(|member| !self.has_neighbours_in(member));
            (!waiting.is_empty()).then(|| Company {
                kept_in: &self.present - &self.placed,
                waiting,
                wait: Some(PlacementWait::Start(name_of(workload))),
                beside: Some((*workload).clone()),
                ..Company::default()
            })
        })
    }

    /// A Namespace or a CRD holds the others, so it goes where it is placed, and also stays with the data.
    fn as_a_container(&self) -> Option<Company> {
        let may_be_in = |member: &&str| self.present.contains(*member) || self.is_unlisted(member);
        let mut left_out = members(self.host).filter(|member| !self.placed.contains(*member));
        if self.is_unknown() && left_out.any(|member| may_be_in(&member)) {
            return Some(self.undecided());
        }
        let key = self.stored.key;
        let mut homes = BTreeSet::new();
        for (workload, data) in &self.with_data {
            if key.governs_its_namespace() && key.namespace == workload.namespace {
                homes.extend(data.homes.clone());
            } else {
                homes.extend(&data.unplaced & &self.present);
            }
        }
        let kept_in = &homes - &self.placed;
        (!kept_in.is_empty() && !self.placed.is_subset(&homes)).then(|| Company {
            kept_in,
            ..Company::default()
        })
    }

    /// It would trade a member with data for another.
    fn stays(&self, arrivals: &BTreeSet<String>) -> Option<Company> {
        // A policy that spreads a tier over several members has not put it beside the data.
        if self.plan.ruling.decision.is_some() && *arrivals != self.placed {
            return None;
        }
        let leaving = &self.present - &self.placed;
        self.with_data.iter().find_map(|(workload, data)| {
            self.beside(workload, &data.homes & &leaving, arrivals.clone())
        })
    }

    /// `apply` writes the lower waves before the workload with the data, and a Move takes only what there was.
    fn waits_for_its_workload(&self) -> Option<Company> {
        if !self.present.is_empty() {
            return None;
        }
        let waiting = |wait| Company {
            waiting: self.placed.clone(),
            wait: Some(wait),
            ..Company::default()
        };
        let moves = self.with_data.iter();
        let mut moves = moves.filter_map(|(workload, _)| self.host.moves().of(workload));
        let its_move = moves
            .find(|moving| self.placed.contains(&moving.from) || self.placed.contains(&moving.to));
        if let Some(moving) = its_move {
            return Some(waiting(PlacementWait::Move(moving.name.clone())));
        }
        let workload = self.placed_like()?;
        let is_missing = self.host.find(&workload).is_none() && !self.has_neighbours();
        is_missing.then(|| waiting(PlacementWait::Workload(name_of(&workload))))
    }

    /// It would be alone where it is placed.
    fn joins(&self, arrivals: &BTreeSet<String>) -> Option<Company> {
        let placed_like = self.placed_like();
        self.with_data.iter().find_map(|(workload, data)| {
            let is_new_beside_it =
                placed_like.as_ref() == Some(*workload) && self.present.is_empty();
            let (homes, mut waiting) = if is_new_beside_it && data.homes.is_disjoint(&self.placed) {
                (data.homes.clone(), arrivals.clone())
            } else {
                (&data.unplaced - &self.placed, &data.awaiting & arrivals)
            };
            if homes.is_empty() {
                return None;
            }
            waiting.retain(|member| !self.has_neighbours_in(member));
            self.beside(workload, homes, waiting)
        })
    }

    pub fn beside(
        &self,
        workload: &Key,
        homes: BTreeSet<String>,
        mut waiting: BTreeSet<String>,
    ) -> Option<Company> {
        // An administrator's placement of the namespace goes before all this.
        let namespace = self.subject.namespace;
        let is_open = |member: &String| namespace.is_none_or(|plan| plan.selects(member));
        if waiting.is_empty() || !homes.iter().any(is_open) {
            return None;
        }
        // Another workload of the application, which has its data there, may need it.
        waiting.retain(|member| !self.has_data_in(member));
        let wait = PlacementWait::Data {
            homes: homes.clone(),
            arguments: self.arguments(workload),
        };
        Some(Company {
            wait: Some(wait),
            kept_in: homes,
            waiting,
            beside: Some(workload.clone()),
            ..Company::default()
        })
    }

    /// How `move` is told of all that has to go.
    pub fn arguments(&self, workload: &Key) -> String {
        let labels = &self.stored.object.metadata.labels;
        let subject = match labels.get(names::APP) {
            Some(app) if labels.contains_key(names::PART_OF) => format!("--app {app}"),
            _ => format!("{} {}", workload.kind, workload.name),
        };
        format!("{subject} -n {}", workload.namespace)
    }

    fn undecided(&self) -> Company {
        Company {
            kept_in: &self.present - &self.placed,
            is_undecided: true,
            ..Company::default()
        }
    }

    fn is_unknown(&self) -> bool {
        let homes = || self.with_data.iter().flat_map(|(_, data)| &data.homes);
        let is_apart = homes().any(|home| !self.placed.contains(home));
        let is_unlisted = |member: &String| self.is_unlisted(member);
        self.host.kinds().are_loading()
            || self.with_data.iter().any(|(_, data)| data.is_unknown)
            || (is_apart && homes().chain(&self.placed).any(is_unlisted))
    }

    /// Whether it is about to become known if the member has a copy, which a restored object's status may get wrong.
    fn is_unlisted(&self, member: &str) -> bool {
        let Some(record) = self.host.members().get(member) else {
            return false;
        };
        self.observer.facts(self.stored, record).is_unheard
    }

    /// Of a workload with claims. Once it has data, that keeps it.
    pub fn is_a_first_start(&self) -> bool {
        let key = self.stored.key;
        let workload = ObjectName {
            kind: key.kind.to_string(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
        };
        self.present.is_empty() && self.host.data_records().of(&workload).is_none()
    }

    /// The workload with claims that `apply` gave the same placement, when it created this object.
    pub fn placed_like(&self) -> Option<Key> {
        let named = self.stored.object.metadata.annotation(names::BESIDE)?;
        let (kind, name) = named.split_once('/')?;
        Some(Key::new(&kind.into(), &self.stored.key.namespace, name))
    }

    pub fn has_neighbours(&self) -> bool {
        let mut placed = self.placed.iter();
        placed.any(|member| self.has_neighbours_in(member))
    }

    pub fn has_data_in(&self, member: &str) -> bool {
        let mut all = self.with_data.iter();
        all.any(|(_, data)| data.homes.contains(member))
    }

    /// Whether another workload of the application lives in the member, which it then does on purpose.
    fn has_neighbours_in(&self, member: &str) -> bool {
        let is_a_tier_there = |other: Stored| {
            other.key != self.stored.key
                && other.key.namespace == self.stored.key.namespace
                && !other.kind.target.is(&kinds::JOB)
                && self.with_data.iter().all(|(key, _)| *key != other.key)
                && Stay::of(self.host, self.observer, other, member) >= Stay::Perhaps
                && is_workload(other.kind, other.object)
        };
        let mut others = self.others.iter().filter_map(|key| self.host.find(key));
        self.has_data_in(member) || others.any(is_a_tier_there)
    }
}

fn name_of(workload: &Key) -> String {
    format!("{}/{}", workload.kind, workload.name)
}
