//! An installation as format version 2 stored it, in `testdata/version-2`.
//!
//! The application `shop` has revision 2 in its canary `a`, and waits for an approval before `b`. The database in the
//! namespace `moved` has gone from `a` to `b`. The move of the one in `moving` was killed after its source had stopped.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Controller, Fleet, SYSTEM, eventually, eventually_eq, kubefedctl};

const CRDS: &str = include_str!("../../../testdata/version-2/crds.jsonl");
const HOST: &str = include_str!("../../../testdata/version-2/host.jsonl");
const BACKUP: &str = include_str!("../../../testdata/version-2/federation.backup");
const MEMBERS: [(&str, &str); 2] = [
    ("a", include_str!("../../../testdata/version-2/a.jsonl")),
    ("b", include_str!("../../../testdata/version-2/b.jsonl")),
];
/// Claims are left out, since each gets its mark.
const COPIED: [&str; 6] = [
    "namespaces",
    "secrets",
    "deployments",
    "statefulsets",
    "jobs",
    "services",
];
const RECORD: &str = "kubefed.io/move-record";
const RELEASE: &str = "/spec/template/spec/containers/0/env/0/value";

fn objects(lines: &str) -> impl Iterator<Item = Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Puts objects straight into etcd, which keeps their UIDs, generations and field managers.
struct Loader<'a> {
    fleet: &'a Fleet,
    /// The resourceVersion that each object has here, by its UID. That alone cannot be kept.
    versions: BTreeMap<String, String>,
}

impl Loader<'_> {
    fn load(&mut self, cluster: &str, lines: &str) {
        let client = self.fleet.cluster(cluster);
        for mut object in objects(lines) {
            self.adapt(&mut object);
            object["metadata"]["resourceVersion"].take();
            let [name, namespace, uid] =
                ["name", "namespace", "uid"].map(|field| text(&object["metadata"][field]));
            let version = text(&object["apiVersion"]);
            let api = client.api(&format!("{version}/{}", text(&object["kind"])), namespace);
            let folder = match (version.split_once('/'), api.plural()) {
                (_, "services") => "services/specs".to_owned(),
                (Some((group, _)), plural)
                    if group.ends_with("kubefed.io") || group.starts_with("apiextensions") =>
                {
                    format!("{group}/{plural}")
                }
                (_, plural) => plural.to_owned(),
            };
            let key = format!("/{cluster}/{folder}/{namespace}/{name}").replace("//", "/");
            self.put(&key, &object);
            let stored = api.wait_until(name, "load", |stored| stored["metadata"]["uid"] == uid);
            let version = text(&stored["metadata"]["resourceVersion"]);
            self.versions.insert(uid.to_owned(), version.to_owned());
        }
    }

    fn put(&self, key: &str, object: &Value) {
        let value = BASE64_STANDARD.encode(object.to_string());
        let body = json!({"key": BASE64_STANDARD.encode(key), "value": value}).to_string();
        let mut etcd = UnixStream::connect(self.fleet.folder().join("etcd.sock:0")).unwrap();
        let head = format!("POST /v3/kv/put HTTP/1.0\r\nContent-Length: {}", body.len());
        etcd.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut reply = String::new();
        etcd.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("\"revision\""), "{reply}");
    }

    /// Leads the members' addresses and credentials to this fleet, and their recorded versions to its copies.
    fn adapt(&self, object: &mut Value) {
        let name = text(&object["metadata"]["name"]).to_owned();
        if object["kind"] == "KubeFedCluster" {
            let server = self.fleet.server(&name);
            let saved = text(&object["spec"]["apiEndpoint"]);
            let moved = object.to_string().replace(saved, &server.url());
            *object = serde_json::from_str(&moved).unwrap();
            object["spec"]["caBundle"] = server.authority_data().into();
        }
        if object["data"]["kubeconfig"].is_string() {
            let (member, _) = name.split_once('-').unwrap();
            let token = BASE64_STANDARD.encode(self.fleet.server(member).token());
            object["data"] = json!({"token": token});
        }
        if let Some(Value::Array(records)) = object.pointer_mut("/status/clusterVersions") {
            for record in records {
                if text(&record["version"]).starts_with("rv:") {
                    record["version"] =
                        format!("rv:{}", self.versions[text(&record["uid"])]).into();
                }
            }
        }
    }

    /// The saved backup, adapted likewise.
    fn backup(&self) -> String {
        let saved: Vec<_> = BACKUP.lines().collect();
        let mut lines = vec![saved[0].to_owned()];
        for mut line in objects(&saved[1..saved.len() - 1].join("\n")) {
            self.adapt(&mut line["object"]);
            lines.push(line.to_string());
        }
        let digest = format!("{:x}", Sha256::digest(lines.concat()));
        lines.push(json!({"objects": lines.len() - 1, "sha256": digest}).to_string());
        lines.join("\n")
    }
}

