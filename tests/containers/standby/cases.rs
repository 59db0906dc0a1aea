//! Runs several cases side by side, so that all of them share each event that takes long, such as the loss of a member.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use crate::{lab::lab, support::SYSTEM};

pub type Case = (String, Box<dyn FnOnce(&Events) + Send>);

pub fn case(name: impl Into<String>, story: impl FnOnce(&Events) + Send + 'static) -> Case {
    (name.into(), Box::new(story))
}

/// One case's view of the events.
pub struct Events {
    arrived: Sender<()>,
    happened: Receiver<()>,
}

impl Events {
    /// Returns after the next event. That happens once each case waits for it, or has ended.
    pub fn wait_for_next(&self) {
        self.arrived.send(()).unwrap();
        self.happened.recv().unwrap();
    }
}

/// A case that fails stops no other, and every event still happens.
pub fn run(cases: Vec<Case>, events: &[fn()]) {
    let mut threads = Vec::new();
    let mut channels = Vec::new();
    for (name, story) in cases {
        let (arrived, arrival) = mpsc::channel();
        let (go_on, happened) = mpsc::channel();
        let named = thread::Builder::new().name(name.clone());
        let thread = named.spawn(move || story(&Events { arrived, happened }));
        threads.push((name, thread.unwrap()));
        channels.push((arrival, go_on));
    }
    for event in events {
        channels.retain(|(arrival, _)| arrival.recv().is_ok());
        event();
        for (_, go_on) in &channels {
            go_on.send(()).unwrap();
        }
    }
    let mut failed = Vec::new();
    for (name, thread) in threads {
        if thread.join().is_err() {
            failed.push(name);
        }
    }
    assert!(
        failed.is_empty(),
        "{}\nfailed: {failed:?}",
        controllers_log()
    );
}

fn controllers_log() -> String {
    let pods = lab().host().api("Pod", SYSTEM).names();
    let log_of = |pod: &String| {
        let path = format!("/api/v1/namespaces/{SYSTEM}/pods/{pod}/log?tailLines=150");
        lab().host().read(&path).unwrap_or_default()
    };
    pods.iter().map(log_of).collect()
}
