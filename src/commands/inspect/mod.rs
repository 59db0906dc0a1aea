//! Commands that only read: `status`, `render`, `diff`, `explain` and `audit`.

mod compare;
pub(super) mod host;
mod members;
mod sightings;
mod table;

use std::process::ExitCode;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _session: &Session) -> Result<ExitCode> {
        match self {}
    }
}
