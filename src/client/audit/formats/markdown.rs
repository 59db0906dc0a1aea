//! GitHub's Markdown. Users' text is always code, where no markup, link or mention takes effect.

use std::fmt::{Result, Write};

use super::{
    handover,
    outline::{self, Cell, Section, one_line},
};
use crate::{
    client::audit::report::{Finding, Report},
    manifest::printable,
};

pub fn render(report: &Report) -> anyhow::Result<String> {
    let mut page = String::new();
    write(&mut page, report)?;
    Ok(page)
}

fn write(page: &mut String, report: &Report) -> Result {
    write!(page, "# Audit of {}", code(&report.host.name))?;
    if let Some(app) = &report.app {
        write!(page, ", application {}", code(app))?;
    } else if let Some(namespace) = &report.namespace {
        write!(page, ", namespace {}", code(namespace))?;
    }
    writeln!(
        page,
        "\n\n**{}.** Copies: {}.",
        outline::headline(report),
        report.summary
    )?;
    writeln!(
        page,
        "\nTaken {} by {}.",
        outline::time(report.generated_at),
        report.generated_by
    )?;
    if let Some(line) = &report.not_looked_at {
        writeln!(page, "\n{}", code(line))?;
    }
    sections(
        page,
        [
            outline::gaps(report),
            outline::members(report),
            outline::owners(report),
        ],
    )?;
    if let Some(changes) = outline::changes(report) {
        writeln!(page, "\n## {}", changes.title)?;
        table(page, &changes)?;
    }
    findings(page, report)?;
    sections(page, handover::sections(report))?;
    for (owner, objects) in outline::by_owner(report) {
        match (owner, &report.owner_label) {
            (Some(owner), _) => writeln!(page, "\n## Inventory of {}", code(owner))?,
            (None, Some(label)) => writeln!(page, "\n## Inventory with no {} label", code(label))?,
            (None, None) => writeln!(page, "\n## Inventory")?,
        }
        table(page, &outline::inventory(&objects))?;
    }
    sections(
        page,
        [outline::additions(report), outline::unmanaged(report)],
    )
}

/// Leaves out the empty ones.
fn sections(page: &mut String, sections: impl IntoIterator<Item = Section>) -> Result {
    for section in sections
        .into_iter()
        .filter(|section| !section.rows.is_empty())
    {
        writeln!(page, "\n## {}", section.title)?;
        table(page, &section)?;
    }
    Ok(())
}

fn findings(page: &mut String, report: &Report) -> Result {
    let mut body = String::new();
    for object in &report.objects {
        let name = || code(&object.id.to_string());
        if let Some(problem) = &object.problem {
            writeln!(
                body,
                "\n### {} cannot be placed\n\n{}",
                name(),
                code(problem)
            )?;
        }
        for (member, finding) in &object.copies {
            if outline::is_notable(report, object, member, finding) {
                writeln!(
                    body,
                    "\n### {} in {}: {}",
                    name(),
                    code(member),
                    finding.state
                )?;
                details(&mut body, finding)?;
            }
        }
    }
    if body.is_empty() {
        Ok(())
    } else {
        write!(page, "\n## Findings\n{body}")
    }
}

fn details(page: &mut String, finding: &Finding) -> Result {
    if let Some(reason) = &finding.reason {
        writeln!(page, "\n{}", code(reason))?;
    }
    table(page, &outline::drift(finding))?;
    if let Some(diff) = &finding.diff {
        let fence = fence(diff, 3);
        writeln!(
            page,
            "\n{fence}diff\n{}\n{fence}",
            printable(diff.trim_end())
        )?;
    }
    Ok(())
}

fn table(page: &mut String, section: &Section) -> Result {
    if section.rows.is_empty() {
        return Ok(());
    }
    writeln!(
        page,
        "\n| {} |\n|{}",
        section.columns.join(" | "),
        "---|".repeat(section.columns.len())
    )?;
    for row in &section.rows {
        let cells: Vec<_> = row
            .iter()
            .map(|cell| match cell {
                Cell::Words(words) => words.clone(),
                // Readers disagree on whether a pipe after two backslashes ends the cell.
                Cell::Text(text) => code(text).replace(r"\|", r"\\u{7c}").replace('|', r"\|"),
            })
            .collect();
        writeln!(page, "| {} |", cells.join(" | "))?;
    }
    Ok(())
}

fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let fence = fence(text, 1);
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", one_line(text))
}

/// More backticks than the text has in a row.
fn fence(text: &str, least: usize) -> String {
    let longest = text
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}
