//! The life of one simulated container.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{
        Container, ContainerState, ContainerStateRunning, ContainerStateTerminated,
        ContainerStateWaiting, ContainerStatus,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::{Image, Images};

const PULL_FAILED: &str = "ErrImagePull";
const PULL_BACK_OFF: &str = "ImagePullBackOff";
const CRASH_BACK_OFF: &str = "CrashLoopBackOff";
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
/// Stored times lose their fractions, so one may be this much too early.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RestartPolicy {
    Always,
    OnFailure,
    Never,
}

/// A container's status, to be taken a step further.
pub struct Simulated {
    pub status: ContainerStatus,
    now: Timestamp,
}

impl Simulated {
    /// A container that has no status for its image yet waits for its turn.
    pub fn new(spec: &Container, reported: &[ContainerStatus], now: Timestamp) -> Self {
        let image = spec.image.clone().unwrap_or_default();
        let known = reported
            .iter()
            .find(|status| status.name == spec.name && status.image == image);
        let status = known.cloned().unwrap_or_else(|| ContainerStatus {
            name: spec.name.clone(),
            image,
            state: Some(waiting("PodInitializing", None)),
            last_state: Some(ContainerState::default()),
            started: Some(false),
            ..ContainerStatus::default()
        });
        Self { status, now }
    }

    pub fn advance(&mut self, images: &Images, policy: RestartPolicy) {
        if self.exit_code().is_some() {
            return;
        }
        match images.get(&self.status.image) {
            Image::Missing if self.running_since().is_some() => {}
            Image::Missing => self.fail_to_pull(),
            Image::Crashes if policy == RestartPolicy::Never => self.exit(1),
            Image::Crashes => self.crash_and_back_off(),
            Image::Slow(delay) if !self.status.ready && !self.has_run_for(delay) => self.run(),
            Image::Runs | Image::Slow(_) if policy == RestartPolicy::Always => {
                self.run();
                self.status.ready = true;
            }
            Image::Runs | Image::Slow(_) => self.exit(0),
        }
    }

    /// Ends it as SIGTERM would.
    pub fn terminate(&mut self) {
        if self.exit_code().is_none() {
            self.exit(143);
        }
    }

    /// How it ended for good, if it has.
    pub fn exit_code(&self) -> Option<i32> {
        Some(self.status.state.as_ref()?.terminated.as_ref()?.exit_code)
    }

    pub fn has_started(&self) -> bool {
        self.waiting_reason().is_none() || self.status.restart_count > 0
    }

    fn waiting_reason(&self) -> Option<&str> {
        self.status
            .state
            .as_ref()?
            .waiting
            .as_ref()?
            .reason
            .as_deref()
    }

    fn running_since(&self) -> Option<Timestamp> {
        let running = self.status.state.as_ref()?.running.as_ref()?;
        Some(running.started_at.as_ref()?.0)
    }

    fn last_crash(&self) -> Option<Timestamp> {
        let terminated = self.status.last_state.as_ref()?.terminated.as_ref()?;
        Some(terminated.finished_at.as_ref()?.0)
    }

    fn has_run_for(&self, duration: Duration) -> bool {
        self.has_passed(duration.saturating_add(ROUNDING), self.running_since())
    }

    fn has_passed(&self, duration: Duration, since: Option<Timestamp>) -> bool {
        since.is_some_and(|since| self.now.duration_since(since).unsigned_abs() >= duration)
    }

    fn run(&mut self) {
        let started_at = Some(Time(self.running_since().unwrap_or(self.now)));
        self.enter(ContainerState {
            running: Some(ContainerStateRunning { started_at }),
            ..ContainerState::default()
        });
    }

    fn exit(&mut self, code: i32) {
        self.enter(self.terminated(code));
    }

    fn fail_to_pull(&mut self) {
        let image = &self.status.image;
        let cause = format!("failed to pull and unpack image {image:?}: {image}: not found");
        let state = match self.waiting_reason() {
            Some(PULL_FAILED | PULL_BACK_OFF) => {
                let message = format!("Back-off pulling image {image:?}: {PULL_FAILED}: {cause}");
                waiting(PULL_BACK_OFF, Some(message))
            }
            _ => waiting(PULL_FAILED, Some(cause)),
        };
        self.enter(state);
    }

    fn crash_and_back_off(&mut self) {
        let is_backing_off = self.waiting_reason() == Some(CRASH_BACK_OFF);
        if is_backing_off && !self.has_passed(self.back_off(), self.last_crash()) {
            return;
        }
        self.status.last_state = Some(self.terminated(1));
        self.status.restart_count += 1;
        let message = format!(
            "back-off {}s restarting failed container={}",
            self.back_off().as_secs(),
            self.status.name
        );
        self.enter(waiting(CRASH_BACK_OFF, Some(message)));
    }

    /// It doubles as a kubelet's does, from a shorter start.
    fn back_off(&self) -> Duration {
        let seconds = 2_u64.saturating_pow(self.status.restart_count.unsigned_abs());
        Duration::from_secs(seconds).min(LONGEST_BACK_OFF)
    }

    fn enter(&mut self, state: ContainerState) {
        self.status.ready = false;
        self.status.started = Some(state.running.is_some());
        self.status.state = Some(state);
    }

    fn terminated(&self, exit_code: i32) -> ContainerState {
        let reason = if exit_code == 0 { "Completed" } else { "Error" };
        ContainerState {
            terminated: Some(ContainerStateTerminated {
                exit_code,
                reason: Some(reason.to_owned()),
                started_at: Some(Time(self.running_since().unwrap_or(self.now))),
                finished_at: Some(Time(self.now)),
                ..ContainerStateTerminated::default()
            }),
            ..ContainerState::default()
        }
    }
}

fn waiting(reason: &str, message: Option<String>) -> ContainerState {
    ContainerState {
        waiting: Some(ContainerStateWaiting {
            reason: Some(reason.to_owned()),
            message,
        }),
        ..ContainerState::default()
    }
}
