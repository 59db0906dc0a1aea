//! Tables in kubectl's style: plain columns, which wrap to fit a terminal.

use anyhow::Result;
use comfy_table::{ColumnConstraint, ContentArrangement, presets::NOTHING};

use crate::commands::{
    Ui,
    ui::{printable, wrapped},
};

const GAP: u16 = 2;
/// The least that a column of prose is left with before names are broken too.
const NARROWEST_PROSE: usize = 16;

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
        let (header, body) = self
            .rows
            .split_first()
            .map_or((&[][..], &[][..]), |(header, body)| (header, body));
        let cells = |column: usize| body.iter().filter_map(move |row| row.get(column));
        let columns: Vec<_> = (0..header.len())
            .filter(|column| cells(*column).any(|cell| !cell.is_empty()))
            .collect();
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING);
        table.add_rows(self.rows.iter().map(|row| {
            columns
                .iter()
                .map(|at| row.get(*at).map_or("", String::as_str))
        }));
        table
            .column_iter_mut()
            .for_each(|column| _ = column.set_padding((0, GAP)));
        if let Some(width) = width.map(|width| width.saturating_add(GAP)) {
            table
                .set_content_arrangement(ContentArrangement::Dynamic)
                .set_width(width);
            let widths = table
                .column_max_content_widths()
                .into_iter()
                .map(usize::from);
            let is_prose = |(column, width): (&usize, usize)| {
                (
                    width > NARROWEST_PROSE && cells(*column).any(|cell| cell.contains(' ')),
                    width,
                )
            };
            let shapes: Vec<_> = columns.iter().zip(widths).map(is_prose).collect();
            let least = shapes.iter().map(
                |(prose, width)| if *prose { NARROWEST_PROSE } else { *width } + usize::from(GAP),
            );
            if least.sum::<usize>() <= width.into() {
                for (column, _) in table
                    .column_iter_mut()
                    .zip(shapes)
                    .filter(|(_, (prose, _))| !prose)
                {
                    column.set_constraint(ColumnConstraint::ContentWidth);
                }
            }
        }
        table.trim_fmt()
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
