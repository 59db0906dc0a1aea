//! Looking after members: `pause`, `resume`, `confirm`, `cordon`, `drain` and `uncordon`.

mod confirm;
mod cordon;
mod drain;
mod pause;

use anyhow::Result;

use crate::{client::Session, commands::ui::Ui};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop all writes and deletions for federated objects, or in a member
    Pause(pause::PauseArgs),
    /// Let paused objects or members be written again
    Resume(pause::ResumeArgs),
    Confirm(confirm::Args),
    Cordon(cordon::CordonArgs),
    Drain(drain::Args),
    Uncordon(cordon::UncordonArgs),
}

impl Command {
    pub async fn run(self, session: &Session, ui: &Ui) -> Result<()> {
        match self {
            Self::Pause(args) => pause::pause(args, session, ui).await,
            Self::Resume(args) => pause::resume(args, session, ui).await,
            Self::Confirm(args) => confirm::run(args, session, ui).await,
            Self::Cordon(args) => cordon::cordon(args, session, ui).await,
            Self::Drain(args) => drain::run(args, session, ui).await,
            Self::Uncordon(args) => cordon::uncordon(args, session, ui).await,
        }
    }
}
