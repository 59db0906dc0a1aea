//! `rollout history`: the stored revisions.

use anyhow::Result;
use serde_json::json;

use super::policy::PolicyName;
use crate::{client::Session, commands::table::Table, manifest::Format};

/// List the stored revisions, and what changed in each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout history shop -n shop")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyName,
    /// Print for programs, in place of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let found = args.policy.find(&session.host().await?).await?;
    let status = found.status()?;
    if let Some(format) = args.output {
        return session
            .ui
            .document(format.value(&json!({"history": status.history}))?);
    }
    let mut table = Table::new(["REVISION", "CREATED", "RESULT", "MEMBERS", "CHANGES"]);
    for entry in &status.history {
        let is_superseded = entry.phase.is_under_way() && entry.revision != status.revision;
        let members = status
            .clusters
            .iter()
            .filter(|it| it.revision == entry.revision);
        table.row([
            entry.revision.to_string(),
            entry.created_at.to_string(),
            if is_superseded {
                "Superseded".to_owned()
            } else {
                format!("{:?}", entry.phase)
            },
            Vec::from_iter(members.map(|it| it.name.as_str())).join(" "),
            entry.changes.join(", "),
        ]);
    }
    table.print(&session.ui)
}
