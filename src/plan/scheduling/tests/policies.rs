use super::{super::capacity::Shape, *};
use crate::api::policy::OverrideRule;

fn policy<T: DeserializeOwned>(
    namespace: &str,
    name: &str,
    priority: i64,
    mut selector: Value,
) -> T {
    selector["kind"] = "FederatedDeployment".into();
    let spec = json!({"priority": priority, "resourceSelectors": [selector]});
    parse(json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec}))
}

fn web() -> FederatedObject {
    parse(
        json!({"kind": "FederatedDeployment", "metadata": {"namespace": "shop", "name": "web", "labels": {"tier": "front"}}}),
    )
}

#[test]
fn scope_beats_priority_beats_precision_beats_name() {
    let mut policies = Policies::default();
    let tier = |tier| json!({"labelSelector": {"matchLabels": {"tier": tier}}});
    policies.propagation = vec![
        policy("bank", "elsewhere", 99, json!({})),
        policy("shop", "other-labels", 99, tier("back")),
        policy("", "other-namespace", 99, json!({"namespace": "bank"})),
    ];
    assert!(policies.governing(&web()).is_none());
    for (namespace, name, priority, selector) in [
        ("", "n", 0, json!({})),
        ("", "m", 0, json!({})),
        ("", "x", 0, tier("front")),
        ("", "y", 0, json!({"name": "web"})),
        ("", "z", 1, json!({})),
        ("shop", "zz", -1, json!({})),
    ] {
        policies
            .propagation
            .push(policy(namespace, name, priority, selector));
        assert_eq!(policies.governing(&web()).unwrap().metadata.name, name);
    }
}

#[test]
fn overrides_stack_from_the_widest_to_the_nearest() {
    let overrides = [
        ("shop", "near", -5),
        ("", "high", 2),
        ("", "b", 1),
        ("", "a", 1),
        ("bank", "elsewhere", 0),
    ];
    let overrides = overrides
        .map(|(namespace, name, priority)| policy(namespace, name, priority, json!({})))
        .into();
    let policies = Policies {
        overrides,
        ..Policies::default()
    };
    let names: Vec<_> = policies
        .overriding(&web())
        .iter()
        .map(|policy| &policy.metadata.name)
        .collect();
    assert_eq!(names, ["a", "b", "high", "near"]);
}

fn overridden(target: &Resource, mut copy: Value, rule: Value) -> Value {
    apply_rule(&parse::<OverrideRule>(rule), target, &mut copy).unwrap();
    copy
}

#[test]
fn each_part_of_an_image_changes_alone() {
    for (image, change, expected) in [
        ("nginx", json!({"registry": "r.cn"}), "r.cn/nginx"),
        (
            "team/app:1",
            json!({"registry": "r.cn/mirror/"}),
            "r.cn/mirror/team/app:1",
        ),
        (
            "localhost:5000/app",
            json!({"tag": "2"}),
            "localhost:5000/app:2",
        ),
        (
            "r.io/a/b:1@sha256:ff",
            json!({"registry": "r.cn"}),
            "r.cn/a/b:1@sha256:ff",
        ),
        ("r.io/a/b:1@sha256:ff", json!({"tag": "2"}), "r.io/a/b:2"),
        (
            "r.io/a/b:1",
            json!({"repository": "c", "registry": ""}),
            "c:1",
        ),
        (
            "app:1",
            json!({"containers": ["other"], "tag": "2"}),
            "app:1",
        ),
    ] {
        let pod = json!({"spec": {"initContainers": [{"name": "app", "image": image}]}});
        let pod = overridden(&kinds::POD, pod, json!({"images": [change]}));
        assert_eq!(pod["spec"]["initContainers"][0]["image"], expected);
    }
}

#[test]
fn env_is_set_by_name_in_place_and_replicas_only_where_there_are_any() {
    let cron_job = Resource::namespaced("batch", "v1", "CronJob", "cronjobs");
    let with = |env| json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [{"env": env}]}}}}}});
    let before = json!([{"name": "A", "valueFrom": {}}, {"name": "B", "value": "1"}, {"name": "C"}, {"name": "A"}]);
    let env = json!([{"name": "A", "value": "x"}, {"name": "B", "remove": true}, {"name": "D", "valueFrom": {"k": 1}}]);
    let after =
        json!([{"name": "A", "value": "x"}, {"name": "C"}, {"name": "D", "valueFrom": {"k": 1}}]);
    assert_eq!(
        overridden(&cron_job, with(before), json!({"env": env, "replicas": 2})),
        with(after)
    );
    assert_eq!(
        overridden(
            &kinds::DEPLOYMENT,
            json!({"spec": {}}),
            json!({"replicas": 2})
        ),
        json!({"spec": {"replicas": 2}})
    );
}

#[test]
fn every_kind_of_reference_is_a_dependency() {
    let pod = json!({
        "serviceAccountName": "runner",
        "imagePullSecrets": [{"name": "pull"}],
        "volumes": [
            {"name": "v", "configMap": {"name": "files"}},
            {"secret": {"secretName": "tls"}},
            {"persistentVolumeClaim": {"claimName": "data"}},
            {"projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "files"}}]}},
        ],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "env"}}]}],
        "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}]}],
    });
    let found = dependencies(
        &kinds::DEPLOYMENT,
        &json!({"spec": {"template": {"spec": pod}}}),
    );
    let found: Vec<_> = found
        .iter()
        .map(|(kind, name)| format!("{}/{name}", kind.kind))
        .collect();
    assert_eq!(
        found.join(" "),
        "ConfigMap/env ConfigMap/files PersistentVolumeClaim/data Secret/key Secret/projected Secret/pull Secret/tls ServiceAccount/runner"
    );
}

#[test]
fn pods_fit_node_by_node() {
    let mut capacity = Capacity::default();
    capacity.add_node(node("busy", "4", json!({})));
    capacity.add_node(node("small", "900m", json!({})));
    capacity.add_node(node("cordoned", "64", json!({"unschedulable": true})));
    capacity.add_node(node(
        "tainted",
        "16",
        json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
    ));
    capacity.add_pod(&parse(
        json!({"spec": {"nodeName": "busy", "containers": [{"resources": {"requests": {"cpu": "1500m"}}}]}}),
    ));
    let asking = |requests: Value| json!([{"resources": {"requests": requests}}]);
    for (pod, fits) in [
        (json!({"containers": asking(json!({"cpu": 1}))}), 2),
        (
            json!({"containers": asking(json!({"cpu": 1})), "tolerations": [{"key": "gpu", "operator": "Exists"}]}),
            18,
        ),
        (
            json!({"containers": asking(json!({"cpu": 0.1})), "initContainers": asking(json!({"cpu": "2"}))}),
            1,
        ),
        (
            json!({"containers": [{"resources": {"limits": {"memory": "2.5Gi"}}}]}),
            6,
        ),
        (
            json!({"containers": asking(json!({"example.com/gpu": 1}))}),
            0,
        ),
        (json!({"nodeSelector": {"disk": "ssd"}}), 0),
        (json!({}), 219),
    ] {
        assert_eq!(capacity.fits(&parse::<Shape>(pod.clone())), fits, "{pod}");
    }
}
