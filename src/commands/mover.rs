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

#[cfg(test)]
mod tests {
    use clap::{Parser, ValueEnum};

    use super::*;
    use crate::{
        client::moving::command_line,
        commands::{Cli, Command},
    };

    #[test]
    fn it_understands_what_move_asks_of_it() {
        for &job in Job::value_variants() {
            let words = command_line::of_job(job, "data");
            let Command::Mover(args) = Cli::try_parse_from(words).unwrap().command else {
                panic!("{job:?} is asked of another command");
            };
            assert_eq!(format!("{:?}", args.job), format!("{:?}", Some(job)));
            assert_eq!(args.volume, Some("/volumes/data".into()));
        }
    }
}
