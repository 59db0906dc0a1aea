//! The wording and the tables that the formats for people share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::client::audit::report::{Field, Finding, Member, Object, Report, State, Tally, Verdict};

use crate::manifest::printable;

const LONGEST_VALUE: usize = 200;

/// A table. Its title, its columns and its words are ours; any other text may be a user's.
#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<Cell>>,
}

/// Our own words, or text that may be a user's.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Words(String),
    Text(String),
}

impl Cell {
    pub fn as_str(&self) -> &str {
        let (Self::Words(text) | Self::Text(text)) = self;
        text
    }
}

pub fn words(ours: impl ToString) -> Cell {
    Cell::Words(ours.to_string())
}

pub fn text(theirs: impl ToString) -> Cell {
    Cell::Text(theirs.to_string())
}

pub fn text_or(theirs: Option<impl ToString>, ours: &str) -> Cell {
    theirs.map_or_else(|| words(ours), text)
}

/// Users' text with whatever would break a line, or steer a terminal, spelled out.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn time(time: Timestamp) -> String {
    time.strftime("%F %R UTC").to_string()
}

/// The result in a sentence.
pub fn headline(report: &Report) -> String {
    let attention = report
        .objects
        .iter()
        .filter(|object| needs_attention(object))
        .count();
    let objects = counted(report.objects.len(), "object");
    let needs = if attention == 1 { "needs" } else { "need" };
    let mut headline = match report.verdict() {
        Verdict::Clean => format!(
            "Nothing differs: {objects} in {}",
            counted(report.members.len(), "member")
        ),
        Verdict::Differs => format!("{attention} of {objects} {needs} attention"),
        Verdict::Incomplete => {
            format!("Not everything could be checked; {attention} of {objects} {needs} attention")
        }
    };
    let troubled = report.standbys.iter();
    let troubled = troubled.filter(|state| state.needs_attention()).count();
    if troubled > 0 {
        let needs = if troubled == 1 { "needs" } else { "need" };
        headline += &format!("; {} {needs} attention", counted(troubled, "standby"));
    }
    headline
}

pub fn needs_attention(object: &Object) -> bool {
    object.problem.is_some()
        || object
            .copies
            .values()
            .any(|finding| finding.state.needs_attention())
}

/// Whether a finding has more to say than its state, and than the gap or problem that explains it.
pub fn is_notable(report: &Report, object: &Object, member: &str, finding: &Finding) -> bool {
    match finding.state {
        State::InSync => false,
        State::Unknown => {
            !report.has_gap(Some(member), &object.id.kind) && object.problem.is_none()
        }
        _ => true,
    }
}

/// A value as JSON, cut short if it is long.
pub fn value(value: &Option<Value>) -> Option<String> {
    let json = value.as_ref()?.to_string();
    Some(match json.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}...", &json[..end]),
        None => json,
    })
}

/// Who wrote a field, and when.
pub fn writer(field: &Field) -> Option<String> {
    let manager = field.manager.as_ref()?;
    Some(
        field
            .time
            .map_or(manager.clone(), |at| format!("{manager}, {}", time(at))),
    )
}

pub fn paused(reason: &Option<String>) -> Option<String> {
    reason.as_ref().map(|reason| {
        if reason.is_empty() {
            "paused".to_owned()
        } else {
            format!("paused: {reason}")
        }
    })
}

