//! `pause` and `resume`: stop the writes for federated objects or in a member, and let them go on.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use crate::{
    api::ObjectKey,
    client::{
        Session,
        operate::{
            Targets,
            pause::{self, Report},
        },
    },
    commands::{apply_flags::app_name, ui::Ui},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubefedctl pause deployment web -n shop --reason 'incident 4711'
  kubefedctl pause -n shop -l team=checkout
  kubefedctl pause --app shop -n shop
  kubefedctl pause --all
  kubefedctl pause --cluster eu --reason 'upgrade to 1.34'

It returns once the leading controller has acknowledged the pause. If --timeout (30s) passes first, it exits 1,
and the pause stays stored.")]
pub struct PauseArgs {
    #[command(flatten)]
    targets: TargetArgs,
    /// Why; shown in the status of what is paused
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubefedctl resume deployment web -n shop
  kubefedctl resume --all
  kubefedctl resume --cluster eu")]
pub struct ResumeArgs {
    #[command(flatten)]
    targets: TargetArgs,
}

#[derive(clap::Args)]
struct TargetArgs {
    /// A federated type or its target; without it, every type
    #[arg(value_name = "TYPE")]
    kind: Option<String>,
    /// Objects of that type; without any, all that -n, -l or --all choose
    #[arg(value_name = "NAME", conflicts_with_all = ["selector", "all"])]
    names: Vec<String>,
    /// Only objects in this namespace [default: the context's for a NAME, else every namespace]
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Only federated objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// The objects of this application, which is in -n or else the context's namespace
    #[arg(long, value_name = "APP", value_parser = app_name, conflicts_with_all = ["names", "selector", "all", "cluster"])]
    app: Option<String>,
    /// Every federated object
    #[arg(long)]
    all: bool,
    /// Members, in place of objects
    #[arg(long, value_name = "MEMBER", value_delimiter = ',', conflicts_with_all = ["kind", "namespace", "selector", "all"])]
    cluster: Vec<String>,
}

impl From<TargetArgs> for Targets {
    fn from(args: TargetArgs) -> Self {
        Self {
            kind: args.kind,
            names: args.names,
            namespace: args.namespace,
            selector: args.selector,
            app: args.app,
            all: args.all,
            members: args.cluster,
        }
    }
}

pub async fn pause(args: PauseArgs, session: &Session, ui: &Ui) -> Result<()> {
    let mut print = |target: &Report| print(session, ui, target);
    pause::pause(
        session,
        &args.targets.into(),
        args.reason.as_deref(),
        &mut print,
    )
    .await
}

pub async fn resume(args: ResumeArgs, session: &Session, ui: &Ui) -> Result<()> {
    let mut print = |target: &Report| print(session, ui, target);
    pause::resume(session, &args.targets.into(), &mut print).await
}

fn print(session: &Session, ui: &Ui, target: &Report) -> Result<()> {
    let key = ObjectKey::new(&target.namespace, &target.name);
    let outcome = session.outcome(&target.result.to_string());
    ui.result(format_args!("{} {key} {outcome}", target.kind))
}
