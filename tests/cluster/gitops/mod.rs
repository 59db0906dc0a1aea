//! Our objects under Argo CD and Flux.

pub mod judges;

use serde_json::{Value, json};

use self::judges::{argo_cd, kstatus, verdicts};
use crate::{
    applications::{App, config_map, deployment, with},
    rollouts,
    support::{Api, SYSTEM, shared},
};

const POLICY: &str = "policy.kubefed.io/v1alpha1";

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn web() -> Value {
    let template = json!({"spec": deployment("web", "web:1", 1)["spec"]});
    let spec = json!({"placement": {"clusters": [{"name": "a"}]}, "template": template});
    object("types.kubefed.io/v1beta1", "FederatedDeployment", spec)
}

/// Waits until the status is current and has this word, and returns the object.
#[track_caller]
fn once(api: &Api, name: &str, word: &str) -> Value {
    api.wait_until(name, word, |object| {
        let status = &object["status"];
        status["observedGeneration"] == object["metadata"]["generation"]
            && status.to_string().contains(word)
    })
}

/// As Kubernetes does with a Deployment that gets no further.
fn give_up(copies: &Api) {
    let generation = copies.field("web", "/metadata/generation");
    let given_up =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let status = json!({"observedGeneration": generation, "conditions": [given_up]});
    copies.merge_status("web", status);
}

#[test]
fn an_object_that_no_controller_has_seen_is_in_progress() {
    let fed = shared();
    let ns = fed.namespace("unseen");
    let selectors = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}]});
    let rules = json!({"rules": [{"replicas": 1}]});
    let preference = json!({"targetKind": "FederatedDeployment", "totalReplicas": 1});
    let member = json!({"apiEndpoint": fed.host().api("KubeFedCluster", SYSTEM).field("a", "/spec/apiEndpoint"), "secretRef": {"name": "none"}});
    for new in [
        web(),
        object(POLICY, "PropagatedPolicy", selectors.clone()),
        object(POLICY, "OverridePolicy", with(selectors, rules)),
        rollouts::policy("web", json!({})),
        object(POLICY, "Move", json!({"app": "web", "to": "b"})),
        object(
            POLICY,
            "StandbyPolicy",
            json!({"app": "web", "cluster": "b"}),
        ),
        object(
            "scheduling.kubefed.io/v1alpha1",
            "ReplicaSchedulingPreference",
            preference,
        ),
        object("core.kubefed.io/v1beta1", "KubeFedCluster", member),
    ] {
        let api = fed.host().api(new["kind"].as_str().unwrap(), &ns);
        let version = new["apiVersion"].as_str().unwrap();
        let path = format!("/apis/{version}/namespaces/{ns}/{}", api.plural());
        let stored = fed
            .host()
            .write("POST", &path, "application/json", &new)
            .unwrap();
        assert_eq!(kstatus(&stored), "InProgress", "{stored}");
        if !version.starts_with("core.") {
            assert_eq!(argo_cd(&stored).0, "Progressing", "{stored}");
        }
        api.delete("web");
    }
    for (kind, name) in [("KubeFedCluster", "a"), ("FederatedTypeConfig", "secrets")] {
        let seen = fed.host().api(kind, SYSTEM).require(name);
        assert_eq!(kstatus(&seen), "Current", "{seen}");
    }
}

#[test]
fn both_tools_follow_a_workload_through_every_state() {
    let fed = shared();
    let ns = fed.namespace("health");
    let workloads = fed.host().api("FederatedDeployment", &ns);
    let copies = fed.cluster("a").api("Deployment", &ns);
    fed.host().create(&ns, &web());
    let starting = once(&workloads, "web", "CopiesNotHealthy");
    assert_eq!(verdicts(&starting), "Progressing InProgress");

    copies.set_ready("web", 1);
    let ready = workloads.wait_condition("web", "Ready", "True");
    assert_eq!(verdicts(&ready), "Healthy Current");

    fed.kubefedctl(&format!("pause deployment web -n {ns}"))
        .ok();
    let scaled = json!({"spec": {"template": {"spec": {"replicas": 2}}}});
    assert_eq!(
        verdicts(&workloads.merge("web", scaled)),
        "Progressing InProgress"
    );
    assert_eq!(
        verdicts(&once(&workloads, "web", "Paused")),
        "Suspended InProgress"
    );
    fed.kubefedctl(&format!("resume deployment web -n {ns}"))
        .ok();

    copies.wait_until("web", "be scaled", |copy| copy["spec"]["replicas"] == 2);
    give_up(&copies);
    let failed = once(&workloads, "web", "CopiesFailed");
    assert_eq!(verdicts(&failed), "Degraded Failed");
    assert!(argo_cd(&failed).1.starts_with("a: "), "{failed}");

    let patch = json!({"op": "remove", "path": "/absent"});
    let overrides = json!([{"clusterName": "a", "clusterOverrides": [patch]}]);
    workloads.merge("web", json!({"spec": {"overrides": overrides}}));
    assert_eq!(
        argo_cd(&once(&workloads, "web", "ApplyOverridesFailed")).0,
        "Degraded"
    );

    let finalizers = |all: Value| json!({"metadata": {"finalizers": all}});
    copies.merge("web", finalizers(json!(["example.com/slow"])));
    workloads.delete("web");
    assert_eq!(
        verdicts(&workloads.require("web")),
        "Progressing Terminating"
    );
    copies.merge("web", finalizers(Value::Null));
}

