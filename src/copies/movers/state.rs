//! How a mover's Pod is doing.

use k8s_openapi::api::core::v1::Pod;

use crate::plan::data::mover_pod::CONTAINER;

/// Each but the first has its cause.
#[derive(Debug, PartialEq)]
pub enum State {
    Running,
    Waiting(String),
    /// Another like it may well run.
    Evicted(String),
    /// Another like it would fare no better.
    Broken(String),
}

impl State {
    /// Only the mover's own container counts, since admission may have added others.
    pub fn of(pod: &Pod) -> Self {
        if pod.metadata.deletion_timestamp.is_some() {
            return Self::Evicted("it is being deleted".to_owned());
        }
        let status = pod.status.clone().unwrap_or_default();
        // The Pod itself has a reason only if its node has ended it.
        if status.phase.as_deref() == Some("Failed") && status.reason.is_some() {
            return Self::Evicted(status.message.or(status.reason).unwrap_or_default());
        }
        let mut containers = status.container_statuses.into_iter().flatten();
        let own = containers.find(|container| container.name == CONTAINER);
        let state = own
            .and_then(|container| container.state)
            .unwrap_or_default();
        if state.running.is_some() {
            return Self::Running;
        }
        if let Some(ended) = state.terminated {
            let cause = ended.message.or(ended.reason).unwrap_or_default();
            return Self::Broken(cause.trim().to_owned());
        }
        if let Some(waiting) = state.waiting
            && let Some(reason) = waiting.reason
            && (reason.contains("Image") || reason.ends_with("Error"))
        {
            return Self::Broken(waiting.message.unwrap_or(reason));
        }
        let mut conditions = status.conditions.into_iter().flatten();
        let cause = conditions
            .find_map(|condition| condition.message)
            .unwrap_or_default();
        match status.phase.as_deref() {
            Some("Failed") => Self::Broken(cause),
            _ => Self::Waiting(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::decode;

    #[test]
    fn a_sidecar_is_not_taken_for_the_mover() {
        let state = |sidecar: &Value, mover: &Value| {
            let statuses = json!([{"name": "istio-proxy", "state": sidecar}, {"name": CONTAINER, "state": mover}]);
            State::of(
                &decode(json!({"metadata": {}, "status": {"containerStatuses": statuses}}))
                    .unwrap(),
            )
        };
        let running = json!({"running": {}});
        let failing = json!({"waiting": {"reason": "ErrImagePull"}});
        assert_eq!(state(&failing, &running), State::Running);
        assert_eq!(
            state(&running, &failing),
            State::Broken("ErrImagePull".to_owned())
        );
    }
}
