//! The deletion guard's memory and its count. All deletions that come about together count as one change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    known::{Known, PlannedCopy},
    recheck::Recheck,
};
use crate::plan::{
    ids::MemberList,
    key::{Key, Name},
    planner::{Observer, Presence},
    removal::guard::{GuardState, UnwantedCopy},
};

/// The copies that are to go.
#[derive(Default)]
pub struct Deletions {
    states: BTreeMap<Key, BTreeMap<Name, GuardState>>,
    uncounted: BTreeSet<(Key, Name)>,
    /// Copies that belong to the same change as the uncounted ones, but wait in any case.
    already_waiting: usize,
    /// How many copies the last change was found to delete.
    last_count: usize,
    has_changed: bool,
}

impl Deletions {
    /// `None` for a copy that is not to go.
    pub fn of(&self, key: &Key, member: &str) -> Option<GuardState> {
        self.states.get(key)?.get(member).copied()
    }

    /// The state that a copy would have, had it been known of when the last change was counted.
    pub fn if_present(&self, known: Known, copy: PlannedCopy, now: Timestamp) -> GuardState {
        if !is_unwanted(copy) {
            return GuardState::Off;
        }
        let unwanted = unwanted(known, copy, false, now);
        match unwanted.state(None) {
            GuardState::Uncounted => unwanted.after_count(self.last_count),
            state => state,
        }
    }

    /// Takes a delay in the status as that of an earlier change, which adds nothing to the next count.
    pub fn recall(&mut self, copy: PlannedCopy) {
        if let Some(since) = copy.entry().and_then(|entry| entry.delayed_since) {
            self.set(
                copy.stored.key,
                copy.member_name(),
                Some(GuardState::On(since)),
            );
        }
    }

    /// Brings one copy up to date, and says whether its state has changed.
    pub fn follow(
        &mut self,
        known: Known,
        copy: PlannedCopy,
        observer: &dyn Observer,
        rechecks: &mut Vec<Recheck>,
    ) -> bool {
        let before = self.of(copy.stored.key, copy.member_name());
        let unwanted = find_unwanted(known, copy, observer);
        let state = unwanted.as_ref().map(|unwanted| unwanted.state(before));
        let starts_waiting = before.is_none() && state.and_then(GuardState::since).is_some();
        if starts_waiting && unwanted.is_some_and(|unwanted| unwanted.counts()) {
            self.already_waiting += 1;
        }
        rechecks.extend(end_of_delay(
            known,
            copy.stored.key,
            copy.member_name(),
            state,
        ));
        self.set(copy.stored.key, copy.member_name(), state)
    }

    /// Settles the states that depend on a count, and returns their copies. None is let off while the count may grow.
    pub fn count(
        &mut self,
        known: Known,
        observer: &dyn Observer,
        rechecks: &mut Vec<Recheck>,
    ) -> Vec<(Key, Name)> {
        if self.uncounted.is_empty() && self.already_waiting == 0 {
            return Vec::new();
        }
        let members = known.host.members();
        let find = |key: &Key, member: &str| {
            let copy = known.find_copy(key, members.get(member)?)?;
            find_unwanted(known, copy, observer)
        };
        let uncounted: Vec<_> = self
            .uncounted
            .iter()
            .map(|(key, member)| (key.clone(), member.clone(), find(key, member)))
            .collect();
        let counting = uncounted
            .iter()
            .filter_map(|(_, _, unwanted)| unwanted.as_ref());
        self.last_count =
            self.already_waiting + counting.filter(|unwanted| unwanted.counts()).count();

        let is_loading = known.host.is_loading();
        let mut settled = Vec::new();
        for (key, member, unwanted) in uncounted {
            let state = unwanted
                .as_ref()
                .map(|unwanted| unwanted.after_count(self.last_count));
            if state == Some(GuardState::Off) && (is_loading || observer.is_listing(&member)) {
                continue;
            }
            let waits = state.and_then(GuardState::since).is_some();
            if waits && unwanted.is_some_and(|unwanted| unwanted.counts()) {
                self.already_waiting += 1;
            }
            rechecks.extend(end_of_delay(known, &key, &member, state));
            self.set(&key, &member, state);
            settled.push((key, member));
        }
        if !is_loading
            && !members
                .iter()
                .any(|member| observer.is_listing(&member.metadata.name))
        {
            self.already_waiting = 0;
        }
        settled
    }

    pub fn forget_object(&mut self, key: &Key) {
        for member in self.states.remove(key).unwrap_or_default().into_keys() {
            self.uncounted.remove(&(key.clone(), member));
            self.has_changed = true;
        }
    }

    pub fn retain_members(&mut self, members: &MemberList) {
        self.uncounted
            .retain(|(_, member)| members.get(member).is_some());
        for states in self.states.values_mut() {
            let before = states.len();
            states.retain(|member, _| members.get(member).is_some());
            self.has_changed |= states.len() != before;
        }
        self.states.retain(|_, states| !states.is_empty());
    }

    /// The member of each delayed deletion, if any state has changed since this was last asked.
    pub fn take_news(&mut self) -> Option<Vec<Name>> {
        if !std::mem::take(&mut self.has_changed) {
            return None;
        }
        let states = self.states.values().flatten();
        let delayed = states.filter(|(_, state)| matches!(state, GuardState::On(_)));
        Some(delayed.map(|(member, _)| member.clone()).collect())
    }

    /// Says whether that changed it.
    fn set(&mut self, key: &Key, member: &str, state: Option<GuardState>) -> bool {
        if self.of(key, member) == state {
            return false;
        }
        let copy = (key.clone(), Name::from(member));
        let of_object = self.states.entry(key.clone()).or_default();
        match state {
            Some(state) => of_object.insert(copy.1.clone(), state),
            None => of_object.remove(member),
        };
        if of_object.is_empty() {
            self.states.remove(key);
        }
        if state == Some(GuardState::Uncounted) {
            self.uncounted.insert(copy);
        } else {
            self.uncounted.remove(&copy);
        }
        self.has_changed = true;
        true
    }
}

fn is_unwanted(copy: PlannedCopy) -> bool {
    UnwantedCopy::applies(copy.stored.object, &copy.planned.plan, copy.member)
}

/// `None` unless the copy is to go, and is there as far as can be told.
fn find_unwanted<'a>(
    known: Known<'a>,
    copy: PlannedCopy<'a>,
    observer: &dyn Observer,
) -> Option<UnwantedCopy<'a>> {
    if !is_unwanted(copy) {
        return None;
    }
    let was_written = match observer.presence(copy.stored, copy.member_name()) {
        Presence::Present { was_written } => was_written,
        Presence::Unknown { was_written } if copy.entry().is_some() => was_written,
        Presence::Unknown { .. } | Presence::Absent => return None,
    };
    Some(unwanted(known, copy, was_written, observer.now()))
}

fn unwanted<'a>(
    known: Known<'a>,
    copy: PlannedCopy<'a>,
    was_written: bool,
    now: Timestamp,
) -> UnwantedCopy<'a> {
    UnwantedCopy {
        guard: &known.host.config().deletion_guard,
        is_namespace: copy.stored.key.is_of_namespaces(),
        object: copy.stored.object,
        plan: &copy.planned.plan,
        member: copy.member,
        was_written,
        now,
    }
}

fn end_of_delay(
    known: Known,
    key: &Key,
    member: &str,
    state: Option<GuardState>,
) -> Option<Recheck> {
    let end = state?.ends(&known.host.config().deletion_guard)?;
    Some(Recheck::CopyAt(end, key.clone(), member.into()))
}
