//! `failover`: starts workloads on their standby's copy.

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;
use serde::Serialize;

use super::{Ui, apply_flags::app_name, member_flags::MemberFlags, moving::print_report};
use crate::{
    api::{
        clock,
        duration::GoDuration,
        moves::{MovePlan, MoverSpec},
    },
    client::{
        Advice, Session,
        moving::{self, CarryOptions, FailoverMode, FailoverOptions, MoveReport},
        selection::Query,
    },
    manifest::Format,
};

/// Start a workload, or a whole application, on its standby's copy of the data
///
/// Use it when the member with the data is lost. Every write since the copy was made is left behind; for a planned switch
/// that loses nothing, use `move`. All that the StandbyPolicy selects starts in the standby, at the revision that wrote the
/// copy, and later releases then follow with their hooks. No placement is edited. The old copy is stopped as soon as its
/// member answers, and its claims are kept. The failover goes on if this command is interrupted: run it again to follow it.
/// Exits 0 once the workloads are ready in the standby, and 1 if one had no copy there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See how old the copy is, and then fail over
  kubefedctl failover --app shop -n shop --dry-run
  kubefedctl failover --app shop -n shop

  # us is back. Give up the writes that were left there, and move back
  kubefedctl failover --app shop -n shop --give-up-claims-in us
  kubefedctl move --app shop -n shop --to us")]
pub struct Args {
    /// A type of workloads, such as sts or federateddeployments
    #[arg(
        value_name = "TYPE",
        required_unless_present = "app",
        requires = "name"
    )]
    kind: Option<String>,
    /// The federated object
    name: Option<String>,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Fail over this application
    #[arg(long, value_name = "APP", value_parser = app_name, conflicts_with = "kind")]
    app: Option<String>,
    /// The member that has the copy [default: the StandbyPolicy's]
    #[arg(long, value_name = "MEMBER", value_parser = NonEmptyStringValueParser::new())]
    to: Option<String>,
    /// Fail nothing over: let a pass or a move overwrite the claims that were left behind in this member
    #[arg(long, value_name = "MEMBER", value_parser = NonEmptyStringValueParser::new(), conflicts_with_all = ["to", "abort", "output"])]
    give_up_claims_in: Option<String>,
    /// Call off the failover that is under way
    #[arg(long, conflicts_with = "output")]
    abort: bool,
    /// The mover's image [default: the StandbyPolicy's, or the controller's]
    #[arg(long)]
    image: Option<String>,
    /// Run the mover as root, as the passes of a policy that is gone did
    #[arg(long)]
    as_root: bool,
    /// Run the mover as this user and group, likewise
    #[arg(long, value_name = "UID[:GID]", conflicts_with = "as_root")]
    run_as: Option<String>,
    /// Do not ask. It gives up no claim
    #[arg(short, long)]
    yes: bool,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    members: MemberFlags,
}

/// What `-o json` prints. Only `to` is there if nothing has failed over.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Printed<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'a str>,
    to: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy_as_of: Option<Timestamp>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    left_out: &'a [String],
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let mode = if args.abort {
        FailoverMode::Abort
    } else if args.give_up_claims_in.is_some() {
        FailoverMode::GiveUpClaims
    } else {
        FailoverMode::FailOver
    };
    let options = FailoverOptions {
        objects: Query {
            kind: args.kind,
            name: args.name,
            namespace: args.namespace,
            app: args.app,
            ..Query::default()
        },
        to: args.give_up_claims_in.or(args.to),
        mode,
        carrying: CarryOptions {
            mover: MoverSpec {
                image: args.image.unwrap_or_default(),
                as_root: args.as_root,
                run_as: args.run_as.unwrap_or_default(),
                ..MoverSpec::default()
            },
            yes: args.yes,
            members: args.members.contexts(),
            ..CarryOptions::default()
        },
    };
    let mut planned = None;
    let mut show = |plan: &MovePlan| {
        planned = Some(plan.clone());
        match mode {
            FailoverMode::GiveUpClaims => print_old_claims(plan, ui),
            _ => print_plan(plan, session, ui),
        }
        Ok(())
    };
    let report = moving::fail_over(session, &options, &mut show).await?;
    let printed = Printed::of(&report, planned.as_ref());
    match args.output.zip(printed.as_ref()) {
        Some((format, printed)) => ui.document(format.value(printed)?)?,
        None => print_report(&report, None, session, ui)?,
    }
    let left_out = printed.map(|printed| printed.left_out).unwrap_or_default();
    ensure!(
        left_out.is_empty(),
        Advice::new(
            format!("the standby has no copy of {}", left_out.join(", ")),
            "wait for its member, or start it on empty volumes with `kubefedctl move` and --without-data",
        )
    );
    Ok(())
}

impl<'a> Printed<'a> {
    fn of(report: &'a MoveReport, plan: Option<&'a MovePlan>) -> Option<Self> {
        Some(match report {
            MoveReport::FailedOver {
                from,
                to,
                copy_as_of,
                left_out,
            } => Self {
                from: Some(from),
                to,
                copy_as_of: Some(*copy_as_of),
                left_out,
            },
            MoveReport::Rehearsed => Self {
                from: Some(&plan?.from),
                to: &plan?.to,
                copy_as_of: plan?.copy_as_of,
                left_out: &plan?.left_out,
            },
            MoveReport::AlreadyThere { to } => Self {
                from: None,
                to,
                copy_as_of: None,
                left_out: &[],
            },
            _ => return None,
        })
    }
}

fn print_plan(plan: &MovePlan, session: &Session, ui: &Ui) {
    let MovePlan { from, to, .. } = plan;
    let verb = if session.options.dry_run {
        "would fail"
    } else {
        "fails"
    };
    for workload in &plan.workloads {
        if from.is_empty() {
            ui.note(format_args!("{workload} {verb} over to {to}"));
        } else {
            ui.note(format_args!("{workload} {verb} over from {from} to {to}"));
        }
    }
    for workload in &plan.left_out {
        session.warn(format_args!(
            "{workload} has no copy in {to}, and stays where it is"
        ));
    }
    if let Some(date) = plan.copy_as_of {
        let seconds = clock::now().duration_since(date).as_secs().max(0);
        ui.note(format_args!(
            "The copy in {to} is as of {date:.0}, {} ago. Every write since then is left behind.",
            GoDuration::seconds(seconds.unsigned_abs())
        ));
    }
}

fn print_old_claims(plan: &MovePlan, ui: &Ui) {
    for claim in &plan.claims {
        ui.note(format_args!(
            "The claim {} in {} holds writes that {} lacks",
            claim.name, plan.to, plan.from
        ));
    }
}
