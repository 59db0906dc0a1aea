//! The deletions that the deletion guard holds back.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{ObjectKey, code::Code, federated::FederatedObject},
    commands::{
        Ui,
        table::{Table, paragraph},
    },
};

/// How many objects a row names.
const NAMED: usize = 3;

#[derive(Serialize)]
pub struct Delayed {
    pub cluster: String,
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    /// Why it would go, and when.
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

impl Delayed {
    pub fn of(object: &FederatedObject) -> impl Iterator<Item = Self> {
        let entries = object.status.clusters.iter();
        entries
            .filter(|entry| entry.has_code(Code::DeletionDelayed))
            .map(|entry| Self {
                cluster: entry.name.clone(),
                kind: object.kind.clone(),
                namespace: object.metadata.namespace.clone(),
                name: object.metadata.name.clone(),
                message: entry.message.clone(),
                since: entry.delayed_since,
            })
    }

    pub fn title(&self) -> String {
        format!(
            "{} {}",
            self.kind,
            ObjectKey::new(&self.namespace, &self.name)
        )
    }
}

pub fn announce(ui: &Ui, delayed: &[Delayed]) -> Result<()> {
    if delayed.is_empty() {
        return Ok(());
    }
    let copies = if delayed.len() == 1 { "copy" } else { "copies" };
    paragraph(
        ui,
        &format!("About to be deleted: {} {copies}", delayed.len()),
    )?;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for copy in delayed {
        groups
            .entry((&copy.cluster, &copy.message))
            .or_default()
            .push(copy);
    }
    let mut table = Table::new(["MEMBER", "COPIES OF", "WHY AND WHEN"]);
    for ((member, message), copies) in groups {
        let mut titles: Vec<_> = copies.iter().take(NAMED).map(|copy| copy.title()).collect();
        if copies.len() > NAMED {
            titles.push(format!("and {} more", copies.len() - NAMED));
        }
        table.row([member, &titles.join("\n"), message]);
    }
    table.print(ui)?;
    paragraph(
        ui,
        "To stop this, undo the change or run `kubefedctl pause --cluster MEMBER`. To let them go now, run `kubefedctl confirm`.",
    )?;
    ui.result("")
}
