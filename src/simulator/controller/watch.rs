//! A watch: a list, and then each change in its turn, however late.

use std::{cell::Cell, sync::Arc, time::Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    api::{
        Resource,
        change::Change,
        decode,
        error::{Cause, Error},
    },
    engine::{RunningType, task::TaskId},
    plan::{host::Reach, key::Name},
    simulator::{
        network::Network,
        scene::HOST,
        server::{Clusters, Server, Stored, is_managed},
    },
};

/// What a watch's changes are turned into.
#[derive(Clone)]
pub enum Feed {
    Members,
    Types,
    Preferences,
    Moves,
    Standbys,
    Propagation(Reach),
    Overrides(Reach),
    Rollouts(Reach),
    Objects(TaskId, Arc<RunningType>),
    Copies(TaskId, Name, Arc<RunningType>),
    Claims(TaskId, Name),
    DataRecords(TaskId),
}

/// Follows one type in one cluster, by that server's log.
pub struct Watch {
    pub cluster: &'static str,
    pub plural: String,
    pub feed: Feed,
    /// Nothing arrives before this time.
    pub late_until: Instant,
    /// The state of the world in which it last had no news.
    pub quiet_at: Cell<Option<u64>>,
    token: Option<String>,
    state: State,
}

/// How far a watch has come.
enum State {
    Unlisted,
    Failing,
    /// The next entry of the server's log.
    At(usize),
}

impl Watch {
    pub fn of_host(kind: &Resource, feed: Feed, now: Instant) -> Self {
        Self {
            cluster: HOST,
            plural: kind.plural.to_string(),
            feed,
            late_until: now,
            quiet_at: Cell::new(None),
            token: None,
            state: State::Unlisted,
        }
    }

    /// The same in a member.
    pub fn in_member(self, member: &'static str, token: &str) -> Self {
        Self {
            cluster: member,
            token: Some(token.to_owned()),
            ..self
        }
    }

    pub fn task(&self) -> Option<TaskId> {
        match self.feed {
            Feed::Objects(task, _)
            | Feed::Copies(task, ..)
            | Feed::Claims(task, _)
            | Feed::DataRecords(task) => Some(task),
            _ => None,
        }
    }

    /// It cannot resume, and must list again.
    pub fn expire(&mut self) {
        self.state = State::Unlisted;
    }

    /// Absent while it cannot be reached.
    pub fn server<'a>(
        &self,
        clusters: &'a Clusters,
        network: &Network,
        host: &str,
    ) -> Option<&'a Server> {
        let cluster = if self.cluster == HOST {
            host
        } else {
            self.cluster
        };
        network.reach(clusters, cluster, self.token.as_deref())
    }

    pub fn has_news(&self, server: Option<&Server>) -> bool {
        match (&self.state, server) {
            (State::At(next), Some(server)) => *next < server.log(&self.plural).len(),
            (State::Failing, None) => false,
            _ => true,
        }
    }

    /// `None` for a change that it does not select.
    pub fn next<T: DeserializeOwned>(&mut self, server: Option<&Server>) -> Option<Change<T>> {
        let Some(server) = server else {
            self.state = State::Failing;
            return Some(Change::Failed(Error {
                cluster: self.cluster.into(),
                cause: Cause::Unreachable("cut off".into()),
            }));
        };
        let State::At(next) = &mut self.state else {
            return Some(self.list(server));
        };
        let (old, new) = &server.log(&self.plural)[*next];
        *next += 1;
        let change = match (old, new) {
            (_, Some(new)) if self.selects(new) => read(new).map(Change::Applied),
            (Some(old), new) if self.selects(old) => {
                read(new.as_ref().unwrap_or(old)).map(Change::Deleted)
            }
            _ => return None,
        };
        // An object that cannot be read ends a watch.
        Some(change.unwrap_or_else(|| self.list(server)))
    }

    fn list<T: DeserializeOwned>(&mut self, server: &Server) -> Change<T> {
        self.state = State::At(server.log(&self.plural).len());
        let mut objects = Vec::new();
        let mut unreadable = Vec::new();
        let stored = server.list_stored(&self.plural);
        for (_, stored) in stored.filter(|(_, stored)| self.selects(stored)) {
            match read(stored) {
                Some(object) => objects.push(object),
                None => unreadable.push(decode(&stored["metadata"]).unwrap()),
            }
        }
        Change::Listed {
            objects,
            unreadable,
        }
    }

    fn selects(&self, object: &Value) -> bool {
        !matches!(self.feed, Feed::Copies(..)) || is_managed(object)
    }
}

fn read<T: DeserializeOwned>(stored: &Stored) -> Option<T> {
    decode(stored.json.as_str()).ok()
}
