//! `mover`: the hidden command that `move` runs in its Pods.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::PROGRAM;
use crate::{
    mover::{self, Job, PROTOCOL},
    system::interruption,
};

/// Carry files for `move`. Without a job, it only keeps its Pod running
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    protocol: u32,
    #[arg(requires = "index")]
    job: Option<Job>,
    volume: Option<PathBuf>,
    index: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(
        args.protocol == PROTOCOL,
        "this image is of another version of {PROGRAM}"
    );
    match (args.job, args.volume, args.index) {
        (Some(job), Some(volume), Some(index)) => mover::run(job, &volume, &index),
        _ => {
            interruption()?.await;
            Ok(())
        }
    }
}
