//! `audit` on real members, with the controller stopped so that what is planted stays.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Federation, SYSTEM, eventually, shared};

const FORMATS: [&str; 5] = ["table", "json", "csv", "markdown", "html"];
const HOSTILE: &str = "=1+1 <script>alert(1)</script> | [link](x) \u{1b}[2J\u{9b}0m";
const SECRET_VALUES: [&str; 4] = [
    "first-password",
    "second-password",
    "unchanged-login",
    "planted-value",
];

/// The server normalises the quantities, defaults a great deal, and drops `unheardOf`.
const DEPLOYMENT: &str = "{spec: {replicas: 2, unheardOf: true, selector: {matchLabels: {app: web}}, template: {
    metadata: {labels: {app: web}},
    spec: {containers: [{name: web, image: 'web:1', resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]}}}}";

/// The controller only sets the scene here, so a slow machine must not end it.
fn federation(members: &[&str]) -> Federation {
    let patient = json!({
        "clusterHealthCheck": {"period": "2s", "timeout": "30s", "failureThreshold": 5},
        "leaderElect": {"leaseDuration": "120s", "renewDeadline": "100s", "retryPeriod": "5s"},
    });
    Federation::of(members).config(patient).start()
}

/// Federates a template, and waits for its copies.
fn place(
    fed: &Federation,
    namespace: &str,
    kind: &str,
    name: &str,
    members: &[&str],
    template: &str,
) {
    let clusters: Vec<_> = members.iter().map(|name| json!({"name": name})).collect();
    let object = format!(
        "{{apiVersion: types.kubefed.io/v1beta1, kind: Federated{kind}, metadata: {{name: {name}}},
          spec: {{placement: {{clusters: {}}}, template: {template}}}}}",
        json!(clusters)
    );
    fed.host().apply(namespace, object);
    members
        .iter()
        .for_each(|member| drop(fed.cluster(member).api(kind, namespace).wait_for(name)));
}

fn audit(fed: &Federation, flags: &str, code: i32) -> Value {
    fed.kubefedctl(&format!("audit -o json {flags}"))
        .exits(code)
        .json()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The texts at these pointers, with a space between them.
fn line(value: &Value, pointers: &[&str]) -> String {
    pointers
        .iter()
        .filter_map(|pointer| value.pointer(pointer)?.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

/// `NAME MEMBER STATE` for each copy that is not in sync.
fn alarms(report: &Value) -> Vec<String> {
    let mut alarms = Vec::new();
    for object in items(&report["objects"]) {
        for (member, copy) in object["copies"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, copy)| copy["state"] != "inSync")
        {
            alarms.push(format!(
                "{} {member} {}",
                line(object, &["/name"]),
                line(copy, &["/state"])
            ));
        }
    }
    alarms.sort();
    alarms
}

fn object<'a>(report: &'a Value, name: &str) -> &'a Value {
    items(&report["objects"])
        .find(|object| object["name"] == name)
        .unwrap()
}

/// The path, the wanted value, the found value and the manager of each drifted field.
fn drift(report: &Value, name: &str, member: &str) -> Value {
    let fields = items(&object(report, name)["copies"][member]["drift"]);
    fields
        .map(|field| {
            json!([
                field["path"],
                field["wanted"],
                field["found"],
                field["manager"]
            ])
        })
        .collect()
}

