//! Releases to three members under a steady stream of requests.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    lab::{BUSYBOX, lab},
    support::{Run, eventually_eq},
    web::{endpoints, page, pages},
};

const MEMBERS: [&str; 3] = ["a", "b", "c"];

fn web(image: &str, page: &str, replicas: usize) -> Value {
    let container = json!({
        "name": "web",
        "image": image,
        "command": ["sh", "-c", format!("echo {page} > /index.html; exec httpd -f -h /")],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1},
    });
    // httpd ignores SIGTERM, so it serves those who still know its address for this long.
    let pod = json!({"terminationGracePeriodSeconds": 5, "containers": [container]});
    let labels = json!({"app": "web"});
    let strategy = json!({"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}});
    let spec = json!({"replicas": replicas, "strategy": strategy, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

fn policy(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": kind, "metadata": {"name": "shop"}, "spec": spec})
}

/// Asks a Pod of each member, over and over, while the work is done. Returns the failures and the count of requests.
fn under_requests(namespace: &str, work: impl FnOnce()) -> (Vec<String>, usize) {
    let (is_done, answers) = (AtomicBool::new(false), Mutex::new(Vec::new()));
    let ask = |member: &str| {
        let address = fastrand::choice(endpoints(lab().cluster(member), namespace))
            .ok_or("no Pod is ready".to_owned())?;
        page(address).map_err(|error| error.to_string())
    };
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                answers.lock().unwrap().extend(
                    MEMBERS.map(|member| ask(member).map_err(|error| format!("{member}: {error}"))),
                );
                thread::sleep(Duration::from_millis(200));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, SeqCst);
        outcome
    });
    outcome.unwrap();
    let answers = answers.into_inner().unwrap();
    (
        answers.iter().filter_map(|it| it.clone().err()).collect(),
        answers.len(),
    )
}

/// `shares` are the replicas that each member should run.
fn a_bad_release_and_then_a_good_one(
    replicas: usize,
    shares: [usize; 3],
    placement: Option<Value>,
) {
    let (lab, ns) = (lab(), lab().namespace("rollout"));
    let apply = |manifests: &[Value]| -> Run {
        let stream: String = manifests
            .iter()
            .chain(&placement)
            .map(|it| format!("---\n{it}\n"))
            .collect();
        lab.kubefedctl(&format!("apply -f - --app shop -n {ns} --wait"))
            .stdin(stream)
    };
    let rollout = |words: &str| lab.kubefedctl(&format!("rollout {words} shop -n {ns}"));
    let expect = |served: [&str; 3]| {
        let expected = [0, 1, 2].map(|index| vec![served[index].to_owned(); shares[index]]);
        eventually_eq("the pages", expected, || {
            MEMBERS.map(|member| pages(lab.cluster(member), &ns))
        });
    };
    let images = || {
        MEMBERS.map(|member| {
            lab.cluster(member)
                .api("Deployment", &ns)
                .field("web", "/spec/template/spec/containers/0/image")
        })
    };
    let stages = json!([{"name": "canary", "clusters": [{"name": "a"}], "soakSeconds": 3}, {"name": "rest", "approval": true, "maxConcurrent": 1}]);
    let staged = |deadline: u32| {
        policy(
            "RolloutPolicy",
            json!({"app": "shop", "stages": stages, "onFailure": "Rollback", "progressDeadlineSeconds": deadline}),
        )
    };
    apply(&[web(BUSYBOX, "one", replicas)]).ok();

    let (failures, requests) = under_requests(&ns, || {
        // The registry is a closed port of the node itself.
        let bad = [web("127.0.0.1:1/absent:1", "bad", replicas), staged(20)];
        apply(&bad)
            .fails()
            .says("has gone back to revision 1: a: not ready within 20s")
            .says("ImagePull");
        eventually_eq("the images", [BUSYBOX; 3], images);
        for member in ["b", "c"] {
            assert_eq!(
                lab.cluster(member).api("ReplicaSet", &ns).list().len(),
                1,
                "the bad image reached {member}"
            );
        }
        expect(["one"; 3]);

        let mut good = apply(&[web(BUSYBOX, "two", replicas), staged(120)]).spawn();
        good.wait_for("stage rest waits");
        expect(["two", "one", "one"]);
        rollout("approve").ok();
        rollout("status").ok();
        assert_eq!(good.wait().code, 0);
        expect(["two"; 3]);
    });
    assert!(
        failures.is_empty() && requests > 50,
        "{failures:?} of {requests} requests"
    );
    lab.kubefedctl(&format!("delete --app shop -n {ns} --yes"))
        .ok();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn with_a_whole_copy_in_each_member() {
    a_bad_release_and_then_a_good_one(1, [1, 1, 1], None);
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn with_nine_replicas_divided() {
    let weights = json!({"a": {"weight": 4}, "b": {"weight": 3}, "c": {"weight": 2}});
    let spec = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}], "distribution": {"strategy": "WeightedDistribution", "clusters": weights}});
    a_bad_release_and_then_a_good_one(9, [4, 3, 2], Some(policy("PropagatedPolicy", spec)));
}
