//! The commands that hold a Pod's writes. Each lets go when it is told to, or when its connection is lost.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::json;

use crate::simulator::server::{Answer, Request};

thread_local! {
    /// A controller that is killed sends nothing more, so the Pod learns of it here.
    static OPEN: RefCell<BTreeSet<u64>> = RefCell::default();
}

/// The controller's end of a command's input.
pub struct Connection(u64);

impl Connection {
    pub fn open() -> Self {
        let number = fastrand::u64(..);
        OPEN.with_borrow_mut(|open| open.insert(number));
        Self(number)
    }

    pub fn number(&self) -> u64 {
        self.0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        OPEN.with_borrow_mut(|open| open.remove(&self.0));
    }
}

/// The commands in one member: the UID of each one's Pod, by its connection.
#[derive(Clone, Default)]
pub struct Holds(BTreeMap<u64, String>);

impl Holds {
    fn held_pods(&self) -> impl Iterator<Item = &str> {
        let is_open = |connection| OPEN.with_borrow(|open| open.contains(connection));
        let running = self.0.iter();
        let running = running.filter(move |(connection, _)| is_open(*connection));
        running.map(|(_, pod_uid)| pod_uid.as_str())
    }

    pub fn has(&self, pod_uid: &str) -> bool {
        self.held_pods().any(|held| held == pod_uid)
    }

    pub fn is_empty(&self) -> bool {
        self.held_pods().next().is_none()
    }

    /// Each command exits, as at its deadline.
    pub fn end_all(&mut self) {
        self.0.clear();
    }

    /// Says whether the command ran until now.
    pub(super) fn answer(&mut self, pod_uid: &str, request: &Request) -> Answer {
        let connection = request.parameter("connection").parse().unwrap();
        let word = request.parameter("word");
        if word == "hold" {
            self.0.insert(connection, pod_uid.to_owned());
        }
        let ran = self.0.get(&connection).is_some_and(|held| held == pod_uid);
        if word == "release" {
            self.0.remove(&connection);
        }
        Answer::new(200, &json!(ran))
    }
}