#[test]
fn exactly_what_was_planted_is_reported() {
    let fed = federation(&["a", "b"]);
    let ns = fed.namespace("shop");
    let both = ["a", "b"];
    for name in [
        "edited",
        "deleted",
        "disowned",
        "labelled",
        "untouched",
        "moved",
        "kept",
    ] {
        place(&fed, &ns, "ConfigMap", name, &both, "{data: {mode: live}}");
    }
    for name in ["web", "injected"] {
        place(&fed, &ns, "Deployment", name, &both, DEPLOYMENT);
    }
    place(
        &fed,
        &ns,
        "Secret",
        "login",
        &both,
        "{stringData: {password: first-password, user: unchanged-login}}",
    );
    place(&fed, &ns, "ConfigMap", "namesake", &["a"], "{}");
    fed.host()
        .api("Namespace", "")
        .merge(&ns, json!({"metadata": {"labels": {"team": "retail"}}}));
    fed.host()
        .api("FederatedDeployment", &ns)
        .merge("web", json!({"metadata": {"labels": {"team": "web"}}}));
    fed.controller.stop();

    let clean = audit(&fed, "--owner-label team", 0);
    assert_eq!(
        (alarms(&clean), &clean["summary"]["inSync"]),
        (vec![], &json!(23))
    );
    assert_eq!(
        clean["unmanaged"],
        json!([]),
        "what a cluster makes for itself is no finding"
    );

    plant(&fed, &ns);
    let writes = || {
        ["configmaps", "deployments", "secrets"].map(|resource| fed.cluster("a").writes(resource))
    };
    let writes_before = writes();
    let since = format!(
        "--owner-label team --since {}",
        fed.file("clean.json", clean.to_string()).display()
    );
    let report = audit(&fed, &since, 1);
    assert_eq!(writes(), writes_before);
    assert_eq!(
        alarms(&report),
        [
            "deleted b missing",
            "disowned a conflicting",
            "edited a drifted",
            "injected b drifted",
            "kept b kept",
            "leftover b stray",
            "login a drifted",
            "moved b stray",
            "web a drifted",
        ]
    );
    assert_eq!(
        drift(&report, "edited", "a"),
        json!([
            ["/data/extra", null, HOSTILE, "kubectl-edit"],
            ["/data/mode", "live", "debug", "kubectl-edit"]
        ])
    );
    assert_eq!(
        drift(&report, "web", "a"),
        json!([["/spec/replicas", 2, 5, "kubectl-edit"]])
    );
    let changed_at = line(object(&report, "web"), &["/copies/a/drift/0/time"]);
    assert!(
        changed_at.parse::<jiff::Timestamp>().is_ok(),
        "{changed_at:?}"
    );
    assert_eq!(
        drift(&report, "injected", "b"),
        json!([[
            "/spec/template/metadata/annotations/mesh",
            null,
            "on",
            "injector"
        ]])
    );
    let additions =
        items(&report["objects"]).flat_map(|object| items(&object["copies"]["b"]["additions"]));
    let additions: Vec<_> = additions
        .map(|field| line(field, &["/path", "/manager"]))
        .collect();
    assert_eq!(additions, ["/metadata/labels/backup injector"]);
    let unmanaged: Vec<_> = items(&report["unmanaged"])
        .map(|object| line(object, &["/name", "/member"]))
        .collect();
    assert_eq!(unmanaged, ["local a", "namesake b"]);
    assert_eq!(
        ["web", "edited"].map(|name| &object(&report, name)["owner"]),
        ["web", "retail"]
    );

    let changes = items(&report["since"]["changes"]).filter(|change| change["what"] == "state");
    let mut changes: Vec<_> = changes
        .map(|change| line(change, &["/object/name", "/member"]))
        .collect();
    changes.sort();
    assert_eq!(
        changes,
        alarms(&report)
            .iter()
            .map(|alarm| alarm.rsplit_once(' ').unwrap().0)
            .collect::<Vec<_>>()
    );

    let keys: Vec<_> = items(&drift(&report, "login", "a"))
        .map(|field| line(field, &["/0"]))
        .collect();
    assert_eq!(keys, ["/data/password", "/data/planted"]);
    no_format_leaks_or_acts(&fed, &since);
    what_cannot_be_read_is_unknown(&fed, &report);
}

