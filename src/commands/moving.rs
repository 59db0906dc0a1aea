//! `move`: takes workloads to another member together with their data.

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;

use super::{
    Ui, apply_flags::app_name, arguments::non_empty, member_flags::MemberFlags, table::Table,
};
use crate::{
    api::{
        moves::{Figures, MovePlan, MoverSpec, Origin, OtherPlan},
        size::ByteSize,
    },
    client::{
        Session,
        moving::{self, CarryOptions, Mode, MoveOptions, MoveReport},
        selection::Query,
    },
    manifest::Format,
};

/// Move a workload, or a whole application, to another member together with its data
///
/// The controller copies the volumes while the workload runs, stops it, copies what changed, verifies every file, and
/// starts the workload in the destination. The claims in the source keep their files. The move goes on if this command
/// is interrupted: run it again to follow it, or add --abort. Exits 0 once the workload is ready in the destination.
/// Each wait lasts up to 10 minutes, or --timeout; copying has no limit.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what a move would take, and then make it
  kubefedctl move statefulset db -n shop --to eu --dry-run
  kubefedctl move statefulset db -n shop --to eu

  # Carry the data for a move that a policy, an edit or a drain has asked for
  kubefedctl move statefulset db -n shop

  # A whole application, to a member with other storage classes
  kubefedctl move --app shop -n shop --to eu --storage-class gp3=standard --yes

  # The member with the current data is lost for good: go on with the older copy in us
  kubefedctl move statefulset db -n shop --use-data-in us")]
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
    /// Move every object of this application
    #[arg(long, value_name = "APP", value_parser = app_name, conflicts_with = "kind")]
    app: Option<String>,
    /// Put this member in the placement, in place of the source
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// The member to leave, if it could be one of several
    #[arg(long, value_name = "MEMBER")]
    from: Option<String>,
    /// Let it start on whatever the destination has, and leave the data behind
    #[arg(long)]
    without_data: bool,
    /// Copy nothing: make the claims in this member the current ones, and run it there
    #[arg(long, value_name = "MEMBER", value_parser = NonEmptyStringValueParser::new(), conflicts_with_all = ["to", "without_data"])]
    use_data_in: Option<String>,
    /// Undo the move that is under way: start the source again, and delete what was copied
    #[arg(long, conflicts_with_all = ["without_data", "use_data_in"])]
    abort: bool,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    carrying: CarryFlags,
}

// The flags that `drain` has too.
#[derive(clap::Args)]
pub struct CarryFlags {
    /// The mover's image, which both members must be able to pull [default: the controller's]
    #[arg(long)]
    image: Option<String>,
    /// Run the mover as root, for files that the workload's own user cannot read or own
    #[arg(long)]
    as_root: bool,
    /// Run the mover as this user and group [default: the workload's]
    #[arg(long, value_name = "UID[:GID]", conflicts_with = "as_root")]
    run_as: Option<String>,
    /// Neither carry nor verify the files' owners, for a destination that forces its own
    #[arg(long)]
    no_owners: bool,
    /// Leave this path in each volume alone on both sides, such as .snapshot; repeatable
    #[arg(long, value_name = "PATH")]
    exclude: Vec<String>,
    /// Give the claims of one storage class another in the destination; repeatable
    #[arg(long, value_name = "OLD=NEW", value_parser = old_and_new)]
    storage_class: Vec<(String, String)>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    members: MemberFlags,
}

fn old_and_new(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(_, new)| !new.is_empty());
    pair.map(|(old, new)| (old.to_owned(), new.to_owned()))
        .context("expected OLD=NEW")
}

impl CarryFlags {
    pub fn options(&self) -> CarryOptions {
        CarryOptions {
            mover: MoverSpec {
                image: self.image.clone().unwrap_or_default(),
                as_root: self.as_root,
                run_as: self.run_as.clone().unwrap_or_default(),
                no_owners: self.no_owners,
                exclude: self.exclude.clone(),
            },
            classes: self.storage_class.iter().cloned().collect(),
            yes: self.yes,
            members: self.members.contexts(),
        }
    }
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let mode = if args.abort {
        Mode::Abort
    } else if args.without_data {
        Mode::WithoutData
    } else if args.use_data_in.is_some() {
        Mode::UseDataIn
    } else {
        Mode::WithData
    };
    let options = MoveOptions {
        objects: Query {
            kind: args.kind,
            name: args.name,
            namespace: args.namespace,
            app: args.app,
            ..Query::default()
        },
        from: non_empty(args.from),
        to: args.use_data_in.or(non_empty(args.to)),
        mode,
        carrying: args.carrying.options(),
    };
    let mut show = |plan: &MovePlan| {
        print_plan(plan, session, ui);
        Ok(())
    };
    let report = moving::move_objects(session, &options, &mut show).await?;
    print_report(&report, args.output, session, ui)
}

