//! Each policy's own status: how many objects it matches.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::{
    api::{
        Meta, Resource,
        code::Reason,
        condition::{Condition, READY},
        federated::FederatedObject,
        policy::{PolicyStatus, ResourceSelector},
    },
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
    },
    plan::{
        host::Reach,
        scheduling::{Policies, selects},
        wrapping::labels,
    },
};

const RETRY: Duration = Duration::from_secs(2);

/// When they are next to be counted, and the write that is under way.
#[derive(Default)]
pub struct PolicyStatuses {
    /// When the counts stopped being current.
    stale_since: Option<Instant>,
    writing: Option<Running>,
}

impl PolicyStatuses {
    pub fn outdate(&mut self, policies: &Policies, now: Instant) {
        if !policies.propagation.is_empty() || !policies.overrides.is_empty() {
            self.stale_since.get_or_insert(now);
        }
    }

    /// Since when they have been waiting for their turn.
    pub fn waiting_since(&self) -> Option<Instant> {
        if self.are_being_written() {
            return None;
        }
        self.stale_since
    }

    pub fn are_being_written(&self) -> bool {
        self.writing.is_some()
    }

    /// Starts writing those that are out of date.
    pub fn write<'a>(
        &mut self,
        policies: &Policies,
        objects: impl Iterator<Item = &'a FederatedObject> + Clone,
        agenda: &mut Agenda,
    ) {
        let mut writes = Vec::new();
        let mut check =
            |kind: fn(Reach) -> Resource, policy: &Meta, selectors, old: Option<&PolicyStatus>| {
                let status = policy_status(
                    policy,
                    selectors,
                    objects.clone(),
                    old,
                    agenda.now.in_whole_seconds(),
                );
                if old != Some(&status) {
                    writes.push((kind(Reach::of(&policy.namespace)), policy.clone(), status));
                }
            };
        for policy in &policies.propagation {
            check(
                Reach::propagation_kind,
                &policy.metadata,
                &policy.spec.resource_selectors,
                policy.status.as_ref(),
            );
        }
        for policy in &policies.overrides {
            check(
                Reach::override_kind,
                &policy.metadata,
                &policy.spec.resource_selectors,
                policy.status.as_ref(),
            );
        }
        self.stale_since = None;
        if !writes.is_empty() {
            self.writing = Some(agenda.start(Task::WritePolicyStatuses(writes)));
        }
    }

    pub fn written(&mut self, task: TaskId, all: bool, now: Instant) {
        if self.writing.take_if(|running| running.is(task)).is_some() && !all {
            self.stale_since = Some(now + RETRY);
        }
    }
}

fn policy_status<'a>(
    policy: &Meta,
    selectors: &[ResourceSelector],
    objects: impl Iterator<Item = &'a FederatedObject> + Clone,
    old: Option<&PolicyStatus>,
    now: Timestamp,
) -> PolicyStatus {
    let matched = objects
        .clone()
        .filter(|object| selects(policy, selectors, object))
        .count();
    let invalid = selectors
        .iter()
        .find_map(|selector| selector.label_selector.as_ref()?.validate().err());
    let ready = match (invalid, matched) {
        (Some(cause), _) => Condition::new(READY, false, Reason::InvalidSelector, cause),
        (None, 0) => {
            let hint = labels::hint_for_policy(policy, selectors, objects);
            let hint = hint
                .as_deref()
                .unwrap_or("a kind there is written like FederatedDeployment");
            let message = format!("no federated object matches spec.resourceSelectors; {hint}");
            Condition::new(READY, false, Reason::NothingMatched, message)
        }
        (None, _) => Condition::new(READY, true, Reason::Matched, ""),
    };
    let conditions = vec![ready.since(old.map_or(&[], |old| &old.conditions), now)];
    PolicyStatus {
        observed_generation: policy.generation,
        matched: matched as i64,
        conditions,
    }
}
