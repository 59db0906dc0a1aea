//! Our verdict on a workload beside that of `kubectl rollout status`.

use std::time::Duration;

use serde_json::{Value, json};

use super::App;
use crate::support::{Image, eventually_eq, shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Ready,
    Progressing,
    Failed,
}
use Verdict::{Failed, Progressing, Ready};

fn of_kubectl(app: &App) -> Verdict {
    let words = format!(
        "rollout status {}/web -n {} --context a --watch=false",
        app.kind, app.ns
    );
    let output = app.fed.kubectl(&words).output();
    if output.code != 0 {
        output.says("exceeded its progress deadline");
        Failed
    } else if output.stdout.to_lowercase().starts_with("waiting") {
        Progressing
    } else {
        Ready
    }
}

/// The controller's verdict, and the one that `status` forms from the member's copy.
fn ours(app: &App) -> [Verdict; 2] {
    let status = app.status("-o json").ok().json();
    let stored = match (status["ready"] == true, status["failed"] == true) {
        (true, _) => Ready,
        (false, true) => Failed,
        (false, false) => Progressing,
    };
    let live = match status["clusters"][0]["state"].as_str().unwrap() {
        "Ready" => Ready,
        "Failed" => Failed,
        _ => Progressing,
    };
    [stored, live]
}

#[track_caller]
fn agree(app: &App, verdict: Verdict) {
    eventually_eq(
        "kubectl's verdict and ours",
        (verdict, [verdict; 2]),
        || (of_kubectl(app), ours(app)),
    );
}

/// A rollout that starts slowly, one whose image is missing, and one that crashes, each mended afterwards.
fn roll_through_trouble(app: &App) {
    for (tag, image, cause) in [
        (
            "2",
            Image::Slow(Duration::from_secs(3600)),
            "ContainersNotReady",
        ),
        ("3", Image::Missing, "ImagePullBackOff"),
        (
            "4",
            Image::Crashes,
            "CrashLoopBackOff: it exited with code 1",
        ),
    ] {
        app.set_image(tag, image);
        app.edit(json!({"template": app.pods(tag)}));
        app.expect_cause(cause);
        agree(app, Progressing);
        app.set_image(tag, Image::Runs);
        agree(app, Ready);
    }
}

#[test]
fn on_a_deployment() {
    let app = App::new("Deployment");
    app.create_workload(json!({"replicas": 2}));
    agree(&app, Ready);
    roll_through_trouble(&app);
    app.edit(json!({"paused": true, "template": app.pods("5")}));
    app.expect_cause("its rollout is paused");
    agree(&app, Progressing);
    app.edit(json!({"paused": null, "template": {"spec": {"serviceAccountName": "missing"}}}));
    app.expect_cause("serviceaccount \"missing\" not found");
    agree(&app, Progressing);
    app.edit(json!({"progressDeadlineSeconds": 1}));
    agree(&app, Failed);
    app.status("--wait")
        .fails()
        .says("ProgressDeadlineExceeded")
        .says("serviceaccount \"missing\" not found");
    app.edit(json!({"replicas": 0, "progressDeadlineSeconds": 600, "template": {"spec": {"serviceAccountName": null}}}));
    agree(&app, Ready);
}

#[test]
fn on_a_stateful_set() {
    let app = App::new("StatefulSet");
    app.create_workload(json!({"replicas": 3, "serviceName": "web"}));
    agree(&app, Ready);
    roll_through_trouble(&app);
    app.edit(
        json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}, "template": app.pods("5")}),
    );
    agree(&app, Ready);
    assert_eq!(
        app.objects()
            .inside("a")
            .field("web", "/status/updatedReplicas"),
        1
    );

    // kubectl gives no verdict here. Nothing will replace the old Pods, so there is nothing to wait for.
    app.edit(json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}));
    app.status("--wait").ok();
}

#[test]
fn on_a_daemon_set() {
    let app = App::new("DaemonSet");
    app.create_workload(json!({}));
    agree(&app, Ready);
    roll_through_trouble(&app);
    app.edit(json!({"template": {"spec": {"nodeSelector": {"matches": "no-node"}}}}));
    agree(&app, Ready);
}

/// Counts that could stand together, for a workload that wants three Pods.
fn any_status(kind: &str, generation: i64, random: &mut fastrand::Rng) -> Value {
    let mut up_to = |most: i64| {
        if random.u8(..3) > 0 {
            most
        } else {
            random.i64(0..=most)
        }
    };
    let pods = if kind == "DaemonSet" {
        3
    } else {
        up_to(3) + 1 - up_to(1)
    };
    let (updated, ready) = (up_to(pods), up_to(pods));
    let (available, observed) = (up_to(ready), generation - 1 + up_to(1));
    let reason = if up_to(1) == 1 {
        "NewReplicaSetAvailable"
    } else {
        "ProgressDeadlineExceeded"
    };
    match kind {
        "DaemonSet" => json!({"observedGeneration": observed, "desiredNumberScheduled": pods,
            "updatedNumberScheduled": updated, "numberReady": ready, "numberAvailable": available}),
        _ => json!({"observedGeneration": observed, "replicas": pods, "updatedReplicas": updated,
            "readyReplicas": ready, "availableReplicas": available,
            "conditions": [{"type": "Progressing", "status": "True", "reason": reason}]}),
    }
}

/// Many states last only an instant, so here they are written in a member that has no controllers.
#[test]
fn on_seeded_states() {
    let mut random = fastrand::Rng::with_seed(12);
    for (kind, spec, verdicts) in [
        (
            "Deployment",
            json!({"replicas": 3}),
            &[Ready, Progressing, Failed][..],
        ),
        (
            "StatefulSet",
            json!({"replicas": 3, "serviceName": "web"}),
            &[Ready, Progressing],
        ),
        ("DaemonSet", json!({}), &[Ready, Progressing]),
    ] {
        shared().kubefedctl(&format!("enable {kind}")).ok();
        let app = App::inside(shared(), kind);
        app.create_workload(spec);
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..20 {
            app.objects()
                .inside("a")
                .merge_status("web", any_status(kind, 1, &mut random));
            let verdict = of_kubectl(&app);
            eventually_eq("our verdicts", [verdict; 2], || ours(&app));
            seen.insert(verdict);
        }
        assert!(seen.iter().eq(verdicts), "{kind} was only {seen:?}");
    }
}
