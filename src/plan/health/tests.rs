use serde_json::{Value, json};

use super::*;
use crate::api::{
    Resource, kinds,
    type_config::{FederatedType, HealthRules},
};

const WIDGET: Resource = Resource::namespaced("example.com", "v1", "Widget", "widgets");

fn health_by(rules: HealthRules, kind: &Resource, spec: Value, status: Value) -> Health {
    let kind = FederatedType {
        health: rules,
        ..FederatedType::wrapping(kind, "types.kubefed.io", "v1beta1")
    };
    let copy = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
    Judge::new(&kind).health(&serde_json::from_str(&copy.to_string()).unwrap())
}

fn said(state: State) -> String {
    match state {
        State::Ready => "ready".to_owned(),
        State::Progressing(cause) => cause,
        State::Failed(cause) => format!("FAILED {cause}"),
    }
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[track_caller]
fn check(kind: &Resource, rows: &[[&str; 3]]) {
    for [spec, status, expected] in rows {
        let health = health_by(HealthRules::default(), kind, yaml(spec), yaml(status));
        assert_eq!(said(health.given(None)), *expected, "{spec} {status}");
    }
}

#[test]
fn a_workload_is_ready_once_its_rollout_has_ended() {
    let refused = "{observedGeneration: 2, replicas: 2, readyReplicas: 2, availableReplicas: 2,
        conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: no account}]}";
    let expired =
        "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]";
    check(
        &kinds::DEPLOYMENT,
        &[
            ["{replicas: 2}", "{}", "0 of 2 replicas are ready"],
            ["{replicas: 0}", "{}", live_copy::UNSEEN],
            [
                "{replicas: 2}",
                refused,
                "0 of 2 replicas are updated: FailedCreate: no account",
            ],
            [
                "{replicas: 1}",
                &format!("{{observedGeneration: 2, {expired}}}"),
                "FAILED ProgressDeadlineExceeded",
            ],
            [
                "{replicas: 0}",
                &format!("{{observedGeneration: 1, {expired}}}"),
                live_copy::UNSEEN,
            ],
        ],
    );
    let third = "{observedGeneration: 2, readyReplicas: 3, updatedReplicas: 1, currentRevision: a, updateRevision: b}";
    check(
        &kinds::STATEFUL_SET,
        &[
            [
                "{replicas: 3, updateStrategy: {rollingUpdate: {}}}",
                third,
                "1 of 3 replicas are updated",
            ],
            [
                "{replicas: 3, updateStrategy: {type: RollingUpdate}}",
                third,
                "1 of 3 replicas are updated",
            ],
            [
                "{replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}",
                third,
                "ready",
            ],
            [
                "{replicas: 3, updateStrategy: {type: OnDelete}}",
                third,
                "ready",
            ],
        ],
    );
    check(
        &kinds::REPLICATION_CONTROLLER,
        &[[
            "{replicas: 1}",
            "{observedGeneration: 2}",
            "0 of 1 replicas are ready",
        ]],
    );
    check(
        &kinds::JOB,
        &[
            ["{suspend: true}", "{}", "the Job is suspended"],
            [
                "{}",
                "{conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]}",
                "FAILED the Job failed: DeadlineExceeded",
            ],
        ],
    );
}

#[test]
fn other_kinds_follow_the_conventions() {
    check(&kinds::CONFIG_MAP, &[["null", "null", "ready"]]);
    check(
        &kinds::POD,
        &[
            ["{}", "{phase: Pending}", "it is not ready"],
            [
                "{}",
                "{phase: Running, conditions: [{type: Ready, status: 'True'}]}",
                "ready",
            ],
            [
                "{}",
                "{phase: Succeeded, conditions: [{type: Ready, status: 'False'}]}",
                "ready",
            ],
            [
                "{}",
                "{phase: Failed, reason: Evicted}",
                "FAILED Failed: Evicted",
            ],
        ],
    );
    check(&kinds::CRD, &[["{}", "{}", "the type is not served yet"]]);
    check(
        &WIDGET,
        &[
            ["{replicas: 2}", "{}", "ready"],
            ["{replicas: many}", "fine", "ready"],
            [
                "{replicas: 2}",
                "{readyReplicas: 1, phase: {}, observedGeneration: abc}",
                "1 of 2 replicas are ready",
            ],
            [
                "{}",
                "{replicas: [], conditions: [{type: Ready, status: Unknown, reason: 7}]}",
                "Ready is Unknown: no reason given",
            ],
            [
                "{}",
                "{conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}",
                live_copy::UNSEEN,
            ],
            [
                "{}",
                "{conditions: [{type: Reconciling, status: 'True', reason: Busy}]}",
                "Reconciling is True: Busy",
            ],
            [
                "{}",
                "{conditions: [{type: Stalled, status: 'True', message: Bad.}]}",
                "FAILED Stalled is True: Bad",
            ],
        ],
    );
}

