//! The commands that look into the members.

mod columns;
mod events;
mod exec;
mod flags;
mod get;
mod logs;
mod printer;

use std::process::ExitCode;

use anyhow::Result;

use crate::{client::Session, commands::Ui};

#[derive(clap::Subcommand)]
pub enum Command {
    Get(get::Args),
    Logs(logs::Args),
    Events(events::Args),
    Exec(exec::Args),
}

impl Command {
    pub async fn run(self, session: &Session, ui: &Ui) -> Result<ExitCode> {
        match self {
            Self::Get(args) => get::run(args, session, ui).await,
            Self::Logs(args) => logs::run(args, session, ui).await,
            Self::Events(args) => events::run(args, session, ui).await,
            Self::Exec(args) => exec::run(args, session, ui).await,
        }
    }
}
