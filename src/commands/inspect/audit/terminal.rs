//! An audit for a terminal. It ends with what matters most, since the end stays on the screen.

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use crate::{
    client::audit::{
        formats::{
            handover,
            outline::{self, Cell, Section, one_line},
        },
        report::{Finding, Report, State, Verdict},
    },
    commands::{
        Ui,
        table::{Table, paragraph},
    },
};

const HEADING: Style = Style::new().bold();

pub fn print(ui: &Ui, report: &Report) -> Result<()> {
    let scope = match (&report.app, &report.namespace) {
        (Some(app), _) => format!(", application {app}"),
        (None, Some(namespace)) => format!(", namespace {namespace}"),
        (None, None) => String::new(),
    };
    ui.result(format!(
        "Audit of {}{scope}, {}",
        report.host.name,
        outline::time(report.generated_at)
    ))?;
    for (owner, objects) in outline::by_owner(report) {
        let title = match (owner, &report.owner_label) {
            (Some(owner), _) => format!("Inventory of {owner}"),
            (None, Some(label)) => format!("Inventory with no {label} label"),
            (None, None) => "Inventory".to_owned(),
        };
        section(
            ui,
            &Section {
                title,
                ..outline::inventory(&objects)
            },
        )?;
    }
    for table in handover::sections(report) {
        section(ui, &table)?;
    }
    let additions = outline::additions(report);
    if !additions.rows.is_empty() {
        grouped(ui, &additions, |[path, manager, members]| {
            format!("{path}, by {manager} in {members}")
        })?;
    }
    section(ui, &outline::unmanaged(report))?;
    for object in &report.objects {
        if let Some(problem) = &object.problem {
            ui.styled(
                colour(State::Missing),
                format!("\n{} cannot be placed", object.id),
            )?;
            ui.result(format!("  {}", one_line(problem)))?;
        }
        for (member, finding) in &object.copies {
            if outline::is_notable(report, object, member, finding) {
                ui.styled(
                    colour(finding.state),
                    format!("\n{} in {member}: {}", object.id, finding.state),
                )?;
                details(ui, finding)?;
            }
        }
    }
    for summary in [
        outline::members(report),
        outline::owners(report),
        outline::gaps(report),
    ] {
        section(ui, &summary)?;
    }
    if let Some(changes) = outline::changes(report) {
        grouped(ui, &changes, |[what, before, after]| {
            format!("{what}: {before} -> {after}")
        })?;
    }
    if let Some(line) = &report.not_looked_at {
        ui.result("")?;
        paragraph(ui, line)?;
    }
    let style = colour(match report.verdict() {
        Verdict::Clean => State::InSync,
        Verdict::Differs => State::Drifted,
        Verdict::Incomplete => State::Missing,
    });
    ui.styled(style, format!("\n{}", outline::headline(report)))?;
    ui.result(format!("Copies: {}", report.summary))
}

fn section(ui: &Ui, section: &Section) -> Result<()> {
    if section.rows.is_empty() {
        return Ok(());
    }
    ui.styled(HEADING, format!("\n{}", section.title))?;
    let mut table = Table::new(section.columns.iter().map(|column| column.to_uppercase()));
    for row in &section.rows {
        table.row(row.iter().map(|cell| one_line(cell.as_str())));
    }
    table.print(ui)
}

/// A section of four columns as lines under each first cell, since paths and values do not fit side by side.
fn grouped(ui: &Ui, section: &Section, line: impl Fn([&str; 3]) -> String) -> Result<()> {
    ui.styled(HEADING, format!("\n{}", section.title))?;
    let mut last = None;
    for row in &section.rows {
        let [subject, rest @ ..] =
            [0, 1, 2, 3].map(|column| row.get(column).map_or("", Cell::as_str));
        if last.replace(subject) != Some(subject) {
            ui.result(one_line(subject))?;
        }
        ui.result(format!("  {}", one_line(&line(rest))))?;
    }
    Ok(())
}

fn details(ui: &Ui, finding: &Finding) -> Result<()> {
    if let Some(reason) = &finding.reason {
        ui.result(format!("  {}", one_line(reason)))?;
    }
    for field in &finding.drift {
        let [wanted, found] = [&field.wanted, &field.found]
            .map(|side| outline::value(side).unwrap_or("absent".into()));
        ui.result(format!(
            "  {}\n    wanted  {wanted}\n    found   {found}",
            one_line(&field.path)
        ))?;
        if let Some(writer) = outline::writer(field) {
            ui.result(format!("    by      {}", one_line(&writer)))?;
        }
    }
    Ok(())
}

fn colour(state: State) -> Style {
    match state {
        State::InSync => AnsiColor::Green,
        State::Drifted | State::Unknown => AnsiColor::Yellow,
        State::Missing => AnsiColor::Red,
        State::Stray | State::Conflicting => AnsiColor::Magenta,
        State::Kept => AnsiColor::Blue,
    }
    .on_default()
    .bold()
}
