//! `mover`: the hidden command that `move` runs in its Pods.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};

use super::{arguments::PROGRAM, ui::Ui};
use crate::{
    mover::{self, Job, PROTOCOL, Rules, Staging},
    system::interruption,
};

/// Carry files for `move`. Without a job, it only keeps its Pod running
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    protocol: u32,
    #[arg(requires = "cache")]
    job: Option<Job>,
    volume: Option<PathBuf>,
    cache: Option<PathBuf>,
    #[arg(long)]
    no_owners: bool,
    #[arg(long)]
    exclude: Vec<String>,
    #[arg(long)]
    pass: Option<String>,
    #[arg(long)]
    committed: Option<String>,
    #[arg(long)]
    snapshot: bool,
    #[arg(long, requires = "snapshot")]
    live: Option<String>,
}

/// `move` passes on what a failed job has written, so that is the bare cause.
pub async fn run(args: Args, ui: &Ui) -> ExitCode {
    match work(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui.note(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn work(args: Args) -> Result<()> {
    ensure!(
        args.protocol == PROTOCOL,
        "this image is of another version of {PROGRAM}"
    );
    let rules = Rules {
        no_owners: args.no_owners,
        exclude: args.exclude,
    };
    let staging = Staging {
        pass: args.pass,
        committed: args.committed,
        is_snapshot: args.snapshot,
        live: args.live,
    };
    match (args.job, args.volume, args.cache) {
        (Some(job), Some(volume), Some(cache)) => mover::run(job, &volume, &cache, rules, &staging),
        _ => {
            interruption()?.await;
            Ok(())
        }
    }
}
