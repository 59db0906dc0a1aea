//! `apply`: from manifests to a running application.

use std::path::PathBuf;

use anyhow::Result;

use super::report::Printer;
use crate::{
    client::{
        Session,
        applications::apply::{Options, apply},
        storing::Faults,
    },
    commands::{
        apply_flags::{ApplyFlags, app_name, read_input},
        arguments::non_empty,
        ui::Ui,
    },
    manifest::Format,
};

const HELP: &str = "\
Each object ends as created, configured, unchanged, pruned or kept. The command diff, with the same arguments, shows
what this would do.

Examples:
  # Ship a folder to all members, and wait until it runs
  kubefedctl apply -f manifests/ --app shop -n shop --wait

  # In CI: also remove what has left git, once the rest is ready
  kubectl kustomize prod | kubefedctl apply -f - --app shop -n shop --prune --wait

  # Install or upgrade a chart in some members
  helm template edge ./chart --include-crds | kubefedctl apply -f - --app edge -n edge --cluster-selector tier=edge";

/// Create or update an application from manifests
///
/// Takes plain objects, federated objects and policies. It enables the types that they need, and creates and federates
/// a namespace that is missing. The application remembers its placement for later applies.
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A manifest, a folder of them, or - for stdin; may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// The application's name
    #[arg(long, value_name = "APP", value_parser = app_name)]
    app: String,
    /// The application's namespace, and that of manifests that name none [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    flags: ApplyFlags,
    /// Wait until the input is ready in its members, and prune only then; exit 1 if a copy fails or --timeout (5m) passes
    #[arg(long)]
    wait: bool,
    /// With --wait, pass although up to N members are down, if their copies are whole ones and the others are ready
    #[arg(long, value_name = "N", requires = "wait")]
    tolerate_down: Option<usize>,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let mut faults = Faults::many();
    let input = read_input(&args.filename, ui, &mut faults)?;
    let options = Options {
        app: args.app,
        namespace: non_empty(args.namespace),
        choices: args.flags.choices(),
        wait: args.wait,
        tolerate_down: args.tolerate_down.unwrap_or(0),
    };
    let printer = Printer {
        session,
        ui,
        format: args.output,
    };
    let outcome = apply(session, &options, &input, faults, &mut |object| {
        printer.object(object)
    })
    .await;
    printer.conclude(outcome)
}
