use serde_json::{Value, json};

use super::{App, four_to_six_each, one_to_two, weighted};
use crate::support::{Federation, shared};

const PREFERENCE: &str = "ReplicaSchedulingPreference";

#[test]
fn a_preference_divides_by_weight_and_beats_a_policy() {
    let fed = shared();
    let ns = fed.namespace("preference");
    let web = App::new(fed, &ns, "web").with_preference(9, json!({"clusters": one_to_two()}));
    web.becomes("a=3 b=6 c=0");
    let mut policy = weighted(json!({"c": {}}));
    policy["resourceSelectors"] = json!([{"kind": "FederatedDeployment"}]);
    web.create("policy.kubefed.io/v1alpha1", "PropagatedPolicy", policy);
    web.edit(PREFERENCE, json!({"clusters": four_to_six_each()}));
    web.becomes("a=4 b=5 c=0");
    fed.host()
        .api(PREFERENCE, &ns)
        .wait_until("web", "show the split", |preference| {
            preference["status"]["conditions"][0]["message"] == "a 4, b 5, c 0"
        });
}

#[test]
fn a_preference_waits_while_its_target_is_paused() {
    let fed = shared();
    let ns = fed.namespace("paused-preference");
    let web = App::new(fed, &ns, "web").with_preference(3, json!({}));
    web.becomes("a=1 b=1 c=1");
    let pause = |paused: Value| {
        web.federated().merge(
            "web",
            json!({"metadata": {"annotations": {"kubefed.io/paused": paused}}}),
        )
    };
    let before = pause("true".into());
    fed.host()
        .api(PREFERENCE, &ns)
        .wait_condition("web", "Scheduled", "False");
    web.edit(PREFERENCE, json!({"totalReplicas": 6}));
    fed.host()
        .api(PREFERENCE, &ns)
        .wait_until("web", "be seen", |it| {
            it["status"]["observedGeneration"] == 2
        });
    assert_eq!(pause(Value::Null)["spec"], before["spec"]);
    web.becomes("a=2 b=2 c=2");
}

#[test]
fn replicas_leave_a_member_that_cannot_schedule_them_and_come_back() {
    let fed = shared();
    let ns = fed.namespace("unschedulable");
    let web = App::new(fed, &ns, "web")
        .with_preference(9, json!({"clusters": one_to_two(), "rebalance": true}));
    web.becomes("a=3 b=6 c=0");
    let b = fed.cluster("b");
    b.api("ServiceAccount", &ns).wait_for("default");
    for name in ["one", "two"] {
        let spec = json!({"containers": [{"name": "app", "image": "nginx"}]});
        b.create(&ns, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec}));
        let stuck = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        b.api("Pod", &ns)
            .merge_status(name, json!({"conditions": [stuck]}));
    }
    web.set_ready("b", 4);
    web.becomes("a=5 b=6 c=0");
    web.set_ready("b", 6);
    web.becomes("a=3 b=6 c=0");
}

/// Needs the members `us`, `eu` and `cn`, labelled `environment=production`.
pub(super) fn a_misnamed_preference_suggests_its_target(fed: &Federation) {
    let (host, nginx) = (fed.host(), App::new(fed, "default", "nginx-federated"));
    let mut manifest = nginx.manifest(2);
    let selector = manifest["spec"]["template"]["spec"]
        .as_object_mut()
        .unwrap()
        .remove("selector");
    let image = json!({"path": "/spec/template/spec/containers/0/image", "value": "nginx:1.24"});
    manifest["spec"]["placement"] =
        json!({"clusterSelector": {"matchLabels": {"environment": "production"}}});
    manifest["spec"]["overrides"] = json!([{"clusterName": "cn", "clusterOverrides": [{"path": "/spec/replicas", "value": 3}, image]}]);
    host.create("default", &manifest);
    host.apply(
        "default",
        "
apiVersion: types.kubefed.io/v1beta1
kind: FederatedNamespace
metadata: {name: default}
spec: {placement: {clusterSelector: {}}}
---
apiVersion: scheduling.kubefed.io/v1alpha1
kind: ReplicaSchedulingPreference
metadata: {name: nginx-rsp}
spec:
  targetKind: FederatedDeployment
  totalReplicas: 6
  clusters: {us: {weight: 2}, eu: {weight: 1}, cn: {weight: 1}}",
    );
    let preferences = host.api(PREFERENCE, "default");
    preferences.wait_until("nginx-rsp", "suggest a target", |preference| {
        preference["status"]["conditions"][0]["message"]
            == "no FederatedDeployment \"nginx-rsp\" exists in this namespace; did you mean `targetName: nginx-federated`?"
    });
    nginx
        .federated()
        .wait_until(nginx.name, "quote the members", |object| {
            object["status"]["clusters"][0]["message"]
                .to_string()
                .contains("spec.selector: Required value")
        });
    nginx.edit(
        "FederatedDeployment",
        json!({"template": {"spec": {"selector": selector}}}),
    );
    nginx.becomes("us=2 eu=2 cn=3");

    preferences.merge(
        "nginx-rsp",
        json!({"spec": {"targetName": "nginx-federated"}}),
    );
    nginx.becomes("us=3 eu=1 cn=2");
    assert_eq!(
        nginx
            .copies("cn")
            .field(nginx.name, image["path"].as_str().unwrap()),
        "nginx:1.24"
    );
    let replaced = nginx.federated().field(
        nginx.name,
        "/metadata/annotations/kubefed.io~1replaced-by-preference",
    );
    let replaced: Value = serde_json::from_str(replaced.as_str().unwrap()).unwrap();
    assert_eq!(
        replaced["overrides"][0]["clusterOverrides"],
        json!([{"path": "/spec/replicas", "value": 3}])
    );
}

/// Enables a type, so it needs a private federation.
pub(super) fn a_preference_divides_a_stateful_set(fed: &Federation, ns: &str) {
    fed.kubefedctl("enable statefulsets.apps").ok();
    App {
        kind: "StatefulSet",
        ..App::new(fed, ns, "db")
    }
    .with_preference(6, json!({}))
    .becomes("us=2 eu=2 cn=2");
}
