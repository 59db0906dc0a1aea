//! Running a federation: `controller`, `pause`, `resume`, `confirm`, `drain` and `uncordon`.

mod acknowledgement;
mod confirm;
mod controller;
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
    Drain(drain::DrainArgs),
    Uncordon(drain::UncordonArgs),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        match self {
            Self::Controller(args) => controller::run(args, session).await,
            Self::Pause(args) => pause::pause(args, session).await,
            Self::Resume(args) => pause::resume(args, session).await,
            Self::Confirm(args) => confirm::run(args, session).await,
            Self::Drain(args) => drain::drain(args, session).await,
            Self::Uncordon(args) => drain::uncordon(args, session).await,
        }
    }
}
