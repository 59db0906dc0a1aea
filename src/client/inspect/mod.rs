//! Commands that only read: `status`, `render`, `diff`, `explain` and `audit`.

mod audit;
pub(super) mod claims;
mod compare;
pub(super) mod diff;
mod explain;
mod files;
mod render;
mod sightings;

use std::process::ExitCode;

use anyhow::Result;

use super::{Session, status};

/// The exit code of a comparison that failed, in whole or in part; 1 means that something differs.
const COULD_NOT_TELL: u8 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    Status(status::Args),
    Render(render::Args),
    Diff(diff::Args),
    Explain(explain::Args),
    Audit(audit::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Status(args) => status::run(args, session).await,
            Self::Render(args) => render::run(args, session).await,
            Self::Diff(args) => diff::run(args, session).await,
            Self::Explain(args) => explain::run(args, session).await,
            Self::Audit(args) => audit::run(args, session).await,
        }
    }
}
