//! The servers' own tables, joined into one. A row is kept as a single string, so that long lists stay small.

use anyhow::Result;
use dialoguer::console::{Alignment, measure_text_width, pad_str};

use crate::{commands::Ui, manifest::printable};

const GAP: usize = 3;
/// No cell holds one.
const SEPARATOR: &str = "\t";
const ROWS_AT_ONCE: usize = 500;

/// Members of different versions may have different columns, so cells are matched by their headings.
#[derive(Default)]
pub struct Columns {
    headings: Vec<String>,
    widths: Vec<usize>,
}

impl Columns {
    /// Makes a row from cells and their headings.
    pub fn row(&mut self, cells: Vec<(&str, String)>) -> Box<str> {
        let mut row = Vec::new();
        for (heading, text) in cells {
            let index = self.index_of(one_line(heading).to_uppercase());
            row.resize(self.headings.len(), String::new());
            row[index] = one_line(&text);
            self.widths[index] = self.widths[index].max(measure_text_width(&row[index]));
        }
        row.join(SEPARATOR).into()
    }

    /// Adds the column if it is new.
    fn index_of(&mut self, heading: String) -> usize {
        if let Some(index) = self.headings.iter().position(|known| *known == heading) {
            return index;
        }
        self.widths.push(measure_text_width(&heading));
        self.headings.push(heading);
        self.headings.len() - 1
    }

    pub fn print_headings(&self, ui: &Ui) -> Result<()> {
        ui.result(self.aligned(&self.headings.join(SEPARATOR)))
    }

    pub fn print(&self, ui: &Ui, rows: &[Box<str>]) -> Result<()> {
        for batch in rows.chunks(ROWS_AT_ONCE) {
            let lines: Vec<_> = batch.iter().map(|row| self.aligned(row)).collect();
            ui.result(lines.join("\n"))?;
        }
        Ok(())
    }

    fn aligned(&self, row: &str) -> String {
        let cells = row.split(SEPARATOR).zip(&self.widths);
        let line: String = cells
            .map(|(cell, width)| pad_str(cell, width + GAP, Alignment::Left, None))
            .collect();
        line.trim_end().to_owned()
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}