#[test]
fn a_types_own_rules_come_first() {
    let judge = |ready: &str, failed: &str, status: &str| {
        let rules = HealthRules {
            ready: ready.into(),
            failed: failed.into(),
        };
        said(health_by(rules, &WIDGET, json!({"size": 2}), yaml(status)).given(None))
    };
    let ready = "status.up + 1 > self.spec.size";
    let failed = "status.phase == 'Failed'";
    for (status, expected) in [
        (
            "{up: 2, conditions: [{type: Ready, status: 'False'}]}",
            "ready",
        ),
        (
            "{up: 1, phase: Starting}",
            "spec.health.ready does not hold: Starting",
        ),
        (
            "null",
            "spec.health.ready needs the field \"up\", which the copy lacks",
        ),
        (
            "{up: 2, phase: Failed, message: no disk}",
            "FAILED spec.health.failed holds: Failed: no disk",
        ),
        ("{phase: Failed, observedGeneration: 1}", live_copy::UNSEEN),
    ] {
        assert_eq!(judge(ready, failed, status), expected);
    }
    assert_eq!(judge("", failed, "{phase: Up}"), "ready");
    assert_eq!(
        judge("status.all.exists(it, it.up)", "", "{all: [{up: true}]}"),
        "ready"
    );
    assert!(
        judge("true", "status.(", "{}")
            .starts_with("spec.health.failed of its FederatedTypeConfig is wrong")
    );
}

#[test]
fn a_bad_rule_is_refused_with_the_cause() {
    assert_eq!(
        check_rule("has(status.phase) && status.phase in ['Up']"),
        Ok(())
    );
    for (rule, cause) in [
        ("status.phase = 'Up'".to_owned(), "not CEL at column"),
        ("stats.phase == 'Up'".to_owned(), "\"stats\" is unknown"),
        ("'Up'".to_owned(), "not true or false"),
        ("x".repeat(2000), "longer than 1024"),
        ("(".repeat(500) + "true" + &")".repeat(500), "not CEL"),
        ("1+".repeat(500) + "1", ""),
        ("!".repeat(999) + "x", ""),
        ("x".to_owned() + &".y".repeat(500), ""),
    ] {
        // Rules are read on the main thread, which has this much stack.
        let thread = std::thread::Builder::new().stack_size(8 << 20);
        let checked = thread.spawn(move || check_rule(&rule)).unwrap();
        let error = checked.join().unwrap().unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

fn finding(lead: &Lead, pods: &[&str], events: &[&str]) -> Finding {
    let mut clues = Clues::default();
    for (index, status) in pods.iter().enumerate() {
        let metadata = json!({"name": format!("p{index}"), "creationTimestamp": format!("2020-01-01T00:00:1{index}Z")});
        clues.add_pod(
            serde_json::from_value(json!({"metadata": metadata, "status": yaml(status)})).unwrap(),
        );
    }
    if clues.ask_events_of("uid").is_some() {
        for event in events {
            clues.add_event(serde_json::from_value(yaml(event)).unwrap());
        }
    }
    clues.finding(lead)
}

#[test]
fn the_cause_is_in_the_words_of_the_pod_that_tells_most() {
    let lead = Lead::Pods {
        selector: "app=web".into(),
    };
    let cause = |words: &str| Finding::Cause(words.into());
    let ready = "{conditions: [{type: Ready, status: 'True'}]}";
    let starting = "{phase: Pending}";
    let crashing =
        "{initContainerStatuses: [{name: db, state: {waiting: {reason: CrashLoopBackOff}},
        lastState: {terminated: {exitCode: 3, reason: Error, message: password=hunter2}}}]}";
    let refusal = "{reason: FailedCreate, message: quota, lastTimestamp: '2020-01-01T00:00:10Z'}";
    let mount = "{reason: FailedMount, message: no Secret}";
    let probe = "{reason: Unhealthy, message: hunter2}";
    assert_eq!(
        finding(&lead, &[ready, crashing, starting], &[mount]),
        cause("Pod p1: container db: CrashLoopBackOff: it exited with code 3 (Error)")
    );
    assert_eq!(
        finding(&lead, &[starting], &[mount]),
        cause("Pod p0: FailedMount: no Secret")
    );
    assert_eq!(
        finding(&lead, &[starting], &[probe]),
        cause("Pod p0: it is Pending")
    );
    assert_eq!(
        finding(&lead, &[ready], &[refusal]),
        cause("FailedCreate: quota")
    );
    assert_eq!(
        finding(&lead, &[ready, ready], &[refusal]),
        Finding::Nothing
    );
}

#[test]
fn a_claim_waits_for_its_pod_only_until_one_needs_it() {
    let waiting = ["{reason: WaitForFirstConsumer}"];
    let claim = |class: Option<&str>| Lead::Claim {
        class: class.map(Into::into),
    };
    assert_eq!(
        finding(&claim(Some("fast")), &[], &waiting),
        Finding::WaitsForItsPod
    );
    assert_eq!(finding(&claim(None), &[], &waiting), Finding::Nothing);
}