/// A fleet with the saved members, and an empty host.
fn with_members(fleet: &Fleet) -> Loader<'_> {
    let mut loader = Loader {
        fleet,
        versions: BTreeMap::new(),
    };
    for (member, copies) in MEMBERS {
        loader.load(member, copies);
    }
    loader
}

/// Kubernetes writes a ConfigMap into each namespace and a restore its epoch, so ours is judged by its version.
fn writes(fleet: &Fleet) -> [([u64; 6], Value); 2] {
    MEMBERS.map(|(member, _)| {
        let member = fleet.cluster(member);
        let settings = member.api("ConfigMap", "shop");
        (
            COPIED.map(|resource| member.writes(resource)),
            settings.field("settings", "/metadata/resourceVersion"),
        )
    })
}

/// Starts a controller, which must find nothing to write, and takes the rollout to its end.
fn goes_on(fleet: &Fleet, before: [([u64; 6], Value); 2]) -> Controller {
    let once = fleet.kubefedctl("controller --once").output();
    once.says("copies: 0 created, 0 updated, 0 deleted");
    let controller = Controller::start(fleet, "");
    fleet.kubefedctl("pause --app db -n moved").ok();
    fleet.kubefedctl("resume --app db -n moved").ok();
    fleet.kubefedctl("status --app db -n moved --wait").ok();
    let history = fleet.kubefedctl("rollout history shop -n shop").ok();
    history.says("Complete").says("WaitingForApproval");
    let differences = fleet.kubefedctl("diff").fails();
    differences
        .says("a: FederatedStatefulSet moved/db has claims left behind: data-db-0")
        .says("a move of its data from a has begun")
        .says("a: 1 kept, 8 unchanged")
        .says("b: 1 to create, 9 unchanged");
    let rehearsal = fleet.kubefedctl("move --app db -n moving --dry-run").ok();
    rehearsal.says("Resuming the move from a to b");
    assert_eq!(writes(fleet), before);

    // The members run no Pods, so the test reports for the Job and the Deployment.
    let jobs = fleet.cluster("b").api("Job", "shop");
    let deployments = fleet.cluster("b").api("Deployment", "shop");
    fleet.kubefedctl("rollout approve shop -n shop").ok();
    jobs.wait_until("migrate", "be replaced", |job| {
        job["spec"]["template"]["spec"]["containers"][0]["command"][1] == "2"
    });
    assert_eq!(deployments.field("web", RELEASE), "1");
    let finished = fleet
        .cluster("a")
        .api("Job", "shop")
        .field("migrate", "/status");
    jobs.merge_status("migrate", finished);
    eventually("release 2 in b", || {
        deployments.field("web", RELEASE) == "2"
    });
    deployments.set_ready("web", 1);
    fleet
        .kubefedctl("rollout status shop -n shop")
        .ok()
        .says("Complete");
    assert_eq!(writes(fleet)[0], before[0]);
    controller
}

/// Loads the namespace `moving` again under another name, as 0.12 would have left it at another step.
fn unfinished_at(loader: &mut Loader, number: u8, step: &str, has_let_it_start: bool) -> String {
    let ns = format!("step-{number}");
    for (cluster, lines) in [MEMBERS[0], MEMBERS[1], ("host", HOST)] {
        let saved = objects(lines).filter(|object| {
            let metadata = &object["metadata"];
            (metadata["namespace"] == "moving" || metadata["name"] == "moving")
                && !["ConfigMap", "PropagatedVersion"].contains(&text(&object["kind"]))
        });
        for object in saved {
            let renamed = object
                .to_string()
                .replace("\"moving\\\"", &format!("\"{ns}\\\""));
            let renamed = renamed.replace("\"moving\"", &format!("\"{ns}\""));
            let mut object: Value = serde_json::from_str(&renamed).unwrap();
            renumber(&mut object["metadata"]["uid"], number);
            if object["kind"] == "StatefulSet" && ["Preparing", "Copying"].contains(&step) {
                object["spec"]["replicas"] = 1.into();
            }
            if object["kind"] == "FederatedStatefulSet" {
                rewind(&mut object, number, step, has_let_it_start);
            }
            loader.load(cluster, &object.to_string());
        }
    }
    ns
}

fn renumber(uid: &mut Value, number: u8) {
    *uid = format!("{number}{}", &text(uid)[1..]).into();
}

