//! Types and objects: `enable`, `disable`, `federate` and `orphaning-deletion`.

mod disable;
mod enable;
mod enabling;
mod federate;
pub mod lookup;
mod orphaning;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;

use super::Session;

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

/// Asks until the answer is yes, or time is up. Says which it was.
async fn wait_until(limit: Duration, mut done: impl AsyncFnMut() -> Result<bool>) -> Result<bool> {
    let start = tokio::time::Instant::now();
    while !done().await? {
        if start.elapsed() > limit {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(true)
}