#[test]
fn both_tools_follow_policies_preferences_and_moves() {
    let app = App::new(shared(), "judged");
    let create = |new: Value| app.fleet.host().create(&app.namespace, &new);
    let judged =
        |kind: &str, name: &str, word: &str| verdicts(&once(&app.api("host", kind), name, word));
    app.apply("--wait", &[config_map("settings", "1")]);

    let select = |selector: Value| json!({"resourceSelectors": [selector]});
    create(object(
        POLICY,
        "PropagatedPolicy",
        select(json!({"kind": "FederatedSecret"})),
    ));
    assert_eq!(
        judged("PropagatedPolicy", "web", "NothingMatched"),
        "Healthy InProgress"
    );
    let policies = app.api("host", "PropagatedPolicy");
    policies.merge(
        "web",
        json!({"spec": select(json!({"kind": "FederatedConfigMap"}))}),
    );
    assert_eq!(
        judged("PropagatedPolicy", "web", "\"Matched"),
        "Healthy Current"
    );
    let invalid =
        json!({"kind": "FederatedSecret", "labelSelector": {"matchLabels": {"no key": "1"}}});
    policies.merge("web", json!({"spec": select(invalid)}));
    assert_eq!(
        judged("PropagatedPolicy", "web", "InvalidSelector"),
        "Degraded InProgress"
    );
    policies.delete("web");

    let scheduler = create(object(
        POLICY,
        "Scheduler",
        json!({"url": "http://127.0.0.1"}),
    ));
    assert_eq!(verdicts(&scheduler), "Healthy Current");

    create(object(POLICY, "Move", json!({"app": "absent", "to": "b"})));
    assert_eq!(judged("Move", "web", "Stalled"), "Degraded Failed");

    let preferences = app.api("host", "ReplicaSchedulingPreference");
    let preference = json!({"targetKind": "FederatedDeployment", "totalReplicas": 1});
    create(object(
        "scheduling.kubefed.io/v1alpha1",
        "ReplicaSchedulingPreference",
        preference,
    ));
    assert_eq!(
        argo_cd(&once(&preferences, "web", "TargetNotFound")).0,
        "Progressing"
    );
    create(web());
    assert_eq!(
        verdicts(&preferences.wait_condition("web", "Scheduled", "True")),
        "Healthy Current"
    );
}

#[test]
fn both_tools_follow_a_rollout() {
    let app = App::new(shared(), "staged");
    let judged = |word: &str| verdicts(&once(&app.api("host", "RolloutPolicy"), "staged", word));
    app.apply("--wait", &[config_map("settings", "1")]);
    let policy = rollouts::policy("staged", json!({}));
    app.fleet.host().create(&app.namespace, &policy);
    assert_eq!(judged(r#""reason":"Complete""#), "Healthy Current");

    app.apply("", &[config_map("settings", "2")]);
    assert_eq!(
        judged(r#""reason":"WaitingForApproval""#),
        "Suspended InProgress"
    );

    app.apply(
        "",
        &[config_map("settings", "2"), deployment("web", "web:1", 1)],
    );
    app.api("a", "Deployment").wait_for("web");
    assert_eq!(
        judged(r#""reason":"Progressing""#),
        "Progressing InProgress"
    );

    give_up(&app.api("a", "Deployment"));
    assert_eq!(judged(r#""reason":"Halted""#), "Degraded Failed");
    let held = once(&app.api("host", "FederatedDeployment"), "web", "Stalled");
    assert_eq!(verdicts(&held), "Degraded Failed");

    app.fleet
        .kubefedctl(&format!("rollout undo staged -n {}", app.namespace))
        .ok();
    assert_eq!(judged(r#""reason":"RolledBack""#), "Degraded Failed");
}

#[test]
fn the_template_of_a_live_object_lacks_what_a_tool_tracks_it_by() {
    let fed = shared();
    let ns = fed.namespace("tracked");
    let instance = json!({"app.kubernetes.io/instance": "shop"});
    let of_chart = with(
        instance.clone(),
        json!({"app.kubernetes.io/managed-by": "Helm"}),
    );
    let argo_id = json!({"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:shop/web"});
    let of_flux = json!({"kustomize.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "shop"});
    let none = json!({});
    for (name, writer, labels, annotations, kept) in [
        ("flux", "kustomize-controller", &of_flux, &none, &none),
        ("by-label", "argocd-controller", &instance, &none, &none),
        (
            "by-annotation",
            "argocd-controller",
            &instance,
            &argo_id,
            &none,
        ),
        ("chart", "argocd-controller", &of_chart, &argo_id, &of_chart),
        ("plain", "test", &instance, &none, &instance),
    ] {
        let team = json!({"team": "shop"});
        let metadata =
            json!({"labels": with(team.clone(), labels.clone()), "annotations": annotations});
        let live = with(config_map(name, "1"), json!({"metadata": metadata}));
        fed.host().as_manager(writer).create(&ns, &live);
        fed.kubefedctl(&format!("federate configmap {name} -n {ns}"))
            .ok();
        assert_eq!(
            fed.host()
                .api("FederatedConfigMap", &ns)
                .field(name, "/spec/template/metadata"),
            json!({"labels": with(team, kept.clone())}),
            "{name}"
        );
    }
}
