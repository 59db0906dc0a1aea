//! The control plane itself: `init` and `uninstall`.

mod fence;
mod helm;
mod init;
mod installation;
mod inventory;
pub mod part;
mod stored;
mod takeover;
mod uninstall;

use std::process::ExitCode;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Uninstall(uninstall::Uninstall),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Init(command) => command.run(session).await?,
            Self::Uninstall(command) => command.run(session).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
