//! Values that both the template and a member's program have a say in, though Kubernetes knows only one owner.

use serde_json::{Value, json};

use super::{Ownership, Party, allocated::set};
use crate::{
    api::{kinds, names},
    plan::{Wanted, patch::escape, scheduling::thousandths},
};

pub const CLAIM_SIZE: &str = "/spec/resources/requests/storage";
const PULL_SECRETS: &str = "/imagePullSecrets";

/// The size of a claim that someone grew beyond the wanted one. It cannot shrink.
pub fn grown_size<'a>(
    wanted: &Wanted,
    live: &'a Value,
    ownership: &Ownership,
) -> Option<&'a Value> {
    if !wanted.resource.is(&kinds::PERSISTENT_VOLUME_CLAIM) {
        return None;
    }
    let amount = |size: &Value| match size {
        Value::String(text) => thousandths(text),
        number => thousandths(&number.to_string()),
    };
    let size = live.pointer(CLAIM_SIZE)?;
    let is_larger = amount(size) > amount(wanted.object.pointer(CLAIM_SIZE)?);
    let writer = ownership.writer(live, CLAIM_SIZE);
    (is_larger && writer.is_none_or(|writer| writer.party != Party::Us)).then_some(size)
}

/// Keeps the pull secrets that a program added to a ServiceAccount's list. The server credits the whole list to its
/// last writer, so from then on an annotation tells ours from theirs.
pub fn keep_pull_secrets(wanted: &Wanted, live: &Value, ownership: &Ownership, body: &mut Value) {
    if !wanted.resource.is(&kinds::SERVICE_ACCOUNT) || wanted.is_pinned(PULL_SECRETS) {
        return;
    }
    let stated = names_in(&wanted.object);
    let writer = ownership.writer(live, PULL_SECRETS);
    let is_a_programs = writer.is_some_and(|writer| writer.party == Party::Program);
    let written: Vec<_> = match live["metadata"]["annotations"][names::OUR_PULL_SECRETS].as_str() {
        Some(noted) => noted.split(',').collect(),
        None if is_a_programs && !stated.is_empty() => Vec::new(),
        None => return,
    };
    let mut theirs = names_in(live);
    theirs.retain(|name| !stated.contains(name) && !written.contains(name));
    if theirs.is_empty() {
        return;
    }
    let all = stated
        .iter()
        .chain(&theirs)
        .map(|name| json!({"name": name}));
    set(body, PULL_SECRETS, all.collect());
    let note = format!("/metadata/annotations/{}", escape(names::OUR_PULL_SECRETS));
    set(body, &note, stated.join(",").into());
}

fn names_in(account: &Value) -> Vec<&str> {
    let secrets = account["imagePullSecrets"].as_array().into_iter().flatten();
    secrets
        .filter_map(|secret| secret["name"].as_str())
        .collect()
}
