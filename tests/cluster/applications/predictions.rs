//! `diff` with the arguments of `apply` says what that then does, in the host and in each member.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{App, annotated, config_map, deployment, mounting, with};
use crate::support::{eventually_eq, shared};

const MEMBERS: [&str; 3] = ["a", "b", "c"];
const KINDS: [&str; 3] = ["ConfigMap", "Deployment", "Secret"];
const ROUNDS: usize = 8;

fn any_input(random: &mut fastrand::Rng) -> Vec<Value> {
    let mut value = || random.u8(..2).to_string();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": format!("hidden-{}", value())}});
    let rule = json!({"targetClusters": {"clusters": [{"name": "b"}]}, "patches": [{"op": "add", "path": "/data/extra", "value": value()}]});
    let selectors = json!([{"kind": "FederatedConfigMap", "name": "one"}]);
    let policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "extra"}, "spec": {"resourceSelectors": selectors, "rules": [rule]}});
    let federated = json!({
        "apiVersion": "types.kubefed.io/v1beta1",
        "kind": "FederatedConfigMap",
        "metadata": {"name": "placed"},
        "spec": {"template": {"data": {"key": value()}}, "placement": {"clusters": [{"name": if value() == "0" { "a" } else { "c" }}]}},
    });
    let mut all = vec![
        with(
            config_map("two", "1"),
            json!({"metadata": {"labels": {format!("l{}", value()): "x"}}}),
        ),
        annotated(
            config_map("kept", &value()),
            "helm.sh/resource-policy",
            "keep",
        ),
        mounting(deployment("web", &format!("web:{}", value()), 1), "absent"),
        secret,
        policy,
        federated,
    ];
    all.retain(|_| random.u8(..4) > 0);
    all.push(config_map("one", &random.u8(..2).to_string()));
    all
}

/// Each heading of a diff as `PLACE KIND NAME VERB`.
fn predicted(diff: &str) -> BTreeSet<String> {
    let change = |line: &str| {
        let (place, rest) = line.strip_prefix("# ")?.split_once(": ")?;
        let (title, verb) = rest.split_once(" would be ")?;
        let (kind, key) = title.split_once(' ')?;
        let name = key.rsplit('/').next()?;
        (!kind.ends_with("Namespace")).then(|| format!("{place} {kind} {name} {verb}"))
    };
    diff.lines().filter_map(change).collect()
}

/// What a user can see of each copy, by `MEMBER KIND NAME`.
fn copies(app: &App) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for (member, kind) in MEMBERS
        .into_iter()
        .flat_map(|member| KINDS.map(|kind| (member, kind)))
    {
        for copy in app.api(member, kind).labelled("kubefed.io/managed").list() {
            let metadata = &copy["metadata"];
            let seen = json!([
                metadata["labels"],
                metadata["annotations"],
                copy["spec"],
                copy["data"]
            ]);
            all.insert(
                format!("{member} {kind} {}", metadata["name"].as_str().unwrap()),
                seen,
            );
        }
    }
    all
}

fn changes(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> BTreeSet<String> {
    let verb = |copy: &String| match (before.get(copy), after.get(copy)) {
        (None, _) => Some(format!("{copy} created")),
        (_, None) => Some(format!("{copy} deleted")),
        (old, new) => (old != new).then(|| format!("{copy} changed")),
    };
    before.keys().chain(after.keys()).filter_map(verb).collect()
}

/// Until the controller has judged every object's latest spec, and what was pruned is gone.
fn settle(app: &App) {
    eventually_eq("the objects at work", Vec::<Value>::new(), || {
        let mut all = KINDS
            .map(|kind| app.api("host", &format!("Federated{kind}")).list())
            .concat();
        all.retain(|it| {
            it["status"]["observedGeneration"] != it["metadata"]["generation"]
                || !it["metadata"]["deletionTimestamp"].is_null()
        });
        all
    });
}

fn diff_predicts_apply(seed: u64) {
    let (app, mut random) = (App::new(shared(), "seeded"), fastrand::Rng::with_seed(seed));
    for round in 0..ROUNDS {
        let input = any_input(&mut random);
        let placements = [
            "",
            "",
            "--clusters a",
            "--clusters b,c",
            "--cluster-selector environment=production",
            "--all-clusters",
        ];
        let prunes = ["", "--prune", "--prune", "--prune --delete-data"];
        let flags = format!(
            "{} {}",
            random.choice(placements).unwrap(),
            random.choice(prunes).unwrap()
        );
        let context = format!("seed {seed}, round {round}, {flags}");

        let diff = app.feed(&format!("diff {flags}"), &input).output();
        let host_only = app
            .feed(&format!("diff --host-only {flags}"), &input)
            .output();
        let prediction = predicted(&diff.stdout);
        // The host cannot tell whether a copy that was kept in a member needs a change.
        let can_tell = |all: &BTreeSet<String>| {
            Vec::from_iter(
                all.iter()
                    .filter(|it| !it.ends_with(" ConfigMap kept changed"))
                    .cloned(),
            )
        };
        assert_eq!(
            can_tell(&predicted(&host_only.stdout)),
            can_tell(&prediction),
            "{context}"
        );
        assert_eq!(
            [diff.code, host_only.code],
            [i32::from(!prediction.is_empty()); 2],
            "{context}: {diff:?}"
        );
        assert!(!format!("{diff:?}{host_only:?}").contains("hidden-"));

        let before = copies(&app);
        let report = app
            .feed(&format!("apply -o json {flags}"), &input)
            .ok()
            .json();
        let mut in_host = BTreeSet::new();
        for object in report["objects"].as_array().unwrap() {
            let [kind, name, result] =
                ["kind", "name", "result"].map(|field| object[field].as_str().unwrap());
            if !["unchanged", "kept"].contains(&result) && kind != "FederatedNamespace" {
                in_host.insert(format!("host {kind} {name} {result}"));
            }
        }
        eventually_eq(&context, prediction.clone(), || {
            &in_host | &changes(&before, &copies(&app))
        });
        settle(&app);
        assert_eq!(
            &in_host | &changes(&before, &copies(&app)),
            prediction,
            "{context}"
        );
    }
}

#[test]
fn diff_predicts_apply_with_prunes_and_placements() {
    (1..=3).for_each(diff_predicts_apply);
}

#[test]
fn diff_predicts_federate_apply() {
    let (fed, ns) = (shared(), shared().namespace("pair"));
    let run = |words: &str, manifest: &Value| {
        fed.kubefedctl(&format!("{words} -f - -n {ns}"))
            .stdin(manifest.to_string())
    };
    let first = with(config_map("one", "1"), json!({"data": {"dropped": "1"}}));
    run("federate --apply", &first).ok();
    fed.kubefedctl(&format!("status -n {ns} --wait")).ok();
    run("diff --federate", &first).ok();

    let diff = run("diff --federate --clusters a,b", &config_map("one", "1")).exits(1);
    diff.says("-  dropped:");
    let expected = [
        "a ConfigMap one changed",
        "b ConfigMap one changed",
        "c ConfigMap one deleted",
        "host FederatedConfigMap one configured",
    ];
    assert_eq!(Vec::from_iter(predicted(&diff.stdout)), expected);
}
