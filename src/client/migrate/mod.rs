//! `migrate`: the way in from the 2018 forms, and the way back to KubeFed.

mod from_legacy;
mod to_kubefed;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use super::Session;
use crate::manifest::Format;

const EXAMPLES: &str = "\
Examples:
  # Convert the templates, Placements and Overrides in a folder, and apply the result
  kubefedctl migrate -f old/ | kubectl apply -f -

  # Convert what an old host holds
  kubectl get federateddeployments,federateddeploymentplacements,federateddeploymentoverrides -A -o yaml |
    kubefedctl migrate -f -

  # See what a return to KubeFed would change, then do it
  kubefedctl migrate --to-kubefed --dry-run
  kubefedctl migrate --to-kubefed

--to-kubefed exits 1 for as long as KubeFed, if started, could delete or spoil a copy.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Convert objects of Federation v2 (2018) to today's, or prepare a return to KubeFed
    #[command(after_help = EXAMPLES)]
    Migrate(Args),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("direction").required(true).args(["filename", "to_kubefed"]))]
pub struct Args {
    /// Files or folders to convert, or - for stdin; no cluster is contacted
    #[arg(short, long, value_name = "FILE", num_args = 1..)]
    filename: Vec<PathBuf>,
    /// The format of the converted objects
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "yaml",
        conflicts_with = "to_kubefed"
    )]
    output: Format,
    /// Write what policies decided into each object, and remove the settings that KubeFed refuses
    #[arg(long)]
    to_kubefed: bool,
    /// With --to-kubefed, do not ask first
    #[arg(short, long, conflicts_with = "filename")]
    yes: bool,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        let Self::Migrate(args) = self;
        if args.to_kubefed {
            to_kubefed::run(session, args.yes).await
        } else {
            from_legacy::run(session, &args.filename, args.output)
        }
    }
}