pub fn print_plan(plan: &MovePlan, session: &Session, ui: &Ui) {
    let MovePlan { from, to, .. } = plan;
    let verb = if session.options.dry_run {
        "would move"
    } else {
        "moves"
    };
    for workload in &plan.workloads {
        if from.is_empty() || from == to {
            ui.note(format_args!("{workload} {verb} to {to}"));
        } else {
            ui.note(format_args!("{workload} {verb} from {from} to {to}"));
        }
    }
    for OtherPlan { object, members } in &plan.others {
        ui.note(format_args!("{object} {verb} to {}", members.join(", ")));
    }
    let mut table = Table::new(["CLAIM", "CLASS", "NEW CLASS", "IN THE DESTINATION", "NOTE"]);
    for claim in &plan.claims {
        let state = match claim.origin {
            _ if claim.standby => "a standby; only what differs is sent",
            Origin::ThisMove | Origin::Controller => "new",
            Origin::Existing => "exists, and must be empty",
            Origin::LeftBehind => "left behind; its files are replaced",
        };
        let mut notes = Vec::new();
        if let Some(new_name) = &claim.new_name {
            notes.push(format!("becomes {new_name}"));
        }
        if claim.must_stop_first {
            notes.push("ReadWriteOncePod: all is copied after the stop".to_owned());
        }
        let class = claim.class.as_deref().unwrap_or_default();
        let new_class = claim.new_class.as_deref().unwrap_or("(the default)");
        table.row([&claim.name, class, new_class, state, &notes.join("; ")]);
    }
    if !table.is_empty() {
        ui.note(format_args!("\n{}\n", table.drawn(ui)));
    }
}

pub fn print_report(
    report: &MoveReport,
    output: Option<Format>,
    session: &Session,
    ui: &Ui,
) -> Result<()> {
    match report {
        MoveReport::AlreadyThere { to } => ui.note(format_args!("It is in {to} already.")),
        MoveReport::NothingWaits => {
            ui.note("Nothing waits for its data; to move something, add --to MEMBER.")
        }
        MoveReport::Rehearsed => {}
        MoveReport::Aborted { from, to } => {
            let outcome = session.outcome("aborted");
            return ui.result(format_args!("Move from {from} to {to} {outcome}"));
        }
        MoveReport::GivenUp { member } => {
            return ui.result(format_args!("The claims in {member} are given up"));
        }
        MoveReport::FailedOver {
            from,
            to,
            copy_as_of,
            ..
        } => {
            let from = if from.is_empty() {
                String::new()
            } else {
                format!(" from {from}")
            };
            return ui.result(format_args!(
                "Failed over{from} to {to}, with the data as of {copy_as_of:.0}"
            ));
        }
        MoveReport::UsesDataIn { member, figures } => {
            ui.note("If a hook has migrated the data since these claims were left, apply a change to run it on them.");
            return match output {
                Some(format) => ui.document(format.value(figures)?),
                None => ui.result(format_args!("It runs on the data in {member}")),
            };
        }
        MoveReport::Moved {
            from,
            to,
            with_data,
            figures,
        } => {
            return match output {
                Some(format) => ui.document(format.value(figures)?),
                None if *with_data => print_carried(from, to, figures, ui),
                None => ui.result(format_args!("Moved from {from} to {to}, with no data")),
            };
        }
    }
    match output {
        Some(format) => ui.document(format.value(&Figures::default())?),
        None => Ok(()),
    }
}

fn print_carried(from: &str, to: &str, figures: &Figures, ui: &Ui) -> Result<()> {
    ui.result(format_args!(
        "Moved from {from} to {to}: {} carried, and down for {:.1}s",
        ByteSize(figures.bytes),
        figures.downtime_seconds
    ))?;
    ui.note(format_args!(
        "The claims in {from} are as they were. Unless a StandbyPolicy uses them, delete them once you no longer need them."
    ));
    Ok(())
}
