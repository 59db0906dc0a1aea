//! `rollout`: following and steering a RolloutPolicy, and restarting a workload's Pods.

mod history;
mod policy;
mod requests;
mod restart;
mod status;

use anyhow::Result;

use crate::{client::Session, commands::ui::Ui};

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
    pub async fn run(self, session: &Session, ui: &Ui) -> Result<()> {
        match self {
            Self::Status(args) => status::run(args, session, ui).await,
            Self::History(args) => history::run(args, session, ui).await,
            Self::Approve(args) => requests::approve(args, session, ui).await,
            Self::Undo(args) => requests::undo(args, session, ui).await,
            Self::Retry(args) => requests::retry(args, session, ui).await,
            Self::Restart(args) => restart::run(args, session, ui).await,
        }
    }
}
