//! One sheet, whose first column says what each row is.

use anyhow::Result;
use csv::{QuoteStyle, WriterBuilder};
use serde::Serialize;
use serde_json::Value;

use super::{
    handover,
    outline::{member_notes, one_line},
};
use crate::{
    client::audit::report::{Field, Id, Report},
    plan::standby::StandbyState,
};

/// Every column of the sheet; each kind of record fills some.
#[derive(Clone, Default, Serialize)]
struct Row {
    record: &'static str,
    owner: Cell,
    namespace: Cell,
    kind: Cell,
    group: Cell,
    name: Cell,
    member: Cell,
    state: Cell,
    path: Cell,
    wanted: Cell,
    found: Cell,
    manager: Cell,
    time: Cell,
    before: Cell,
    after: Cell,
    detail: Cell,
    app: Cell,
    placed_by: Cell,
    health: Cell,
    replicas: Cell,
    ready_replicas: Cell,
    images: Cell,
}

/// Text that a spreadsheet will not take for a formula.
#[derive(Clone, Default, Serialize)]
struct Cell(String);

fn cell(text: impl ToString) -> Cell {
    let text = one_line(&text.to_string());
    Cell(if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    })
}

fn optional(text: &Option<impl ToString>) -> Cell {
    text.as_ref()
        .map(|text| cell(text.to_string()))
        .unwrap_or_default()
}

impl Row {
    /// One for the policy, and one for each of its copies.
    fn of_standby(state: &StandbyState) -> Vec<Self> {
        let policy = Self {
            record: "standby",
            namespace: cell(&state.namespace),
            name: cell(&state.policy),
            member: cell(&state.standby),
            state: cell(&state.reason),
            detail: cell(Vec::from_iter(state.remarks()).join("; ")),
            ..Self::default()
        };
        let copies = state.copies.iter().map(|copy| Self {
            record: "standbyCopy",
            namespace: cell(&copy.namespace),
            kind: cell(&copy.kind),
            name: cell(&copy.name),
            member: cell(&state.standby),
            time: optional(&copy.copy_as_of),
            found: optional(&copy.age_seconds),
            ..Self::default()
        });
        [policy].into_iter().chain(copies).collect()
    }

    fn about(record: &'static str, id: &Id) -> Self {
        Self {
            record,
            namespace: cell(&id.namespace),
            kind: cell(&id.kind),
            group: cell(&id.group),
            name: cell(&id.name),
            ..Self::default()
        }
    }

    fn field(&self, record: &'static str, field: &Field) -> Self {
        let value = |value: &Option<Value>| match value {
            Some(Value::String(text)) => cell(text),
            other => optional(other),
        };
        Self {
            record,
            path: cell(&field.path),
            wanted: value(&field.wanted),
            found: value(&field.found),
            manager: optional(&field.manager),
            time: optional(&field.time),
            ..self.clone()
        }
    }
}

pub fn render(report: &Report) -> Result<Vec<u8>> {
    // Quoted, a cell stays whole where spreadsheets split at semicolons.
    let mut sheet = WriterBuilder::new()
        .quote_style(QuoteStyle::Always)
        .from_writer(Vec::new());
    sheet.serialize(Row {
        record: "host",
        detail: optional(&report.not_looked_at),
        name: cell(&report.host.name),
        found: optional(&report.host.version),
        time: cell(report.generated_at),
        ..Row::default()
    })?;
    for member in &report.members {
        sheet.serialize(Row {
            record: "member",
            member: cell(&member.name),
            state: cell(if member.ready { "ready" } else { "not ready" }),
            found: optional(&member.version),
            time: optional(&member.token_issued),
            detail: cell(member_notes(member)),
            ..Row::default()
        })?;
    }
    for object in &report.objects {
        let row = Row {
            owner: optional(&object.owner),
            app: optional(&object.app),
            placed_by: optional(&object.placed_by),
            ..Row::about("object", &object.id)
        };
        if object.copies.is_empty() || object.problem.is_some() {
            sheet.serialize(Row {
                detail: optional(&object.problem),
                ..row.clone()
            })?;
        }
        for (member, finding) in &object.copies {
            let row = Row {
                member: cell(member),
                state: cell(finding.state),
                ..row.clone()
            };
            let runs = finding.runs.as_ref();
            sheet.serialize(Row {
                record: "copy",
                health: optional(&runs.map(handover::health)),
                replicas: optional(&runs.and_then(|runs| runs.replicas)),
                ready_replicas: optional(&runs.and_then(|runs| runs.ready_replicas)),
                images: optional(&runs.map(|runs| runs.images.join(" "))),
                detail: optional(&finding.reason),
                ..row.clone()
            })?;
            for (record, fields) in [("drift", &finding.drift), ("addition", &finding.additions)] {
                fields
                    .iter()
                    .try_for_each(|field| sheet.serialize(row.field(record, field)))?;
            }
        }
    }
    for unmanaged in &report.unmanaged {
        sheet.serialize(Row {
            member: cell(&unmanaged.member),
            ..Row::about("unmanaged", &unmanaged.id)
        })?;
    }
    for claim in &report.unused_claims {
        sheet.serialize(Row {
            record: "unusedClaim",
            namespace: cell(&claim.namespace),
            name: cell(&claim.name),
            member: cell(&claim.member),
            found: optional(&claim.size),
            detail: optional(&claim.left_behind_by),
            ..Row::default()
        })?;
    }
    for row in report.standbys.iter().flat_map(Row::of_standby) {
        sheet.serialize(row)?;
    }
    for gap in &report.gaps {
        sheet.serialize(Row {
            record: "gap",
            member: optional(&gap.member),
            kind: optional(&gap.kind),
            detail: cell(&gap.reason),
            ..Row::default()
        })?;
    }
    for change in report.since.iter().flat_map(|since| &since.changes) {
        sheet.serialize(Row {
            member: optional(&change.member),
            path: optional(&change.path),
            before: optional(&change.before),
            after: optional(&change.after),
            detail: cell(change.what),
            ..Row::about("change", &change.object.clone().unwrap_or_default())
        })?;
    }
    Ok(sheet.into_inner()?)
}
