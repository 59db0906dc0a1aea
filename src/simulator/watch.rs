//! A watch: a list, and then each change in its turn, however late.

use std::{sync::Arc, time::Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::server::{Server, is_managed};
use crate::{
    api::{
        ObjectKey, Partial,
        change::Change,
        error::{Cause, Error},
    },
    engine::{Name, RunningType, input::Reach, task::TaskId},
};

/// What a watch's changes are turned into.
#[derive(Clone)]
pub enum Feed {
    Members,
    Propagation(Reach),
    Overrides(Reach),
    Rollouts(Reach),
    /// It ends after its list.
    Ledgers(TaskId, Option<ObjectKey>),
    Objects(TaskId, Arc<RunningType>),
    Copies(TaskId, Name, Arc<RunningType>),
    /// It ends after its list.
    Records(TaskId),
}

pub struct Watch {
    pub cluster: &'static str,
    pub plural: String,
    pub feed: Feed,
    /// Nothing arrives before this time.
    pub late_until: Instant,
    state: State,
}

enum State {
    Unlisted,
    Failing,
    /// The next entry of the server's log.
    At(usize),
}

impl Watch {
    pub fn new(cluster: &'static str, plural: &str, feed: Feed, now: Instant) -> Self {
        Self {
            cluster,
            plural: plural.to_owned(),
            feed,
            late_until: now,
            state: State::Unlisted,
        }
    }

    pub fn task(&self) -> Option<TaskId> {
        match self.feed {
            Feed::Objects(task, _)
            | Feed::Copies(task, ..)
            | Feed::Records(task)
            | Feed::Ledgers(task, _) => Some(task),
            _ => None,
        }
    }

    /// It cannot resume, and must list again.
    pub fn expire(&mut self) {
        self.state = State::Unlisted;
    }

    /// `server` is absent while it cannot be reached.
    pub fn has_news(&self, server: Option<&Server>) -> bool {
        match (&self.state, server) {
            (State::At(next), Some(server)) => *next < server.log(&self.plural).len(),
            (State::Failing, None) => false,
            _ => true,
        }
    }

    pub fn next<T: DeserializeOwned>(&mut self, server: Option<&Server>) -> Option<Change<T>> {
        let Some(server) = server else {
            self.state = State::Failing;
            return Some(Change::Failed(Error {
                cluster: self.cluster.into(),
                cause: Cause::Unreachable("cut off".into()),
            }));
        };
        let is_of_copies = matches!(self.feed, Feed::Copies(..));
        let is_selected = |object: &Value| !is_of_copies || is_managed(object);
        let read = |object: &Value| serde_json::from_str::<T>(&object.to_string());
        let log = server.log(&self.plural);
        if let State::At(next) = &mut self.state {
            let (old, new) = &log[*next];
            *next += 1;
            let change = match (old, new) {
                (_, Some(new)) if is_selected(new) => read(new).map(Change::Applied),
                (Some(old), new) if is_selected(old) => {
                    read(new.as_ref().unwrap_or(old)).map(Change::Deleted)
                }
                _ => return None,
            };
            // An object that cannot be read ends a watch.
            if change.is_ok() {
                return change.ok();
            }
        }
        self.state = State::At(log.len());
        let (mut objects, mut unreadable) = (Vec::new(), Vec::new());
        for (_, object) in server
            .list(&self.plural)
            .filter(|(_, object)| is_selected(object))
        {
            match read(object) {
                Ok(object) => objects.push(object),
                Err(_) => unreadable.push(
                    serde_json::from_value::<Partial>(object.clone())
                        .unwrap()
                        .metadata,
                ),
            }
        }
        Some(Change::Listed {
            objects,
            unreadable,
        })
    }
}
