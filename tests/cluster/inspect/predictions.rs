//! Over seeded random changes, `diff -f` predicts what the controller then does, and `render` agrees with both.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{deployment, federated, headings};
use crate::support::{Federation, SYSTEM, eventually, eventually_eq};

const MEMBERS: [&str; 3] = ["a", "b", "c"];
const COPIES: [(&str, &str); 4] = [
    ("ConfigMap", "settings"),
    ("ConfigMap", "follower"),
    ("Deployment", "web"),
    ("Deployment", "api"),
];
const DOCUMENTS: usize = 9;
const ROUNDS: usize = 2;

/// By `member: Kind name`.
type Copies = BTreeMap<String, Value>;
/// For each copy that changes, how many more times each line of its YAML occurs.
type Changes = BTreeMap<String, BTreeMap<String, i32>>;

#[test]
fn diff_predicts_the_controller_and_render_agrees() {
    let seed = std::env::var("SEED").map_or(6, |seed| seed.parse().unwrap());
    let (mut fed, mut rng) = (Federation::new(&MEMBERS), Rng::with_seed(seed));
    let ns = fed.namespace("predict");
    let mut files: Vec<_> = (0..DOCUMENTS)
        .map(|index| document(index, &mut rng))
        .collect();
    let mut changes = check_step(&mut fed, &ns, &files, &files);
    for _ in 0..ROUNDS {
        let mut order: Vec<_> = (0..DOCUMENTS).collect();
        rng.shuffle(&mut order);
        for pair in order.chunks(2) {
            pair.iter()
                .for_each(|index| files[*index] = document(*index, &mut rng));
            let changed: Vec<_> = pair.iter().map(|index| files[*index].clone()).collect();
            changes.extend(check_step(&mut fed, &ns, &changed, &files));
        }
    }
    for verb in ["created", "changed", "deleted"] {
        assert!(
            changes.iter().any(|change| change.ends_with(verb)),
            "seed {seed}: no copy was {verb}"
        );
    }
}

/// Applies `changed`, and returns the headings of its diff.
fn check_step(fed: &mut Federation, ns: &str, changed: &[Value], files: &[Value]) -> Vec<String> {
    let (input, before) = (list(changed), copies(fed, ns));
    let diff = fed
        .kubefedctl(&format!("diff -n {ns} -f -"))
        .stdin(&input)
        .output();
    let predicted = predicted(&diff.stdout, ns);
    assert_eq!(
        diff.code,
        i32::from(!predicted.is_empty()),
        "{input}\n{diff:?}"
    );
    let host_only = fed
        .kubefedctl(&format!("diff -n {ns} -f - --host-only"))
        .stdin(&input)
        .exits(diff.code);
    assert_eq!(
        headings(&host_only.stdout, ns),
        headings(&diff.stdout, ns),
        "{input}"
    );
    assert_eq!(copies(fed, ns), before, "a preview wrote something");

    println!("predicted: {:?}", headings(&diff.stdout, ns));
    apply(fed, ns, changed);
    eventually_eq(
        &format!("the predicted effect of {input}"),
        predicted,
        || changes(&before, &copies(fed, ns)),
    );
    let after = copies(fed, ns);
    // How replicas are divided depends on how they were before, which only the host's objects remember.
    let kinds = "federatedconfigmaps,federateddeployments,propagatedpolicies,overridepolicies,replicaschedulingpreferences";
    eventually("the host's objects to record the change", || {
        let stored = fed.kubectl(&format!("get {kinds} -n {ns} -o json")).ok();
        let is_recorded = |it: &Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && has_shares_of(it, &after)
        };
        if !stored.json()["items"]
            .as_array()
            .unwrap()
            .iter()
            .all(is_recorded)
        {
            return Err(stored.stdout);
        }
        agrees(&rendered(fed, ns, &stored.stdout), &after, |_| true)
    });
    agrees(&rendered(fed, ns, &list(files)), &after, |name| {
        name.ends_with("settings")
    })
    .unwrap();
    fed.kubefedctl(&format!("diff -n {ns}")).ok();
    headings(&diff.stdout, ns)
}

