//! Why a copy is not ready, in the words of its Pods and Events.
//!
//! What a container prints, in its last words or to a probe, may hold a Secret's value, and is never quoted.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStatus, Event, Pod, PodStatus,
};

use super::live_copy::quote;
use crate::api::ObjectKey;

/// One copy that is not ready.
#[derive(Clone, PartialEq)]
pub struct Symptom {
    pub copy: ObjectKey,
    pub uid: String,
    pub lead: Lead,
}

/// Where to look for what a copy's own status does not say.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lead {
    Pods {
        selector: String,
    },
    /// The copy is itself a Pod.
    Pod,
    /// `class` is absent if the claim has none, or a Pod already needs it.
    Claim {
        class: Option<String>,
    },
}

/// What came of following a lead.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Nothing,
    Cause(String),
    /// The claim's class binds it only once a Pod uses it, so all is well.
    WaitsForItsPod,
}

/// The Events that Kubernetes' own components write when they are stuck.
const TELLING_EVENTS: [&str; 7] = [
    "FailedCreate",
    "FailedMount",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "FailedBinding",
    "ProvisioningFailed",
    "ExternalProvisioning",
];

const WAIT_FOR_FIRST_CONSUMER: &str = "WaitForFirstConsumer";

/// What has been seen in the member. It keeps one Pod and one Event, however many it is shown.
#[derive(Default)]
pub struct Clues {
    suspect: Option<Suspect>,
    newest_pod: Option<Timestamp>,
    event: Option<(Option<Timestamp>, String)>,
    waits_for_its_pod: bool,
}

/// A Pod that is not ready. The order of the fields makes the greatest the one that tells most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Suspect {
    /// Whether the cause is more than that it has not started yet.
    is_telling: bool,
    created: Option<Timestamp>,
    name: String,
    uid: String,
    cause: String,
}

impl Clues {
    pub fn add_pod(&mut self, pod: Pod) {
        let metadata = pod.metadata;
        let status = pod.status.unwrap_or_default();
        let created = metadata.creation_timestamp.map(|time| time.0);
        self.newest_pod = self.newest_pod.max(created);
        let is_well = condition(&status, "Ready", "True").is_some()
            || status.phase.as_deref() == Some("Succeeded");
        if is_well || metadata.deletion_timestamp.is_some() {
            return;
        }
        let trouble = trouble(&status);
        let suspect = Suspect {
            is_telling: trouble.is_some(),
            created,
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            cause: trouble.unwrap_or_else(|| progress(&status)),
        };
        self.suspect = self.suspect.take().max(Some(suspect));
    }

    /// A StorageClass's `volumeBindingMode`.
    pub fn add_binding_mode(&mut self, mode: Option<&str>) {
        self.waits_for_its_pod |= mode == Some(WAIT_FOR_FIRST_CONSUMER);
    }

    /// The UID of the object whose Events could say more, if more needs saying.
    pub fn ask_events_of<'a>(&'a self, copy: &'a str) -> Option<&'a str> {
        match &self.suspect {
            _ if self.waits_for_its_pod => None,
            Some(suspect) => (!suspect.is_telling).then_some(&suspect.uid),
            None => Some(copy),
        }
    }

    pub fn add_event(&mut self, event: Event) {
        let reason = event.reason.unwrap_or_default();
        // A control plane that is confined to a namespace may not read the class itself.
        self.add_binding_mode(Some(&reason));
        let at = event.last_timestamp.map(|time| time.0);
        let at = at.or(event.event_time.map(|time| time.0));
        // A Pod that was made since shows that the refusal is over.
        let is_over = reason == "FailedCreate" && at < self.newest_pod;
        if TELLING_EVENTS.contains(&reason.as_str()) && !is_over {
            let words = quote(&[&reason, &event.message.unwrap_or_default()]);
            self.event = self.event.take().max(Some((at, words)));
        }
    }

    pub fn finding(self, lead: &Lead) -> Finding {
        let event = self.event.map(|(_, words)| words);
        match (lead, self.suspect) {
            (Lead::Claim { class: Some(_) }, _) if self.waits_for_its_pod => {
                Finding::WaitsForItsPod
            }
            (Lead::Pod, Some(pod)) => Finding::Cause(event.unwrap_or(pod.cause)),
            (_, Some(pod)) => {
                Finding::Cause(format!("Pod {}: {}", pod.name, event.unwrap_or(pod.cause)))
            }
            (_, None) => event.map_or(Finding::Nothing, Finding::Cause),
        }
    }
}

/// The words of a condition that has this status.
fn condition(status: &PodStatus, name: &str, wanted: &str) -> Option<String> {
    let mut conditions = status.conditions.iter().flatten();
    let found =
        conditions.find(|condition| condition.type_ == name && condition.status == wanted)?;
    Some(words(&found.reason, &found.message))
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    quote(&[reason, message].map(|part| part.as_deref().unwrap_or_default()))
}

/// What has gone wrong, if anything has.
fn trouble(status: &PodStatus) -> Option<String> {
    let containers = [&status.init_container_statuses, &status.container_statuses];
    let mut containers = containers.into_iter().flatten().flatten();
    let of_container = |container: &ContainerStatus| {
        container_trouble(container).map(|cause| format!("container {}: {cause}", container.name))
    };
    // Such as `Evicted`.
    let of_pod = || {
        status
            .reason
            .is_some()
            .then(|| words(&status.reason, &status.message))
    };
    condition(status, "PodScheduled", "False")
        .or_else(of_pod)
        .or_else(|| containers.find_map(of_container))
}

fn progress(status: &PodStatus) -> String {
    let phase = || format!("it is {}", status.phase.as_deref().unwrap_or("Pending"));
    condition(status, "Ready", "False").unwrap_or_else(phase)
}

fn container_trouble(container: &ContainerStatus) -> Option<String> {
    if container.ready {
        return None;
    }
    let state = container.state.as_ref()?;
    let last_exit = container.last_state.as_ref();
    let last_exit = last_exit.and_then(|state| state.terminated.as_ref());
    if let Some(waiting) = &state.waiting {
        return match (waiting.reason.as_deref()?, last_exit) {
            ("ContainerCreating" | "PodInitializing", _) => None,
            // Its message only counts the seconds.
            (reason @ "CrashLoopBackOff", Some(exit)) => {
                Some(format!("{reason}: {}", exited(exit)))
            }
            _ => Some(words(&waiting.reason, &waiting.message)),
        };
    }
    let exit = state.terminated.as_ref().or(last_exit);
    exit.filter(|exit| exit.exit_code != 0).map(exited)
}

fn exited(exit: &ContainerStateTerminated) -> String {
    // A container that never ran has written nothing, so the message is the runtime's.
    let never_ran = matches!(
        exit.reason.as_deref(),
        Some("StartError" | "ContainerCannotRun")
    );
    let message = if never_ran { &exit.message } else { &None };
    format!(
        "it exited with code {} ({})",
        exit.exit_code,
        words(&exit.reason, message)
    )
}
