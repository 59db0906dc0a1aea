//! A ServiceAccount with `edit` on one namespace, and nothing else.

use std::path::PathBuf;

use serde_json::json;

use super::{App, config_map, results, with};
use crate::support::{Fleet, Run, shared};

/// Makes the account `ci` in a namespace, and returns a kubeconfig for it.
pub fn tenant(fleet: &Fleet, namespace: &str) -> PathBuf {
    fleet
        .kubectl(&format!("create serviceaccount ci -n {namespace}"))
        .ok();
    fleet.kubectl(&format!("create rolebinding ci --clusterrole edit --serviceaccount {namespace}:ci -n {namespace}")).ok();
    fleet.kubeconfig_with(|config| {
        config["users"][0]["user"]["token"] = fleet.host().token_of(namespace, "ci").into();
    })
}

#[test]
fn it_ships_and_waits_for_its_own_application_and_touches_no_other() {
    let fed = shared();
    let app = App {
        fleet: fed,
        name: "own",
        namespace: fed.namespace("tenant"),
    };
    let ns = &app.namespace;
    let kubeconfig = tenant(fed, ns);
    let as_tenant = |run: Run| run.env("KUBECONFIG", &kubeconfig);
    let neighbour = App {
        fleet: fed,
        name: "neighbour",
        namespace: ns.clone(),
    };
    let stranger = App::new(fed, "own");
    neighbour.apply("", &[config_map("theirs", "1")]);
    stranger.apply("", &[config_map("far", "1")]);

    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": value}});
    let input = [config_map("mine", "1"), secret("first-value")];
    as_tenant(app.feed("diff --host-only", &input))
        .exits(1)
        .says("are unknown")
        .says("+      key: \"1\"");
    as_tenant(app.feed("diff", &input))
        .exits(2)
        .says("add --host-only");
    as_tenant(app.feed("apply --wait", &input)).ok();
    assert_eq!(app.api("c", "ConfigMap").field("mine", "/data/key"), "1");
    as_tenant(app.feed("diff --host-only --prune", &input)).ok();
    let diff = as_tenant(app.feed("diff --host-only", &[secret("second-value")])).exits(1);
    assert!(!format!("{diff:?}").contains("-value"), "{diff:?}");

    for words in ["status --wait", "pause", "resume"] {
        as_tenant(app.run(words)).ok().says("mine");
    }
    for words in [
        "status --wait",
        "status configmap mine --wait",
        "apps",
        "pause",
        "resume",
    ] {
        as_tenant(fed.kubefedctl(&format!("{words} -n {ns}"))).ok();
    }

    as_tenant(app.feed("apply", &[config_map("theirs", "2")]))
        .fails()
        .says("belongs to another application");
    let far = with(
        config_map("far", "2"),
        json!({"metadata": {"namespace": stranger.namespace}}),
    );
    as_tenant(app.feed("apply", &[far]))
        .fails()
        .says("forbidden");
    as_tenant(stranger.run("delete --yes"))
        .fails()
        .says("forbidden");
    let pruned = as_tenant(app.feed("apply --prune -o json", &input[..1]))
        .ok()
        .json();
    assert_eq!(results(&pruned), "key=pruned mine=unchanged");
    as_tenant(app.run("delete --yes")).ok();
    assert_eq!(app.api("host", "FederatedConfigMap").names(), ["theirs"]);
    assert_eq!(stranger.api("host", "FederatedConfigMap").names(), ["far"]);
}

#[test]
fn the_reader_role_opens_the_members_and_no_credential() {
    let fed = shared();
    let app = App {
        fleet: fed,
        name: "own",
        namespace: fed.namespace("reader"),
    };
    let ns = &app.namespace;
    let kubeconfig = tenant(fed, ns);
    fed.kubectl(&format!(
        "create clusterrolebinding {ns} --clusterrole kubefed-reader --serviceaccount {ns}:ci"
    ))
    .ok();
    let as_reader = |run: Run| run.env("KUBECONFIG", &kubeconfig);

    as_reader(app.feed("diff --host-only", &[config_map("mine", "1")]))
        .exits(1)
        .says("# c: ConfigMap");
    as_reader(app.feed("apply --wait", &[config_map("mine", "1")])).ok();
    as_reader(fed.kubefedctl(&format!("status -n {ns} --wait")))
        .ok()
        .says("is leading")
        .says("region=eu");
    as_reader(fed.kubectl("get secrets -n kube-federation-system")).fails();
}

#[test]
fn a_label_copied_by_a_tenant_holds_back_nothing_in_another_namespace() {
    let app = App::new(shared(), "victim");
    app.apply("--wait", &[config_map("one", "1")]);
    let labels = app
        .api("host", "FederatedConfigMap")
        .field("one", "/metadata/labels");
    let forged = crate::controller::config_map("forged", "1");
    let annotations = json!({"kubefed.io/wave": "-1", "kubefed.io/paused": "true"});
    let elsewhere = shared().namespace("forger");
    shared().host().create(
        &elsewhere,
        &with(
            forged,
            json!({"metadata": {"labels": labels, "annotations": annotations}}),
        ),
    );
    shared()
        .host()
        .api("FederatedConfigMap", &elsewhere)
        .wait_condition("forged", "Ready", "False");

    assert_eq!(
        app.apply("--wait --prune", &[config_map("one", "2")]),
        "one=configured"
    );
}
