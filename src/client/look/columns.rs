//! The servers' own tables, joined into one. A row is kept as a single string, so that long lists stay small.

use anyhow::Result;
use dialoguer::console::{Alignment, measure_text_width, pad_str};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    api::or_default,
    commands::ui::{Ui, printable},
};

const GAP: usize = 3;
/// No cell holds one.
const SEPARATOR: &str = "\t";
const ROWS_AT_ONCE: usize = 500;

/// A page of a list, or one event of a watch.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerTable {
    pub metadata: ListMeta,
    #[serde(default, deserialize_with = "or_default")]
    pub column_definitions: Vec<Column>,
    #[serde(default, deserialize_with = "or_default")]
    pub rows: Vec<ServerRow>,
}

#[derive(Deserialize)]
pub struct Column {
    pub name: String,
    /// Above 0 for a column of `-o wide`.
    #[serde(default)]
    pub priority: i32,
}

#[derive(Deserialize)]
pub struct ServerRow {
    pub cells: Vec<Value>,
    pub object: Box<RawValue>,
}

/// Members of different versions may have different columns, so cells are matched by their headings.
#[derive(Default)]
pub struct Columns {
    headings: Vec<String>,
    widths: Vec<usize>,
}

impl Columns {
    /// Makes a row from cells and their headings.
    pub fn row<'a>(&mut self, cells: impl Iterator<Item = (&'a str, String)>) -> Box<str> {
        let mut row = vec![String::new(); self.headings.len()];
        for (heading, text) in cells {
            let heading = one_line(heading).to_uppercase();
            let index = self
                .headings
                .iter()
                .position(|it| *it == heading)
                .unwrap_or_else(|| {
                    self.widths.push(measure_text_width(&heading));
                    self.headings.push(heading);
                    row.push(String::new());
                    row.len() - 1
                });
            row[index] = one_line(&text);
            self.widths[index] = self.widths[index].max(measure_text_width(&row[index]));
        }
        row.join(SEPARATOR).into()
    }

    pub fn headings(&self) -> Box<str> {
        self.headings.join(SEPARATOR).into()
    }

    pub fn print<'a>(&self, ui: &Ui, rows: impl Iterator<Item = &'a str>) -> Result<()> {
        let mut lines = rows.map(|row| self.aligned(row)).peekable();
        while lines.peek().is_some() {
            ui.result(Vec::from_iter(lines.by_ref().take(ROWS_AT_ONCE)).join("\n"))?;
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

pub fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "<none>".to_owned(),
        other => other.to_string(),
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}