fn rewind(workload: &mut Value, number: u8, step: &str, has_let_it_start: bool) {
    let annotations = &mut workload["metadata"]["annotations"];
    let mut record: Value = serde_json::from_str(text(&annotations[RECORD])).unwrap();
    record["step"] = step.into();
    record["app"] = Value::Null;
    renumber(&mut record["overwritten"][0], number);
    if ["Preparing", "Copying"].contains(&step) {
        record["stops"] = json!([]);
    }
    if has_let_it_start {
        let moved = json!({"id": record["id"], "from": "a", "to": "b", "withoutData": false});
        annotations["kubefed.io/moved"] = moved.to_string().into();
    }
    annotations[RECORD] = record.to_string().into();
}

/// The replicas in `a` and in `b`, where a missing copy has none.
fn replicas(fleet: &Fleet, ns: &str) -> [i64; 2] {
    MEMBERS.map(|(member, _)| {
        let copy = fleet.cluster(member).api("StatefulSet", ns).get("db");
        let replicas = copy.and_then(|copy| copy["spec"]["replicas"].as_i64());
        replicas.unwrap_or_default()
    })
}

/// Aborts it, which must leave it in `a` as it was before. `subject` names it to the command.
fn aborts(fleet: &Fleet, ns: &str, subject: &str) {
    let workloads = fleet.host().api("FederatedStatefulSet", ns);
    let claims = fleet.cluster("a").api("PersistentVolumeClaim", ns);
    claims.wait_until("data-db-0", "be marked", |claim| {
        claim["metadata"]["annotations"]["kubefed.io/data"].is_string()
    });
    let records = fleet.host().api("DataRecord", SYSTEM);
    eventually("its record", || {
        let names = records.names();
        names.iter().any(|name| name.starts_with(&format!("{ns}.")))
    });
    assert_eq!(replicas(fleet, ns)[1], 0);
    let other = fleet.kubefedctl(&format!("move {subject} -n {ns} --without-data --yes"));
    other.fails().says("another move has begun");

    let abort = fleet.kubefedctl(&format!("move {subject} -n {ns} --abort"));
    abort.ok().says("Move from a to b aborted");
    let workload = workloads.wait_condition("db", "Propagation", "True");
    assert_eq!(
        workload["spec"]["placement"],
        json!({"clusters": [{"name": "a"}]})
    );
    assert!(workload["metadata"]["annotations"][RECORD].is_null());
    assert_eq!(replicas(fleet, ns), [1, 0]);
    let half_filled = fleet.cluster("b").api("PersistentVolumeClaim", ns);
    let mark = half_filled.field("data-db-0", "/metadata/annotations/kubefed.io~1data");
    assert!(text(&mark).contains(r#""superseded":true"#), "{mark}");
}

/// Carrying the rest of the data needs real Pods, so the tests on containers do that.
fn its_unfinished_moves_end(loader: &mut Loader) {
    let fleet = loader.fleet;
    aborts(fleet, "moving", "--app db");
    for (number, step) in [(1, "Preparing"), (2, "Copying"), (3, "Starting")] {
        let ns = unfinished_at(loader, number, step, false);
        aborts(fleet, &ns, "statefulset db");
    }

    let ns = unfinished_at(loader, 4, "Starting", true);
    let words = format!("move statefulset db -n {ns}");
    let abort = fleet.kubefedctl(&words).arg("--abort");
    abort.fails().says("too late to abort");
    eventually_eq("the replicas", [0, 1], || replicas(fleet, &ns));
    let finishing = fleet.kubefedctl(&words).spawn();
    let sets = fleet.cluster("b").api("StatefulSet", &ns);
    sets.set_ready("db", 1);
    assert_eq!(finishing.wait().says("Moved from a to b").code, 0);
    fleet.kubefedctl(&words).ok().says("Nothing waits");
}

#[test]
fn it_upgrades_with_no_write_to_a_copy_and_its_rollout_goes_on() {
    let fleet = Fleet::new(&["host", "a", "b"]);
    let mut loader = with_members(&fleet);
    loader.load("host", CRDS);
    loader.load("host", HOST);
    let before = writes(&fleet);
    fleet.kubefedctl("init").ok();
    let alone = fleet.kubefedctl("move --app db -n moved --to a --yes --timeout 3s");
    alone.fails().says("no controller is leading");
    assert!(fleet.host().api("Move", "moved").list().is_empty());

    let _controller = goes_on(&fleet, before);
    its_unfinished_moves_end(&mut loader);
}

#[test]
fn its_backup_is_restored_with_no_write_to_a_copy_and_its_rollout_goes_on() {
    // With no kubeconfig, the file as it was saved is checked and then no host is found.
    let unchanged = kubefedctl("restore -f - --yes").stdin(BACKUP).fails();
    unchanged.says("kubeconfig");

    let fleet = Fleet::new(&["host", "a", "b"]);
    let backup = with_members(&fleet).backup();
    let before = writes(&fleet);
    fleet.kubefedctl("restore -f - --yes").stdin(backup).ok();
    goes_on(&fleet, before);
}
