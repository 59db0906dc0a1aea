//! Every kind that is no workload, by the conventions that kstatus, and so Flux and kpt, follow.

use super::{
    diagnosis::Lead,
    live_copy::{Condition, Reading, UNSEEN},
    state::State,
};
use crate::api::{Resource, kinds};

/// The scheduler sets it on a claim once a Pod needs the volume.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub fn judge(kind: &Resource, copy: &Reading) -> (State, Option<Lead>) {
    if kind.is(&kinds::POD) {
        (pod(copy), Some(Lead::Pod))
    } else if kind.is(&kinds::PERSISTENT_VOLUME_CLAIM) {
        claim(copy)
    } else if kind.is(&kinds::CRD) {
        (definition(copy), None)
    } else {
        (by_conditions(copy), None)
    }
}

fn pod(copy: &Reading) -> State {
    let status = &copy.status;
    match status.phase.as_str() {
        "Succeeded" => State::Ready,
        "Failed" => State::Failed(status.words()),
        _ if copy.is_behind() => State::Progressing(UNSEEN.into()),
        "Running" if status.is("Ready") => State::Ready,
        _ => State::Progressing("it is not ready".into()),
    }
}

fn claim(copy: &Reading) -> (State, Option<Lead>) {
    match copy.status.phase.as_str() {
        "Bound" => (State::Ready, None),
        "Lost" => (State::Failed("the claim has lost its volume".into()), None),
        _ => {
            let is_needed = copy.metadata.annotation(SELECTED_NODE).is_some();
            let class = copy.spec.storage_class_name.clone();
            let class = class.filter(|class| !class.is_empty() && !is_needed);
            let state = State::Progressing("the claim is not bound".into());
            (state, Some(Lead::Claim { class }))
        }
    }
}

fn definition(copy: &Reading) -> State {
    match copy.status.condition("NamesAccepted", "False") {
        Some(conflict) => State::Failed(describe(conflict)),
        None if copy.status.is("Established") => State::Ready,
        None => State::Progressing("the type is not served yet".into()),
    }
}

fn by_conditions(copy: &Reading) -> State {
    let status = &copy.status;
    let is_old = |condition: &Condition| {
        let observed = condition.observed_generation;
        observed.is_some_and(|observed| observed < copy.metadata.generation)
    };
    let summaries = status.conditions.iter().filter(|condition| {
        ["Ready", "Available", "Established"].contains(&condition.r#type.as_str())
    });
    if copy.is_behind() || summaries.clone().any(is_old) {
        return State::Progressing(UNSEEN.into());
    }
    if let Some(stalled) = status
        .condition("Stalled", "True")
        .filter(|condition| !is_old(condition))
    {
        return State::Failed(describe(stalled));
    }
    // A custom kind may have replicas and yet not count the ready ones.
    let counts_replicas = status.ready_replicas.is_some();
    State::unless([
        summaries
            .clone()
            .find(|condition| condition.status != "True")
            .map(describe),
        status.condition("Reconciling", "True").map(describe),
        if counts_replicas {
            copy.lacks_ready_replicas()
        } else {
            None
        },
    ])
}

fn describe(condition: &Condition) -> String {
    let status = match condition.status.as_str() {
        "" => "Unknown",
        status => status,
    };
    format!("{} is {status}: {}", condition.r#type, condition.words())
}
