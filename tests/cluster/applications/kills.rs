//! An apply that is killed is finished by the next.

use std::thread;

use serde_json::{Value, json};

use super::{App, annotated, config_map};
use crate::{
    command_line::front::{Front, Mishap},
    support::{eventually, eventually_eq, shared},
};

/// Each in a wave of its own, so that the writes come one at a time.
fn release(names: [&str; 2], value: &str) -> Vec<Value> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": names[1]}});
    vec![
        annotated(config_map(names[0], value), "kubefed.io/wave", "-1"),
        secret,
    ]
}

/// Kills an apply after this write, and says whether it had that many.
fn is_killed_at(write: usize, app: &App, flags: &str, input: &[Value]) -> bool {
    let front = Front::new(app.fleet, "127.0.0.1");
    front.expect(Some((write, Mishap::NoReply)));
    let mut apply = app
        .feed(&format!("apply {flags}"), input)
        .env("KUBECONFIG", front.kubeconfig(app.fleet))
        .spawn();
    eventually("the write, or the end", || {
        front.writes() >= write || apply.has_ended()
    });
    front.writes() >= write
}

fn names(app: &App, cluster: &str, prefix: &str) -> Vec<String> {
    let selector = if prefix.is_empty() {
        "kubefed.io/managed"
    } else {
        ""
    };
    ["ConfigMap", "Secret"]
        .map(|kind| {
            app.api(cluster, &format!("{prefix}{kind}"))
                .labelled(selector)
                .names()
        })
        .concat()
}

/// The next apply has another input, so it must also find what only the killed one wrote.
fn kill_and_finish(write: usize, is_first: bool) -> bool {
    let app = App::new(shared(), "killed");
    if !is_first {
        app.apply("--clusters a", &release(["stays", "old"], "1"));
    }
    let was_killed = is_killed_at(
        write,
        &app,
        "--prune --clusters b",
        &release(["stays", "meanwhile"], "2"),
    );
    app.apply("--prune --wait --clusters b", &[config_map("stays", "3")]);
    eventually_eq("the objects", ["stays"], || {
        names(&app, "host", "Federated")
    });
    assert_eq!(names(&app, "b", ""), ["stays"]);
    assert_eq!(app.api("b", "ConfigMap").field("stays", "/data/key"), "3");
    assert!(names(&app, "a", "").is_empty());
    app.feed("diff --prune", &[config_map("stays", "3")]).ok();
    was_killed
}

/// Kills applies at ever later writes, until one ends by itself. Returns how many were killed.
fn kill_at_each_write(is_first: bool) -> usize {
    // Side by side, since each waits for a dead lock to expire.
    const AT_ONCE: usize = 10;
    // How many writes an apply has is not fixed: a slow one renews its lock, and a conflict is tried again.
    for done in (0..4 * AT_ONCE).step_by(AT_ONCE) {
        let kills: Vec<_> = (done + 1..=done + AT_ONCE)
            .map(|write| thread::spawn(move || kill_and_finish(write, is_first)))
            .collect();
        let were_killed: Vec<_> = kills.into_iter().map(|kill| kill.join().unwrap()).collect();
        if let Some(survivor) = were_killed.iter().position(|was_killed| !was_killed) {
            return done + survivor;
        }
    }
    panic!("no apply came to its end");
}

#[test]
fn at_each_of_its_writes() {
    for is_first in [true, false] {
        let kills = kill_at_each_write(is_first);
        assert!(kills >= 6, "an apply made only {kills} writes");
    }
}
