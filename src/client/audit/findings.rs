//! From the comparison that `diff` shares to the terms of a report.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    owners::Owners,
    report::{Field, Finding, Gap, Health, Id, Object, Runs, State, Unmanaged},
};
use crate::{
    api::{Meta, ObjectKey, kinds, names, type_config::FederatedType},
    client::compare,
    plan::{
        Pause, health,
        preview::{FieldChange, Goal, HIDDEN, Planned, Snapshot},
    },
};

const POD_TEMPLATES: [&str; 2] = ["/spec/template", "/spec/jobTemplate/spec/template"];
/// Dashboards restart a workload as kubectl does.
const RESTART_STAMP: &str = "/kubectl.kubernetes.io~1restartedAt";

pub fn inventory(
    plans: &[Planned],
    found: Vec<compare::Finding>,
    owners: &Owners,
) -> (Vec<Object>, Vec<Unmanaged>) {
    let federated = plans.iter().map(|planned| Object {
        id: id(planned.kind, planned.copy_key()),
        generation: Some(planned.object.metadata.generation),
        owner: owners.of_object(&planned.object),
        paused: Pause::of_object(&planned.object.metadata).map(|pause| pause.reason().to_owned()),
        problem: planned.plan.obstacle().map(str::to_owned),
        app: planned.object.metadata.labels.get(names::APP).cloned(),
        placed_by: Some(planned.placed_by()),
        placed_nowhere: planned.plan.selected().next().is_none(),
        copies: BTreeMap::new(),
    });
    let mut objects: BTreeMap<_, _> = federated
        .map(|object| (object.id.clone(), object))
        .collect();
    let mut unmanaged = Vec::new();
    for found in found {
        let id = id(found.kind, found.key.clone());
        let member = found.member.to_owned();
        let state = match found.state {
            compare::State::InSync => State::InSync,
            compare::State::Drifted => State::Drifted,
            compare::State::Missing => State::Missing,
            compare::State::Stray if found.metadata.as_deref().is_some_and(inherits_labels) => {
                continue;
            }
            compare::State::Stray | compare::State::ToDelete => State::Stray,
            compare::State::Conflicting => State::Conflicting,
            compare::State::Unknown => State::Unknown,
            compare::State::Kept => State::Kept,
            compare::State::Unmanaged => {
                unmanaged.push(Unmanaged { id, member });
                continue;
            }
        };
        let object = objects.entry(id).or_insert_with_key(|id| {
            let owner = found
                .metadata
                .as_ref()
                .and_then(|copy| owners.of_stray(copy));
            Object {
                id: id.clone(),
                owner,
                ..Object::default()
            }
        });
        let mut finding = finding(state, found);
        finding
            .additions
            .retain(|field| !object.id.is_binding(&field.path));
        object.copies.insert(member, finding);
    }
    unmanaged.sort();
    (objects.into_values().collect(), unmanaged)
}

pub fn gap(snapshot: &Snapshot, gap: compare::Gap) -> Gap {
    let unread = snapshot
        .collections
        .iter()
        .find(|collection| Some(collection.kind.name()) == gap.kind);
    Gap {
        member: gap.member,
        kind: unread.map(|collection| collection.kind.target.kind.to_string()),
        reason: gap.cause,
    }
}

fn id(kind: &FederatedType, ObjectKey { namespace, name }: ObjectKey) -> Id {
    Id {
        namespace,
        kind: kind.target.kind.to_string(),
        group: kind.target.group.to_string(),
        name,
    }
}

/// Operators hand the labels of a copy, ours included, down to what they make from it.
fn inherits_labels(object: &Meta) -> bool {
    object.controller().is_some()
}

fn finding(mut state: State, mut found: compare::Finding) -> Finding {
    let (in_pods, additions): (Vec<_>, _) = std::mem::take(&mut found.added)
        .into_iter()
        .partition(|added| changes_pods(&found, &added.path));
    let mut notes = found.notes;
    match found.state {
        compare::State::Stray => notes.push(format!(
            "labelled as managed, but has no {}",
            found.kind.federated.kind
        )),
        compare::State::ToDelete => notes.insert(0, "to be deleted".to_owned()),
        _ => {}
    }
    if !in_pods.is_empty() {
        notes.push(
            "another program added to the pod template, which the controller does not undo"
                .to_owned(),
        );
        if state == State::InSync {
            state = State::Drifted;
        }
    }
    let field = |change| field(change, found.kind.target.is(&kinds::SECRET));
    Finding {
        state,
        reason: (!notes.is_empty()).then(|| notes.join("; ")),
        drift: found.fields.into_iter().chain(in_pods).map(field).collect(),
        additions: additions.into_iter().map(field).collect(),
        diff: (!found.diff.is_empty()).then_some(found.diff),
        runs: found.runs.map(|runs| Runs {
            health: match runs.health {
                health::State::Ready => Health::Ready,
                health::State::Progressing(_) => Health::NotReady,
                health::State::Failed(_) => Health::Failed,
            },
            cause: runs.health.cause().map(str::to_owned),
            replicas: runs.replicas.map(|replicas| replicas.wanted),
            ready_replicas: runs.replicas.map(|replicas| replicas.ready),
            images: runs.images,
        }),
    }
}

/// Whether an addition alters what runs, in a place that the user has not handed over.
fn changes_pods(found: &compare::Finding, path: &str) -> bool {
    let is_under = |parent: &str| {
        path.strip_prefix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let is_handed_over = || {
        let goal = found
            .owner
            .and_then(|planned| Some(planned.goal(planned.snapshot.member(found.member)?)));
        matches!(goal, Some(Goal::Copy(wanted)) if wanted.handed_over.iter().any(|parent| is_under(parent)))
    };
    POD_TEMPLATES.into_iter().any(is_under) && !path.ends_with(RESTART_STAMP) && !is_handed_over()
}

fn field(change: FieldChange, of_secret: bool) -> Field {
    // A diff tells its two masks apart by "before" and "after", which would mislead beside "wanted" and "found".
    let plain = |value: Value| match value.as_str() {
        Some(mask) if of_secret && mask.starts_with(HIDDEN) => HIDDEN.into(),
        _ => value,
    };
    Field {
        path: change.path,
        wanted: change.wanted.map(plain),
        found: change.found.map(plain),
        manager: change.manager,
        time: change.time,
    }
}