/// The controller is stopped meanwhile, so that it goes from one state to the next without any in between.
fn apply(fed: &mut Federation, ns: &str, objects: &[Value]) {
    let placed = |object: &Value| {
        let mut object = object.clone();
        object["metadata"]["namespace"] = json!(if object["kind"] == "KubeFedCluster" {
            SYSTEM
        } else {
            ns
        });
        object
    };
    fed.controller.stop();
    fed.kubectl("apply --validate=false -f -")
        .stdin(list(&objects.iter().map(placed).collect::<Vec<_>>()))
        .ok();
    fed.restart_controller();
}

fn document(index: usize, rng: &mut Rng) -> Value {
    let selector = |rng: &mut Rng| json!({"clusterSelector": {"matchLabels": {"tier": rng.choice(["gold", "iron"])}}});
    let weights = |rng: &mut Rng| json!({"a": {"weight": rng.u8(1..4)}, "b": {"weight": rng.u8(1..4)}, "*": {"weight": 1}});
    let object = |group: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": format!("{group}.kubefed.io/v1alpha1"), "kind": kind, "metadata": {"name": name}, "spec": spec});
    let workload = |name: &str, rng: &mut Rng| {
        let mut template = deployment(
            rng.u32(1..12),
            &format!("registry.example/web:{}", rng.u8(..3)),
        );
        template["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "follower"}}]);
        let mut object = federated("Deployment", name, &[], Value::Null);
        object["spec"] = json!({"template": template});
        object
    };
    match index {
        0 => {
            let members: Vec<_> = MEMBERS.into_iter().filter(|_| rng.bool()).collect();
            let data =
                json!({"data": {format!("key{}", rng.u8(..2)): format!("v{}", rng.u8(..9))}});
            let mut object = federated("ConfigMap", "settings", &members, data);
            if rng.bool() {
                object["spec"]["placement"] = selector(rng);
            }
            if rng.bool() {
                let patch = json!({"op": "add", "path": "/data/own", "value": "text"});
                object["spec"]["overrides"] =
                    json!([{"clusterName": rng.choice(MEMBERS), "clusterOverrides": [patch]}]);
            }
            object
        }
        1 => {
            let mut object = federated(
                "ConfigMap",
                "follower",
                &[],
                json!({"data": {"key": format!("v{}", rng.u8(..9))}}),
            );
            object["spec"]["placement"] = json!({});
            object
        }
        2 => object(
            "policy",
            "PropagatedPolicy",
            "spread",
            json!({
                "resourceSelectors": [{"kind": "FederatedDeployment", "name": "web"}],
                "placement": if rng.bool() { json!({"clusterSelector": {"matchLabels": {"tier": "gold"}}}) } else { json!({}) },
                "distribution": {"strategy": rng.choice(["Duplicated", "WeightedDistribution"]), "clusters": weights(rng), "rebalance": rng.bool()},
                "propagateDependencies": true,
            }),
        ),
        3 => object(
            "policy",
            "OverridePolicy",
            "mirror",
            json!({
                "resourceSelectors": [{"kind": "FederatedDeployment"}],
                "rules": [{"targetClusters": selector(rng), "images": [{"registry": format!("mirror{}.example", rng.u8(..3))}]}],
            }),
        ),
        4 => workload("web", rng),
        5 => workload("api", rng),
        6 => object(
            "scheduling",
            "ReplicaSchedulingPreference",
            "api",
            json!({
                "targetKind": "FederatedDeployment", "totalReplicas": rng.u8(1..20), "clusters": weights(rng), "rebalance": rng.bool(),
            }),
        ),
        _ => {
            let (name, tier) = if index == 7 {
                ("a", Some("gold"))
            } else {
                ("b", rng.choice(["gold", "iron"]))
            };
            let metadata = json!({"name": name, "labels": {"tier": tier, "rack": format!("r{}", rng.u8(..9))}});
            json!({"apiVersion": "core.kubefed.io/v1beta1", "kind": "KubeFedCluster", "metadata": metadata})
        }
    }
}

fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn copies(fed: &Federation, ns: &str) -> Copies {
    let mut all = Copies::new();
    for (member, (kind, name)) in MEMBERS
        .into_iter()
        .flat_map(|member| COPIES.map(|copy| (member, copy)))
    {
        let Some(mut copy) = fed.cluster(member).api(kind, ns).get(name) else {
            continue;
        };
        let unshown = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": null});
        json_patch::merge(&mut copy, &json!({"metadata": unshown, "status": null}));
        all.insert(format!("{member}: {kind} {name}"), copy);
    }
    all
}

fn changes(before: &Copies, after: &Copies) -> Changes {
    let mut changes = Changes::new();
    for (copies, sign) in [(before, -1), (after, 1)] {
        for (name, copy) in copies {
            for line in serde_saphyr::to_string(copy).unwrap().lines() {
                *changes
                    .entry(name.clone())
                    .or_default()
                    .entry(line.to_owned())
                    .or_default() += sign;
            }
        }
    }
    net(changes)
}

fn predicted(diff: &str, ns: &str) -> Changes {
    let (mut changes, mut name) = (Changes::new(), String::new());
    for line in diff
        .lines()
        .filter(|line| !line.starts_with("--- ") && !line.starts_with("+++ "))
    {
        if let Some(heading) = headings(line, ns).pop() {
            name = heading.split(" would be").next().unwrap().to_owned();
        } else if let (sign @ ("+" | "-"), text) = line.split_at(1) {
            *changes
                .entry(name.clone())
                .or_default()
                .entry(text.to_owned())
                .or_default() += if sign == "+" { 1 } else { -1 };
        }
    }
    net(changes)
}

fn net(mut changes: Changes) -> Changes {
    changes
        .values_mut()
        .for_each(|lines| lines.retain(|_, count| *count != 0));
    changes.retain(|_, lines| !lines.is_empty());
    changes
}

fn has_shares_of(object: &Value, copies: &Copies) -> bool {
    let Some(shares) = object["status"]["scheduling"]["clusters"].as_array() else {
        return true;
    };
    MEMBERS.iter().all(|member| {
        match (
            shares.iter().find(|share| share["name"] == *member),
            copies.get(&format!("{member}: Deployment web")),
        ) {
            (Some(share), Some(copy)) => {
                share["replicas"].is_null() || share["replicas"] == copy["spec"]["replicas"]
            }
            (share, copy) => share.is_none() && copy.is_none(),
        }
    })
}

fn rendered(fed: &Federation, ns: &str, input: &str) -> Copies {
    let all = fed
        .kubefedctl(&format!("render -n {ns} -f - -o json --context host"))
        .stdin(input)
        .ok()
        .json();
    let mut copies = Copies::new();
    for member in all["clusters"].as_array().unwrap() {
        for copy in member["objects"].as_array().unwrap() {
            let [member, kind, name] = [&member["name"], &copy["kind"], &copy["metadata"]["name"]]
                .map(|it| it.as_str().unwrap());
            copies.insert(format!("{member}: {kind} {name}"), copy.clone());
        }
    }
    copies
}

/// A live copy has the server's defaults too, so Deployments are compared by what the changes reach.
fn agrees(rendered: &Copies, live: &Copies, chosen: impl Fn(&str) -> bool) -> Result<(), String> {
    let [rendered, live] = [rendered, live].map(|copies| {
        let pointers = [
            "/metadata",
            "/data",
            "/spec/replicas",
            "/spec/template/spec/containers/0/image",
        ];
        let essence = |(name, copy): (&String, &Value)| {
            (name.clone(), pointers.map(|at| copy.pointer(at).cloned()))
        };
        copies
            .iter()
            .filter(|(name, _)| chosen(name))
            .map(essence)
            .collect::<Vec<_>>()
    });
    if rendered == live {
        Ok(())
    } else {
        Err(format!("rendered {rendered:?}\nlive {live:?}"))
    }
}
