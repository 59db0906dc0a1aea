//! Tables in kubectl's style: plain columns, which wrap to fit a terminal.

use anyhow::Result;
use comfy_table::{ColumnConstraint, ContentArrangement, presets::NOTHING};

use crate::{
    commands::{Ui, ui::wrapped},
    manifest::printable,
};

const GAP: u16 = 2;
/// The least that a column of prose is left with before names are broken too.
const NARROWEST_PROSE: usize = 16;

/// A row of headings, and the rows under it.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(header);
        table
    }

    /// Cells may hold any text, and several lines.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(
            cells
                .into_iter()
                .map(|cell| printable(&cell.to_string()).replace('\t', " "))
                .collect(),
        );
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() < 2
    }

    /// Prints it at the width of the terminal, or else of `$COLUMNS`. In a pipe, rows stay whole for `grep`.
    pub fn print(&self, ui: &Ui) -> Result<()> {
        ui.result(self.drawn(ui))
    }

    /// The same as text.
    pub fn drawn(&self, ui: &Ui) -> String {
        self.text(width(ui))
    }

    /// Columns in which no row has anything are left out.
    fn text(&self, width: Option<u16>) -> String {
        let count = self.rows.first().map_or(0, Vec::len);
        let columns: Vec<_> = (0..count)
            .filter(|&column| self.cells(column).any(|cell| !cell.is_empty()))
            .collect();
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING);
        for row in &self.rows {
            table.add_row(
                columns
                    .iter()
                    .map(|&column| row.get(column).map_or("", String::as_str)),
            );
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, GAP));
        }
        if let Some(width) = width {
            self.fit(&mut table, &columns, width.saturating_add(GAP));
        }
        table.trim_fmt()
    }

    /// Wraps the columns of prose, and the others only if that is not enough.
    fn fit(&self, table: &mut comfy_table::Table, columns: &[usize], width: u16) {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width);
        let mut least = 0;
        let mut are_prose = Vec::new();
        for (&column, widest) in columns.iter().zip(table.column_max_content_widths()) {
            let widest = usize::from(widest);
            let is_prose =
                widest > NARROWEST_PROSE && self.cells(column).any(|cell| cell.contains(' '));
            least += usize::from(GAP) + if is_prose { NARROWEST_PROSE } else { widest };
            are_prose.push(is_prose);
        }
        if least > width.into() {
            return;
        }
        for (column, is_prose) in table.column_iter_mut().zip(are_prose) {
            if !is_prose {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
    }

    /// Without the heading.
    fn cells(&self, column: usize) -> impl Iterator<Item = &String> {
        self.rows
            .iter()
            .skip(1)
            .filter_map(move |row| row.get(column))
    }
}

fn width(ui: &Ui) -> Option<u16> {
    ui.width()
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
}

/// The title of a section, after an empty line.
pub fn heading(ui: &Ui, title: &str) -> Result<()> {
    ui.styled(anstyle::Style::new().bold(), format_args!("\n{title}"))
}

/// Prose, wrapped as a table would be.
pub fn paragraph(ui: &Ui, text: &str) -> Result<()> {
    ui.result(wrapped(text, width(ui)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_wraps_while_names_stay_whole_and_escapes_stay_text() {
        let mut table = Table::new(["NAME", "UNUSED", "CAUSE"]);
        table.row([
            "a-name-that-is-rather-long",
            "",
            "the member \u{1b}[2J has not answered",
        ]);
        let expected = "\
NAME                        CAUSE
a-name-that-is-rather-long  the member \\u{1b}[2J
                            has not answered";
        assert_eq!(table.text(Some(50)), expected);
        assert_eq!(table.text(None).lines().count(), 2);
    }
}
