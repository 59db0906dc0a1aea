//! The commands that only read: `status`, `render`, `diff`, `explain` and `audit`.

mod audit;
pub mod diff;
mod explain;
mod render;
mod status;

use std::process::ExitCode;

use anyhow::Result;

use crate::{client::Session, commands::Ui};

#[derive(clap::Subcommand)]
pub enum Command {
    Status(status::Args),
    Render(render::Args),
    Diff(diff::Args),
    Explain(explain::Args),
    Audit(audit::Args),
}

impl Command {
    pub async fn run(self, session: &Session, ui: &Ui) -> Result<ExitCode> {
        match self {
            Self::Status(args) => status::run(args, session, ui).await,
            Self::Render(args) => render::run(args, session, ui).await,
            Self::Diff(args) => diff::run(args, session, ui).await,
            Self::Explain(args) => explain::run(args, session, ui).await,
            Self::Audit(args) => audit::run(args, session, ui).await,
        }
    }
}
