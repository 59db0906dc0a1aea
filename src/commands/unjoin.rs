//! `unjoin`: removes a member.

use anyhow::Result;

use super::{Ui, cluster_flags::ClusterFlags};
use crate::client::{
    Session,
    membership::{self, CopiesOutcome, LEAVING, Target, UnjoinOptions, UnjoinReport, abridged},
};

/// Remove a member from the federation
///
/// Deletes the controller's account in the member, and the member's Secret and KubeFedCluster in the host.
/// The copies in the member keep running, unless --delete-copies is given.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Remove a member, and leave its workloads running
  kubefedctl unjoin eu-west

  # See which copies would go with it
  kubefedctl unjoin eu-west --delete-copies --dry-run

  # Forget a cluster that no longer exists
  kubefedctl unjoin eu-west --force")]
pub struct Args {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Remove the member from the host even if it cannot be reached or cleaned up
    #[arg(long)]
    force: bool,
    /// Also delete the copies of this host's objects, except those that hold data, are kept or are still in use
    #[arg(long)]
    delete_copies: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let name = &args.name;
    let options = UnjoinOptions {
        cluster: args.cluster.named(name),
        force: args.force,
        delete_copies: args.delete_copies,
        yes: args.yes,
    };
    match membership::unjoin(session, &options).await? {
        UnjoinReport::Rehearsed(steps) => {
            for step in steps {
                ui.note(format_args!("Would {step}"));
            }
        }
        UnjoinReport::NotAMember { leftovers } => print_leftovers(name, &leftovers, ui),
        UnjoinReport::Removed(copies) => {
            let fate = match &copies {
                CopiesOutcome::Kept | CopiesOutcome::Unproven(_) => {
                    "Its copies stay as they are.".to_owned()
                }
                CopiesOutcome::Deleted(count) => format!("Copies deleted: {count}."),
                CopiesOutcome::DeletionFailed => "Copies remain.".to_owned(),
            };
            ui.note(format_args!(
                "Cluster {name:?} is no longer a member. {fate}"
            ));
            if let CopiesOutcome::Unproven(leftovers) = &copies {
                print_leftovers(name, leftovers, ui);
            }
        }
    }
    Ok(())
}

fn print_leftovers(name: &str, leftovers: &[Target], ui: &Ui) {
    if leftovers.is_empty() {
        return ui.note(format_args!(
            "Cluster {name:?} is not a member, and nothing of it is left."
        ));
    }
    ui.note(format_args!(
        "Cluster {name:?} is not a member, but still holds {}. To delete the copies of this host's objects, \
         run `kubefedctl join {name} --paused --reason '{LEAVING}'` and then `kubefedctl unjoin {name} --delete-copies`.",
        abridged(leftovers)
    ));
}
