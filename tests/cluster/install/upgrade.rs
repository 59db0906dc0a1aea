//! An installation as format version 1 stored it, in `testdata/version-1`.

use serde_json::{Value, json};

use crate::{
    controller::{config_map, placed_in, with},
    support::{Cluster, Controller, Fleet, SYSTEM},
};

const CRDS: &str = include_str!("../../../testdata/version-1/crds.jsonl");
const HOST: &str = include_str!("../../../testdata/version-1/host.jsonl");
/// Each member's name, region and copies.
const MEMBERS: [(&str, &str, &str); 3] = [
    (
        "a",
        "us",
        include_str!("../../../testdata/version-1/a.jsonl"),
    ),
    (
        "b",
        "eu",
        include_str!("../../../testdata/version-1/b.jsonl"),
    ),
    (
        "c",
        "cn",
        include_str!("../../../testdata/version-1/c.jsonl"),
    ),
];
/// Claims are left out, since each gets its mark.
const COPIED: [&str; 6] = [
    "namespaces",
    "configmaps",
    "secrets",
    "deployments",
    "statefulsets",
    "services",
];

/// A server gives each object a new UID and resourceVersion, which later objects refer to.
#[derive(Default)]
struct Loader {
    renamed: Vec<(String, String)>,
}

impl Loader {
    fn load(&mut self, cluster: &Cluster, lines: &str) {
        let cluster = cluster.as_manager("kubefed");
        for line in lines.lines() {
            let line = self
                .renamed
                .iter()
                .fold(line.to_owned(), |line, (old, new)| line.replace(old, new));
            let mut object: Value = serde_json::from_str(&line).unwrap();
            let old = object["metadata"].clone();
            object["metadata"]["resourceVersion"].take();
            let mut stored = cluster.create("", &object);
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            if object["status"].is_object() && object["status"] != stored["status"] {
                let api = cluster.api(&text(&object["kind"]), &text(&old["namespace"]));
                stored = api.merge_status(&text(&old["name"]), object["status"].clone());
            }
            let new = &stored["metadata"];
            // In a PropagatedVersion, a copy's version follows its UID.
            let version = |it: &Value| {
                format!(
                    "{}\",\"version\":\"rv:{}",
                    text(&it["uid"]),
                    text(&it["resourceVersion"])
                )
            };
            self.renamed.push((version(&old), version(new)));
            self.renamed.push((text(&old["uid"]), text(&new["uid"])));
        }
    }
}

#[test]
fn version_1_upgrades_with_no_write_to_a_member_but_the_marks() {
    let fleet = Fleet::new(&["host", "a", "b", "c"]);
    let (host, mut loader) = (fleet.host(), Loader::default());
    for (member, _, copies) in MEMBERS {
        loader.load(fleet.cluster(member), copies);
    }
    loader.load(host, CRDS);
    loader.load(host, HOST);
    for (member, region, _) in MEMBERS {
        fleet
            .kubefedctl(&format!("join {member} --labels region={region}"))
            .ok();
    }
    let writes = || {
        MEMBERS.map(|(member, ..)| COPIED.map(|resource| fleet.cluster(member).writes(resource)))
    };
    let published = || host.api("DNSEndpoint", "shop").require("service-web");
    let before = (writes(), published());

    fleet.kubefedctl("init").ok().says("configured");
    let guard = host
        .api("KubeFedConfig", SYSTEM)
        .field("kubefed", "/spec/deletionGuard/threshold");
    assert_eq!(guard, json!(10));
    let once = fleet.kubefedctl("controller --once").ok();
    once.says("8 propagated, 0 held, 0 failed; copies: 0 created, 0 updated, 0 deleted");
    let _controller = Controller::start(&fleet, "");
    let nowhere = with(config_map("marker", "1"), placed_in(&[]));
    host.create("shop", &nowhere);
    host.api("FederatedConfigMap", "shop")
        .wait_condition("marker", "Ready", "True");
    fleet.kubefedctl("diff").ok();
    assert_eq!((writes(), published()), before);
    let claims = fleet.cluster("c").api("PersistentVolumeClaim", "shop");
    let mark = claims.field("data", "/metadata/annotations/kubefed.io~1data");
    assert!(mark.is_string(), "{mark}");
}
