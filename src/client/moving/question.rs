//! The plan of a move, as its user sees it before saying yes.

use anyhow::Result;
use indicatif::HumanBytes;

use super::{
    cargo::{Group, Origin, volumes},
    context::Move,
};
use crate::{
    commands::table::Table,
    plan::{
        data::{claims::class_of, relocation::Relocation},
        preview::Planned,
    },
};

impl Move<'_> {
    /// Shows the plan, and asks unless the move has begun or is only rehearsed.
    pub fn agree(&self, plans: &[Planned], groups: &[Group], bytes: Option<u64>) -> Result<()> {
        let (ui, record) = (&self.session.ui, &self.record);
        let Relocation {
            from,
            to,
            workloads,
            edits,
        } = &record.relocation;
        if record.is_stored() {
            ui.note(format_args!("Resuming the move from {from} to {to}"));
            return Ok(());
        }
        let verb = if self.session.options.dry_run {
            "would move"
        } else {
            "moves"
        };
        for workload in workloads {
            ui.note(format_args!(
                "{} {verb} from {from} to {to}",
                workload.find(plans)?.title()
            ));
        }
        for edit in edits.iter().filter(|it| !workloads.contains(&it.object)) {
            if let Some(members) = edit.after.as_ref().or(edit.during.as_ref()) {
                ui.note(format_args!(
                    "{} {verb} to {}",
                    edit.object.find(plans)?.title(),
                    members.join(", ")
                ));
            }
        }
        if !groups.is_empty() {
            ui.note(format_args!("\n{}\n", self.claims(groups).drawn(ui)));
        }
        if self.session.options.dry_run {
            return Ok(());
        }
        let question = if record.without_data {
            format!(
                "Start it in {to} without its data? It gets empty volumes, or whatever its claims there hold."
            )
        } else if workloads.is_empty() {
            format!("Move to {to}?")
        } else if volumes(groups).any(|it| it.origin == Origin::LeftBehind) {
            format!(
                "Replace the files that were left behind in {to}, for good, and stop it in {from}?"
            )
        } else {
            let amount = bytes.map_or("its volumes".to_owned(), |it| HumanBytes(it).to_string());
            format!("Copy {amount}, and stop it in {from}?")
        };
        ui.confirm(&question, self.flags.yes)
    }

    fn claims(&self, groups: &[Group]) -> Table {
        let mut table = Table::new(["CLAIM", "CLASS", "NEW CLASS", "IN THE DESTINATION", "NOTE"]);
        for (group, volume) in groups
            .iter()
            .flat_map(|group| group.volumes.iter().map(move |it| (group, it)))
        {
            table.row([
                volume.key.to_string().as_str(),
                class_of(&volume.source).unwrap_or_default(),
                class_of(&volume.destination).unwrap_or("(the default)"),
                match volume.origin {
                    Origin::ThisMove | Origin::Controller => "new",
                    Origin::Existing => "exists, and must be empty",
                    Origin::LeftBehind => "left behind; its files are replaced",
                },
                if group.must_stop_first() {
                    "ReadWriteOncePod: all is copied after the stop"
                } else {
                    ""
                },
            ]);
        }
        table
    }
}
