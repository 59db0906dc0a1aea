//! The tables for someone who takes a fleet over: what runs, and what is left over.

use std::collections::BTreeMap;

use super::outline::{Section, text, text_or, words};
use crate::{
    client::audit::report::{Health, Report, Runs},
    plan::standby::CopyAge,
};

pub fn sections(report: &Report) -> [Section; 4] {
    [
        running(report),
        standbys(report),
        unused_claims(report),
        placed_nowhere(report),
    ]
}

/// Whether there is more to say of a copy than that it exists.
pub fn is_telling(runs: &Runs) -> bool {
    runs.health != Health::Ready || runs.replicas.is_some() || !runs.images.is_empty()
}

pub fn health(runs: &Runs) -> String {
    runs.cause
        .as_ref()
        .map_or(runs.health.to_string(), |cause| {
            format!("{}: {cause}", runs.health)
        })
}

/// Such as `2/3`.
pub fn replicas(runs: &Runs) -> Option<String> {
    runs.replicas
        .map(|wanted| format!("{}/{wanted}", runs.ready_replicas.unwrap_or(0)))
}

/// Members whose copies are alike share a row.
fn running(report: &Report) -> Section {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (object, member, finding) in report.findings() {
        if let Some(runs) = finding.runs.as_ref().filter(|runs| is_telling(runs)) {
            members.entry((&object.id, runs)).or_default().push(member);
        }
    }
    let rows = members.into_iter().map(|((id, runs), members)| {
        vec![
            text(id),
            text(members.join(", ")),
            words(replicas(runs).unwrap_or_default()),
            text(runs.images.join(", ")),
            text(health(runs)),
        ]
    });
    Section {
        title: "What runs".to_owned(),
        columns: &["Object", "Members", "Replicas", "Images", "Health"],
        rows: rows.collect(),
    }
}

/// A policy without workloads gets a row too.
fn standbys(report: &Report) -> Section {
    let mut rows = Vec::new();
    for state in &report.standbys {
        let row = |copy: Option<&CopyAge>| {
            vec![
                text(state.key()),
                text_or(copy.map(CopyAge::title), "none"),
                text(&state.standby),
                words(copy.map(ToString::to_string).unwrap_or_default()),
                text(Vec::from_iter(state.remarks()).join("; ")),
            ]
        };
        rows.extend(state.copies.iter().map(Some).map(row));
        if state.copies.is_empty() {
            rows.push(row(None));
        }
    }
    Section {
        title: "Standby copies".to_owned(),
        columns: &["Policy", "Workload", "Standby", "Copy", "Note"],
        rows,
    }
}

fn unused_claims(report: &Report) -> Section {
    let rows = report.unused_claims.iter().map(|claim| {
        let origin = claim
            .left_behind_by
            .as_ref()
            .map(|workload| format!("left behind by {workload}"));
        vec![
            text(format!("{}/{}", claim.namespace, claim.name)),
            text(&claim.member),
            text_or(claim.size.as_ref(), ""),
            text_or(origin, ""),
        ]
    });
    Section {
        title: "Claims that no workload uses".to_owned(),
        columns: &["Claim", "Member", "Size", "Note"],
        rows: rows.collect(),
    }
}

fn placed_nowhere(report: &Report) -> Section {
    let rows = report
        .objects
        .iter()
        .filter(|object| object.placed_nowhere)
        .map(|object| vec![text(&object.id), text_or(object.placed_by.as_ref(), "")]);
    Section {
        title: "Objects that are placed nowhere".to_owned(),
        columns: &["Object", "Placed by"],
        rows: rows.collect(),
    }
}
