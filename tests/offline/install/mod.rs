//! `init` where there is no cluster, or none that can be a host.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Output},
};

use serde_json::{Value, json};

fn init(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_kubefedctl"))
        .env_clear()
        .arg("init")
        .args(arguments)
        .output()
        .unwrap()
}

fn printed(arguments: &[&str]) -> Vec<Value> {
    let yaml = String::from_utf8(init(&[arguments, &["-o", "yaml"]].concat()).stdout).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    let list: Value =
        serde_json::from_slice(&init(&[arguments, &["--output=json"]].concat()).stdout).unwrap();
    assert_eq!(list["items"], json!(objects));
    objects
}

/// The value at a JSON pointer in each object of a kind.
fn each<'a>(objects: &'a [Value], kind: &str, pointer: &str) -> Vec<&'a Value> {
    objects
        .iter()
        .filter(|object| object["kind"] == kind)
        .filter_map(|object| object.pointer(pointer))
        .collect()
}

fn refusal(arguments: &[&str]) -> String {
    let output = init(arguments);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_default_installation_has_kubefeds_types_and_names() {
    let objects = printed(&[]);
    let types = [
        "clusterroles.rbac.authorization.k8s.io",
        "configmaps",
        "deployments.apps",
        "ingresses.networking.k8s.io",
        "jobs.batch",
        "namespaces",
        "replicasets.apps",
        "secrets",
        "serviceaccounts",
        "services",
    ];
    assert_eq!(
        each(&objects, "FederatedTypeConfig", "/metadata/name"),
        types
    );
    let short_names = each(
        &objects,
        "CustomResourceDefinition",
        "/spec/names/shortNames/0",
    );
    assert_eq!(
        short_names,
        [
            "kfc", "ftc", "rsp", "fcm", "fdeploy", "fing", "fns", "frs", "fsa", "fsvc"
        ]
    );
    let retained =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/retainReplicas";
    assert_eq!(
        each(&objects, "CustomResourceDefinition", retained).len(),
        2
    );
    let roles = each(&objects, "ClusterRole", "/metadata/name");
    assert_eq!(
        roles,
        [
            "kubefed-role",
            "kubefed-reader",
            "kubefed-mover",
            "kubefed-admin",
            "kubefed-edit",
            "kubefed-view"
        ]
    );
    // KubeFed refuses the DNS gates, even turned off.
    assert_eq!(
        each(&objects, "KubeFedConfig", "/spec/featureGates")[0]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert!(each(&objects, "Deployment", "").is_empty());
}

#[test]
fn the_options_reach_the_printed_objects() {
    let options = "--scope Namespaced --kubefed-namespace team --dns --image example.com/k:1 --image-pull-secret key";
    let objects = printed(&options.split(' ').collect::<Vec<_>>());
    assert!(each(&objects, "ClusterRole", "").is_empty());
    assert!(
        objects
            .iter()
            .filter_map(|object| object["metadata"].get("namespace"))
            .all(|found| found == "team")
    );
    let settings = each(&objects, "KubeFedConfig", "/spec")[0];
    assert_eq!(settings["scope"], "Namespaced");
    assert_eq!(
        settings["featureGates"][1],
        json!({"name": "FederatedIngress", "configuration": "Enabled"})
    );

    assert_eq!(each(&objects, "Deployment", "/spec/replicas"), [2]);
    let pod = each(&objects, "Deployment", "/spec/template/spec")[0];
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "key"}]));
    let container = &pod["containers"][0];
    assert_eq!(container["image"], "example.com/k:1");
    let arguments = [
        "controller",
        "--kubefed-namespace=team",
        "--healthz-addr=:8080",
        "--metrics-addr=:9090",
    ];
    assert_eq!(container["args"], json!(arguments));
    assert_eq!(
        container["readinessProbe"]["httpGet"],
        json!({"path": "/readyz", "port": 8080})
    );
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
}

#[test]
fn a_bad_namespace_is_refused() {
    assert!(
        refusal(&["-o", "yaml", "--kubefed-namespace", "a.b"])
            .contains("\"a.b\" is not a valid namespace")
    );
}

#[test]
fn an_old_host_is_refused_at_the_first_request() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "current-context": "old",
        "contexts": [{"name": "old", "context": {"cluster": "old", "user": "old"}}],
        "clusters": [{"name": "old", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
        "users": [{"name": "old", "user": {}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        BufReader::new(&client)
            .lines()
            .map(Result::unwrap)
            .find(String::is_empty);
        let version = r#"{"gitVersion": "v1.28.15"}"#;
        write!(
            client,
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{version}",
            version.len()
        )
        .unwrap();
    });
    let message = refusal(&["--kubeconfig", file.path().to_str().unwrap()]);
    assert!(
        message.contains("it runs Kubernetes v1.28.15, and a host needs 1.29 or later"),
        "{message}"
    );
}
