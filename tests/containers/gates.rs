//! Releases under the checks of a real Prometheus, which scrapes the Pods of every member.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Command,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use kubefedctl::sandbox::Process;
use serde_json::{Value, json};

use crate::{
    lab::{BUSYBOX, lab},
    node::GATEWAY,
    support::{Receiver, eventually, eventually_eq, wait::show_on_failure},
    web::endpoints,
};

const MEMBERS: [&str; 3] = ["a", "b", "c"];
/// Beside Prometheus' settings.
const TARGETS: &str = "targets.json";

/// `/cgi-bin/work` fails one in `$FAILS_EVERY` requests, and `/cgi-bin/metrics` counts both kinds.
const SERVER: &str = r#"
mkdir -p /www/cgi-bin; cd /www; echo 0 0 >/counts
cat >cgi-bin/work <<END
#!/bin/sh
read all failed </counts
all=\$((all + 1)) status='200 OK'
[ \$((all % $FAILS_EVERY)) -ne 0 ] || failed=\$((failed + 1)) status='500 Internal Server Error'
echo \$all \$failed >/counts.new; mv /counts.new /counts
printf 'Status: %s\r\n\r\n' "\$status"
END
cat >cgi-bin/metrics <<END
#!/bin/sh
read all failed </counts
printf 'Content-Type: text/plain\r\n\r\nrequests_total{version="$VERSION"} %s\nerrors_total{version="$VERSION"} %s\n' \$all \$failed
END
chmod +x cgi-bin/*
exec httpd -f -h /www
"#;

fn web(version: &str, fails_every: u32) -> Value {
    let script = SERVER
        .replace("$VERSION", version)
        .replace("$FAILS_EVERY", &fails_every.to_string());
    let container = json!({
        "name": "web",
        "image": BUSYBOX,
        "command": ["sh", "-ec", script],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1},
    });
    let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
    let labels = json!({"app": "web"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

/// It scrapes what [`list_targets`] names. Debian's build cannot ask an API server for the Pods.
fn start_prometheus() -> (Process, SocketAddr) {
    let lab = lab();
    let job = json!({"job_name": "web", "metrics_path": "/cgi-bin/metrics", "file_sd_configs": [{"files": [TARGETS]}]});
    let settings = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    let address = TcpListener::bind((GATEWAY, 0))
        .unwrap()
        .local_addr()
        .unwrap();
    let mut command = Command::new("prometheus");
    command
        .arg("--config.file")
        .arg(lab.file("prometheus.yaml", settings.to_string()))
        .arg("--storage.tsdb.path=prometheus-data")
        .arg(format!("--web.listen-address={address}"));
    let process = lab
        .sandbox
        .keeper
        .spawn("prometheus", &mut command)
        .unwrap();
    show_on_failure(process.log_path());
    (process, address)
}

/// Tells Prometheus of the ready Pods, and of the member that each is in.
fn list_targets(namespace: &str) {
    let group = |member| json!({"labels": {"cluster": member}, "targets": endpoints(lab().cluster(member), namespace)});
    let draft = lab().file("targets.new", json!(MEMBERS.map(group)).to_string());
    fs::rename(&draft, draft.with_file_name(TARGETS)).unwrap();
}

fn send_a_request(pod: SocketAddr) -> std::io::Result<()> {
    let patience = Duration::from_secs(1);
    let mut stream = TcpStream::connect_timeout(&pod, patience)?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(b"GET /cgi-bin/work HTTP/1.0\r\n\r\n")?;
    stream.read_to_end(&mut Vec::new()).map(drop)
}

/// Keeps the targets up to date, and sends requests to the canary's Pods, while the work is done.
fn under_requests(namespace: &str, work: impl FnOnce()) {
    thread::scope(|scope| {
        let (_working, until_done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let pause = Duration::from_millis(500);
            while until_done.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                list_targets(namespace);
                for pod in endpoints(lab().cluster("a"), namespace) {
                    // A Pod may be on its way out.
                    let _ = (0..10).try_for_each(|_| send_a_request(pod));
                }
            }
        });
        work();
    });
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_release_that_is_ready_and_fails_a_tenth_of_its_requests_never_leaves_the_canary() {
    let lab = lab();
    let ns = lab.namespace("gates");
    let (_prometheus, address) = start_prometheus();
    let receiver = Receiver::start(GATEWAY, |_| Some(String::new()));
    let metrics = json!({"type": "Prometheus", "url": format!("http://{address}")});
    let metrics = lab.provider(&ns, "metrics", metrics);
    let chat = json!({"type": "Slack", "url": receiver.url, "timeout": "60s"});
    let chat = lab.provider(&ns, "chat", chat);

    let check = |name: &str, query: &str| json!({"name": name, "intervalSeconds": 1, "prometheus": {"provider": metrics, "query": query, "max": 0.01}});
    // There is no data until the release itself has had twenty requests.
    let errors = |version: &str| {
        let own = format!(r#"{{cluster="${{kubefed.member}}",version="{version}"}}"#);
        check(
            "errors",
            &format!("sum(errors_total{own}) / sum(requests_total{own} >= 20)"),
        )
    };
    let stages = |checks: &[Value]| json!([{"name": "canary", "clusters": [{"name": "a"}], "soakSeconds": 2, "checks": checks}]);
    let policy = |checks: &[Value]| {
        let spec = json!({"app": "shop", "stages": stages(checks), "onFailure": "Rollback", "notify": [{"provider": chat}]});
        json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "shop"}, "spec": spec})
    };
    let apply = |manifests: &[Value]| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
        lab.kubefedctl(&format!("apply -f - --app shop -n {ns} --wait"))
            .stdin(list.to_string())
    };
    let status = || {
        let command = format!("rollout status shop -n {ns} --watch=false");
        lab.kubefedctl(&command).output().stdout
    };
    let revisions =
        || MEMBERS.map(|member| lab.cluster(member).api("ReplicaSet", &ns).list().len());
    let told = || {
        let text = |body: &Value| body["text"].as_str().unwrap().to_owned();
        let mut texts = Vec::from_iter(receiver.taken().iter().map(text));
        // Another test replaces the leader, and the new one may repeat a message.
        texts.dedup();
        texts
    };
    let scripts = || {
        MEMBERS.map(|member| {
            let copies = lab.cluster(member).api("Deployment", &ns);
            copies.field("web", "/spec/template/spec/containers/0/command/2")
        })
    };
    apply(&[web("1", u32::MAX)]).ok();
    let first = scripts();

    under_requests(&ns, || {
        apply(&[web("2", 10), policy(&[errors("2")])])
            .fails()
            .says("a: check errors failed");
        eventually("a message", || !told().is_empty());
        println!("{}\n{:?}", status(), told());
        assert_eq!(scripts(), first);
        assert_eq!(revisions(), [2, 1, 1]);

        // The real answers that prove nothing.
        let unproven = [
            check("nan", "0/0"),
            check("absent", "absent_total"),
            check("typo", "sum("),
        ];
        let waiting = apply(&[web("3", u32::MAX), policy(&unproven)]).spawn();
        let causes = ["NaN", "no data", "it refused the query"];
        eventually("each check's cause", || {
            let shown = status();
            let has_all = causes.iter().all(|cause| shown.contains(cause));
            has_all.then_some(()).ok_or(shown)
        });
        assert_eq!(revisions(), [3, 1, 1]);
        drop(waiting);
        apply(&[web("3", u32::MAX), policy(&[errors("3")])]).ok();
    });
    assert_eq!(revisions(), [3, 2, 2]);

    eventually_eq("the count of messages", 2, || told().len());
    let told = told();
    let headline = format!("RolloutPolicy {ns}/shop, revision");
    let cause = told[0].strip_prefix(&format!(
        "{headline} 2: RolledBack: a: check errors failed: "
    ));
    let value = cause.and_then(|cause| cause.split(' ').next()?.parse::<f64>().ok());
    assert!(
        value.is_some_and(|value| (0.06..=0.1).contains(&value)),
        "{told:?}"
    );
    assert_eq!(told[1], format!("{headline} 3: Complete"));
    lab.kubefedctl(&format!("delete --app shop -n {ns} --yes"))
        .ok();
}
