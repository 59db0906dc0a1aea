//! Writing a split into a target's spec. Everything else stays as it is, order and unknown fields included.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::written::{REPLICAS, Written};
use crate::api::federated::{FederatedObject, FederatedSpec};

type Counts<'a> = BTreeMap<&'a str, i64>;

/// Whether the spec has these counts, and names no other member.
pub(super) fn is_written(spec: &FederatedSpec, written: &Written, counts: &Counts) -> bool {
    let overrides = spec.overrides.iter().flatten();
    let counted = overrides.filter(|item| {
        item.cluster_overrides
            .iter()
            .any(|patch| patch.path == REPLICAS)
    });
    let mut named = written
        .members()
        .chain(counted.map(|item| item.cluster_name.as_str()));
    counts
        .iter()
        .all(|(member, count)| written.share(member) == Some(*count))
        && named.all(|member| counts.contains_key(member))
}

/// The placement and the replica overrides, in the shape that they have in a spec.
pub(super) fn replaced(spec: &FederatedSpec) -> String {
    let mut overrides = spec.overrides.clone().unwrap_or_default();
    overrides.iter_mut().for_each(|item| {
        item.cluster_overrides
            .retain(|patch| patch.path == REPLICAS)
    });
    overrides.retain(|item| !item.cluster_overrides.is_empty());
    json!({"placement": spec.placement, "overrides": overrides}).to_string()
}

pub(super) fn rewritten(target: &FederatedObject, counts: &Counts) -> Result<Value> {
    let mut spec: Value =
        serde_json::from_str(target.spec.as_ref().map_or("{}", |spec| spec.get()))?;
    let count_of = |name: &Value| counts.get(name.as_str()?).copied();

    let clusters = list(field(&mut spec, "placement")?, "clusters")?;
    clusters.retain(|cluster| count_of(&cluster["name"]).is_some());
    add_missing(clusters, "name", counts);

    let overrides = list(&mut spec, "overrides")?;
    add_missing(overrides, "clusterName", counts);
    for item in overrides {
        let count = count_of(&item["clusterName"]);
        let patches = list(item, "clusterOverrides")?;
        let is_ours = |patch: &Value| patch["path"] == REPLICAS;
        patches.retain(|patch| !is_ours(patch) || (count.is_some() && patch["op"] != "remove"));
        if count.is_some() && !patches.iter().any(is_ours) {
            patches.push(json!({"path": REPLICAS}));
        }
        patches
            .iter_mut()
            .filter(|patch| is_ours(patch))
            .for_each(|patch| patch["value"] = count.into());
    }
    Ok(spec)
}

fn add_missing(items: &mut Vec<Value>, key: &str, counts: &Counts) {
    let present: BTreeSet<_> = items.iter().filter_map(|item| item[key].as_str()).collect();
    let missing = counts.keys().filter(|member| !present.contains(**member));
    let missing: Vec<_> = missing.map(|member| json!({key: member})).collect();
    items.extend(missing);
}

/// A field of an object; either is made if it is absent or null.
fn field<'a>(parent: &'a mut Value, name: &str) -> Result<&'a mut Value> {
    if parent.is_null() {
        *parent = json!({});
    }
    Ok(parent
        .as_object_mut()
        .with_context(|| format!("{name} is not in an object"))?
        .entry(name)
        .or_insert(Value::Null))
}

fn list<'a>(parent: &'a mut Value, name: &str) -> Result<&'a mut Vec<Value>> {
    let value = field(parent, name)?;
    if value.is_null() {
        *value = json!([]);
    }
    value
        .as_array_mut()
        .with_context(|| format!("{name} is not a list"))
}
