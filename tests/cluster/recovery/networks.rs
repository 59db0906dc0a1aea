//! Proxies, load balancers, and servers that are busy or whose clocks are off.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Router, http::StatusCode, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::relay::{Fault, Greeting, Relay, serve_http, tls};
use crate::{
    applications::{App, config_map, deployment},
    command_line::front::Front,
    support::{
        Controller, Federation, Fleet, SYSTEM, eventually, eventually_eq, kubefedctl, shared,
    },
};

#[test]
fn edits_arrive_through_load_balancers_that_close_or_drop_connections() {
    let mut fed = Federation::of(&["a"]).patient().start();
    let [host, member] =
        ["host", "a"].map(|name| Relay::new(&fed.server(name).url(), Greeting::None, None));
    fed.kubefedctl(&format!("join a --api-endpoint https://{}", member.address))
        .ok();
    fed.controller.stop();
    fed.controller = Controller::start(&fed, &format!("--master https://{} -v 9", host.address));
    let app = App::new(&fed, "relayed");
    let edit = |value: &str| {
        app.apply("", &[config_map("web", value)]);
        eventually_eq("the copy", json!(value), || {
            app.api("a", "ConfigMap").field("web", "/data/key")
        });
    };
    let lists = || {
        fed.controller
            .log()
            .lines()
            .filter(|it| it.contains("configmaps?limit"))
            .count()
    };
    edit("1");
    let opened = Instant::now();
    eventually("the watches to be established", || {
        opened.elapsed() > Duration::from_secs(3)
    });
    let before = lists();
    assert!(before > 0);

    host.cause(Fault::Close);
    member.cause(Fault::Close);
    edit("2");
    // A watch that was renewed just then counts as never open, and lists. The others must resume.
    assert!(lists() <= before + 1, "closed watches were listed again");

    host.cause(Fault::Drop);
    member.cause(Fault::Drop);
    edit("3");
    assert_eq!(fed.controller.exit_code(), None);
}

#[test]
fn the_controller_alone_goes_through_its_proxy_of_any_kind() {
    let fed = Federation::of(&["a"]).patient().start();
    let (app, server) = (App::new(&fed, "proxied"), fed.server("a").url());
    for (scheme, greeting, tls) in [
        ("socks5", Greeting::Socks5, None),
        ("https", Greeting::Connect, Some(tls(&fed))),
    ] {
        let proxy = Relay::new(&server, greeting, tls);
        fed.kubefedctl(&format!(
            "join a --controller-proxy {scheme}://{}",
            proxy.address
        ))
        .ok();
        eventually("the controller to use it", || proxy.connections() > 0);
        app.apply("--wait", &[config_map("web", scheme)]);
    }
    // Both have gone by now.
    fed.kubefedctl(&format!("get configmap web -n {}", app.namespace))
        .ok();
    fed.kubefedctl("join a --controller-proxy=").ok();
    app.apply("--wait", &[config_map("web", "direct")]);
}

#[test]
fn an_endpoint_behind_a_front_gets_the_members_own_authority() {
    let fleet = Fleet::new(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    fleet
        .cluster("a")
        .api("ConfigMap", "kube-system")
        .wait_for("kube-root-ca.crt");
    let (front, server) = (Front::new(&fleet, "127.0.0.1"), fleet.server("a"));
    fleet
        .kubefedctl(&format!("join a --api-endpoint {}", server.url()))
        .env("KUBECONFIG", front.kubeconfig(&fleet))
        .ok();
    assert_eq!(
        fleet
            .host()
            .api("KubeFedCluster", SYSTEM)
            .field("a", "/spec/caBundle"),
        server.authority_data()
    );
    fleet.kubefedctl("get namespace default").ok();
}

#[test]
fn a_scheduler_is_asked_over_https_with_its_own_authority() {
    let (fed, app) = (shared(), App::new(shared(), "secure"));
    let answer = || async { json!({"clusters": [{"name": "c", "replicas": 3}]}).to_string() };
    let relay = Relay::new(
        &serve_http(Router::new().route("/", post(answer))),
        Greeting::None,
        Some(tls(fed)),
    );
    let spec = json!({"url": format!("https://{}/", relay.address), "timeout": "60s"});
    fed.host().create(SYSTEM, &json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "Scheduler", "metadata": {"name": app.namespace}, "spec": spec}));
    let spec = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}], "distribution": {"scheduler": app.namespace}});
    let policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "PropagatedPolicy", "metadata": {"name": "web"}, "spec": spec});
    app.apply("", &[policy, deployment("web", "web:1", 3)]);
    app.api("host", "FederatedDeployment")
        .wait_until("web", "distrust it", |it| {
            it["status"]["scheduling"]["reason"] == "SchedulerFailed"
        });

    let authority = BASE64_STANDARD.encode(std::fs::read(fed.folder().join("ca.crt")).unwrap());
    fed.host()
        .api("Scheduler", SYSTEM)
        .merge(&app.namespace, json!({"spec": {"caBundle": authority}}));
    assert_eq!(
        app.api("c", "Deployment").wait_for("web")["spec"]["replicas"],
        3
    );
}

/// A kubeconfig in a home of its own, for a server that is no cluster.
fn against(address: &str, words: &str) -> crate::support::Run {
    let config = json!({"current-context": "it", "contexts": [{"name": "it", "context": {"cluster": "it"}}], "clusters": [{"name": "it", "cluster": {"server": format!("http://{address}")}}]});
    kubefedctl(&format!("{words} --kubeconfig /dev/stdin")).stdin(config.to_string())
}

#[test]
fn a_busy_server_is_left_alone_for_as_long_as_it_asks() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let answer = move || async move {
        let mut times = noted.lock().unwrap();
        times.push(Instant::now());
        (
            if times.len() == 1 {
                StatusCode::TOO_MANY_REQUESTS
            } else {
                StatusCode::NOT_FOUND
            },
            [("retry-after", "2")],
        )
    };
    against(&serve_http(Router::new().fallback(answer)), "get pods")
        .fails()
        .says("has no control plane");
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

#[test]
fn times_are_the_hosts_whatever_this_machines_clock_says() {
    let fed = shared();
    let front = Front::new(fed, "127.0.0.1");
    front.set_date("Tue, 01 Jan 2030 10:00:00 GMT");
    let app = App::new(fed, "clock");
    app.apply("", &[config_map("web", "1")]);
    let report = app
        .run("audit -o json")
        .env("KUBECONFIG", front.kubeconfig(fed))
        .output()
        .json();
    assert!(
        report["generatedAt"]
            .as_str()
            .unwrap()
            .starts_with("2030-01-01T10:00")
    );
}

#[test]
fn a_low_limit_on_open_files_is_raised() {
    let fed = shared();
    let script = format!(
        "ulimit -Sn 24; exec {} audit -n default -o json",
        env!("CARGO_BIN_EXE_kubefedctl")
    );
    let output = std::process::Command::new("sh")
        .args(["-c", &script])
        .env("KUBECONFIG", fed.kubeconfig())
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["gaps"], json!([]));
}
