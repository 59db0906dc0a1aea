//! The table of standby copies.

use anyhow::Result;

use crate::{
    commands::{
        Ui,
        table::{Table, heading},
    },
    plan::standby::StandbyState,
};

pub fn print(ui: &Ui, standbys: &[StandbyState]) -> Result<()> {
    if standbys.iter().all(|state| state.copies.is_empty()) {
        return Ok(());
    }
    heading(ui, "Standby copies")?;
    let mut table = Table::new(["WORKLOAD", "SOURCE", "STANDBY", "COPY"]);
    for state in standbys {
        for copy in &state.copies {
            let lines = [copy.to_string()].into_iter().chain(state.remarks());
            table.row([
                &copy.title(),
                &state.source,
                &state.standby,
                &Vec::from_iter(lines).join("\n"),
            ]);
        }
    }
    table.print(ui)
}
