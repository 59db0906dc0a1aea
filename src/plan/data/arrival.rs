//! How far the Pods on a move's new claims have come. It decides whether there is a way back.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::claims;

/// A kubelet writes a Pod's first conditions, and its start time, in the same moment.
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    NotStarted,
    /// A container has run, and may have changed the files.
    HasStarted,
    /// It may have acknowledged writes.
    HasBeenReady,
}

impl Arrival {
    /// Only a Pod that mounts one of these claims counts. One that has ended counts only if it was made `since` then.
    pub fn of(pod: &Pod, is_moved: impl Fn(&str) -> bool, since: Option<Timestamp>) -> Self {
        let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let is_of_an_earlier_stay = claims::has_ended(pod)
            && created
                .zip(since)
                .is_some_and(|(created, since)| since.duration_since(created) > SAME_MOMENT);
        let Some(status) = &pod.status else {
            return Self::NotStarted;
        };
        if is_of_an_earlier_stay || !claims::mounted_by(pod).any(is_moved) {
            return Self::NotStarted;
        }
        let lists = [&status.init_container_statuses, &status.container_statuses];
        let has_started = lists.into_iter().flatten().flatten().any(has_run);
        let mut conditions = status.conditions.iter().flatten();
        let ready = conditions.find(|condition| condition.type_ == "Ready");
        let is_ready = ready.is_some_and(|ready| ready.status == "True");
        // The condition is False from the start, so a later change to False was one from True.
        let changed = ready.and_then(|ready| ready.last_transition_time.as_ref());
        let was_ready = changed
            .zip(status.start_time.as_ref())
            .is_some_and(|(changed, start)| changed.0.duration_since(start.0) > SAME_MOMENT);
        // A server's Pod succeeds too, if it exits with 0 when it is told to stop.
        let restart_policy = pod
            .spec
            .as_ref()
            .and_then(|spec| spec.restart_policy.as_deref());
        let has_done_its_work =
            status.phase.as_deref() == Some("Succeeded") && restart_policy != Some("Always");
        if is_ready || has_done_its_work || has_started && was_ready {
            Self::HasBeenReady
        } else if has_started {
            Self::HasStarted
        } else {
            Self::NotStarted
        }
    }
}

fn has_run(container: &ContainerStatus) -> bool {
    let mut states = container.state.iter().chain(&container.last_state);
    container.restart_count > 0
        || states.any(|state| state.running.is_some() || state.terminated.is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Arrival::*, *};
    use crate::api::decode;

    #[test]
    fn a_pod_tells_whether_it_has_ever_been_ready() {
        let at = |second: u8| format!("2026-01-01T00:00:{second:02}Z");
        let ready = |status, second| json!([{"type": "Ready", "status": status, "lastTransitionTime": at(second)}]);
        let container = |state: &str| json!([{"name": "db", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {state: {}}}]);
        for (created, claim, phase, conditions, state, expected) in [
            (
                20,
                "data",
                "Pending",
                ready("False", 20),
                "waiting",
                NotStarted,
            ),
            (
                20,
                "data",
                "Running",
                ready("False", 20),
                "running",
                HasStarted,
            ),
            (
                20,
                "data",
                "Running",
                ready("True", 21),
                "running",
                HasBeenReady,
            ),
            (
                20,
                "data",
                "Running",
                ready("False", 40),
                "running",
                HasBeenReady,
            ),
            (
                20,
                "data",
                "Succeeded",
                ready("False", 21),
                "waiting",
                HasBeenReady,
            ),
            (
                0,
                "data",
                "Succeeded",
                ready("False", 9),
                "waiting",
                NotStarted,
            ),
            (
                20,
                "other",
                "Running",
                ready("True", 21),
                "running",
                NotStarted,
            ),
        ] {
            let pod = json!({
                "metadata": {"creationTimestamp": at(created)},
                "spec": {"containers": [], "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]},
                "status": {"phase": phase, "startTime": at(created), "conditions": conditions, "containerStatuses": container(state)},
            });
            let since = at(10).parse().ok();
            let arrival = Arrival::of(&decode(&pod).unwrap(), |claim| claim == "data", since);
            assert_eq!(arrival, expected, "{pod}");
        }
    }
}
