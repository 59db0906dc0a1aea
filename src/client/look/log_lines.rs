//! Which logs are wanted, and the lines that come of it.

use std::{borrow::Cow, ops::ControlFlow};

use anyhow::Result;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use serde::Serialize;

use super::{
    fleet::Scope,
    pods::{Target, default_container, statuses},
};
use crate::cluster::logs::LogOptions;

/// The logs of some Pods' containers.
pub struct LogQuery {
    pub scope: Scope,
    pub target: Target,
    /// In place of each Pod's first.
    pub container: Option<String>,
    pub all_containers: bool,
    pub options: LogOptions,
}

/// One line that a container wrote, without its line break.
#[derive(Serialize)]
pub struct LogLine<'a> {
    pub member: &'a str,
    pub pod: &'a str,
    pub container: &'a str,
    pub text: Cow<'a, str>,
}

/// Is given each line as it comes, and says whether more are wanted.
pub type Reader<'a> = &'a (dyn Fn(LogLine) -> Result<ControlFlow<()>> + Sync);

impl<'a> LogLine<'a> {
    pub(super) fn new(
        member: &'a str,
        pod: &'a str,
        container: &'a str,
        mut line: &'a [u8],
    ) -> Self {
        while let [rest @ .., b'\r' | b'\n'] = line {
            line = rest;
        }
        Self {
            member,
            pod,
            container,
            text: String::from_utf8_lossy(line),
        }
    }
}

impl LogQuery {
    /// What tells one of the chosen logs from the others.
    pub fn origin(&self, member: &str, pod: &str, container: &str) -> String {
        if self.all_containers {
            format!("{member}/{pod}/{container}")
        } else {
            format!("{member}/{pod}")
        }
    }

    /// The chosen containers of a Pod that have a log.
    pub(super) fn containers<'a>(&self, pod: &'a Pod) -> Vec<&'a str> {
        let chosen = self.container.as_deref().unwrap_or(default_container(pod));
        statuses(pod)
            .filter(|status| self.all_containers || status.name == chosen)
            .filter(|status| self.has_log(status))
            .map(|status| status.name.as_str())
            .collect()
    }

    fn has_log(&self, status: &ContainerStatus) -> bool {
        let has_run_before = status
            .last_state
            .as_ref()
            .is_some_and(|state| state.terminated.is_some());
        let has_started = status
            .state
            .as_ref()
            .is_some_and(|state| state.waiting.is_none());
        has_run_before || (has_started && !self.options.previous)
    }
}
