//! `drain`: empties a member.

use anyhow::Result;

use super::cordon;
use crate::{
    client::{
        Session,
        operate::drain::{Options, Outcome, Step, drain},
    },
    commands::{
        arguments::non_empty,
        moving::{self, CarryFlags},
        ui::Ui,
    },
};

/// Move replicas off a member, and give it no more
///
/// Replicas that a policy or a ReplicaSchedulingPreference divides leave as their replacements become ready in the
/// other members. Waits for that, 10 minutes unless --timeout is given, and lists what cannot move. Exits 1 while any
/// workload remains, and with --with-data while any data does. What has begun goes on if the command is interrupted.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what would move, and what would stay
  kubefedctl drain eu-west --dry-run

  # Empty a member before an upgrade
  kubefedctl drain eu-west --timeout 30m

  # Retire a member: all that it runs goes to another, with its volumes
  kubefedctl drain eu-west --to eu-north --with-data --ignore-add-ons")]
pub struct Args {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
    /// In each placement that lists the member by name, put this one in its place
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// Carry the volumes of the workloads that leave, as `move` does
    #[arg(long)]
    with_data: bool,
    /// Do not count workloads that go to every member by design
    #[arg(long)]
    ignore_add_ons: bool,
    #[command(flatten)]
    carrying: CarryFlags,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let options = Options {
        member: args.name,
        to: non_empty(args.to),
        with_data: args.with_data.then(|| args.carrying.options()),
        ignore_add_ons: args.ignore_add_ons,
    };
    let mut print = |step: &Step| match step {
        Step::Cordoned(report) => cordon::print(session, ui, report),
        Step::Listed { placements, to } => {
            ui.result(format_args!("{placements} placement(s) now list {to}"))
        }
        Step::MovePlanned(plan) => {
            moving::print_plan(plan, session, ui);
            Ok(())
        }
        Step::DataMoved(report) => moving::print_report(report, None, session, ui),
        Step::Moved(title) => ui.result(format_args!("{title} moved")),
        Step::LeftItsData(title) => ui.result(format_args!("{title} left without its data")),
    };
    let report = drain(session, &options, &mut print).await?;

    let member = &report.member;
    for (title, outcome) in &report.workloads {
        ui.result(match outcome {
            Outcome::WouldMove => format!("{title} would move"),
            Outcome::WouldMoveWithData => format!("{title} would move with its data"),
            Outcome::StillMoving(detail) => format!("{title} is still moving: {detail}"),
            Outcome::AwaitsData => {
                format!("{title} stays: its data must move first; add --with-data")
            }
            Outcome::Stays(why) => format!("{title} stays: {why}"),
        })?;
    }
    let why = if report.with_data {
        "no other member waits for it"
    } else {
        "volumes are not copied"
    };
    for title in &report.volumes {
        ui.result(format_args!("{title} keeps its data in {member}: {why}"))?;
    }
    report.verdict()?;
    let other = if args.ignore_add_ons { "other " } else { "" };
    ui.note(if session.options.dry_run {
        format!("No {other}federated workload would remain in {member}.")
    } else {
        format!("No {other}federated workload runs in {member}. Undo with `kubefedctl uncordon {member}`.")
    });
    Ok(())
}
