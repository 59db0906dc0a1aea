//! A unit's objects and members, as `plan::rollout` asks for them.

use std::{sync::Arc, time::Instant};

use super::{
    state::Fleet,
    tracked::{Phase, Tracked},
};
use crate::{
    api::ObjectKey,
    engine::{
        goal::CopyReport,
        key::Key,
        member::{MemberSync, Members},
    },
    plan::{
        health::State,
        rollout::{Copies, MemberCondition, MemberView, Part, observe},
    },
};

impl Fleet {
    /// `None` while some of them may be unknown, or have yet to be planned.
    pub(super) fn parts_of(
        &self,
        unit: &ObjectKey,
        members: &Members,
    ) -> Option<(Vec<&Key>, Vec<Part<'_>>)> {
        if self.is_loading() {
            return None;
        }
        let named = self
            .policies
            .rollouts
            .ledgers
            .get(unit)
            .map(|it| it.objects())
            .unwrap_or_default();
        let (mut keys, mut parts) = (Vec::new(), Vec::new());
        for (key, tracked) in &self.objects {
            let Some((plan, staging)) = tracked
                .plan()
                .and_then(|plan| Some((plan, plan.staging.as_deref()?)))
            else {
                continue;
            };
            if staging.unit != *unit
                && staging.selected_by.as_ref() != Some(unit)
                && !named.contains(&staging.object)
            {
                continue;
            }
            if tracked.plan_is_stale || matches!(tracked.phase, Phase::Unplanned) {
                return None;
            }
            keys.push(key);
            parts.push(Part {
                object: &tracked.object,
                plan,
                staging,
                is_new: has_no_copy(key, tracked, members),
            });
        }
        Some((keys, parts))
    }

    pub(super) fn member_views<'a>(
        &self,
        unit: &ObjectKey,
        keys: &[&Key],
        parts: &[Part],
        members: &'a Members,
        now: Instant,
    ) -> Vec<MemberView<'a>> {
        let ledger = self.policies.rollouts.ledgers.get(unit).map(Arc::as_ref);
        let view = |member: &'a MemberSync| {
            let metadata = &member.record().metadata;
            let outage = match member.connection() {
                _ if metadata.paused().is_some() => {
                    Some(MemberCondition::Unavailable("it is paused".into()))
                }
                Some(_) => None,
                None if self.patience_ends(member).is_some_and(|end| now < end) => {
                    Some(MemberCondition::Unknown)
                }
                None => Some(MemberCondition::Unavailable("it is not ready".into())),
            };
            let copies = MemberCopies {
                fleet: self,
                keys,
                member,
            };
            MemberView {
                metadata,
                condition: observe(parts, ledger, &metadata.name, outage, &copies),
            }
        };
        members.values().map(view).collect()
    }
}

/// After a restore an object has no status, so the members count too.
fn has_no_copy(key: &Key, tracked: &Tracked, members: &Members) -> bool {
    let mut entries = tracked.object.status.clusters.iter();
    entries.all(|it| !it.is_ok())
        && members
            .values()
            .all(|it| it.last_sighting(key).is_none() && !it.is_listing(&key.kind))
}

struct MemberCopies<'a> {
    fleet: &'a Fleet,
    keys: &'a [&'a Key],
    member: &'a MemberSync,
}

impl Copies for MemberCopies<'_> {
    fn state(&self, part: usize) -> Option<State> {
        let (key, name) = (self.keys[part], &self.member.record().metadata.name);
        let tracked = self.fleet.objects.get(key)?;
        if matches!(tracked.phase, Phase::Idle) {
            return Some(State::Ready);
        }
        if self.member.is_listing(&key.kind) {
            return None;
        }
        let doing = match self.member.report(key) {
            Some(report) => report.doing(tracked.object.status.entry(name)),
            None => CopyReport::unwritten(),
        };
        Some(doing.into())
    }

    fn exists(&self, part: usize) -> bool {
        self.member.last_sighting(self.keys[part]).is_some()
    }

    fn replicas(&self, part: usize) -> Option<i64> {
        let planned = self.fleet.objects.get(self.keys[part])?.planned.as_ref()?;
        planned
            .wanted_digest(&self.member.record().metadata.name)?
            .ok()?
            .replicas
    }
}
