//! Running a federation: `controller`, `pause`, `resume`, `confirm`, `cordon`, `drain` and `uncordon`.

mod acknowledgement;
mod confirm;
mod controller;
mod cordon;
mod drain;
mod pause;

use std::process::ExitCode;

use anyhow::Result;

use super::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the control plane: check members' health, propagate, schedule and publish DNS records
    Controller(controller::Args),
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
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Controller(args) => controller::run(args, session).await,
            Self::Pause(args) => pause::pause(args, session).await,
            Self::Resume(args) => pause::resume(args, session).await,
            Self::Confirm(args) => confirm::run(args, session).await,
            Self::Drain(args) => drain::run(args, session).await,
            Self::Cordon(args) => cordon::cordon(args, session)
                .await
                .map(|()| ExitCode::SUCCESS),
            Self::Uncordon(args) => cordon::uncordon(args, session)
                .await
                .map(|()| ExitCode::SUCCESS),
        }
    }
}
