//! Types and objects: `enable`, `disable`, `federate` and `orphaning-deletion`.

pub mod application;
pub mod control_plane;
mod disable;
mod enable;
mod enabling;
pub mod federate;
pub mod lookup;
mod orphaning;
pub mod storing;

use std::process::ExitCode;

use anyhow::Result;

use super::{Session, waiting::wait_until};

#[derive(clap::Subcommand)]
pub enum Command {
    Enable(enable::Args),
    Disable(disable::Args),
    Federate(federate::Args),
    OrphaningDeletion(orphaning::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Enable(args) => args.run(session).await?,
            Self::Disable(args) => args.run(session).await?,
            Self::Federate(args) => args.run(session).await?,
            Self::OrphaningDeletion(args) => args.run(session).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
