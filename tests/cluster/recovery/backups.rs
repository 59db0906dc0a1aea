//! `backup` and `restore`.

use std::{
    fs,
    net::Ipv4Addr,
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    applications::{App, IMAGE, config_map, deployment, mounting},
    command_line::front::{Front, Mishap},
    rollouts::policy,
    support::{Controller, Federation, Fleet, Receiver, SYSTEM, eventually, eventually_eq},
};

const NAMES: &str = "multiclusterdns.kubefed.io/v1alpha1/DNSEndpoint";

#[test]
fn a_new_host_takes_over_in_the_middle_of_a_rollout_and_the_old_one_then_changes_nothing() {
    let gates = json!([{"name": "CrossClusterServiceDiscovery", "configuration": "Enabled"}]);
    let mut fed = Federation::of(&["a", "b"])
        .nodes()
        .config(json!({"featureGates": gates}))
        .start();
    let new = Fleet::of_hosts(&["new"]);
    fed.kubefedctl("enable limitranges --federated-group fleet.example.com")
        .ok();
    let ns = "shop";
    let app = App {
        fleet: &fed,
        name: "shop",
        namespace: ns.into(),
    };
    let weights = json!({"a": {"weight": 2}, "b": {"weight": 1}});
    let spec = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}], "propagateDependencies": true, "distribution": {"strategy": "WeightedDistribution", "clusters": weights}});
    let release = |image: &str| {
        [
            json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "PropagatedPolicy", "metadata": {"name": "web"}, "spec": spec}),
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80}]}}),
            json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "limits"}, "spec": {"limits": []}}),
            config_map("settings", "1"),
            mounting(deployment("web", image, 3), "settings"),
        ]
    };
    app.apply("--wait", &release("web:1"));
    app.api("a", "v1/Service").merge_status(
        "web",
        json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}),
    );
    fed.host()
        .apply("", include_str!("../../../testdata/dns/service.yaml"));
    let names = app
        .api("host", NAMES)
        .wait_until("service-web", "have an address", |it| {
            it.to_string().contains("192.0.2.1")
        })["spec"]
        .take();
    // The old host's notifications are never taken, so the new one has to send them.
    let is_restored = Arc::new(AtomicBool::new(false));
    let answers = is_restored.clone();
    let receiver = Receiver::start(Ipv4Addr::LOCALHOST, move |_| {
        answers.load(SeqCst).then(String::new)
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "chat"}, "stringData": {"url": receiver.url}});
    fed.host().create(SYSTEM, &secret);
    let chat = fed.provider(
        ns,
        "chat",
        json!({"type": "Webhook", "secretRef": {"name": "chat"}, "timeout": "60s"}),
    );
    fed.host()
        .create(ns, &policy("shop", json!({"notify": [{"provider": chat}]})));
    app.api("host", "RolloutPolicy")
        .wait_until("shop", "complete", |it| it["status"]["phase"] == "Complete");
    app.apply("", &release("web:2"));
    app.api("host", "RolloutPolicy")
        .wait_until("shop", "wait", |it| {
            it["status"]["phase"] == "WaitingForApproval"
        });

    let standby = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "StandbyPolicy", "metadata": {"name": "shop"}, "spec": {"app": "shop", "cluster": "b"}});
    fed.host().create(ns, &standby);

    let file = fed.folder().join("backup");
    fed.kubefedctl("backup -f").arg(&file).ok();
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    fed.controller.kill();
    fed.stop("host");
    let copies = |fed: &Federation| -> Vec<Value> {
        let kinds = ["Deployment", "ConfigMap", "v1/Service", "LimitRange"];
        let all = fed
            .members()
            .iter()
            .flat_map(|member| kinds.map(|kind| member.api(kind, ns).list()))
            .flatten();
        all.map(|it| json!([it["metadata"]["uid"], it["spec"], it["data"]]))
            .collect()
    };
    let before = copies(&fed);

    new.kubefedctl("restore --yes -f")
        .arg(&file)
        .ok()
        .says("Nothing differs");
    is_restored.store(true, SeqCst);
    let controller = Controller::start(&new, "");
    eventually("the new leader", || controller.log().contains("promoted"));
    new.kubefedctl("status limitranges -n shop --wait").ok();
    assert_eq!(copies(&fed), before);
    let standbys = new.host().api("StandbyPolicy", ns);
    standbys.wait_condition("shop", "Ready", "False");
    new.kubefedctl("rollout approve shop -n shop").ok();
    new.kubefedctl("status --app shop -n shop --wait").ok();
    eventually_eq("the events", ["WaitingForApproval", "Complete"], || {
        Vec::from_iter(receiver.taken().iter().map(|body| body["event"].clone()))
    });
    let runs = |member: &str| {
        [IMAGE, "/spec/replicas"]
            .map(|it| fed.cluster(member).api("Deployment", ns).field("web", it))
    };
    assert_eq!(
        json!([runs("a"), runs("b")]),
        json!([["web:2", 2], ["web:2", 1]])
    );
    assert_eq!(
        new.host().api(NAMES, ns).require("service-web")["spec"],
        names
    );
    let after = copies(&fed);
    assert!(
        before
            .iter()
            .zip(&after)
            .all(|(before, after)| before[0] == after[0])
    );

    // It believes that b runs web:1, and would put that back.
    fed.restart("host");
    fed.restart_controller();
    for member in ["a", "b"] {
        fed.host()
            .api("KubeFedCluster", SYSTEM)
            .wait_until(member, "be given up", |it| {
                it["status"]["conditions"][0]["reason"] == "HostSuperseded"
            });
    }
    fed.host()
        .api("FederatedDeployment", ns)
        .wait_until("web", "be given up", |it| {
            it["status"]["clusters"][1]["status"] == "ClusterNotReady"
        });
    fed.kubefedctl("status")
        .ok()
        .says("has taken the member over");
    for command in ["unjoin a --delete-copies --yes", "join a --rotate-token"] {
        fed.kubefedctl(command)
            .fails()
            .says("has taken the member over");
    }
    assert_eq!(copies(&fed), after);

    // Back to the old host, which must not believe its own records.
    new.kubefedctl("backup -f").arg(&file).ok();
    controller.stop();
    fed.controller.stop();
    fed.kubefedctl("restore --hold -f").arg(&file).ok();
    fed.kubefedctl("unjoin a")
        .fails()
        .says("has taken the member over");
    fed.kubefedctl("join a --rotate-token").ok();
    fed.kubefedctl("restore --finish --yes")
        .ok()
        .says("Nothing differs");
    fed.restart_controller();
    fed.kubefedctl("rollout status shop -n shop").ok();
    assert_eq!(copies(&fed), after);
}

