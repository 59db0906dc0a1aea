//! What the controller cannot see just now is not gone.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::{SYSTEM, eventually, eventually_eq};

const WORKLOADS: [&str; 2] = ["by-policy", "by-preference"];
const ADDRESSES: [&str; 3] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];

/// Nine ready replicas in three members under a policy, the same under a preference, and a DNS name.
fn serving(prefix: &str) -> Scene {
    let scene = Scene::new(prefix);
    let mut spec = divided();
    spec["failover"] = json!({"tolerationSeconds": 20});
    scene.create(&policy(&["Deployment"], spec));
    scene.create(&preference("by-preference", 9, json!({})));
    for name in WORKLOADS {
        scene.create(&unplaced(deployment(name, 9)));
        scene.becomes(name, "a=3 b=3 c=3");
        scene.serve(&MEMBERS, "Deployment", name, 3);
    }
    let dns = "apiVersion: multiclusterdns.kubefed.io/v1alpha1";
    let domain = format!("{{{dns}, kind: Domain, metadata: {{name: prod}}, domain: example.com}}");
    scene.host().apply(SYSTEM, domain);
    let spec = "{domainRef: prod, allowServiceWithoutEndpoints: true}";
    let record =
        format!("{{{dns}, kind: ServiceDNSRecord, metadata: {{name: web}}, spec: {spec}}}");
    scene.host().apply(&scene.ns, record);
    for (member, ip) in MEMBERS.into_iter().zip(ADDRESSES) {
        let balanced = "{apiVersion: v1, kind: Service, metadata: {name: web},
            spec: {type: LoadBalancer, ports: [{port: 80}]}}";
        scene.cluster(member).apply(&scene.ns, balanced);
        let services = scene.cluster(member).api("Service", &scene.ns);
        services.merge_status("web", json!({"loadBalancer": {"ingress": [{"ip": ip}]}}));
    }
    eventually_eq("the addresses", json!(ADDRESSES), || {
        endpoint(&scene, "/spec/endpoints/0/targets")
    });
    scene
}

fn endpoint(scene: &Scene, pointer: &str) -> Value {
    scene
        .host()
        .api("DNSEndpoint", &scene.ns)
        .field("service-web", pointer)
}

/// Whatever moved a replica or an address, even for a moment, shows here.
fn versions(scene: &Scene) -> Value {
    json!([
        WORKLOADS.map(|name| scene.versions(name)),
        endpoint(scene, "/metadata/generation")
    ])
}

fn wait_until_all_is_well(scene: &Scene) {
    for member in MEMBERS {
        scene.wait_ready(member, true);
    }
    for name in WORKLOADS {
        scene
            .objects("Deployment")
            .on_host()
            .wait_condition(name, "Propagation", "True");
    }
    scene.settle();
}

fn seconds_down(scene: &Scene, member: &str) -> i64 {
    let ready = scene.records().field(member, "/status/conditions/0");
    let time = |field: &str| {
        ready[field]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    time("lastProbeTime")
        .duration_since(time("lastTransitionTime"))
        .as_secs()
}

#[test]
fn the_first_member_to_answer_after_the_controllers_outage_does_not_get_everything() {
    let scene = serving("outage");
    let before = versions(&scene);
    let endpoints = MEMBERS.map(|member| scene.records().field(member, "/spec/apiEndpoint"));
    let aim = |member, endpoint: &Value| {
        scene
            .records()
            .merge(member, json!({"spec": {"apiEndpoint": endpoint}}));
    };
    let closed = json!(format!(
        "https://127.0.0.1:{}",
        crate::support::free_port().unwrap()
    ));
    MEMBERS.iter().for_each(|member| aim(member, &closed));
    MEMBERS
        .iter()
        .for_each(|member| scene.wait_ready(member, false));
    eventually("the toleration to have passed", || {
        seconds_down(&scene, "c") > 21
    });

    // The network comes back for all at once, but their probes are not in step.
    for member in ["b", "c"] {
        scene.hang(member);
    }
    for (member, endpoint) in MEMBERS.iter().zip(&endpoints).rev() {
        aim(member, endpoint);
    }
    scene.wait_ready("a", true);
    scene.settle();
    for member in ["b", "c"] {
        scene.resume(member);
    }
    wait_until_all_is_well(&scene);
    assert_eq!(versions(&scene), before);
}

/// Deletes the KubeFedClusters, and returns them as a backup would hold them.
fn delete_records(scene: &Scene) -> [Value; 3] {
    MEMBERS.map(|member| {
        let record = scene.records().require(member);
        scene.records().delete(member);
        let metadata = &record["metadata"];
        json!({
            "apiVersion": record["apiVersion"], "kind": record["kind"], "spec": record["spec"],
            "metadata": {"name": member, "labels": metadata["labels"], "annotations": metadata["annotations"]},
        })
    })
}

#[test]
fn members_whose_records_vanish_keep_their_shares_and_addresses() {
    let scene = serving("vanish");
    let before = versions(&scene);
    for (member, record) in MEMBERS.iter().zip(delete_records(&scene)) {
        scene.settle();
        scene.host().create(SYSTEM, &record);
        scene.wait_ready(member, true);
    }
    wait_until_all_is_well(&scene);
    assert_eq!(versions(&scene), before);
}
