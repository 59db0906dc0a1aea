//! Kubeconfigs as people have them, against real servers.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use serde_json::{Value, json};

use super::{
    assert_no_traces, decoded, entry,
    front::{Front, Proxy},
    make_system_namespace, part, stored, works,
};
use crate::support::{Fleet, Run, free_port};

#[test]
fn kubeconfigs_work_as_in_kubectl() {
    let fleet = &Fleet::new(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    make_system_namespace(fleet.cluster("a"));
    merges_lists_and_ignores_what_is_not_used(fleet);
    keeps_a_fronts_authority_path_and_server_name(fleet);
    records_and_honours_a_proxy_and_an_unverified_server(fleet);
    runs_a_credential_plugin(fleet);
    presents_a_client_certificate_with_a_sec1_key(fleet);
    each_failure_is_one_line_with_a_next_step(fleet);
}

/// A command that reads from the host and from `a`, with this cluster or user in place of `a`'s own.
fn with(fleet: &Fleet, words: &str, kind: &str, replacement: Value) -> Run {
    fleet.kubefedctl(words).env(
        "KUBECONFIG",
        fleet.kubeconfig_with(|config| *part(config, kind, "a") = replacement),
    )
}

fn merges_lists_and_ignores_what_is_not_used(fleet: &Fleet) {
    let first = fleet.file(
        "first",
        "\u{feff}# saved on Windows\r\ncurrent-context: ''\r\nclusters: null\r\n\
         contexts: [{name: odd}, {name: a, context: {cluster: a, user: a, namespace: ''}}]\r\n\
         users: [{name: odd, user: {exec: {interactiveMode: Sometimes, env: [{name: X}]}, auth-provider: {}}}]\r\n",
    );
    let second = fleet
        .kubeconfig_with(|config| part(config, "context", "a")["cluster"] = json!("undefined"));
    let list = std::env::join_paths([
        Path::new("/missing"),
        &first,
        Path::new(""),
        &fleet.file("empty", ""),
        &second,
    ]);
    let unused_proxy = Proxy::new();
    let run = fleet
        .kubefedctl("join a --dry-run --kubeconfig=")
        .env("KUBECONFIG", list.unwrap());
    run.env("HTTPS_PROXY", &unused_proxy.url)
        .env("NO_PROXY", "a.test,")
        .ok();
    assert_eq!(unused_proxy.tunnels(), 0);
}

fn keeps_a_fronts_authority_path_and_server_name(fleet: &Fleet) {
    let front = Front::new(fleet, "front.test");
    fleet.file("front.crt", &front.certificate);
    let mut cluster = json!({"server": front.url("a"), "certificate-authority": "front.crt"});
    with(fleet, "join a", "cluster", cluster.clone())
        .fails()
        .says("not valid for name")
        .says("tls-server-name");
    cluster["tls-server-name"] = json!("front.test");
    // Join tries what it stores, so its success shows that the controller's client has the name too.
    with(fleet, "join a", "cluster", cluster).ok();
    let spec = &entry(fleet, "a")["spec"];
    assert_eq!(
        (&spec["apiEndpoint"], decoded(&spec["caBundle"])),
        (&json!(front.url("a")), front.certificate.clone())
    );
    assert_eq!(spec.get("disabledTLSValidations"), None);
    assert!(works(fleet, &stored(fleet, "a", "kubeconfig")));
    fleet.kubefedctl("unjoin a").ok();
    assert_no_traces(fleet);
}

fn records_and_honours_a_proxy_and_an_unverified_server(fleet: &Fleet) {
    // Only the proxy knows this name.
    let (proxy, server) = (
        Proxy::new(),
        fleet
            .server("a")
            .url()
            .replace("127.0.0.1", "member.invalid"),
    );
    let mut cluster = json!({"server": server, "insecure-skip-tls-verify": true});
    with(fleet, "join a --dry-run", "cluster", cluster.clone())
        .env("HTTPS_PROXY", &proxy.url)
        .ok();
    cluster["proxy-url"] = json!(proxy.url);
    with(fleet, "join a", "cluster", cluster)
        .env("NO_PROXY", "*")
        .ok()
        .says("Warning: context \"a\" has insecure-skip");
    let spec = &entry(fleet, "a")["spec"];
    assert_eq!(
        (&spec["proxyURL"], &spec["disabledTLSValidations"]),
        (&json!(proxy.url), &json!(["*"]))
    );
    assert!(works(fleet, &stored(fleet, "a", "kubeconfig")));

    fleet.kubefedctl("join a").ok();
    let spec = &entry(fleet, "a")["spec"];
    assert_eq!(
        (spec.get("proxyURL"), spec.get("disabledTLSValidations")),
        (None, None)
    );
    fleet.kubefedctl("unjoin a").ok();
}

fn runs_a_credential_plugin(fleet: &Fleet) {
    let script = r#"#!/bin/sh
        echo "signing in as $1" >&2
        echo "$KUBERNETES_EXEC_INFO" >> "$0.calls"
        echo "{\"kind\": \"ExecCredential\", \"status\": {\"token\": \"$TOKEN\", \"expirationTimestamp\": \"$2\"}}"
        exit $3"#;
    // Another thread's fork may hold a file that this process wrote, which then cannot be run.
    let (source, plugin) = (
        fleet.file("login.txt", script),
        fleet.folder().join("login"),
    );
    assert!(
        std::process::Command::new("cp")
            .args([&source, &plugin])
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755)).unwrap();
    let (token, calls) = (
        fleet.server("a").token(),
        fleet.folder().join("login.calls"),
    );
    let login = |command: &str, expiry: &str, code: &str| {
        fs::write(&calls, "").unwrap();
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["alice", expiry, code],
            "env": [{"name": "TOKEN", "value": token}], "interactiveMode": "Never", "provideClusterInfo": true,
            "installHint": "Install it with your package manager",
        });
        with(fleet, "join a --dry-run", "user", json!({"exec": exec}))
    };

    login("./login", "2999-01-01T00:00:00Z", "0")
        .ok()
        .says("signing in as alice");
    let only_call: Value = serde_json::from_slice(&fs::read(&calls).unwrap()).unwrap();
    assert_eq!(
        only_call["spec"]["cluster"]["server"],
        fleet.server("a").url()
    );
    assert_eq!(
        only_call["spec"]["cluster"]["certificate-authority-data"],
        fleet.server("a").authority_data()
    );
    login("./login", "2001-01-01T00:00:00Z", "0").ok();
    assert!(fs::read_to_string(&calls).unwrap().lines().count() > 1);
    for (expiry, code, cause) in [
        ("2999-01-01T00:00:00Z", "3", "exit status: 3"),
        ("soon", "0", "no ExecCredential"),
    ] {
        assert!(
            !login("./login", expiry, code)
                .fails()
                .says(cause)
                .stderr
                .contains(token)
        );
    }
    login("./absent", "", "0")
        .fails()
        .says("Install it with your package manager");
}

