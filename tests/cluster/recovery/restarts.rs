//! An API server that starts refuses everyone until it has read its roles. Removing a binding prolongs that moment.

use serde_json::json;

use crate::{
    applications::{App, config_map, tenants::tenant},
    support::{Fleet, Running, eventually, shared},
};

/// Waits until a command that runs with `-v 9` was refused a list of this resource.
#[track_caller]
fn wait_for_refusal(command: &Running, resource: &str) {
    let list = format!("/{resource}?");
    eventually("a refusal", || {
        let log = command.stderr();
        let is_refused = log
            .lines()
            .any(|it| it.contains(&list) && it.contains(" 403"));
        is_refused.then_some(()).ok_or(log)
    });
}

#[test]
fn what_follows_a_member_outlasts_the_refusals_of_its_start() {
    let fleet = Fleet::new(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    fleet.kubefedctl("join a").ok();
    let mut watch = fleet.kubefedctl("get namespaces --watch -v 9").spawn();
    let mut logs = fleet.kubefedctl("logs -l app=web --follow -v 9").spawn();
    watch.wait_for("watch=true");
    logs.wait_for("watch=true");

    // A watch that is open is not checked again.
    let member = fleet.cluster("a");
    let bindings = member.api("ClusterRoleBinding", "");
    let name = "kubefed-controller-manager:a-host";
    let mut binding = bindings.require(name);
    bindings.delete(name);
    fleet.stop("a");
    watch.wait_for("trying again");
    logs.wait_for("trying again");
    fleet.restart("a");
    wait_for_refusal(&watch, "namespaces");
    wait_for_refusal(&logs, "pods");

    binding["metadata"] = json!({"name": name});
    member.create("", &binding);
    let later = member.namespace("later");
    watch.wait_for(&later);
    logs.wait_for("a is back");
}

#[test]
fn a_wait_takes_no_refused_object_for_ready() {
    let fed = shared();
    let app = App {
        fleet: fed,
        name: "own",
        namespace: fed.namespace("refused"),
    };
    let ns = &app.namespace;
    let kubeconfig = tenant(fed, ns);
    app.apply("--wait", &[config_map("mine", "1")]);
    app.run("pause").ok();
    app.apply("", &[config_map("mine", "2")]);
    let mut waiting = app
        .run("status --wait -v 9")
        .env("KUBECONFIG", &kubeconfig)
        .spawn();
    waiting.wait_for(&format!("FederatedConfigMap {ns}/mine"));

    let bindings = app.api("host", "RoleBinding");
    let mut binding = bindings.require("ci");
    bindings.delete("ci");
    wait_for_refusal(&waiting, "federatedconfigmaps");

    binding["metadata"] = json!({"name": "ci"});
    fed.host().create(ns, &binding);
    app.run("resume").ok();
    let output = waiting.wait();
    assert_eq!(output.code, 0, "{output:?}");
    assert!(output.stdout.contains("mine"), "{output:?}");
}
