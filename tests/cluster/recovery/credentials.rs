//! The user's own credentials, as they run out.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::StatusCode,
    routing::{get, post},
};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use super::relay::{authority, serve_http};
use crate::{
    command_line::part,
    support::{Fleet, Run, SYSTEM, shared},
};

fn as_user(fleet: &Fleet, user: Value) -> (std::path::PathBuf, impl Fn() -> Run) {
    let file = fleet.kubeconfig_with(|config| *part(config, "user", "host") = user);
    (file.clone(), move || {
        fleet.kubefedctl("status").env("KUBECONFIG", &file)
    })
}

/// A certificate for this group, and its key.
pub fn certificate(
    fleet: &Fleet,
    group: &str,
    change: impl FnOnce(&mut CertificateParams),
) -> (String, String) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params
        .distinguished_name
        .push(DnType::OrganizationName, group);
    change(&mut params);
    (
        params.signed_by(&key, &authority(fleet)).unwrap().pem(),
        key.serialize_pem(),
    )
}

#[test]
fn a_token_file_may_end_in_a_line_break() {
    let fed = shared();
    let file = fed.file(
        "token-with-a-break",
        format!("{}\r\n", fed.server("host").token()),
    );
    as_user(fed, json!({"tokenFile": file})).1().ok();
}

#[test]
fn a_plugin_is_run_again_when_its_certificate_has_run_out() {
    let fed = shared();
    let credential = |name: &str, group: &str, expiry: &str| {
        let (certificate, key) = certificate(fed, group, |_| ());
        fed.file(name, json!({"status": {"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry}}).to_string())
    };
    let first = credential("first-certificate", "nobody", "2001-01-01T00:00:00Z");
    let second = credential(
        "second-certificate",
        "system:masters",
        "2999-01-01T00:00:00Z",
    );
    let exec = json!({"command": "sh", "args": ["-c", "cat $0; cp $1 $0", first, second], "interactiveMode": "Never"});
    as_user(fed, json!({"exec": exec})).1()
        .ok()
        .says("is leading");
}

#[test]
fn a_refresh_token_that_is_good_for_one_use_is_replaced_in_the_kubeconfig() {
    let fed = shared();
    let id_token = fed.host().token_of(SYSTEM, "kubefed-controller");
    let (address, uses) = (Arc::new(Mutex::new(String::new())), Arc::new(Mutex::new(0)));
    let (own, counted, issued) = (address.clone(), uses.clone(), id_token.clone());
    let discovery = move || async move {
        json!({"token_endpoint": format!("http://{}/token", own.lock().unwrap())}).to_string()
    };
    let refresh = move |form: String| async move {
        let mut uses = counted.lock().unwrap();
        if !form.contains(&format!("refresh_token=refresh-{uses}&client_id=kubectl")) {
            return (StatusCode::BAD_REQUEST, "invalid_grant".to_owned());
        }
        *uses += 1;
        (
            StatusCode::OK,
            json!({"id_token": issued, "refresh_token": format!("refresh-{uses}")}).to_string(),
        )
    };
    let routes = Router::new()
        .route("/.well-known/openid-configuration", get(discovery))
        .route("/token", post(refresh));
    *address.lock().unwrap() = serve_http(routes);
    let settings = json!({"idp-issuer-url": format!("http://{}", address.lock().unwrap()), "client-id": "kubectl", "id-token": "expired", "refresh-token": "refresh-0"});
    let (file, status) = as_user(
        fed,
        json!({"auth-provider": {"name": "oidc", "config": settings}}),
    );

    status().ok();
    status().ok();
    assert_eq!(*uses.lock().unwrap(), 1);
    fs::write(
        &file,
        fs::read_to_string(&file)
            .unwrap()
            .replace(&id_token, "expired"),
    )
    .unwrap();
    status().ok();
    fs::write(
        &file,
        fs::read_to_string(&file)
            .unwrap()
            .replace(&id_token, "expired")
            .replace("refresh-2", "refresh-1"),
    )
    .unwrap();
    assert!(
        !status()
            .fails()
            .says("log in again")
            .stderr
            .contains("refresh-1")
    );
}
