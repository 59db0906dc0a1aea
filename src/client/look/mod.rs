//! Looking into the members: `get`, `logs`, `events` and `exec`.

mod columns;
mod events;
mod exec;
mod fleet;
mod follow;
mod get;
mod listing;
mod logs;
mod objects;
mod pods;

use std::process::ExitCode;

use anyhow::Result;

use super::session::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    Get(get::Args),
    Logs(logs::Args),
    Events(events::Args),
    Exec(exec::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Get(args) => get::run(args, session).await,
            Self::Logs(args) => logs::run(args, session).await,
            Self::Events(args) => events::run(args, session).await,
            Self::Exec(args) => exec::run(args, session).await,
        }
    }
}