fn plant(fed: &Federation, ns: &str) {
    let [a, b] = ["a", "b"].map(|member| fed.cluster(member).as_manager("kubectl-edit"));
    a.api("ConfigMap", ns).merge(
        "edited",
        json!({"data": {"mode": "debug", "extra": HOSTILE}}),
    );
    a.api("ConfigMap", ns).merge(
        "disowned",
        json!({"metadata": {"labels": {"kubefed.io/managed": "false"}}}),
    );
    a.api("Deployment", ns)
        .merge("web", json!({"spec": {"replicas": 5}}));
    let values = json!({"password": "second-password", "planted": "planted-value"});
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"stringData": values}).to_string()});
    a.api("Secret", ns).merge(
        "login",
        json!({"metadata": {"annotations": applied}, "stringData": values}),
    );
    for namespace in [ns, "default"] {
        a.apply(
            namespace,
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: local}}",
        );
    }
    b.apply(
        ns,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: namesake}}",
    );
    b.api("ConfigMap", ns).delete("deleted");
    b.apply(ns, "{apiVersion: v1, kind: Secret, metadata: {name: leftover, labels: {kubefed.io/managed: 'true'}}, stringData: {a: planted-value}}");

    let program = b.as_manager("injector");
    program.api("ConfigMap", ns).merge(
        "labelled",
        json!({"metadata": {"labels": {"backup": "daily"}}}),
    );
    let meshed = json!({"spec": {"template": {"metadata": {"annotations": {"mesh": "on"}}}}});
    program.api("Deployment", ns).merge("injected", meshed);

    let federated = fed.host().api("FederatedConfigMap", ns);
    federated.merge(
        "kept",
        json!({"metadata": {"annotations": {"kubefed.io/keep-when-deselected": "true"}}}),
    );
    for name in ["moved", "kept"] {
        federated.merge(
            name,
            json!({"spec": {"placement": {"clusters": [{"name": "a"}]}}}),
        );
    }
    let paused = json!({"kubefed.io/paused": "true", "kubefed.io/pause-reason": HOSTILE});
    federated.merge("edited", json!({"metadata": {"annotations": paused}}));
}

fn no_format_leaks_or_acts(fed: &Federation, flags: &str) {
    let stored = fed.host().api("Secret", SYSTEM).list();
    let tokens = stored
        .iter()
        .filter_map(|secret| secret["data"]["token"].as_str());
    let tokens: Vec<_> = tokens
        .map(|token| String::from_utf8(BASE64_STANDARD.decode(token).unwrap()).unwrap())
        .collect();
    assert_eq!(tokens.len(), 2);
    for format in FORMATS {
        let output = fed
            .kubefedctl(&format!("audit -v 9 -o {format} {flags}"))
            .exits(1);
        output.says("password").says("alert(1)");
        let all = output.stdout.clone() + &output.stderr;
        for secret in SECRET_VALUES
            .into_iter()
            .chain(tokens.iter().map(String::as_str))
        {
            assert!(
                !all.contains(secret) && !all.contains(&BASE64_STANDARD.encode(secret)),
                "{format} shows {secret}"
            );
        }
        assert!(
            !all.contains(['\u{1b}', '\u{9b}']),
            "{format} steers a terminal"
        );
        match format {
            "html" => assert!(!all.contains("<script>alert")),
            "csv" => {
                let rows: Vec<_> = csv::Reader::from_reader(output.stdout.as_bytes())
                    .records()
                    .map(Result::unwrap)
                    .collect();
                let any_starts =
                    |start: &str| rows.iter().flatten().any(|cell| cell.starts_with(start));
                assert!(any_starts("'=1+1") && !any_starts("="));
            }
            _ => {}
        }
    }
}

