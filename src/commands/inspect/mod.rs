//! Commands that only read: `status`, `render`, `diff`, `explain` and `audit`.

mod audit;
mod compare;
pub(super) mod host;
mod members;
mod sightings;
mod table;

use std::process::ExitCode;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    Audit(audit::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Audit(args) => audit::run(args, session).await,
        }
    }
}
