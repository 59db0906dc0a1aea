//! A diff as unified diffs, for the host and then member by member. What is not part of a diff is a `#` comment.

use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use crate::{
    api::names,
    client::{
        compare::State,
        diff::{Basis, CopyDiff, Diff, HostAction, HostChange, MemberDiff},
    },
    commands::Ui,
};

/// The exit code of a comparison that failed, in whole or in part; 1 means that something differs.
pub const COULD_NOT_TELL: u8 = 2;
const NO_FILE: &str = "/dev/null";

/// The states with their words in a member's summary.
const COUNTED: [(State, &str); 7] = [
    (State::Missing, "to create"),
    (State::Drifted, "to change"),
    (State::ToDelete, "to delete"),
    (State::Conflicting, "in conflict"),
    (State::Kept, "kept"),
    (State::Unknown, "unknown"),
    (State::InSync, "unchanged"),
];

pub fn print(ui: &Ui, diff: &Diff) -> Result<ExitCode> {
    let differs = diff.differs();
    for change in &diff.host {
        print_host_change(ui, change)?;
    }
    let copies = diff
        .members
        .iter()
        .flat_map(|(name, member)| member.copies.iter().map(move |copy| (name, copy)));
    for (member, copy) in copies.clone() {
        print_difference(ui, member, copy, diff.basis)?;
    }
    for later in &diff.later {
        let line = format!(
            "# Later, once the replacements for {} are ready, {}",
            later.object, later.step
        );
        if differs {
            ui.result(line)?;
        } else {
            ui.note(line);
        }
    }
    for (member, copy) in copies {
        let line = |verdict| {
            format!(
                "{} {verdict}: {}",
                title(member, copy),
                copy.notes.join("; ")
            )
        };
        match copy.state {
            State::Kept => ui.note(line("is kept")),
            State::InSync => ui.note(line("is as it should be")),
            State::Unknown => ui.warn(line("is unknown")),
            _ => {}
        }
    }
    for gap in &diff.gaps {
        ui.warn(format_args!("unknown: {gap}"));
    }
    for (name, member) in &diff.members {
        ui.note(format_args!("{name}: {}", summary(member)));
    }
    if !diff.is_complete() {
        return Ok(ExitCode::from(COULD_NOT_TELL));
    }
    if !differs {
        ui.note("Nothing differs.");
    }
    Ok(ExitCode::from(u8::from(differs)))
}

fn print_host_change(ui: &Ui, change: &HostChange) -> Result<()> {
    match change {
        HostChange::TypeEnabled(kind) => {
            heading(ui, &format!("host: the type {kind} would be enabled"))
        }
        HostChange::NamespaceCreated(name) => {
            heading(ui, &format!("host: Namespace {name} would be created"))
        }
        HostChange::Kept { kind, key, reason } => {
            ui.note(format_args!("host: {} {key} is kept: {reason}", kind.kind));
            Ok(())
        }
        HostChange::Object {
            kind,
            key,
            action,
            diff,
        } => {
            let old = format!("old/host/{kind}/{key}");
            let new = format!("new/host/{kind}/{key}");
            let (verb, paths) = match action {
                HostAction::Created => ("created", [NO_FILE, &new]),
                HostAction::Configured => ("configured", [old.as_str(), &new]),
                HostAction::Pruned => ("pruned", [&old, NO_FILE]),
            };
            heading(ui, &format!("host: {} {key} would be {verb}", kind.kind))?;
            diff.iter().try_for_each(|diff| hunks(ui, paths, diff))
        }
    }
}

fn print_difference(ui: &Ui, member: &str, copy: &CopyDiff, basis: Basis) -> Result<()> {
    let sides = match basis {
        Basis::LiveCopies => ["live", "wanted"],
        Basis::OldPlans => ["old", "new"],
    };
    let [before, after] = sides.map(|side| format!("{side}/{member}/{}/{}", copy.kind, copy.key));
    let (verb, paths) = match copy.state {
        State::Missing => ("would be created", [NO_FILE, &after]),
        State::Drifted => ("would be changed", [before.as_str(), &after]),
        State::ToDelete => ("would be deleted", [&before, NO_FILE]),
        State::Conflicting => (
            "is in conflict, and would be left alone",
            [before.as_str(), &after],
        ),
        _ => return Ok(()),
    };
    heading(ui, &format!("{} {verb}", title(member, copy)))?;
    let by_others = copy.fields.iter().filter_map(|field| {
        let manager = field
            .manager
            .as_ref()
            .filter(|manager| *manager != names::FIELD_MANAGER)?;
        let time = field
            .time
            .map(|time| format!(" at {time}"))
            .unwrap_or_default();
        Some(format!("{} was set by {manager}{time}", field.path))
    });
    for note in copy.notes.iter().cloned().chain(by_others) {
        ui.result(format_args!("#   {}", one_line(&note)))?;
    }
    if copy.diff.is_empty() {
        return Ok(());
    }
    hunks(ui, paths, &copy.diff)
}

fn title(member: &str, copy: &CopyDiff) -> String {
    format!("{member}: {} {}", copy.kind.kind, copy.key)
}

fn heading(ui: &Ui, text: &str) -> Result<()> {
    ui.styled(Style::new().bold(), format_args!("# {}", one_line(text)))
}

/// A unified diff between two paths.
fn hunks(ui: &Ui, paths: [&str; 2], diff: &str) -> Result<()> {
    let [before, after] = paths.map(one_line);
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

fn one_line(text: &str) -> String {
    text.replace('\n', " ")
}

fn summary(member: &MemberDiff) -> String {
    let counts = COUNTED
        .iter()
        .filter_map(|(state, words)| Some(format!("{} {words}", member.counts.get(state)?)));
    counts.collect::<Vec<_>>().join(", ")
}
