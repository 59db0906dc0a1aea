//! `orphaning-deletion`: whether an object's copies outlive it.

use anyhow::Result;

use crate::{
    api::{ObjectKey, names},
    client::{
        Session,
        orphaning::{self, orphaning},
    },
    commands::ui::Ui,
};

/// Choose whether copies stay in members when their federated object is deleted
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Delete a federated object, and leave its copies running
  kubefedctl orphaning-deletion enable fdeploy web -n shop
  kubectl delete fdeploy web -n shop")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The object's namespace, in place of the context's
    #[arg(short, long, global = true)]
    namespace: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep the copies when the object is deleted
    #[command(after_help = "Examples:\n  kubefedctl orphaning-deletion enable fdeploy web -n shop")]
    Enable(Subject),
    /// Delete the copies with the object, as by default
    #[command(
        after_help = "Examples:\n  kubefedctl orphaning-deletion disable fdeploy web -n shop"
    )]
    Disable(Subject),
    /// Print Enabled or Disabled
    #[command(after_help = "Examples:\n  kubefedctl orphaning-deletion status fdeploy web -n shop")]
    Status(Subject),
}

#[derive(clap::Args)]
struct Subject {
    /// The federated type, such as fdeploy, or the type that it wraps
    #[arg(value_name = "TYPE")]
    kind: String,
    /// The federated object
    name: String,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let (Subject { kind, name }, wanted) = match args.action {
        Action::Enable(subject) => (subject, Some(true)),
        Action::Disable(subject) => (subject, Some(false)),
        Action::Status(subject) => (subject, None),
    };
    let subject = orphaning::Subject {
        kind,
        name,
        namespace: args.namespace,
    };
    let report = orphaning(session, &subject, wanted).await?;
    if wanted.is_none() {
        return ui.result(if report.orphans {
            "Enabled"
        } else {
            "Disabled"
        });
    }
    if report.changed && session.options.dry_run {
        ui.note(format_args!(
            "Would {} the annotation {} on {} \"{}\" (dry run)",
            if report.orphans { "set" } else { "remove" },
            names::ORPHAN,
            report.kind,
            ObjectKey::new(&report.namespace, &report.name)
        ));
    }
    Ok(())
}
