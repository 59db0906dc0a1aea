//! `confirm`: lets the deletions go that the deletion guard holds back.

use anyhow::Result;

use crate::{
    client::{Session, operate::confirm::confirm, status::Delayed},
    commands::ui::Ui,
};

/// Let delayed deletions go now
///
/// Confirms the deletions that `kubefedctl status` lists as about to happen, and no later ones. A copy that is
/// in use or holds data still stays.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what would go
  kubefedctl confirm --dry-run

  # Let the copies go from one member
  kubefedctl confirm --cluster eu-west")]
pub struct Args {
    /// Only in this member; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cluster: Vec<String>,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let mood = if session.options.dry_run {
        "would be "
    } else {
        ""
    };
    let mut print = |copy: &Delayed| {
        ui.result(format_args!(
            "{}: deleting the copy of {} {mood}confirmed",
            copy.cluster,
            copy.title()
        ))
    };
    confirm(session, &args.cluster, &mut print).await
}
