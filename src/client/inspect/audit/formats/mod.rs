//! The forms that a report is printed in. Each keeps users' text from acting in the program that shows it.

mod csv;
mod handover;
mod html;
mod markdown;
mod outline;
mod table;
#[cfg(test)]
mod tests;

use anyhow::Result;
pub use outline::headline;

use super::report::Report;
use crate::{
    commands::{Ui, ui::printable},
    manifest,
};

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
            Self::Json => ui.document(manifest::Format::Json.value(report)?),
            Self::Csv => ui.document(csv::render(report)?),
            Self::Markdown => ui.document(markdown::render(report)?),
            Self::Html => ui.document(html::render(report)?),
        }
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', "\\t")
}
