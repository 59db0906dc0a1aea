//! A unit's objects and members, as `plan::rollout` asks for them.

use std::sync::Arc;

use crate::{
    api::{Meta, ObjectKey, rollout::RolloutStatus},
    engine::{
        fleet::observer::Watching,
        goal::CopyReport,
        member::{MemberSync, Members},
    },
    plan::{
        Pause,
        health::State,
        holds::Holds,
        host::{Host, Stored},
        key::Key,
        planner::{Phase, Planner},
        rollout::{self, Copies, MemberCondition, MemberView, Next, Part, Situation, observe},
    },
};

/// What a step is judged from, beside the host.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub planner: &'a Planner,
    pub holds: &'a Holds,
    pub watching: Watching<'a>,
}

impl<'a> Scene<'a> {
    /// The next ledger, and the policy's status if that is out of date. `None` while the unit is not wholly known.
    pub(super) fn next_step(
        self,
        host: &'a Host,
        unit: &ObjectKey,
        is_quiet: bool,
        failure: Option<&str>,
    ) -> Option<(Next, Option<(Meta, RolloutStatus)>)> {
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
            is_quiet: is_quiet && !objects.iter().any(is_unchecked),
            now: self.watching.now.in_whole_seconds(),
        };
        let next = rollout::step(&situation);
        let status = rollouts.policy(unit).and_then(|policy| {
            let status = rollout::status(&situation, next.is_edited, failure)?;
            (policy.status.as_ref() != Some(&status)).then(|| (policy.metadata.clone(), status))
        });
        Some((next, status))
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

    fn replicas(&self, part: usize) -> Option<i64> {
        let planned = self.planner.of(self.objects[part].id)?;
        planned.wanted_digest(self.member.name())?.ok()?.replicas
    }
}
