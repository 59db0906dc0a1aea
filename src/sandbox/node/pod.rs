//! A Pod's phase and conditions, which follow from its containers.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, Pod, PodCondition, PodStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::{
    Images,
    container::{RestartPolicy, Simulated},
};

/// Why a condition is false.
struct Cause {
    reason: &'static str,
    message: Option<String>,
}

/// The status to report now, or `None` if the stored one stands.
pub fn next_status(pod: &Pod, images: &Images, now: Timestamp) -> Option<PodStatus> {
    let spec = pod.spec.as_ref()?;
    let stored = pod.status.as_ref()?;
    if matches!(stored.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let policy = match spec.restart_policy.as_deref() {
        Some("Never") => RestartPolicy::Never,
        Some("OnFailure") => RestartPolicy::OnFailure,
        _ => RestartPolicy::Always,
    };
    let simulate = |specs: &[Container], reported: &Option<Vec<ContainerStatus>>| -> Vec<_> {
        let reported = reported.as_deref().unwrap_or_default();
        let resume = |spec| Simulated::new(spec, reported, now);
        specs.iter().map(resume).collect()
    };
    let init_specs = spec.init_containers.as_deref().unwrap_or_default();
    let mut init = simulate(init_specs, &stored.init_container_statuses);
    let mut main = simulate(&spec.containers, &stored.container_statuses);

    let unfinished = initialize(init_specs, &mut init, images, policy);
    for container in &mut main {
        if pod.metadata.deletion_timestamp.is_some() {
            container.terminate();
        } else if unfinished.is_none() {
            container.advance(images, policy);
        }
    }

    let phase = phase(&init, &main);
    let mut status = stored.clone();
    status.phase = Some(phase.to_owned());
    status.start_time.get_or_insert(Time(now));
    let conditions = status.conditions.get_or_insert_default();
    set_condition(conditions, "Initialized", unfinished.as_ref(), now);
    let unready = unready(phase, &main);
    set_condition(conditions, "ContainersReady", unready.as_ref(), now);
    set_condition(conditions, "Ready", unready.as_ref(), now);
    status.init_container_statuses = statuses(init);
    status.container_statuses = statuses(main);
    (status != *stored).then_some(status)
}

/// Runs the init containers in their order, as far as they get.
fn initialize(
    specs: &[Container],
    containers: &mut [Simulated],
    images: &Images,
    pod_policy: RestartPolicy,
) -> Option<Cause> {
    for (spec, container) in specs.iter().zip(containers) {
        let is_sidecar = spec.restart_policy.as_deref() == Some("Always");
        let policy = match pod_policy {
            _ if is_sidecar => RestartPolicy::Always,
            RestartPolicy::Never => RestartPolicy::Never,
            RestartPolicy::Always | RestartPolicy::OnFailure => RestartPolicy::OnFailure,
        };
        container.advance(images, policy);
        container.status.ready |= container.exit_code() == Some(0);
        if !container.status.ready {
            return Some(Cause {
                reason: "ContainersNotInitialized",
                message: Some(format!(
                    "containers with incomplete status: [{}]",
                    spec.name
                )),
            });
        }
    }
    None
}

fn phase(init: &[Simulated], main: &[Simulated]) -> &'static str {
    let has_failed = |container: &Simulated| container.exit_code().is_some_and(|code| code != 0);
    let have_ended = main.iter().all(|container| container.exit_code().is_some());
    if init.iter().any(has_failed) || (have_ended && main.iter().any(has_failed)) {
        "Failed"
    } else if have_ended {
        "Succeeded"
    } else if main.iter().all(Simulated::has_started) {
        "Running"
    } else {
        "Pending"
    }
}

fn unready(phase: &str, containers: &[Simulated]) -> Option<Cause> {
    let names: Vec<_> = containers
        .iter()
        .filter(|container| !container.status.ready)
        .map(|container| container.status.name.as_str())
        .collect();
    let (reason, message) = match phase {
        "Succeeded" => ("PodCompleted", None),
        "Failed" => ("PodFailed", None),
        _ if names.is_empty() => return None,
        _ => {
            let message = format!("containers with unready status: [{}]", names.join(" "));
            ("ContainersNotReady", Some(message))
        }
    };
    Some(Cause { reason, message })
}

/// The condition is true unless there is a cause.
fn set_condition(
    conditions: &mut Vec<PodCondition>,
    name: &str,
    cause: Option<&Cause>,
    now: Timestamp,
) {
    let mut condition = PodCondition {
        type_: name.to_owned(),
        status: if cause.is_none() { "True" } else { "False" }.to_owned(),
        reason: cause.map(|cause| cause.reason.to_owned()),
        message: cause.and_then(|cause| cause.message.clone()),
        last_transition_time: Some(Time(now)),
        ..PodCondition::default()
    };
    match conditions.iter_mut().find(|stored| stored.type_ == name) {
        Some(stored) => {
            if stored.status == condition.status {
                condition.last_transition_time = stored.last_transition_time.take();
            }
            *stored = condition;
        }
        None => conditions.push(condition),
    }
}

/// The server stores no empty list.
fn statuses(containers: Vec<Simulated>) -> Option<Vec<ContainerStatus>> {
    let statuses: Vec<_> = containers
        .into_iter()
        .map(|container| container.status)
        .collect();
    (!statuses.is_empty()).then_some(statuses)
}
