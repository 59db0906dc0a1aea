//! `rollout history`: the stored revisions.

use anyhow::Result;
use serde_json::json;

use super::policy::PolicyArgs;
use crate::{
    client::{Session, rollout::status::look},
    commands::{table::Table, ui::Ui},
    manifest::Format,
};

/// List the stored revisions, and what changed in each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout history shop -n shop")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Print for programs, in place of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let status = look(session, &args.policy.name()).await?.status;
    if let Some(format) = args.output {
        return ui.document(format.value(&json!({"history": status.history}))?);
    }
    let mut table = Table::new(["REVISION", "CREATED", "RESULT", "MEMBERS", "CHANGES"]);
    for entry in &status.history {
        let is_superseded = entry.phase.is_under_way() && entry.revision != status.revision;
        let members = status
            .clusters
            .iter()
            .filter(|member| member.revision == entry.revision);
        table.row([
            entry.revision.to_string(),
            entry.created_at.to_string(),
            if is_superseded {
                "Superseded".to_owned()
            } else {
                format!("{:?}", entry.phase)
            },
            Vec::from_iter(members.map(|member| member.name.as_str())).join(" "),
            entry.changes.join(", "),
        ]);
    }
    table.print(ui)
}
