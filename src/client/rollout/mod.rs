//! `rollout`: following and steering a RolloutPolicy, and restarting a workload's Pods.

mod history;
mod policy;
mod requests;
mod restart;
mod status;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    Status(status::Args),
    History(history::Args),
    Approve(requests::ApproveArgs),
    Undo(requests::UndoArgs),
    Retry(requests::RetryArgs),
    Restart(restart::Args),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Status(args) => status::run(args, session).await,
            Self::History(args) => history::run(args, session).await,
            Self::Approve(args) => requests::approve(args, session).await,
            Self::Undo(args) => requests::undo(args, session).await,
            Self::Retry(args) => requests::retry(args, session).await,
            Self::Restart(args) => restart::run(args, session).await,
        }
    }
}
