//! Pods that restart on request, or when their settings change.

use serde_json::{Value, json};

use super::Staged;
use crate::applications::{annotated, deployment, with};

const STAMPS: &str = "/spec/template/metadata/annotations";

fn release(password: &str) -> [Value; 2] {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"password": password}});
    let volumes = json!([{"name": "key", "secret": {"secretName": "key"}}]);
    let web = with(
        deployment("web", "web:1", 1),
        json!({"spec": {"template": {"spec": {"volumes": volumes}}}}),
    );
    [
        annotated(web, "kubefed.io/restart-on-change", "true"),
        secret,
    ]
}

#[test]
fn a_rotated_secret_restarts_its_pods_stage_by_stage() {
    let app = Staged::new("rotate", &release("first"), json!({}));
    let stamps = || app.field("Deployment", "web", STAMPS);
    let pods = |member| app.api(member, "Pod").names();
    let ([first, _], old_pods) = (stamps(), ["a", "b"].map(pods));
    assert_eq!(
        app.field("Deployment", "web", "/metadata/generation"),
        [1, 1]
    );
    app.run("diff").ok();

    assert_eq!(
        app.apply("", &release("second")),
        "key=configured web=unchanged"
    );
    app.expect("WaitingForApproval", 2);
    let [second, waiting] = stamps();
    assert!(
        second != first && waiting == first,
        "{first} {second} {waiting}"
    );
    assert!(pods("a") != old_pods[0] && pods("b") == old_pods[1]);

    app.approve(2);
    assert_eq!(stamps(), [second.clone(), second.clone()]);

    app.fleet
        .kubefedctl(&format!(
            "rollout restart deployment web -n {}",
            app.namespace
        ))
        .ok();
    app.expect("WaitingForApproval", 3);
    assert_eq!(
        stamps().map(|it| it["kubefed.io/restarted-at"].is_string()),
        [true, false]
    );
    app.approve(3);

    // The same value elsewhere has another stamp, so nobody can compare a guess.
    let other = Staged::new("guess", &release("second"), json!({}));
    assert_ne!(other.field("Deployment", "web", STAMPS)[0], second);
}
