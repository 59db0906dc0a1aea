use super::*;
use crate::support::{SYSTEM, eventually};

fn holder(fed: &Federation) -> String {
    let lock = fed
        .host()
        .api("ConfigMap", SYSTEM)
        .require("kubefed-controller-manager");
    let record = lock["metadata"]["annotations"]["control-plane.alpha.kubernetes.io/leader"]
        .as_str()
        .unwrap();
    serde_json::from_str::<Value>(record).unwrap()["holderIdentity"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn one_controller_leads_and_once_works_without_any() {
    let fed = &Federation::new(&["a"]);
    let namespace = fed.namespace("once");
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    for line in [
        "Using valid KubeFedConfig \"kube-federation-system/kubefed\"",
        "promoted as leader",
        "Starting cluster controller",
    ] {
        assert!(fed.controller.log().contains(line), "{line}");
    }
    let metrics = fed.controller.metrics();
    for series in [
        "kubefedcluster_total{cluster=\"a\",state=\"ready\"} 1",
        "kubefed_leader 1",
        "process_resident_memory_bytes",
        "process_cpu_seconds_total",
    ] {
        assert!(metrics.contains(series), "{series}\n{metrics}");
    }

    let (first, standby) = (holder(fed), fed.another_controller());
    fed.kubefedctl("controller --once").fails().says(&first);
    assert!(standby.health().unwrap().ends_with("OK") && !standby.log().contains("promoted"));
    assert_eq!(fed.controller.stop(), 1);
    assert_ne!(holder(fed), first, "the lock is released on shutdown");
    maps.create(&config_map("web", "1"), "True a");

    let record = json!({"holderIdentity": "kubefed-v0.10", "leaseDurationSeconds": 1}).to_string();
    let locks = fed.host().api("ConfigMap", SYSTEM);
    locks.merge(
        "kubefed-controller-manager",
        annotations(json!({"control-plane.alpha.kubernetes.io/leader": record})),
    );
    assert_eq!(
        eventually("the deposed leader to end", || standby.exit_code()),
        1
    );
    assert!(standby.log().contains("lost the lock to \"kubefed-v0.10\""));
    locks.delete("kubefed-controller-manager");

    maps.on_host().merge("web", config_map("web", "2"));
    fed.host().create(&namespace, &config_map("new", "1"));
    fed.kubefedctl("controller --once")
        .ok()
        .says("objects: 3 propagated, 0 held, 0 failed; copies: 1 created, 1 updated, 0 deleted");
    assert_eq!(
        (maps.inside("a").field("web", "/data/key"), holder(fed)),
        (json!("2"), String::new())
    );

    // As a leader leaves it that wrote a label and crashed before its record, after which the template lost the label.
    fed.cluster("a")
        .as_manager("kubefed")
        .api("ConfigMap", &namespace)
        .merge("web", json!({"metadata": {"labels": {"undone": "x"}}}));
    fed.kubefedctl("controller --once")
        .ok()
        .says("0 created, 1 updated");
    assert_eq!(
        maps.inside("a").field("web", "/metadata/labels"),
        json!({"kubefed.io/managed": "true"})
    );

    maps.on_host().delete("new");
    maps.on_host().merge(
        "web",
        json!({"spec": {"template": {"data": {"not a key": ""}}}}),
    );
    fed.kubefedctl("controller --once")
        .fails()
        .says(&format!("failed: FederatedConfigMap {namespace}/web: a: "))
        .says("1 deleted");
}

#[test]
fn an_application_at_rest_causes_no_writes_and_a_finished_job_runs_once() {
    let mut fed = Federation::of(&["a"]).workloads().start();
    let namespace = fed.namespace("rest");
    let objects = |fed, kind| Objects {
        fed,
        kind,
        namespace: &namespace,
    };
    let (jobs, apps, services) = (
        objects(&fed, "Job"),
        objects(&fed, "Deployment"),
        objects(&fed, "Service"),
    );
    apps.create(&deployment("web"), "True a");
    services.create(
        &federated(
            "Service",
            "web",
            json!({"template": {"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}}),
        ),
        "True a",
    );
    apps.inside("a").wait_until("web", "a revision", |copy| {
        copy["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "1"
    });
    services.inside("a").merge_status(
        "web",
        json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}),
    );
    services.inside("a").merge(
        "web",
        json!({"metadata": {"labels": {"theirs": "x"}, "annotations": {"theirs": "y"}}}),
    );
    services.wait_recorded("web", "a");
    assert_eq!(
        fed.cluster("a").writes("services"),
        1 + 1 + 2,
        "the server's own Service, ours, and this test's two changes"
    );

    // With no completions to wait for, Kubernetes finishes it at once.
    let instant =
        json!({"spec": {"template": {"spec": {"completions": 0, "ttlSecondsAfterFinished": 0}}}});
    // Each is a chance for the member's deletion to overtake the controller.
    let names = [
        "one", "two", "three", "four", "five", "six", "seven", "setup",
    ];
    for name in names {
        jobs.create(&with(job(name), instant.clone()), "True a");
        jobs.on_host().wait_until(name, "finished", |object| {
            object["status"]["clusters"][0]["finished"].is_string()
        });
        jobs.inside("a").wait_gone(name);
    }
    let mistyped = json!({"matchExpressions": [{"key": "tier", "operator": "Is"}]});
    let selecting = |selector| json!({"spec": {"placement": {"clusterSelector": selector}}});
    jobs.edit("setup", selecting(mistyped), "ComputePlacementFailed a");
    jobs.edit(
        "setup",
        selecting(json!({"matchExpressions": null})),
        "True a",
    );
    assert_eq!(
        fed.cluster("a").requests("jobs", &["POST"]),
        names.len() as u64,
        "a Job ran again"
    );
    fed.controller.stop();
    let writes =
        |fed: &Federation| ["jobs", "services"].map(|resource| fed.cluster("a").writes(resource));
    let before = writes(&fed);
    fed.kubefedctl("controller --once")
        .ok()
        .says("copies: 0 created, 0 updated, 0 deleted");
    assert_eq!(writes(&fed), before);

    fed.restart_controller();
    let jobs = Objects {
        fed: &fed,
        kind: "Job",
        namespace: &namespace,
    };
    jobs.edit(
        "setup",
        json!({"spec": {"template": {"spec": {"completions": 1}}}}),
        "True a",
    );
    assert_eq!(jobs.holders("setup"), "a");
}
