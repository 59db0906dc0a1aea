//! The control plane itself: `init`, `uninstall`, `backup` and `restore`.

mod backup;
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

pub use backup::finish::is_about_to_take_over;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    Uninstall(uninstall::Uninstall),
    Backup(backup::save::Args),
    Restore(backup::restore::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Init(command) => command.run(session).await?,
            Self::Backup(args) => backup::save::run(args, session).await?,
            Self::Restore(args) => backup::restore::run(args, session).await?,
            Self::Uninstall(command) => command.run(session).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
