//! The forms that a report is printed in. Each keeps users' text from acting in the program that shows it.

mod csv;
mod html;
mod markdown;
mod outline;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use anyhow::Result;
pub use outline::headline;

use super::report::Report;
use crate::commands::{Ui, ui::printable};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
    Html,
}

impl Format {
    pub fn print(self, report: &Report, ui: &Ui) -> Result<()> {
        match self {
            Self::Table => table::print(report, ui),
            Self::Json => ui.document(json(report)?),
            Self::Csv => ui.document(csv::render(report)?),
            Self::Markdown => ui.document(markdown::render(report)?),
            Self::Html => ui.document(html::render(report)?),
        }
    }
}

/// JSON itself escapes only some of the characters that steer a terminal.
fn json(report: &Report) -> Result<String> {
    let mut escaped = String::new();
    for c in serde_json::to_string_pretty(report)?.chars() {
        if c < '\u{7f}' || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            escaped.push(c);
        } else {
            write!(escaped, "\\u{:04x}", u32::from(c))?;
        }
    }
    Ok(escaped + "\n")
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}