fn what_cannot_be_read_is_unknown(fed: &Federation, whole: &Value) {
    let copies_in = |report: &Value, member: &str| -> Vec<Value> {
        let objects =
            items(&report["objects"]).filter(|object| object["copies"][member].is_object());
        objects
            .map(|object| json!([object["name"], object["copies"][member]]))
            .collect()
    };
    let gaps = |report: &Value| {
        items(&report["gaps"])
            .map(|gap| line(gap, &["/member", "/kind"]))
            .collect::<Vec<_>>()
    };

    // With this context, everything in `b` may be read but Secrets.
    let b = fed.cluster("b");
    b.apply(
        "default",
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: auditor}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: auditor}, rules: [
  {apiGroups: [''], resources: [configmaps, namespaces, services, serviceaccounts], verbs: ['*']},
  {apiGroups: [apps, batch, networking.k8s.io, rbac.authorization.k8s.io], resources: ['*'], verbs: ['*']}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: auditor},
 roleRef: {kind: ClusterRole, name: auditor}, subjects: [{kind: ServiceAccount, name: auditor, namespace: default}]}",
    );
    let auditor = b.as_user("system:serviceaccount:default:auditor");
    eventually("the grant to take effect", || {
        auditor.get("/api/v1/configmaps")
    });
    let token = b.token_of("default", "auditor");
    let kubeconfig =
        fed.kubeconfig_with(|config| config["users"][2]["user"]["token"] = token.into());
    let report = audit(
        fed,
        &format!("--member-context b=b --kubeconfig {}", kubeconfig.display()),
        2,
    );
    assert_eq!(gaps(&report), ["b Secret"]);
    assert_eq!(
        ["login", "untouched"].map(|name| &object(&report, name)["copies"]["b"]["state"]),
        ["unknown", "inSync"]
    );

    let since = format!(
        "--since {}",
        fed.file("whole.json", whole.to_string()).display()
    );
    let start = Instant::now();
    audit(fed, &since, 1);
    // Long enough that on this machine, however busy, only the hung member comes near it.
    let timeout = 3 + (5 * start.elapsed()).as_secs();
    fed.hang("b");
    let report = audit(fed, &format!("--timeout {timeout}s {since}"), 2);
    assert_eq!(gaps(&report), ["b"]);
    assert_eq!(copies_in(&report, "a"), copies_in(whole, "a"));
    assert!(
        copies_in(&report, "b")
            .iter()
            .all(|copy| copy[1]["state"] == "unknown")
    );
    assert_eq!(
        object(&report, "untouched")["copies"]["b"]["state"],
        "unknown"
    );
    let mut changes = items(&report["since"]["changes"]);
    assert!(
        changes.all(|change| change["after"] == "unknown"),
        "what was not seen has not gone away"
    );
}

#[test]
fn members_show_their_token_age_and_whether_tls_is_verified() {
    let fed = federation(&["a"]);
    let members = fed.host().api("KubeFedCluster", SYSTEM);
    let issued =
        |time: Value| json!({"metadata": {"annotations": {"kubefed.io/token-issued": time}}});
    members.merge("a", issued(json!("2020-01-02T03:04:05Z")));
    let member = &audit(&fed, "", 0)["members"][0];
    assert_eq!(
        (&member["tokenIssued"], &member["tlsVerified"]),
        (&json!("2020-01-02T03:04:05Z"), &json!(true))
    );
    assert_eq!(
        member["version"],
        fed.cluster("a").get("/version").unwrap()["gitVersion"]
    );

    members.merge("a", issued(Value::Null));
    let stored = members.merge("a", json!({"spec": {"disabledTLSValidations": ["*"]}}));
    let secret = fed
        .host()
        .api("Secret", SYSTEM)
        .require(stored["spec"]["secretRef"]["name"].as_str().unwrap());
    assert_eq!(
        audit(&fed, "", 0)["members"][0]["tokenIssued"],
        secret["metadata"]["creationTimestamp"]
    );
    fed.kubefedctl("audit").ok().says("TLS not verified");

    fed.stop("host");
    fed.kubefedctl("audit").exits(2).says("cannot be reached");
}

#[test]
fn a_report_saved_by_any_release_opens() {
    let fed = shared();
    let ns = fed.namespace("since");
    let saved = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/audit/version-1.json");
    let output = fed
        .kubefedctl(&format!("audit -n {ns} -o json --since"))
        .arg(saved)
        .output();
    output.says("is of another host");
    let report = output.json();
    let changes: Vec<_> = items(&report["since"]["changes"]).collect();
    assert!(
        changes.contains(&&json!({"what": "member", "member": "eu-west", "before": "ready"})),
        "{changes:?}"
    );
    assert!(
        changes
            .iter()
            .all(|change| change["object"].is_null() || change["object"]["name"] == ns),
        "{changes:?}"
    );

    for (content, cause) in [
        (
            r#"{"formatVersion": 2, "objects": "of a new shape"}"#,
            "has format version 2",
        ),
        (r#"{"kind": "List"}"#, "not a whole report"),
        ("", "not a whole report"),
    ] {
        let file = fed.file(&format!("{ns}.json"), content);
        let output = fed.kubefedctl("audit --since").arg(&file).exits(2);
        assert_eq!(output.says(cause).says(&format!("{ns}.json")).stdout, "");
    }
}
