//! The report for a terminal. It ends with what matters most, since the end stays on the screen.

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use super::{
    one_line,
    outline::{self, Cell, Section},
};
use crate::commands::{
    Ui,
    inspect::{
        audit::report::{Finding, Report, State, Verdict},
        table::Table,
    },
};

const HEADING: Style = Style::new().bold();

pub fn print(report: &Report, ui: &Ui) -> Result<()> {
    let scope = report.namespace.as_ref().map(|namespace| format!(", namespace {namespace}")).unwrap_or_default();
    ui.result(format!("Audit of {}{scope}, {}", report.host.name, outline::time(report.generated_at)))?;
    for (owner, objects) in outline::by_owner(report) {
        let title = match (owner, &report.owner_label) {
            (Some(owner), _) => format!("Inventory of {owner}"),
            (None, Some(label)) => format!("Inventory with no {label} label"),
            (None, None) => "Inventory".to_owned(),
        };
        section(ui, &Section { title, ..outline::inventory(&objects) })?;
    }
    for aside in [outline::additions(report), outline::unmanaged(report)] {
        if !aside.rows.is_empty() {
            section(ui, &aside)?;
        }
    }
    for object in &report.objects {
        if let Some(problem) = &object.problem {
            ui.styled(colour(State::Missing), format!("\n{} cannot be placed", object.id))?;
            ui.result(format!("  {}", one_line(problem)))?;
        }
        for (member, finding) in &object.copies {
            if outline::is_notable(report, object, member, finding) {
                ui.styled(colour(finding.state), format!("\n{} in {member}: {}", object.id, finding.state))?;
                details(ui, finding)?;
            }
        }
    }
    for summary in outline::filled([outline::members(report), outline::owners(report), outline::gaps(report)], report) {
        section(ui, &summary)?;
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
    ui.styled(HEADING, format!("\n{}", section.title))?;
    let mut table = Table::new(section.columns.iter().map(|column| column.to_uppercase()));
    for row in &section.rows {
        table.row(row.iter().map(|(Cell::Words(text) | Cell::Text(text))| one_line(text)));
    }
    if table.is_empty() { Ok(()) } else { table.print(ui) }
}

/// Paths and values are too long to sit side by side in 80 columns.
fn details(ui: &Ui, finding: &Finding) -> Result<()> {
    if let Some(reason) = &finding.reason {
        ui.result(format!("  {}", one_line(reason)))?;
    }
    for field in &finding.drift {
        let [wanted, found] = [&field.wanted, &field.found].map(|side| outline::value(side).unwrap_or("absent".into()));
        ui.result(format!("  {}\n    wanted  {wanted}\n    found   {found}", one_line(&field.path)))?;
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
