//! Checks, windows and `apply --until-approval`.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    thread,
};

use serde_json::{Value, json};

use super::{Staged, policy};
use crate::{
    applications::{App, config_map, deployment, results, with},
    support::{SYSTEM, shared_with_nodes},
};

/// The address of a Prometheus whose answer depends on the metric's name alone.
fn scripted_prometheus() -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(stream));
        }
    });
    url
}

fn answer(mut stream: TcpStream) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut form = String::new();
    (reader.by_ref().take(length.unwrap_or(0))).read_to_string(&mut form)?;
    let metric = form.split(['=', '%']).nth(1).unwrap_or_default();
    let values: &[&str] = match metric {
        "empty" => &[],
        "nan" => &["NaN"],
        "several" => &["0", "0.005"],
        "mixed" => &["0", "0.1"],
        // Until the controller hangs up.
        "slow" => return reader.read_to_string(&mut form).map(drop),
        _ => return Ok(()),
    };
    let series = |(pod, value): (usize, &&str)| json!({"metric": {"pod": pod.to_string()}, "value": [1, value]});
    let result = Vec::from_iter(values.iter().enumerate().map(series));
    let body = json!({"status": "success", "data": {"resultType": "vector", "result": result}});
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}")
}

/// A check for each metric, in the canary.
fn checked_stages(provider: &str, metrics: &[&str]) -> Value {
    let check = |metric: &&str| {
        let query = format!(r#"{metric}{{cluster="${{kubefed.member}}"}}"#);
        json!({"name": metric, "intervalSeconds": 1, "prometheus": {"provider": provider, "query": query, "max": 0.01}})
    };
    let checks = Vec::from_iter(metrics.iter().map(check));
    json!([{"name": "canary", "clusters": [{"name": "a"}], "soakSeconds": 1, "checks": checks}])
}

#[test]
fn silence_halts_a_bad_series_rolls_back_and_status_says_why() {
    let app = Staged::new("checked", &[config_map("one", "1")], json!({}));
    let provider = &app.namespace;
    let spec = json!({"type": "Prometheus", "url": scripted_prometheus(), "namespaces": [app.namespace], "timeout": "5s"});
    let object = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "Provider", "metadata": {"name": provider}, "spec": spec});
    app.fleet.host().create(SYSTEM, &object);
    let ship = |value: &str, metrics: &[&str], deadline: u32| {
        let stages = checked_stages(provider, metrics);
        let spec =
            json!({"stages": stages, "progressDeadlineSeconds": deadline, "onFailure": "Rollback"});
        app.api("host", "RolloutPolicy")
            .merge("checked", json!({"spec": spec}));
        app.apply("", &[config_map("one", value)]);
    };
    let values = || app.field("ConfigMap", "one", "/data/key");

    ship("2", &["several", "empty", "nan", "slow", "dead"], 600);
    let policies = app.api("host", "RolloutPolicy");
    policies.wait_until("checked", "have a sample of each check", |policy| {
        policy["status"]["clusters"][0]["checks"][4].is_object()
    });
    let waiting = app.rollout("status --watch=false").ok();
    waiting.says("a: check empty waits: the query gave no data");
    waiting.says(r#"several{cluster="a"}"#);
    let row = |check: &str| {
        let mut rows = waiting.stdout.lines();
        let row = rows.find(|row| row.split_whitespace().take(2).eq(["a", check]));
        row.unwrap_or_else(|| panic!("{waiting:?}"))
    };
    for (check, result, words) in [
        ("several", "Good", r#"0.005 of {pod="1"}"#),
        ("empty", "Inconclusive", "no data"),
        ("nan", "Inconclusive", "is no number"),
        ("slow", "Inconclusive", "5s"),
        ("dead", "Inconclusive", provider.as_str()),
    ] {
        let row = row(check);
        assert!(row.contains(result) && row.contains(words), "{row}");
    }

    // The deadline of a turn is set when it begins.
    ship("3", &["nan"], 10);
    app.expect("Halted", 3);
    let halted = app.rollout("status --watch=false").fails();
    halted.says("a: check nan has no good sample by its deadline");
    assert_eq!(values(), ["3", "1"]);

    ship("4", &["mixed"], 600);
    app.expect("RolledBack", 4);
    let failed = app.rollout("status --watch=false").fails();
    failed.says(r#"a: check mixed failed: 0.1 of {pod="1"} is above 0.01"#);
    assert_eq!(values(), ["1", "1"]);

    ship("5", &["several"], 600);
    app.expect("Complete", 5);
    assert_eq!(values(), ["5", "5"]);
    app.fleet.host().api("Provider", SYSTEM).delete(provider);
}

#[test]
fn a_freeze_holds_a_release_until_it_is_let_through_and_holds_no_undo() {
    let always = json!({"kind": "deny", "schedule": "0 * * * *", "duration": "2h", "timeZone": "Europe/Berlin"});
    let spec = json!({"windows": [always], "stages": [{"name": "all"}]});
    let app = Staged::new("frozen", &[config_map("one", "1")], spec);
    let values = || app.field("ConfigMap", "one", "/data/key");
    let release = [config_map("one", "2")];
    let denial = r#"the window "0 * * * *" denies releases for now"#;
    app.feed("diff --wait --until-approval", &release)
        .exits(1)
        .says(denial);
    app.feed("apply --wait --until-approval", &release)
        .ok()
        .says("not waiting any longer");
    app.expect("WaitingForWindow", 2);
    app.run("status").output().says(denial);
    let explain = format!("explain configmap one -n {}", app.namespace);
    let explained = app.fleet.kubefedctl(&explain).output();
    explained.says("holds a newer one until a window opens");
    app.rollout("approve").fails().says("--now");
    assert_eq!(values(), ["1", "1"]);

    app.rollout("approve --now").ok();
    app.expect("Complete", 2);
    app.rollout("undo").ok();
    assert_eq!(values(), ["1", "1"]);
    app.feed("apply --wait --timeout 3s", &[config_map("one", "3")])
        .fails();
    app.expect("WaitingForWindow", 3);
}

#[test]
fn until_approval_waits_for_the_canary_and_prunes_only_what_has_passed() {
    let first = [deployment("web", "web:1", 1), deployment("old", "web:1", 1)];
    let app = Staged::new("until", &first, json!({}));
    let release = [deployment("web", "web:2", 1)];
    let apply = || {
        let words = "apply --prune --wait --until-approval -o json";
        let report = app.feed(words, &release).ok().json();
        format!(
            "{} {} {}",
            results(&report),
            report["ready"],
            report["held"]
        )
    };
    assert_eq!(apply(), "old=kept web=configured false true");
    assert_eq!(app.images(), ["web:2", "web:1"]);
    app.approve(2);

    // The prune is a revision too.
    assert_eq!(apply(), "old=pruned web=unchanged false true");
    assert!(app.api("b", "Deployment").get("old").is_some());
    app.approve(3);
    app.api("host", "FederatedDeployment").wait_gone("old");
    assert_eq!(apply(), "web=unchanged true null");
}

#[test]
fn a_gate_that_makes_no_sense_is_refused() {
    let app = App::new(shared_with_nodes(), "senseless");
    let window = json!({"kind": "deny", "schedule": "0 16 * * 5", "duration": "64h", "timeZone": "Europe/Bonn"});
    let input = [
        config_map("one", "1"),
        policy("senseless", json!({"windows": [window]})),
    ];
    app.feed("apply", &input).fails().says("unknown time zone");
    app.feed("diff", &input).exits(2).says("unknown time zone");
    assert!(app.api("host", "FederatedConfigMap").names().is_empty());

    let host = app.fleet.host();
    let namespace = host.namespace("senseless");
    for (check, fault) in [
        (json!({}), "set exactly one"),
        (
            json!({"prometheus": {"provider": "p", "query": "up"}}),
            "set min, max or both",
        ),
        (
            json!({"prometheus": {"provider": "p", "query": "up", "min": 1, "max": 0.5}}),
            "min must not be above max",
        ),
    ] {
        let check = with(check, json!({"name": "errors"}));
        let stages = json!({"stages": [{"name": "all", "checks": [check]}]});
        let refused = host.try_create(&namespace, &policy("senseless", stages));
        let refusal = format!("{:?}", refused.unwrap_err());
        assert!(refusal.contains(fault), "{refusal}");
    }
}
