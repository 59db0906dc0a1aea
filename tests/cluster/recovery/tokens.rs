//! Members' tokens that run out. Kubernetes grants none for less than ten minutes, so these tests sign older ones with
//! the member's own key.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64},
};
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use serde_json::{Value, json};

use super::credentials::certificate;
use crate::{
    applications::{App, config_map},
    command_line::{assert_no_traces, entry, make_system_namespace, stored, works},
    support::{Federation, Fleet, SYSTEM, eventually},
};

fn claims(token: &str) -> Value {
    serde_json::from_slice(&BASE64.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

/// Stores the member's token as if it had been issued, and ran out, this many seconds from now.
fn backdate(fleet: &Fleet, issued: i64, expires: i64) -> String {
    let (old, now) = (stored(fleet, "a", "token"), Timestamp::now().as_second());
    let mut claims = claims(&old);
    json_patch::merge(
        &mut claims,
        &json!({"iat": now + issued, "nbf": now + issued, "exp": now + expires}),
    );
    let signed = format!(
        "{}.{}",
        old.split('.').next().unwrap(),
        BASE64.encode(claims.to_string())
    );
    let key = rcgen::KeyPair::from_pem(
        &std::fs::read_to_string(fleet.folder().join("a-tokens.key")).unwrap(),
    )
    .unwrap();
    let key = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P256_SHA256_FIXED_SIGNING,
        &key.serialize_der(),
        &SystemRandom::new(),
    )
    .unwrap();
    let token = format!(
        "{signed}.{}",
        BASE64.encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap())
    );
    let kubeconfig = stored(fleet, "a", "kubeconfig").replace(&old, &token);
    store(
        fleet,
        json!({"token": BASE64_STANDARD.encode(&token), "kubeconfig": BASE64_STANDARD.encode(kubeconfig)}),
    );
    token
}

fn store(fleet: &Fleet, data: Value) {
    fleet.host().api("Secret", SYSTEM).merge(
        entry(fleet, "a")["spec"]["secretRef"]["name"]
            .as_str()
            .unwrap(),
        json!({"data": data}),
    );
}

#[test]
fn a_join_converts_a_member_keeps_its_lifetime_and_revokes_what_it_replaces() {
    let fleet = &Fleet::new(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    make_system_namespace(fleet.cluster("a"));
    let join = |flags: &str| {
        fleet.kubefedctl(&format!("join a {flags}")).ok();
        let claims = claims(&stored(fleet, "a", "token"));
        (
            claims["exp"]
                .as_i64()
                .map(|it| it - claims["iat"].as_i64().unwrap()),
            stored(fleet, "a", "kubeconfig"),
        )
    };
    fleet
        .kubefedctl("join a --token-lifetime 5m")
        .fails()
        .says("no less than 10m");
    let lasting = join("");
    let daily = join("--token-lifetime 24h");
    assert_eq!(join(""), daily);
    let rotated = join("--rotate-token");
    let lasting_again = join("--token-lifetime 0");
    let last = join("--token-lifetime 1h");
    assert_eq!(
        [&lasting, &daily, &rotated, &lasting_again, &last].map(|it| it.0),
        [None, Some(86_400), Some(86_400), None, Some(3600)]
    );
    assert!(works(fleet, &last.1));

    for (_, kubeconfig) in [lasting, daily, rotated, lasting_again] {
        eventually("a replaced token to be refused", || {
            !works(fleet, &kubeconfig)
        });
    }
    fleet.kubefedctl("unjoin a").ok();
    assert_no_traces(fleet);
    eventually("the last token to be refused", || !works(fleet, &last.1));
}

#[test]
fn a_token_is_renewed_across_a_change_of_leader_and_a_lock_out_names_its_cure() {
    let mut fed = Federation::of(&["a"]).start();
    fed.kubefedctl("join a --token-lifetime 10m").ok();
    let standby = fed.another_controller();
    let app = App::new(&fed, "renewed");
    let aging = backdate(&fed, -290, 310);
    let mut edits = 0;
    eventually("a new token", || {
        edits += 1;
        app.apply("--wait", &[config_map("web", &edits.to_string())]);
        if edits == 1 {
            fed.controller.stop();
        }
        stored(&fed, "a", "token") != aging
    });
    app.apply("--wait", &[config_map("web", "after")]);
    assert!(stored(&fed, "a", "kubeconfig").contains(&stored(&fed, "a", "token")));
    let log = fed.controller.log() + &standby.log();
    assert!(
        log.contains("renewed the token")
            && !log.contains("Failed")
            && !log.contains("TimedOut")
            && !log.contains(&aging),
        "{log}"
    );

    standby.stop();
    backdate(&fed, -500, 100);
    fed.kubefedctl("audit")
        .output()
        .says("its token runs out at");
    backdate(&fed, -900, -300);
    fed.controller = fed.another_controller();
    fed.wait_ready("a", false);
    for command in ["status", "audit", "get pods"] {
        fed.kubefedctl(command)
            .output()
            .says("its token ran out at")
            .says("kubefedctl join a --rotate-token");
    }
    fed.kubefedctl("join a --rotate-token --wait").ok();

    let (certificate, key) = certificate(&fed, "system:masters", |it| {
        it.not_after =
            (std::time::SystemTime::now() + std::time::Duration::from_secs(86_400)).into()
    });
    let user = json!({"client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key)});
    let kubeconfig = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}], "clusters": [{"name": "a", "cluster": {}}], "users": [{"name": "a", "user": user}]});
    store(
        &fed,
        json!({"token": null, "kubeconfig": BASE64_STANDARD.encode(kubeconfig.to_string())}),
    );
    eventually("a warning", || {
        fed.kubefedctl("status")
            .ok()
            .stdout
            .contains("Member a: its client certificate runs out at")
    });
    assert!(
        fed.controller
            .metrics()
            .contains("kubefed_member_credentials_running_out{cluster=\"a\"} 1")
    );
}

#[test]
fn a_command_that_outlasts_its_token_takes_the_new_one() {
    let fleet = Fleet::new(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    fleet.kubefedctl("join a --token-lifetime 10m").ok();
    let mut watch = fleet.kubefedctl("get namespaces --watch").spawn();
    watch.wait_for("default");

    fleet.kubefedctl("join a --rotate-token").ok();
    fleet.stop("a");
    fleet.restart("a");
    fleet.cluster("a").create(
        "",
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}}),
    );
    watch.wait_for("later");
}
