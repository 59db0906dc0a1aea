//! Whole applications: `apply`, `delete` and `apps`.

mod apply;
mod apps;
mod delete;
mod lock;
mod marks;
mod relocate;
mod report;

pub use relocate::follow_move;

use std::process::ExitCode;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    Apply(apply::Args),
    Apps(apps::Args),
    Delete(delete::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Apply(args) => apply::run(args, session).await?,
            Self::Apps(args) => apps::run(args, session).await?,
            Self::Delete(args) => delete::run(args, session).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
