//! `apply`: from manifests to a running application.

use anyhow::Result;

use super::report::Printer;
use crate::{
    client::{
        Session,
        applications::{
            apply::{Options, apply},
            proposal::Proposal,
        },
    },
    commands::{
        apply_flags::{ApplyFlags, app_name},
        arguments::non_empty,
        input_flags::InputFlags,
        member_flags::MemberFlags,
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

  # In CI: build a kustomization, and remove what has left git once the rest is ready
  kubefedctl apply -k overlays/production --app shop -n shop --prune --wait

  # Install or upgrade a chart, with more values for one region
  kubefedctl apply --chart ./chart --for region=eu:values-eu.yaml --app shop -n shop

  # A chart from a registry, in some members
  kubefedctl apply --chart oci://example.com/edge --version 1.4 --app edge -n edge --clusters a,b";

/// Create or update an application from manifests, a kustomization or a chart
///
/// Takes plain objects, federated objects and policies. It enables the types that they need, and creates and federates
/// a namespace that is missing. The application remembers its placement for later applies.
#[derive(clap::Args)]
#[command(after_help = HELP, mut_group("input", |input| input.required(true)))]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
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
    /// Why, such as a commit; `rollout history` shows it beside your name
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    /// With --wait, exit 0 as soon as only an approval or a window holds the rollout
    #[arg(long, requires = "wait")]
    until_approval: bool,
    #[command(flatten)]
    members: MemberFlags,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let contexts = args.members.contexts();
    let Proposal {
        input,
        faults,
        choices,
    } = args
        .input
        .propose(session, ui, &args.flags, contexts)
        .await?;
    let options = Options {
        app: args.app,
        namespace: non_empty(args.namespace),
        choices,
        message: args.message.unwrap_or_default(),
        wait: args.wait,
        tolerate_down: args.tolerate_down.unwrap_or(0),
        until_approval: args.until_approval,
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
