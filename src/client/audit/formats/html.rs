//! One page that needs no other file and no network. It is whole without scripts; they add filters and paging.

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde::Serialize;

use super::{
    handover,
    outline::{self, Section},
};
use crate::{
    client::audit::report::{Finding, Id, Member, Object, Report, State, Tally, Verdict},
    manifest::printable,
};

/// What the template is given.
#[derive(Serialize)]
struct Page<'a> {
    host: &'a str,
    host_version: &'a Option<String>,
    namespace: &'a Option<String>,
    app: &'a Option<String>,
    owner_label: &'a Option<String>,
    taken: String,
    generated_by: &'a str,
    verdict: Verdict,
    headline: String,
    totals: Vec<Count>,
    members: Vec<MemberCard<'a>>,
    rows: Vec<Row<'a>>,
    gaps: Section,
    owners: Section,
    changes: Option<Section>,
    appendices: Vec<Section>,
    not_looked_at: &'a Option<String>,
}

/// How many copies are in one state.
#[derive(Serialize)]
struct Count {
    state: State,
    label: String,
    count: usize,
}

/// One member, above the table.
#[derive(Serialize)]
struct MemberCard<'a> {
    member: &'a Member,
    token_age: Option<String>,
    notes: String,
    counts: Vec<Count>,
    summary: String,
}

/// One object of the table.
#[derive(Serialize)]
struct Row<'a> {
    id: &'a Id,
    owner: &'a Option<String>,
    paused: Option<String>,
    problem: &'a Option<String>,
    app: &'a Option<String>,
    placed_by: &'a Option<String>,
    needs_attention: bool,
    /// One for each member.
    cells: Vec<Option<CopyCell>>,
    details: Vec<Detail<'a>>,
}

/// One copy, in its member's column.
#[derive(Serialize)]
struct CopyCell {
    state: State,
    label: String,
    replicas: Option<String>,
    is_unhealthy: bool,
}

/// What a row shows of one copy once it is opened.
#[derive(Serialize)]
struct Detail<'a> {
    member: &'a str,
    state: State,
    label: String,
    reason: &'a Option<String>,
    health: Option<String>,
    images: &'a [String],
    drift: Section,
    additions: Vec<(&'a str, Option<String>)>,
    /// Each line with its class.
    diff: Vec<(&'static str, &'a str)>,
}

pub fn render(report: &Report) -> Result<String> {
    let mut objects: Vec<_> = outline::by_owner(report)
        .into_iter()
        .flat_map(|(_, objects)| objects)
        .collect();
    objects.sort_by_key(|object| !outline::needs_attention(object));
    let mut totals = counts(&report.summary);
    totals.retain(|total| total.state != State::Kept || total.count > 0);
    let page = Page {
        host: &report.host.name,
        host_version: &report.host.version,
        namespace: &report.namespace,
        app: &report.app,
        owner_label: &report.owner_label,
        taken: outline::time(report.generated_at),
        generated_by: &report.generated_by,
        verdict: report.verdict(),
        headline: outline::headline(report),
        totals,
        members: report
            .members
            .iter()
            .map(|member| card(report, member))
            .collect(),
        rows: objects
            .into_iter()
            .map(|object| row(report, object))
            .collect(),
        gaps: outline::gaps(report),
        owners: outline::owners(report),
        changes: outline::changes(report),
        appendices: handover::sections(report)
            .into_iter()
            .chain([outline::additions(report), outline::unmanaged(report)])
            .collect(),
        not_looked_at: &report.not_looked_at,
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // The ending of a name decides whether what is put into that template is escaped.
    templates.add_template("page.html", include_str!("page.html"))?;
    templates.add_template("page.css", include_str!("page.css"))?;
    templates.add_template("page.js", include_str!("page.js"))?;
    Ok(printable(&templates.get_template("page.html")?.render(Serde(&page))?).into_owned())
}

fn counts(tally: &Tally) -> Vec<Count> {
    State::ALL
        .map(|state| Count {
            state,
            label: state.to_string(),
            count: tally.count(state),
        })
        .into()
}

fn card<'a>(report: &Report, member: &'a Member) -> MemberCard<'a> {
    let tally = outline::tally_in(report, member);
    MemberCard {
        member,
        token_age: outline::token_age(report, member),
        notes: outline::member_notes(member),
        counts: counts(&tally),
        summary: tally.to_string(),
    }
}

fn row<'a>(report: &Report, object: &'a Object) -> Row<'a> {
    let cell = |member: &Member| {
        object.copies.get(&member.name).map(|found| {
            let runs = found.runs.as_ref();
            CopyCell {
                state: found.state,
                label: found.state.to_string(),
                replicas: runs.and_then(handover::replicas),
                is_unhealthy: runs.is_some_and(|runs| runs.cause.is_some()),
            }
        })
    };
    let details = object.copies.iter().filter(|(_, finding)| {
        finding.reason.is_some()
            || has_fields(finding)
            || finding.runs.as_ref().is_some_and(handover::is_telling)
    });
    Row {
        id: &object.id,
        owner: &object.owner,
        paused: outline::paused(&object.paused),
        problem: &object.problem,
        app: &object.app,
        placed_by: &object.placed_by,
        needs_attention: outline::needs_attention(object),
        cells: report.members.iter().map(cell).collect(),
        details: details
            .map(|(member, finding)| detail(member, finding))
            .collect(),
    }
}

fn has_fields(finding: &Finding) -> bool {
    !finding.drift.is_empty() || !finding.additions.is_empty() || finding.diff.is_some()
}

fn detail<'a>(member: &'a str, finding: &'a Finding) -> Detail<'a> {
    let class = |line: &str| match line.chars().next() {
        Some('+') => "plus",
        Some('-') => "minus",
        Some('@') => "hunk",
        _ => "same",
    };
    let lines = finding.diff.iter().flat_map(|diff| diff.lines());
    Detail {
        member,
        state: finding.state,
        label: finding.state.to_string(),
        reason: &finding.reason,
        health: finding.runs.as_ref().map(handover::health),
        images: finding.runs.as_ref().map_or(&[], |runs| &runs.images),
        drift: outline::drift(finding),
        additions: finding
            .additions
            .iter()
            .map(|field| (field.path.as_str(), outline::writer(field)))
            .collect(),
        diff: lines
            .skip_while(|line| !line.starts_with('@'))
            .map(|line| (class(line), line))
            .collect(),
    }
}
