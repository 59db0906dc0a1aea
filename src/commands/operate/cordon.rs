//! `cordon` and `uncordon`: take a member out of scheduling, and put it back.

use anyhow::Result;

use crate::{
    client::{
        Session,
        operate::cordon::{self, Admission, Report},
    },
    commands::ui::Ui,
};

/// Give a member no more replicas, and leave it those that it has
///
/// It binds policies that divide replicas or choose among members, and ReplicaSchedulingPreferences. An object that
/// selects the member itself still goes there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Keep new work away from a member that is short of room
  kubefedctl cordon eu-west")]
pub struct CordonArgs {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
}

/// Let a cordoned or drained member take replicas again
///
/// Replicas return at once where `rebalance` is on or the member has a minimum; otherwise on the next scale-up.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Put a member back after an upgrade
  kubefedctl uncordon eu-west")]
pub struct UncordonArgs {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
}

pub async fn cordon(args: CordonArgs, session: &Session, ui: &Ui) -> Result<()> {
    print(session, ui, &cordon::cordon(session, &args.name).await?)
}

pub async fn uncordon(args: UncordonArgs, session: &Session, ui: &Ui) -> Result<()> {
    print(session, ui, &cordon::uncordon(session, &args.name).await?)
}

pub fn print(session: &Session, ui: &Ui, report: &Report) -> Result<()> {
    let state = match report.admission {
        Admission::Open => "uncordoned",
        Admission::Cordoned | Admission::Drained => "cordoned",
    };
    let outcome = if report.changed {
        session.outcome(state)
    } else {
        format!("already {state}")
    };
    ui.result(format_args!("KubeFedCluster {} {outcome}", report.member))
}