fn presents_a_client_certificate_with_a_sec1_key(fleet: &Fleet) {
    let authority =
        KeyPair::from_pem(&fs::read_to_string(fleet.folder().join("ca.key")).unwrap()).unwrap();
    let mut named = CertificateParams::default();
    named.distinguished_name = rcgen::DistinguishedName::new();
    named
        .distinguished_name
        .push(DnType::CommonName, "sandbox-ca");
    let (key, mut params) = (
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
        CertificateParams::default(),
    );
    params
        .distinguished_name
        .push(DnType::OrganizationName, "system:masters");
    let certificate = params
        .signed_by(&key, &Issuer::new(named, authority))
        .unwrap();
    // A P-256 key in SEC1 is a fixed frame around the 32 bytes that PKCS #8 holds at offset 36, and the public point.
    let curve = b"\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\xa1\x44\x03\x42\x00";
    let sec1 = [
        b"\x30\x77\x02\x01\x01\x04\x20",
        &key.serialized_der()[36..68],
        curve,
        key.public_key_raw(),
    ]
    .concat();
    let sec1 = format!(
        "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----\n",
        BASE64_STANDARD.encode(sec1)
    );
    fleet.file("client.crt", certificate.pem());
    let user = json!({"client-certificate": "client.crt", "client-key-data": BASE64_STANDARD.encode(sec1)});
    with(fleet, "join a --dry-run", "user", user).ok();
}

fn each_failure_is_one_line_with_a_next_step(fleet: &Fleet) {
    let check = |run: Run, cause: &str, step: &str| {
        let failed = run.fails();
        assert_eq!(
            (
                failed.says(cause).says(step).stderr.lines().count(),
                &*failed.stdout
            ),
            (1, ""),
            "{failed:?}"
        );
    };
    let closed = format!("127.0.0.1:{}", free_port().unwrap());
    check(
        fleet.kubefedctl("join a --context hots"),
        r#"no context "hots""#,
        "Use one of: host, a",
    );
    check(
        fleet.kubefedctl("enable cm --context a"),
        "no control plane",
        "run `kubefedctl init`",
    );
    check(
        fleet.kubefedctl("enable gadgets"),
        "gadgets",
        "kubectl api-resources",
    );
    check(
        with(fleet, "join a", "cluster", json!({"server": closed})),
        &closed,
        "check that it is running",
    );
    check(
        with(
            fleet,
            "join a",
            "cluster",
            json!({"server": fleet.server("a").url()}),
        ),
        "certificate",
        "certificate-authority",
    );
    check(
        with(fleet, "join a", "user", json!({"token": "expired"})),
        "Unauthorized",
        "log in again",
    );
    check(
        with(fleet, "join a", "user", json!({})),
        "system:anonymous",
        "check the context's user",
    );
    fleet.hang("a");
    check(
        fleet.kubefedctl("join a --context a --timeout 1s"),
        "no answer within 1s",
        "raise --timeout",
    );
}