#[test]
fn over_a_host_it_refuses_a_bad_file_holds_the_controller_through_a_crash_and_shows_what_would_change()
 {
    let mut fed = Federation::of(&["a", "b"])
        .config(json!({"leaderElect": {"leaseDuration": "4s", "renewDeadline": "3s"}}))
        .start();
    let ns = fed.namespace("again");
    let apply = |fed: &Federation, value: &str| {
        App {
            fleet: fed,
            name: "shop",
            namespace: ns.clone(),
        }
        .apply(
            "--wait",
            &[config_map("web", value), config_map("other", value)],
        )
    };
    let copy = |fed: &Federation| {
        fed.cluster("a")
            .api("ConfigMap", &ns)
            .field("web", "/data/key")
    };
    apply(&fed, "saved");
    let backup = fed.kubefedctl("backup -f -").ok().stdout;
    apply(&fed, "later");
    fed.kubefedctl("join a --rotate-token").ok();

    let front = Front::new(&fed, "127.0.0.1");
    let restore = |fed: &Federation, text: &str, flags: &str| {
        fed.kubefedctl(&format!("restore -f - {flags}"))
            .env("KUBECONFIG", front.kubeconfig(fed))
            .stdin(text)
    };
    restore(&fed, &backup[..backup.len() / 2], "--yes")
        .fails()
        .says("cut short");
    restore(&fed, &backup.replace("saved", "sabed"), "--yes")
        .fails()
        .says("damaged");
    restore(&fed, &backup, "").fails().says("add --yes");
    restore(&fed, &backup, "--dry-run")
        .ok()
        .says("would be configured");

    let maps = fed.host().api("FederatedConfigMap", &ns);
    maps.merge(
        "other",
        json!({"metadata": {"annotations": {"kubefed.io/paused": "true"}}}),
    );
    maps.delete("other");
    restore(&fed, &backup, "--yes")
        .fails()
        .says("other: it is being deleted");
    maps.merge("other", json!({"metadata": {"finalizers": null}}));
    assert_eq!(front.writes(), 0);

    front.expect(Some((3, Mishap::NoReply)));
    let crashing = restore(&fed, &backup, "--yes").spawn();
    eventually("some writes", || front.writes() >= 3);
    crashing.signal(Signal::KILL);
    eventually("the leader to end", || fed.controller.exit_code());
    fed.restart_controller();
    fed.kubefedctl("restore --finish --yes")
        .fails()
        .says("did not put everything back");
    fed.kubefedctl("backup -f -").fails().says("not finished");

    fed.stop("b");
    front.expect(None);
    restore(&fed, &backup, "--hold")
        .ok()
        .says("member b: cannot be reached")
        .says("+  key: saved");
    fed.kubefedctl("status")
        .ok()
        .says("A restore holds the controller");
    assert!(copy(&fed) == "later" && !fed.controller.log().contains("promoted"));
    fed.kubefedctl("restore --finish --yes")
        .ok()
        .says("b is taken over only once");
    eventually_eq("the copy", json!("saved"), || copy(&fed));
    fed.restart("b");
    eventually("the marker", || {
        fed.cluster("b")
            .api("ConfigMap", SYSTEM)
            .names()
            .iter()
            .any(|it| it.starts_with("kubefed-epoch-"))
    });
}
