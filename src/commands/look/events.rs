//! `events`: the Events of every member, oldest first.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    flags::{ListFlags, ScopeFlags, exit_code},
    printer::Printer,
};
use crate::{
    client::{
        Session,
        look::{EventQuery, events},
    },
    commands::Ui,
};

/// List the Events in the members, oldest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # What has gone wrong in a namespace
  kubefedctl events -n shop --types Warning

  # All that happens to one workload and its Pods
  kubefedctl events -n shop --for deployment/web --watch")]
pub struct Args {
    /// Only those of this object, and of the ReplicaSets, Jobs and Pods that it makes
    #[arg(long = "for", value_name = "TYPE/NAME")]
    about: Option<String>,
    /// Only those of these types
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = ["Normal", "Warning"], ignore_case = true)]
    types: Vec<String>,
    #[command(flatten)]
    list: ListFlags,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let query = EventQuery {
        scope: args.scope.scope(),
        about: args.about,
        types: args.types,
        list: args.list.options(false),
    };
    let printer = Printer::new(ui, &args.list);
    Ok(exit_code(events(session, &query, &printer).await?))
}
