//! `diff`: what the controller would change in the members, now or once files are applied to the host.

mod print;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
pub use print::{COULD_NOT_TELL, print};

use crate::{
    client::{
        Session,
        diff::{self, DiffOptions},
        federate,
        files::Files,
        storing::Faults,
    },
    commands::{
        Ui,
        apply_flags::{ApplyFlags, read_input},
        arguments::given,
        member_flags::MemberFlags,
        selection_flags::SelectionFlags,
    },
    manifest,
};

const HELP: &str = "\
Exits 0 if nothing differs, 1 if something does, and 2 if it could not tell. It writes nothing:
members are sent dry runs. The values of Secrets are hidden.

Examples:
  # What has drifted, or has yet to be propagated
  kubefedctl diff

  # What `kubectl apply` of these federated objects would do to the fleet
  kubefedctl diff -f app/

  # What `kubefedctl apply` would do with the same arguments
  kubefedctl diff -f manifests/ --app shop -n shop --prune

  # The same in a pull-request check, with read access to the host and no more
  kubefedctl diff -f manifests/ --app shop -n shop --prune --host-only

  # What `kubefedctl federate --apply` would do
  kubefedctl diff -f manifests/ -n shop --federate";

/// Show what would change in each member, now or once files are applied
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Show what applying this manifest, folder or stdin (-) to the host would do; repeatable
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["kind", "selector", "all_namespaces"])]
    filename: Vec<PathBuf>,
    /// Compare the old plan with the new one, and contact no member
    #[arg(long, requires = "filename", conflicts_with = "member_context")]
    host_only: bool,
    /// Only this member; repeatable
    #[arg(long, value_name = "MEMBER")]
    cluster: Vec<String>,
    #[command(flatten)]
    members: MemberFlags,
    #[command(flatten, next_help_heading = "Options of the command to preview")]
    apply: ApplyFlags,
    /// Taken so that the arguments of `apply` can be repeated; it changes nothing here
    #[arg(long, requires = "app")]
    wait: bool,
    /// Preview `kubefedctl federate --apply` of the files
    #[arg(long, requires = "filename", conflicts_with_all = ["app", "prune", "all_clusters"])]
    federate: bool,
    /// With --federate, as in `kubefedctl federate`
    #[arg(long, requires = "federate")]
    copy_labels: bool,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    let query = args.selection.query();
    let has_files = !args.filename.is_empty();
    let previews_a_command = args.federate || (has_files && query.app.is_some());
    ensure!(
        previews_a_command || !args.apply.is_given(),
        "a placement and --prune go with --filename and --app; to narrow the diff to a member, use --cluster"
    );
    let options = DiffOptions {
        host_only: args.host_only,
        clusters: args.cluster,
        contexts: args.members.contexts(),
    };
    let namespace = given(&args.selection.namespace);
    let diff = if previews_a_command {
        let mut faults = Faults::many();
        let input = read_input(&args.filename, ui, &mut faults)?;
        if let Some(app) = &query.app {
            diff::of_apply(
                session,
                &input,
                faults,
                namespace,
                app,
                &args.apply.choices(),
                &options,
            )
            .await?
        } else {
            faults.check()?;
            let federating = federate::Options {
                namespace: namespace.map(str::to_owned),
                placement: args.apply.placement.stated(),
                copy_labels: args.copy_labels,
                ..federate::Options::default()
            };
            diff::of_federate(session, &input, &federating, &options).await?
        }
    } else if has_files {
        let files = Files::new(manifest::read(&args.filename)?)?;
        diff::of_files(session, files, query.namespace.as_deref(), &options).await?
    } else {
        diff::of_host(session, query, &options).await?
    };
    print(ui, &diff)
}
