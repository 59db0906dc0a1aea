//! `restore`: puts a backup into a host.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{Ui, member_flags::MemberFlags};
use crate::client::{
    Session,
    backup::{self, Backup, HELD, RestoreOptions, RestoreReport, RestoreStep},
};

/// Put a backup into this host, or into an empty cluster
///
/// It holds the controller while it works, shows what would then change in the members, and asks. From your yes on, the
/// host that the backup came from no longer writes to them. It deletes nothing, and can be run again after a crash.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Into a new cluster
  kubefedctl restore -f federation.backup --context new-hub

  # From a pipe, where it cannot ask: look first, and then let the controller go
  age --decrypt federation.backup.age | kubefedctl restore -f - --hold
  kubefedctl restore --finish")]
pub struct Args {
    /// The backup, or - for stdin
    #[arg(short, long, value_name = "FILE", required_unless_present = "finish")]
    filename: Option<PathBuf>,
    /// Show what would change in the members, and leave the controller held
    #[arg(long)]
    hold: bool,
    /// Only let go of the controller that an earlier restore has left held
    #[arg(long, conflicts_with_all = ["filename", "hold"])]
    finish: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    members: MemberFlags,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let options = RestoreOptions {
        hold: args.hold,
        yes: args.yes,
        members: args.members.contexts(),
    };
    let mut on_step = |step: &RestoreStep| print_step(step, session, ui);
    let report = match &args.filename {
        Some(path) => {
            let unreadable =
                || format!("cannot restore {}, so nothing was changed", path.display());
            let saved = open(path).with_context(unreadable)?;
            backup::restore(session, saved, &options, &mut on_step).await?
        }
        None => backup::finish_restore(session, &options, &mut on_step).await?,
    };
    match report {
        RestoreReport::Rehearsed => {}
        RestoreReport::Held => ui.note(HELD),
        RestoreReport::TookOver { host } => ui.result(format_args!(
            "Cluster {host:?} is the host now. Its controller may start; check on it with `kubefedctl status`."
        ))?,
    }
    Ok(())
}

fn open(path: &Path) -> Result<Backup> {
    if path == Path::new("-") {
        Backup::read(io::stdin())
    } else {
        Backup::read(File::open(path)?)
    }
}

fn print_step(step: &RestoreStep, session: &Session, ui: &Ui) -> Result<()> {
    match step {
        RestoreStep::PutBack(counts) => {
            for (outcome, count) in counts {
                let outcome = session.outcome(&outcome.to_string());
                ui.result(format_args!("{count} objects {outcome}"))?;
            }
            Ok(())
        }
        RestoreStep::Compared(changes) => super::inspect::diff::print(ui, changes).map(drop),
    }
}
