//! Who did what to a rollout, and why.

use serde_json::{Value, json};

use super::Staged;
use crate::{
    applications::{config_map, deployment},
    support::Run,
};

fn release(number: u32, replicas: u32) -> [Value; 2] {
    [
        deployment("web", "web:1", replicas),
        config_map("settings", &number.to_string()),
    ]
}

fn because(command: Run, message: &str) {
    command.arg("--message").arg(message).ok();
}

#[test]
fn the_history_says_who_applied_approved_undid_and_retried_and_why() {
    let app = Staged::new("authors", &release(1, 1), json!({}));
    let policies = app.api("host", "RolloutPolicy");
    let me = app.fleet.kubectl("auth whoami -o json").ok().json();
    let me = me["status"]["userInfo"]["username"].as_str().unwrap();

    app.feed("diff --message why", &release(2, 1)).exits(1);
    because(app.feed("apply", &release(2, 1)), "4f2a9c1 Round\nprices");
    app.expect("WaitingForApproval", 2);
    because(app.rollout("approve"), "The canary looks fine");
    app.expect("Complete", 2);
    because(app.rollout("undo"), "Totals are off");
    app.rollout("retry").ok();

    // A request that is written by hand is not that of whoever made the one before.
    app.expect("WaitingForApproval", 2);
    let by_hand = json!({"kubefed.io/approve": "2/rest/2026-01-01T00:00:00Z"});
    policies.merge(app.name, json!({"metadata": {"annotations": by_hand}}));
    app.expect("Complete", 2);

    // Nor is an edit that of the last apply, even of one that made no revision.
    because(app.feed("apply --wait", &release(2, 2)), "More replicas");
    let ns = &app.namespace;
    (app.fleet
        .kubefedctl(&format!("rollout restart deployment web -n {ns}")))
    .ok();
    app.expect("WaitingForApproval", 3);

    let freeze = json!([{"kind": "deny", "schedule": "* * * * *", "duration": "1h"}]);
    policies.merge(app.name, json!({"spec": {"windows": freeze}}));
    because(app.feed("apply", &release(4, 2)), "Fix the checkout");
    app.expect("WaitingForWindow", 4);
    app.rollout("approve")
        .fails()
        .says("--now lets this revision through");
    because(app.rollout("approve --now"), "Urgent");
    // It passes the window of the next stage too, but not its approval.
    app.approve(4);

    let history = app.rollout("history -o json").ok().json();
    let mut actions = Vec::new();
    for entry in history["history"].as_array().unwrap() {
        for action in entry["actions"].as_array().into_iter().flatten() {
            assert!(action["time"].as_str().unwrap() > "2026-01-02");
            actions.push(json!([
                entry["revision"],
                action["verb"],
                action["user"],
                action["message"]
            ]));
        }
    }
    assert_eq!(
        json!(actions),
        json!([
            [2, "Apply", me, "4f2a9c1 Round prices"],
            [2, "Approve", me, "The canary looks fine"],
            [2, "Undo", me, "Totals are off"],
            [2, "Retry", me, null],
            [2, "Approve", null, null],
            [4, "Apply", me, "Fix the checkout"],
            [4, "ApproveNow", me, "Urgent"],
            [4, "Approve", me, null],
        ])
    );
    let table = app.rollout("history").ok();
    println!("{}", table.stdout);
    table
        .says("went back to 1")
        .says("approved canary --now")
        .says("(unknown)")
        .says("Totals are off");
}
