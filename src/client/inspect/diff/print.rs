//! A comparison as unified diffs, member by member. What is not part of a diff is a `#` comment.

use std::{collections::BTreeMap, process::ExitCode};

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use crate::{
    client::inspect::{
        COULD_NOT_TELL,
        compare::{Comparison, Finding, State},
    },
    commands::Ui,
    plan::preview::Planned,
};

/// The states that are differences, with their words in a heading and in the summary.
const DIFFERENCES: [(State, &str, &str); 4] = [
    (State::Missing, "would be created", "to create"),
    (State::Drifted, "would be changed", "to change"),
    (State::ToDelete, "would be deleted", "to delete"),
    (
        State::Conflicting,
        "is in conflict, and would be left alone",
        "in conflict",
    ),
];

/// `sides` names what is compared, in the headers of the diffs. `differs` says whether a difference was shown before.
pub fn report(
    ui: &Ui,
    comparison: &Comparison,
    plans: &[Planned],
    sides: [&str; 2],
    mut differs: bool,
) -> Result<ExitCode> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    comparison
        .findings
        .iter()
        .for_each(|finding| members.entry(finding.member).or_default().push(finding));

    for finding in members.values().flatten() {
        if let Some((_, verb, _)) = DIFFERENCES
            .iter()
            .find(|(state, ..)| *state == finding.state)
        {
            differs = true;
            print(ui, finding, verb, sides)?;
        }
    }
    for planned in plans {
        for step in planned.later_steps() {
            let line = format!(
                "# Later, once the replacements for {} are ready, {step}",
                planned.title()
            );
            if differs {
                ui.result(line)?
            } else {
                ui.note(line)
            }
        }
    }
    let is_in_gap = |it: &Finding| {
        comparison
            .gaps
            .iter()
            .any(|gap| gap.member.as_deref() == Some(it.member) && it.notes.contains(&gap.cause))
    };
    for finding in members.values().flatten() {
        match finding.state {
            State::Kept => ui.note(format_args!(
                "{} is kept: {}",
                title(finding),
                finding.notes.join("; ")
            )),
            State::InSync
                if finding
                    .owner
                    .is_some_and(|it| it.plan.due(finding.member).is_some())
                    && !finding.notes.is_empty() =>
            {
                ui.note(format_args!(
                    "{} is as it should be: {}",
                    title(finding),
                    finding.notes.join("; ")
                ));
            }
            State::Unknown if !is_in_gap(finding) => {
                ui.warn(format_args!(
                    "{} is unknown: {}",
                    title(finding),
                    finding.notes.join("; ")
                ));
            }
            _ => {}
        }
    }
    comparison
        .gaps
        .iter()
        .for_each(|gap| ui.warn(format_args!("unknown: {gap}")));
    members
        .iter()
        .for_each(|(member, findings)| ui.note(format_args!("{member}: {}", summary(findings))));
    if !comparison.gaps.is_empty()
        || comparison
            .findings
            .iter()
            .any(|finding| finding.state == State::Unknown)
    {
        return Ok(ExitCode::from(COULD_NOT_TELL));
    }
    Ok(verdict(ui, differs))
}

pub fn verdict(ui: &Ui, differs: bool) -> ExitCode {
    if !differs {
        ui.note("Nothing differs.");
    }
    ExitCode::from(u8::from(differs))
}

fn title(finding: &Finding) -> String {
    format!(
        "{}: {} {}",
        finding.member, finding.kind.target.kind, finding.key
    )
}

fn print(ui: &Ui, finding: &Finding, verb: &str, [before, after]: [&str; 2]) -> Result<()> {
    let bold = Style::new().bold();
    let one_line = |text: &str| text.replace('\n', " ");
    ui.styled(bold, format_args!("# {} {verb}", one_line(&title(finding))))?;
    let by_others = finding.fields.iter().filter_map(|field| {
        let manager = field
            .manager
            .as_ref()
            .filter(|manager| *manager != crate::api::names::FIELD_MANAGER)?;
        let time = field
            .time
            .map(|time| format!(" at {time}"))
            .unwrap_or_default();
        Some(format!("{} was set by {manager}{time}", field.path))
    });
    for note in finding.notes.iter().cloned().chain(by_others) {
        ui.result(format_args!("#   {}", one_line(&note)))?;
    }
    if finding.diff.is_empty() {
        return Ok(());
    }
    let path = |side: &str, absent_when: State| match finding.state == absent_when {
        true => "/dev/null".to_owned(),
        false => one_line(&format!(
            "{side}/{}/{}/{}",
            finding.member, finding.kind.target, finding.key
        )),
    };
    hunks(
        ui,
        [&path(before, State::Missing), &path(after, State::ToDelete)],
        &finding.diff,
    )
}

/// A unified diff between two paths.
pub fn hunks(ui: &Ui, [before, after]: [&str; 2], diff: &str) -> Result<()> {
    ui.styled(
        Style::new().bold(),
        format_args!("--- {before}\n+++ {after}"),
    )?;
    diff.lines().try_for_each(|line| {
        let colour = match line.chars().next() {
            Some('+') => Some(AnsiColor::Green),
            Some('-') => Some(AnsiColor::Red),
            Some('@') => Some(AnsiColor::Cyan),
            _ => None,
        };
        ui.styled(Style::new().fg_color(colour.map(Into::into)), line)
    })
}

fn summary(findings: &[&Finding]) -> String {
    let others = [
        (State::Kept, "kept"),
        (State::Unknown, "unknown"),
        (State::InSync, "unchanged"),
    ];
    let words = DIFFERENCES
        .iter()
        .map(|(state, _, words)| (*state, *words))
        .chain(others);
    let counts = words.map(|(state, words)| {
        (
            findings
                .iter()
                .filter(|finding| finding.state == state)
                .count(),
            words,
        )
    });
    counts
        .filter(|(count, _)| *count > 0)
        .map(|(count, words)| format!("{count} {words}"))
        .collect::<Vec<_>>()
        .join(", ")
}
