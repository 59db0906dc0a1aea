//! Who applied, approved, undid and retried each revision. Commands say so in annotations, and the history keeps it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    ledger::{Ledger, State},
    situation::{Part, Situation},
};
use crate::{
    api::{
        Meta,
        author::{Action, Author, Verb},
        names,
        rollout::Request,
    },
    plan::{scheduling::override_title, short_digest::short_digest},
};

/// For each revision. Only its first and its latest ones are kept beyond that.
const MOST_ACTIONS: usize = 20;

/// Notes a request that has been obeyed, which is this annotation of the policy.
pub fn note_request(
    state: &mut State,
    policy: &Meta,
    annotation: &str,
    request: Request,
    now: Timestamp,
) {
    let unknown = || Author::new("", now, "");
    let mut action = Action {
        author: Request::author_of(policy, annotation).unwrap_or_else(unknown),
        ..Action::default()
    };
    action.verb = match request {
        Request::Approve(_, stage) => {
            action.stage = stage;
            Verb::Approve
        }
        Request::ApproveNow(_, stage) => {
            action.stage = stage;
            Verb::ApproveNow
        }
        Request::Undo(revision) => {
            action.to_revision = Some(revision);
            Verb::Undo
        }
        Request::Retry(_) => Verb::Retry,
    };
    add(state, action);
}

/// Credits a revision that this step has made to the applies that have touched what it changes. It is for a step that leaves
/// no edit waiting.
///
/// An apply's annotation stays on its objects, so each counts once: a later edit by other means is not that apply's.
pub fn follow_applies(ledger: &mut Ledger, situation: &Situation) {
    let Some(before) = situation.ledger() else {
        return;
    };
    let is_new_revision = ledger.state.latest > before.state.latest;
    let mut seen = BTreeMap::new();
    let mut authors = Vec::new();
    for part in situation.parts {
        let content = (!part.is_leaving()).then_some(part.staging.digest.as_str());
        let is_changed = before.digest_in(before.state.latest, part.reference()) != content;
        for (name, object) in sources(part, situation) {
            let Some(annotation) = object.annotation(names::APPLIED_BY) else {
                continue;
            };
            let digest = short_digest(&annotation);
            if is_new_revision && is_changed && before.state.applies.get(&name) != Some(&digest) {
                authors.extend(Author::on(object, names::APPLIED_BY));
            }
            seen.insert(name, digest);
        }
    }
    // What has vanished may come back as it was, as in a restore.
    let named = ledger.objects().into_iter().map(ToString::to_string);
    for name in named {
        if let Some(digest) = before.state.applies.get(&name) {
            seen.entry(name).or_insert_with(|| digest.clone());
        }
    }
    ledger.state.applies = seen;

    authors.sort_by_key(|author| author.time);
    authors.dedup();
    for author in authors {
        let action = Action {
            verb: Verb::Apply,
            author,
            ..Action::default()
        };
        add(&mut ledger.state, action);
    }
}

/// The objects that a part's content comes from, each after its name.
fn sources<'a>(part: &'a Part, situation: &'a Situation) -> Vec<(String, &'a Meta)> {
    let mut sources = vec![(part.reference().to_string(), &part.object.metadata)];
    for policy in situation.policies.overriding(part.object) {
        // A tenant's rollout does not stage the cluster's policies.
        if situation.unit.namespace.is_empty() || !policy.metadata.namespace.is_empty() {
            let name = format!("{}/{}", policy.metadata.namespace, override_title(policy));
            sources.push((name, &policy.metadata));
        }
    }
    sources
}

fn add(state: &mut State, mut action: Action) {
    let Some(entry) = state.history.last_mut() else {
        return;
    };
    if entry.actions.len() >= MOST_ACTIONS {
        entry.actions.remove(MOST_ACTIONS / 2);
    }
    let time = action.author.time;
    action.author.time = Timestamp::from_second(time.as_second()).unwrap_or(time);
    entry.actions.push(action);
}
