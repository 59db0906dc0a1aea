//! `rollout history`: the stored revisions.

use anyhow::Result;
use serde_json::json;

use super::policy::PolicyArgs;
use crate::{
    api::{
        author::{Action, Verb},
        rollout::HistoryEntry,
    },
    client::{Session, rollout::status::look},
    commands::{table::Table, ui::Ui},
    manifest::Format,
};

/// List the stored revisions, what changed in each, and who applied, approved or undid it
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
    table.print(ui)?;
    let actions = actions(&status.history);
    if actions.is_empty() {
        return Ok(());
    }
    ui.result(format_args!("\n{}", actions.drawn(ui)))
}

fn actions(history: &[HistoryEntry]) -> Table {
    let mut table = Table::new(["REVISION", "TIME", "USER", "ACTION", "MESSAGE"]);
    for entry in history {
        for action in &entry.actions {
            let author = &action.author;
            let user = match author.user.as_str() {
                "" => "(unknown)",
                user => user,
            };
            table.row([
                entry.revision.to_string(),
                author.time.to_string(),
                user.to_owned(),
                in_words(action),
                author.message.clone(),
            ]);
        }
    }
    table
}

fn in_words(action: &Action) -> String {
    match action.verb {
        Verb::Apply => "applied".to_owned(),
        Verb::Approve => format!("approved {}", action.stage),
        Verb::ApproveNow => format!("approved {} --now", action.stage),
        Verb::Undo => format!("went back to {}", action.to_revision.unwrap_or_default()),
        Verb::Retry => "retried".to_owned(),
    }
}
