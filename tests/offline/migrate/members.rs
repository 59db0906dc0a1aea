use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Migrated, migrate, migrate_files, sample};

fn with_secret(content: Value) -> Migrated {
    let mut objects = sample("member.yaml");
    objects[2]["stringData"] = content;
    migrate(&objects)
}

#[test]
fn a_member_takes_its_address_token_and_ca_along() {
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "cluster1-x7k2p", "namespace": "kube-federation-system"},
        "data": {"token": STANDARD.encode("not-a-real-token")},
    });
    let member = json!({
        "apiVersion": "core.kubefed.io/v1beta1", "kind": "KubeFedCluster",
        "metadata": {"name": "cluster1", "namespace": "kube-federation-system", "labels": {"tier": "cold"}},
        "spec": {
            "apiEndpoint": "https://cluster1.example.com",
            "caBundle": STANDARD.encode("not-a-real-ca"),
            "secretRef": {"name": "cluster1-x7k2p"},
        },
    });
    let kubeconfig = json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "one", "user": "second"}}],
        "clusters": [{"name": "one", "cluster": {"certificate-authority-data": member["spec"]["caBundle"]}}],
        "users": [{"name": "first", "user": {"token": "other"}}, {"name": "second", "user": {"token": "not-a-real-token"}}],
    });
    for migrated in [
        migrate_files(&["member.yaml"]),
        with_secret(json!({"kubeconfig": kubeconfig.to_string()})),
    ] {
        assert_eq!(
            (migrated.objects, migrated.stderr.as_str()),
            (vec![secret.clone(), member.clone()], "")
        );
    }
}

#[test]
fn what_a_member_lacks_is_named_and_no_credential_is_shown() {
    let without_token = with_secret(json!({"kubeconfig": "users: []"}));
    without_token.warns("run `kubefedctl join cluster1`");
    assert!(without_token.objects.is_empty());
    let broken = with_secret(json!({"kubeconfig": "token: [hunter2"}));
    broken.refuses("Secret federation-system/cluster1-x7k2p: its kubeconfig is not valid YAML");
    assert!(!broken.stderr.contains("hunter2"));

    let mut objects = sample("member.yaml");
    migrate(&objects[..1]).warns("the input has no FederatedCluster of this name");
    migrate(&objects[..2]).warns("its Secret federation-system/cluster1-x7k2p is not in the input");
    migrate(&objects[1..]).refuses("Cluster cluster1; add that to the input");
    objects[0]["spec"]["kubernetesApiEndpoints"]["serverEndpoints"][1]["clientCIDR"] =
        json!("192.0.2.0/24");
    objects[1]["status"] = json!({"region": "us", "zone": "us-a"});
    let migrated = migrate(&objects);
    migrated.warns("the first is used: https://inside.example.com");
    migrated.warns(r#"{"status":{"region":"us","zones":["us-a"]}}"#);
}
