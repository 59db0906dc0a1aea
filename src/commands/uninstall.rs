//! `uninstall`: removes the control plane, and leaves every copy running.

use anyhow::Result;

use super::Ui;
use crate::client::{
    Session,
    install::{self, UninstallOutcome, part::PartName},
};

/// Remove the control plane from the host, and leave every copy running
///
/// Deletes the federated objects, policies, members' credentials, CRDs, RBAC and the controller's
/// Deployment. It writes to no member, and keeps the control plane's namespace.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # See what would go
  kubefedctl uninstall --dry-run

  # In a script
  kubefedctl uninstall --yes")]
pub struct Args {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let mut print_deleted = |part: &PartName| ui.result(format_args!("{part} deleted"));
    let report = install::uninstall(session, args.yes, &mut print_deleted).await?;
    let place = report.place;
    match report.outcome {
        UninstallOutcome::NotInstalled => ui.result(format_args!("There is no control plane in {place}.")),
        UninstallOutcome::Rehearsed(parts, consequence) => {
            for part in parts {
                ui.result(format_args!("{part} would be deleted"))?;
            }
            ui.note(format_args!("{consequence} Dry run: nothing was changed."));
            Ok(())
        }
        UninstallOutcome::Removed => ui.result(format_args!(
            "The control plane in {place} is removed. The copies keep running, and the namespace stays."
        )),
    }
}
