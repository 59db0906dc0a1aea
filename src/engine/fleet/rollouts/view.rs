//! A unit's objects and members, as `plan::rollout` asks for them.

use std::sync::Arc;

use super::sampler::Wanted;
use crate::{
    api::{Meta, ObjectKey, code::Code, kinds, rollout::RolloutStatus},
    engine::{
        fleet::observer::Watching,
        goal::{CopyReport, Progress},
        member::{MemberSync, Members},
    },
    plan::{
        Pause, Plan,
        copy::{Aim, aim},
        health::State,
        holds::{History, Holds, Known},
        host::{Host, Stored},
        key::{Key, Name},
        planner::{Phase, Planner},
        rollout::{
            self, Answer, Copies, MemberCondition, MemberView, Next, Part, Situation, observe,
        },
    },
};

/// What a step is judged from, beside the host.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub planner: &'a Planner,
    pub holds: &'a Holds,
    pub history: &'a dyn History,
    pub watching: Watching<'a>,
}

/// What the unit's own timetable adds to that.
pub struct Timing<'a> {
    pub is_quiet: bool,
    pub confirmed: Option<&'a str>,
    pub awaits_successor: bool,
    /// Why the ledger cannot be stored, if it cannot.
    pub failure: Option<&'a str>,
    pub answers: &'a [Answer],
}

/// What a look at a unit calls for.
pub struct Outlook {
    pub next: Next,
    /// The policy's, if that is out of date.
    pub status: Option<(Meta, RolloutStatus)>,
    /// The StatefulSets that were given an earlier revision back and are not ready, each after its member.
    pub stuck: Vec<(Name, Key)>,
    pub samples: Wanted,
}

impl<'a> Scene<'a> {
    /// `None` while the unit is not wholly known.
    pub(super) fn next_step(
        self,
        host: &'a Host,
        unit: &ObjectKey,
        timing: Timing,
    ) -> Option<Outlook> {
        let (objects, parts) = self.parts_of(host, unit)?;
        let rollouts = host.rollouts();
        let ledger = rollouts.ledgers.get(unit).map(Arc::as_ref);
        let view = |member: &'a MemberSync| {
            let metadata = &member.record().metadata;
            let copies = MemberCopies {
                planner: self.planner,
                objects: &objects,
                member,
            };
            MemberView {
                metadata,
                condition: observe(&parts, ledger, &metadata.name, self.outage(member), &copies),
            }
        };
        // A lower wave of the same apply may be yet to come.
        let is_unchecked = |stored: &Stored| self.holds.waves().is_unchecked(stored.key);
        let situation = Situation {
            unit,
            policies: host.policies(),
            rollouts,
            members: &Vec::from_iter(self.watching.members.values().map(view)),
            parts: &parts,
            is_quiet: timing.is_quiet && !objects.iter().any(is_unchecked),
            confirmed: timing.confirmed,
            awaits_successor: timing.awaits_successor,
            now: self.watching.now.in_whole_seconds(),
        };
        let next = rollout::step(&situation, timing.answers);
        let status = rollouts.policy(unit).and_then(|policy| {
            let status = rollout::status(&situation, next.edit.as_ref(), timing.failure)?;
            (policy.status.as_ref() != Some(&status)).then(|| (policy.metadata.clone(), status))
        });
        let mut samples = Wanted::default();
        if let Some((policy, ledger)) = rollouts.policy(unit).zip(ledger) {
            samples.all = rollout::sample_requests(&ledger.state, &policy.spec, situation.members);
            let all = samples.all.iter();
            let due = all.filter(|request| request.may_be_sent(situation.members, situation.now));
            samples.due = due.cloned().collect();
        }
        let mut stuck = Vec::new();
        for (stored, part) in objects.iter().zip(&parts) {
            if stored.kind.target.is(&kinds::STATEFUL_SET) {
                let going_back = part.staging.going_back.iter();
                let members =
                    going_back.filter_map(|name| self.watching.members.get(name.as_str()));
                let unready = members.filter(|member| self.is_stuck_in(*stored, part, member));
                stuck.extend(unready.map(|member| (member.name().clone(), stored.key.clone())));
            }
        }
        Some(Outlook {
            next,
            status,
            stuck,
            samples,
        })
    }

    /// Whether a copy is written as it is wanted, is not ready, and may be worked on.
    fn is_stuck_in(self, stored: Stored, part: &Part, member: &MemberSync) -> bool {
        let is_unready = |report: CopyReport| {
            *report.progress == Progress::Done && !report.doing(None).is_ready()
        };
        self.outage(member).is_none()
            && Pause::of_object(&stored.object.metadata).is_none()
            && part.plan.move_in(member.name()).is_none()
            && member.report(stored.key).is_some_and(is_unready)
    }

    /// Whether some member may hold a copy that was not written from the object as it is. `None` while one has yet to say.
    fn differs_somewhere(self, host: &'a Host, stored: Stored<'a>, plan: &Plan) -> Option<bool> {
        let known = Known {
            host,
            planner: self.planner,
            history: self.history,
        };
        // So looks a restored object until its policy is back and has decided. Any member may be given it then.
        let is_unplaced = plan.selected().next().is_none();
        let awaits_members = plan.is_undecided() || plan.ruling.decision.is_some();
        let mut is_given_somewhere = false;
        let mut may_hide_a_copy = false;
        for member in self.watching.members.values() {
            let is_wanted = aim(stored.object, plan, member.name()) == Aim::Write;
            if is_wanted && known.is_written(known.copy(stored, member.record())?) {
                is_given_somewhere = true;
                continue;
            }
            if !is_wanted && !is_unplaced {
                continue;
            }
            if member.last_seen(stored.key).is_some() {
                return Some(true);
            }
            if member.is_listing(&stored.key.kind) || self.watching.awaits_until(member).is_some() {
                return None;
            }
            may_hide_a_copy |= (is_wanted || awaits_members) && member.is_down(&stored.key.kind);
        }
        Some(may_hide_a_copy && !is_given_somewhere)
    }

    /// `None` while some of them may be unknown, or have yet to be planned.
    fn parts_of(
        self,
        host: &'a Host,
        unit: &ObjectKey,
    ) -> Option<(Vec<Stored<'a>>, Vec<Part<'a>>)> {
        if host.is_loading() {
            return None;
        }
        let mut keys = self.planner.staged_by(unit).clone();
        let ledger = host.rollouts().ledgers.get(unit);
        for named in ledger.iter().flat_map(|ledger| ledger.objects()) {
            let (kind, object) = named.parts();
            keys.insert(Key::new(&kind.into(), &object.namespace, &object.name));
        }
        let mut objects = Vec::new();
        let mut parts = Vec::new();
        for stored in keys.iter().filter_map(|key| host.find(key)) {
            if let Some(plan) = self.planner.plan(stored.id)
                && let Some(staging) = &plan.staging
            {
                if self.planner.is_stale(stored)
                    || self.planner.phase(stored.id) == Phase::Unplanned
                {
                    return None;
                }
                objects.push(stored);
                parts.push(Part {
                    object: stored.object,
                    plan,
                    staging,
                    is_new: has_no_copy(stored, self.watching.members),
                    differs_somewhere: ledger.is_none()
                        && self.differs_somewhere(host, stored, plan)?,
                });
            }
        }
        Some((objects, parts))
    }

    fn outage(self, member: &MemberSync) -> Option<MemberCondition> {
        if Pause::of_member(&member.record().metadata).is_some() {
            Some(MemberCondition::Unavailable("it is paused".into()))
        } else if member.connection().is_some() {
            None
        } else if self.watching.awaits_until(member).is_some() {
            Some(MemberCondition::Unknown)
        } else {
            Some(MemberCondition::Unavailable("it is not ready".into()))
        }
    }
}

