//! `status`: how the federation, a type's objects or one object is doing.

mod objects;
mod overview;
mod standbys;

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    client::{
        Session,
        status::{StatusOptions, View, WAIT, Wait, status},
    },
    commands::{Ui, arguments::given, member_flags::MemberFlags, selection_flags::SelectionFlags},
    manifest::Format,
};

const HELP: &str = "\
Examples:
  # The members, the controller, and whatever needs attention
  kubefedctl status

  # One object, member by member
  kubefedctl status deployment web -n shop

  # Each object of an application
  kubefedctl status --app shop -n shop

  # In CI: wait until everything in a namespace is ready in all its members
  kubefedctl status -n shop --wait --timeout 10m";

/// Show how the federation, or some of its objects, are doing
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Only the copies in this member, which is asked how they are doing
    #[arg(long, value_name = "MEMBER", conflicts_with = "tolerate_down")]
    cluster: Option<String>,
    /// Wait until the chosen objects are ready, and exit 1 if a copy fails or --timeout (5m) passes first
    #[arg(long)]
    wait: bool,
    /// With --wait, pass although up to N members are down, if their copies are whole ones and the others are ready
    #[arg(long, value_name = "N", requires = "wait")]
    tolerate_down: Option<usize>,
    /// Print for programs, in place of tables
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    members: MemberFlags,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let wait = Wait {
        limit: session.timeout_or(WAIT),
        tolerate_down: args.tolerate_down.unwrap_or(0),
        until_approval: false,
    };
    let options = StatusOptions {
        query: args.selection.query(),
        cluster: given(&args.cluster).map(str::to_owned),
        wait: args.wait.then_some(wait),
        contexts: args.members.contexts(),
    };
    let status = status(session, &options).await?;
    if let Some(format) = args.output {
        ui.document(format.value(&status.view)?)?;
    } else {
        objects::print_delayed(ui, &status.delayed)?;
        match &status.view {
            View::Federation(federation) => overview::print(ui, federation)?,
            View::Objects(chosen) => objects::print_list(ui, chosen)?,
            View::Object(copies) => objects::print_copies(ui, copies)?,
        }
        standbys::print(ui, status.view.standbys())?;
    }
    if let Some(state) = status.waited {
        wait.conclude(session, state)?;
    }
    Ok(ExitCode::SUCCESS)
}
