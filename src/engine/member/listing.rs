//! Whether a member's copies of one type are known.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    api::error::{Cause, Error},
    engine::{
        agenda::{Agenda, Running},
        running_type::RunningType,
        task::{Task, TaskId},
    },
    plan::key::Name,
};

/// How long a member may pass its health check and answer a watch with errors, before its copies are unknown.
const LAST_SEEN_SERVES: Duration = Duration::from_secs(15);

/// The watch of one type in one member.
pub struct Listing {
    pub kind: Arc<RunningType>,
    watch: Running,
    state: ListState,
}

/// What that watch has shown.
pub enum ListState {
    Loading { since: Instant },
    Loaded { failing_since: Option<Instant> },
    Failed(Error),
}

impl Listing {
    pub fn start(member: &Name, kind: &Arc<RunningType>, agenda: &mut Agenda) -> Self {
        Self {
            kind: kind.clone(),
            watch: agenda.start(Task::WatchCopies(member.clone(), kind.clone())),
            state: ListState::Loading {
                since: agenda.now.instant,
            },
        }
    }

    pub fn is_fed_by(&self, task: TaskId) -> bool {
        self.watch.is(task)
    }

    pub fn state(&self) -> &ListState {
        &self.state
    }

    pub fn listed(&mut self) {
        self.state = ListState::Loaded {
            failing_since: None,
        };
    }

    /// Says whether that is news. Through a short outage what was last seen serves, and the health check says when a
    /// member is gone.
    pub fn failed(&mut self, error: Error, now: Instant) -> bool {
        let is_news = match &mut self.state {
            ListState::Loading { .. } => true,
            ListState::Loaded { failing_since } => {
                let since = *failing_since.get_or_insert(now);
                let is_reachable = !matches!(error.cause, Cause::Unreachable(_));
                (is_reachable && now >= since + LAST_SEEN_SERVES)
                    || matches!(error.code(), Some(403 | 404))
            }
            ListState::Failed(old) => old.code() != error.code(),
        };
        if is_news {
            tracing::warn!("cannot list {}: {error}", self.kind.name);
            self.state = ListState::Failed(error);
        }
        is_news
    }
}