/// After a restore an object has no status, so the members count too.
fn has_no_copy(stored: Stored, members: &Members) -> bool {
    let may_have_one = |member: &MemberSync| {
        member.last_seen(stored.key).is_some() || member.is_listing(&stored.key.kind)
    };
    !stored
        .object
        .status
        .clusters
        .iter()
        .any(|entry| entry.is_ok())
        && !members.values().any(may_have_one)
}

/// One member's copies of a unit's objects.
struct MemberCopies<'a> {
    planner: &'a Planner,
    objects: &'a [Stored<'a>],
    member: &'a MemberSync,
}

impl Copies for MemberCopies<'_> {
    fn state(&self, part: usize) -> Option<State> {
        let stored = self.objects[part];
        if self.planner.phase(stored.id) == Phase::Idle {
            return Some(State::Ready);
        }
        if self.member.is_listing(&stored.key.kind) {
            return None;
        }
        let doing = match self.member.report(stored.key) {
            Some(report) => report.doing(stored.object.status.entry(self.member.name())),
            None => CopyReport::unwritten(),
        };
        Some(doing.into())
    }

    fn exists(&self, part: usize) -> bool {
        self.member.last_seen(self.objects[part].key).is_some()
    }

    fn lingers(&self, part: usize) -> bool {
        let is_kept = |report: CopyReport| {
            let entry = report.entry(None);
            entry.is_some_and(|entry| entry.has_code(Code::KeptWhenDeselected))
        };
        self.exists(part)
            && !self
                .member
                .report(self.objects[part].key)
                .is_some_and(is_kept)
    }

    fn replicas(&self, part: usize) -> Option<i64> {
        let planned = self.planner.of(self.objects[part].id)?;
        planned.wanted_digest(self.member.name())?.ok()?.replicas
    }
}
