//! The examples of the guide, as they are, on one federation with the checks that need members of their own.

use std::{fs, path::Path};

use serde_json::json;

use super::{App, capacity, preferences, private};
use crate::support::Federation;

fn example<'a>(fed: &'a Federation, ns: &'a str, file: &str, name: &'a str) -> App<'a> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("testdata/scheduling")
        .join(file);
    fed.host().apply(ns, fs::read_to_string(path).unwrap());
    App::new(fed, ns, name)
}

#[test]
fn the_guide_holds_on_three_regions() {
    let fed = &private(&["us", "eu", "cn"]);
    for member in fed.members() {
        fed.label(
            &member.name,
            json!({"region": member.name, "environment": "production"}),
        );
    }
    let ns = &fed.namespace("shop");
    example(fed, ns, "weighted-spread.yaml", "web").becomes("us=6 eu=3");
    regional_overrides(fed, ns);
    move_application(fed, ns);
    preferences::a_misnamed_preference_suggests_its_target(fed);
    preferences::a_preference_divides_a_stateful_set(fed, ns);
    capacity::strategies_follow_free_room(fed, ns);
    disaster_recovery(fed, ns);
}

fn regional_overrides(fed: &Federation, ns: &str) {
    let catalog = example(fed, ns, "regional-overrides.yaml", "catalog");
    catalog.becomes("us=2 eu=2 cn=1");
    let settings = |member| {
        let paths = [
            "template/spec/containers/0/image",
            "template/spec/containers/0/env/0/value",
            "minReadySeconds",
        ];
        json!(paths.map(|path| {
            catalog
                .copies(member)
                .field("catalog", &format!("/spec/{path}"))
        }))
    };
    assert_eq!(
        settings("cn"),
        json!(["registry.example.cn/nginx:1.27", "cn", 30])
    );
    assert_eq!(settings("eu"), json!(["nginx:1.27", null, null]));
}

fn move_application(fed: &Federation, ns: &str) {
    let reports = example(fed, ns, "move-application.yaml", "reports");
    let secrets = |member| fed.cluster(member).api("Secret", ns);
    reports.becomes("eu=2");
    secrets("eu").wait_for("reports");
    reports.edit(
        "PropagatedPolicy",
        json!({"placement": {"clusters": [{"name": "us"}]}}),
    );
    secrets("us").wait_for("reports");
    reports.becomes("us=2 eu=2");
    secrets("eu").require("reports");
    reports.set_ready("us", 2);
    reports.becomes("us=2");
    secrets("eu").wait_gone("reports");
}

fn disaster_recovery(fed: &Federation, ns: &str) {
    let checkout = example(fed, ns, "disaster-recovery.yaml", "checkout");
    checkout.becomes("us=3");
    fed.stop("us");
    checkout.becomes("eu=3");
    fed.cluster("eu").api("ConfigMap", ns).wait_for("checkout");
    checkout.set_ready("eu", 3);
    checkout
        .federated()
        .wait_until("checkout", "leave us", |it| {
            it["status"]["scheduling"]["clusters"] == json!([{"name": "eu"}])
        });

    fed.restart("us");
    checkout.federated().wait_until("checkout", "return", |it| {
        it["status"]["scheduling"]["clusters"][0]["leaving"] == true
    });
    checkout.becomes("us=3 eu=3");
    checkout.set_ready("us", 3);
    checkout.becomes("us=3");
}
