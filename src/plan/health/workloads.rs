//! The built-in kinds that make Pods. Where `kubectl rollout status` gives a verdict, this gives the same.

use super::{
    diagnosis::Lead,
    live_copy::{Reading, UNSEEN, read, short_of},
    state::State,
};
use crate::api::{Labels, Resource, kinds, selector::LabelSelector};

/// `None` for any other kind.
pub fn judge(kind: &Resource, copy: &Reading) -> Option<State> {
    let rule = if kind.is(&kinds::DEPLOYMENT) {
        deployment
    } else if kind.is(&kinds::STATEFUL_SET) {
        stateful_set
    } else if kind.is(&kinds::DAEMON_SET) {
        daemon_set
    } else if kind.is(&kinds::REPLICA_SET) || kind.is(&kinds::REPLICATION_CONTROLLER) {
        replica_set
    } else if kind.is(&kinds::JOB) {
        return Some(job(copy));
    } else {
        return None;
    };
    if copy.status.observed_generation.unwrap_or(0) < copy.metadata.generation {
        let cause = copy.lacks_ready_replicas();
        return Some(State::Progressing(cause.unwrap_or_else(|| UNSEEN.into())));
    }
    Some(rule(copy))
}

/// Adds why Pods cannot be made, or else says which Pods to look at.
pub fn explain(state: State, copy: &Reading) -> (State, Option<Lead>) {
    if let Some(refusal) = copy.status.condition("ReplicaFailure", "True") {
        return (state.because(&refusal.words()), None);
    }
    // Pods that no controller has looked at yet explain nothing. A Job's status has no generation.
    let has_begun = copy.status.observed_generation.is_some() || copy.spec.replicas.is_none();
    if !has_begun || copy.is_behind() {
        return (state, None);
    }
    (
        state,
        pod_selector(copy).map(|selector| Lead::Pods { selector }),
    )
}

fn pod_selector(copy: &Reading) -> Option<String> {
    let json = copy.spec.selector.as_deref();
    let mut selector: LabelSelector = read(json);
    // A ReplicationController's is a plain map.
    selector.match_labels.extend(read::<Labels>(json));
    Some(selector.to_string()).filter(|selector| !selector.is_empty())
}

fn deployment(copy: &Reading) -> State {
    let status = &copy.status;
    let expired = status.conditions.iter().find(|condition| {
        condition.r#type == "Progressing" && condition.reason == "ProgressDeadlineExceeded"
    });
    if let Some(expired) = expired {
        return State::Failed(expired.words());
    }
    let wanted = copy.spec.replicas.unwrap_or(0);
    let updated = status.updated_replicas;
    let old = status.replicas.saturating_sub(updated);
    let available = status.available_replicas;
    let state = State::unless([
        copy.lacks_ready_replicas(),
        short_of(updated, wanted, "replicas are updated"),
        (old > 0).then(|| format!("{old} of {} replicas are old", status.replicas)),
        short_of(available, updated, "updated replicas are available"),
    ]);
    if copy.spec.paused {
        state.because("its rollout is paused")
    } else {
        state
    }
}

/// Under `OnDelete` nothing replaces a Pod by itself, so there is no rollout to wait for.
fn rolls(copy: &Reading) -> bool {
    copy.spec.update_strategy.r#type != "OnDelete"
}

fn stateful_set(copy: &Reading) -> State {
    let status = &copy.status;
    let wanted = copy.spec.replicas.unwrap_or(0);
    let updated = |due| short_of(status.updated_replicas, due, "replicas are updated");
    let rollout = match &copy.spec.update_strategy.rolling_update {
        _ if !rolls(copy) => None,
        Some(rolling) => updated(wanted.saturating_sub(rolling.partition)),
        None if status.current_revision == status.update_revision => None,
        None => updated(wanted).or_else(|| Some("its rollout is ending".into())),
    };
    State::unless([copy.lacks_ready_replicas(), rollout])
}

fn daemon_set(copy: &Reading) -> State {
    let status = &copy.status;
    let wanted = status.desired_number_scheduled;
    let to_update = if rolls(copy) { wanted } else { 0 };
    State::unless([
        short_of(status.number_ready, wanted, "Pods are ready"),
        short_of(
            status.updated_number_scheduled,
            to_update,
            "Pods are updated",
        ),
        short_of(status.number_available, wanted, "Pods are available"),
    ])
}

fn replica_set(copy: &Reading) -> State {
    let available = copy.status.available_replicas;
    let wanted = copy.spec.replicas.unwrap_or(0);
    State::unless([
        copy.lacks_ready_replicas(),
        short_of(available, wanted, "replicas are available"),
    ])
}

fn job(copy: &Reading) -> State {
    let status = &copy.status;
    // The second is set while the last Pods are still being stopped.
    let failed = ["Failed", "FailureTarget"].map(|name| status.condition(name, "True"));
    match failed.into_iter().flatten().next() {
        Some(failed) => State::Failed(format!("the Job failed: {}", failed.words())),
        None if status.is("Complete") => State::Ready,
        None if copy.spec.suspend => State::Progressing("the Job is suspended".into()),
        None => State::Progressing("the Job has not finished".into()),
    }
}
