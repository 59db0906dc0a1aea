//! `disable`: stops the propagation of a type.

use anyhow::{Result, ensure};

use crate::{
    api::names,
    client::{
        Session,
        types::disable::{Event, Options, Step, disable},
    },
    commands::{arguments::non_empty, ui::Ui},
};

/// Stop propagating a type
///
/// Deletes the type's FederatedTypeConfig. Copies in members stay as they are, and so do federated objects.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Stop propagating StatefulSets
  kubefedctl disable statefulsets

  # Also delete the FederatedStatefulSet CRD, which must have no objects
  kubefedctl disable statefulsets.apps --delete-crd")]
pub struct Args {
    /// The type, or the name of its FederatedTypeConfig
    #[arg(value_name = "TYPE")]
    name: String,
    /// Also delete the federated type's CRD, if it has no objects
    #[arg(long)]
    delete_crd: bool,
    /// With --delete-crd, once the FederatedTypeConfig is gone: the version of the type
    #[arg(long)]
    version: Option<String>,
    /// With --delete-crd, once the FederatedTypeConfig is gone: the group of the federated type
    #[arg(long, value_name = "GROUP", default_value = names::DEFAULT_FEDERATED_GROUP)]
    federated_group: String,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let options = Options {
        name: args.name,
        delete_crd: args.delete_crd,
        version: non_empty(args.version),
        federated_group: args.federated_group,
    };
    ensure!(
        options.delete_crd
            || (options.version.is_none()
                && options.federated_group == names::DEFAULT_FEDERATED_GROUP),
        "--version and --federated-group only serve to find the CRD; add --delete-crd, or leave them out"
    );
    let dry_run = session.options.dry_run;
    disable(session, &options, &mut |step| print(ui, step, dry_run)).await
}

/// The lines on stdout are KubeFed's.
fn print(ui: &Ui, Step { subject, event }: &Step, dry_run: bool) -> Result<()> {
    let config = format!("FederatedTypeConfig \"{subject}\"");
    ui.result(match event {
        Event::ConfigDeleted if dry_run => {
            ui.note(format_args!("Would disable and delete {config} (dry run)"));
            return Ok(());
        }
        Event::CrdDeleted if dry_run => {
            ui.note(format_args!(
                "Would delete the CRD {subject}, if it exists (dry run)"
            ));
            return Ok(());
        }
        Event::ConfigAbsent => format!("{config} does not exist"),
        Event::PropagationDisabled => format!("Disabled propagation for {config}"),
        Event::WaitingForController => {
            format!("Verifying propagation controller is stopped for {config}")
        }
        Event::ControllerStopped => format!("Propagation controller for {config} is stopped"),
        Event::CrdAbsent => format!("customresourcedefinition {subject:?} does not exist"),
        Event::CrdDeleted => format!("customresourcedefinition {subject:?} deleted"),
        Event::ConfigDeleted => format!("federatedtypeconfig \"{subject}\" deleted"),
    })
}