pub fn member_notes(member: &Member) -> String {
    let behind = member.minor_versions_behind.filter(|&behind| behind > 0);
    let notes = [
        (!member.tls_verified).then(|| "TLS not verified".to_owned()),
        behind.map(|behind| format!("{} behind", counted(behind as usize, "minor version"))),
        paused(&member.paused),
        member.credentials_warning.clone(),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

pub fn token_age(report: &Report, member: &Member) -> Option<String> {
    let hours = report
        .generated_at
        .duration_since(member.token_issued?)
        .as_hours()
        .max(0) as usize;
    Some(if hours < 24 {
        "under a day".to_owned()
    } else {
        counted(hours / 24, "day")
    })
}

pub fn tally_in(report: &Report, member: &Member) -> Tally {
    Tally::of(
        report
            .objects
            .iter()
            .filter_map(|object| object.copies.get(&member.name)),
    )
}

/// The objects of each owner, and last those that have none.
pub fn by_owner(report: &Report) -> Vec<(Option<&str>, Vec<&Object>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for object in &report.objects {
        groups
            .entry(object.owner.as_deref())
            .or_default()
            .push(object);
    }
    let unowned = groups.remove_entry(&None);
    groups.into_iter().chain(unowned).collect()
}

pub fn members(report: &Report) -> Section {
    let row = |member: &Member| {
        vec![
            text(&member.name),
            words(if member.ready { "yes" } else { "no" }),
            text_or(member.version.as_ref(), "unknown"),
            words(token_age(report, member).unwrap_or("unknown".to_owned())),
            text(member_notes(member)),
        ]
    };
    let columns = &["Member", "Ready", "Version", "Token age", "Notes"];
    Section {
        title: "Members".to_owned(),
        columns,
        rows: report.members.iter().map(row).collect(),
    }
}

pub fn owners(report: &Report) -> Section {
    let row = |(owner, objects): (Option<&str>, Vec<&Object>)| {
        let copies = Tally::of(objects.iter().flat_map(|object| object.copies.values()));
        vec![
            text_or(owner, "(no owner)"),
            words(objects.len()),
            words(copies),
        ]
    };
    let groups = if report.owner_label.is_some() {
        by_owner(report)
    } else {
        Vec::new()
    };
    let columns = &["Owner", "Objects", "Copies"];
    Section {
        title: "Owners".to_owned(),
        columns,
        rows: groups.into_iter().map(row).collect(),
    }
}

/// Members share a cell, so that the width does not grow with the fleet.
pub fn inventory(objects: &[&Object]) -> Section {
    let row = |object: &&Object| {
        let mut by_state = BTreeMap::<_, Vec<_>>::new();
        for (member, finding) in &object.copies {
            by_state
                .entry(finding.state)
                .or_default()
                .push(member.as_str());
        }
        let states = by_state
            .iter()
            .map(|(state, members)| format!("{state}: {}", members.join(", ")));
        let copies = states
            .chain(paused(&object.paused))
            .reduce(|all, next| format!("{all}; {next}"));
        vec![
            text(&object.id),
            text_or(copies, "placed nowhere"),
            text_or(object.app.as_ref(), ""),
            text_or(object.placed_by.as_ref(), ""),
        ]
    };
    Section {
        title: "Inventory".to_owned(),
        columns: &["Object", "Copies", "Application", "Placed by"],
        rows: objects.iter().map(row).collect(),
    }
}

pub fn drift(finding: &Finding) -> Section {
    let rows = finding.drift.iter().map(|field| {
        let [wanted, found] =
            [&field.wanted, &field.found].map(|side| text_or(value(side), "absent"));
        vec![
            text(&field.path),
            wanted,
            found,
            text_or(writer(field), "not recorded"),
        ]
    });
    Section {
        title: "Drift".to_owned(),
        columns: &["Field", "Wanted", "Found", "Changed by"],
        rows: rows.collect(),
    }
}

pub fn additions(report: &Report) -> Section {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (object, member, finding) in report.findings() {
        for field in &finding.additions {
            members
                .entry((&object.id, &field.path, &field.manager))
                .or_default()
                .push(member);
        }
    }
    let rows = members.into_iter().map(|((id, path, manager), members)| {
        vec![
            text(id),
            text(path),
            text_or(manager.as_ref(), "unknown"),
            text(members.join(", ")),
        ]
    });
    let columns = &["Object", "Field", "Added by", "Members"];
    Section {
        title: "Fields that other programs added".to_owned(),
        columns,
        rows: rows.collect(),
    }
}

pub fn unmanaged(report: &Report) -> Section {
    let rows = report
        .unmanaged
        .chunk_by(|one, next| one.id == next.id)
        .map(|same| {
            let members: Vec<_> = same
                .iter()
                .map(|unmanaged| unmanaged.member.as_str())
                .collect();
            vec![text(&same[0].id), text(members.join(", "))]
        });
    let title = "Unmanaged objects in federated namespaces".to_owned();
    Section {
        title,
        columns: &["Object", "Members"],
        rows: rows.collect(),
    }
}

pub fn gaps(report: &Report) -> Section {
    let rows = report.gaps.iter().map(|gap| {
        vec![
            text_or(gap.member.as_ref(), "(host)"),
            text_or(gap.kind.as_ref(), "all"),
            text(&gap.reason),
        ]
    });
    Section {
        title: "Could not be read".to_owned(),
        columns: &["Cluster", "Kind", "Reason"],
        rows: rows.collect(),
    }
}

pub fn changes(report: &Report) -> Option<Section> {
    let since = report.since.as_ref()?;
    let rows = since.changes.iter().map(|change| {
        let subject = match (&change.object, &change.member) {
            (Some(object), Some(member)) => format!("{object} in {member}"),
            (Some(object), None) => object.to_string(),
            (None, member) => format!("Member {}", member.as_deref().unwrap_or_default()),
        };
        let what = change.path.as_ref().map_or(words(change.what), |path| {
            text(format!("{} {path}", change.what))
        });
        vec![
            text(subject),
            what,
            text_or(change.before.as_ref(), "none"),
            text_or(change.after.as_ref(), "none"),
        ]
    });
    let title = format!(
        "{} since {}",
        counted(since.changes.len(), "change"),
        time(since.generated_at)
    );
    Some(Section {
        title,
        columns: &["Subject", "What", "Before", "After"],
        rows: rows.collect(),
    })
}
