//! `apps`: the applications, and how many of their objects are ready.

use anyhow::Result;
use serde_json::json;

use crate::{
    api::selector::Placement,
    client::{
        Session,
        applications::list::{Options, list},
    },
    commands::{arguments::non_empty, table::Table, ui::Ui},
    manifest::Format,
};

/// List the applications
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl apps -A
  kubefedctl apps -n shop -o json")]
pub struct Args {
    /// Only this namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// All namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print for programs, in place of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let options = Options {
        namespace: non_empty(args.namespace),
        all_namespaces: args.all_namespaces,
    };
    let report = list(session, &options).await?;
    if let Some(format) = args.output {
        return ui.document(format.value(&json!(report))?);
    }
    if report.applications.is_empty() {
        ui.note(match report.namespace {
            Some(name) => {
                format!("There is no application in namespace {name:?}; -A looks in all.")
            }
            None => "There is no application; `kubefedctl apply` makes one.".to_owned(),
        });
        return Ok(());
    }
    let mut table = Table::new(["NAMESPACE", "NAME", "READY", "PLACEMENT", "APPLIED"]);
    for app in report.applications {
        table.row([
            app.namespace,
            app.name,
            format!("{}/{}", app.ready_objects, app.objects),
            app.placement.as_ref().map(describe).unwrap_or_default(),
            app.applied_at
                .map(|time| time.to_string())
                .unwrap_or_default(),
        ]);
    }
    table.print(ui)
}

/// As its flag takes it.
fn describe(placement: &Placement) -> String {
    match (&placement.clusters, &placement.cluster_selector) {
        (Some(listed), _) => {
            Vec::from_iter(listed.iter().map(|member| member.name.as_str())).join(",")
        }
        (None, Some(selector)) => selector.to_string(),
        (None, None) => String::new(),
    }
}
