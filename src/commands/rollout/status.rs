//! `rollout status`: follows a rollout to its end.

use std::collections::BTreeMap;

use anyhow::Result;

use super::policy::PolicyArgs;
use crate::{
    api::{
        condition::{Condition, NOTIFIED},
        gates::CheckStatus,
    },
    client::{
        Session,
        rollout::{
            PolicyName,
            status::{self, Report},
        },
    },
    commands::{
        table::Table,
        ui::{Ui, printable},
    },
    manifest::Format,
};

/// Follow a rollout until it is complete, or has stopped
///
/// Exits 0 at Complete, and 1 at Halted or RolledBack, with the member, the object and the cause. It waits through
/// soaks, approvals, windows and a rollback, for as long as --timeout allows, or else without a limit.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout status shop -n shop

  # Only look
  kubefedctl rollout status shop -n shop --watch=false")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Whether to wait for the end
    #[arg(short, long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    watch: bool,
    /// Print the policy's status for programs, in place of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<()> {
    let policy = args.policy.name();
    let report = if args.watch {
        follow(session, ui, &policy).await?
    } else {
        status::look(&session.for_a_long_wait(), &policy).await?
    };
    match args.output {
        Some(format) => ui.document(format.value(&report.status)?)?,
        None => ui.result(picture(ui, &report))?,
    }
    report.verdict()
}

async fn follow(session: &Session, ui: &Ui, policy: &PolicyName) -> Result<Report> {
    let screen = ui.live();
    let mut told = BTreeMap::new();
    let mut show = |report: &Report| {
        screen.set_message(picture(ui, report));
        // A log gets a line for each change, in place of the table.
        if screen.is_hidden()
            && (report.status.phase.is_under_way() || report.status.is_going_back())
        {
            for (subject, line) in lines(report) {
                if told.insert(subject, line.clone()).as_ref() != Some(&line) {
                    ui.note(line);
                }
            }
        }
        Ok(())
    };
    status::follow(session, policy, &mut show).await
}

fn headline(Report { policy, status, .. }: &Report) -> String {
    format!(
        "{policy}, revision {}: {:?}{}",
        status.revision,
        status.phase,
        detail(&status.message)
    )
}

fn detail(message: &str) -> String {
    if message.is_empty() {
        return String::new();
    }
    format!(": {message}")
}

fn picture(ui: &Ui, report: &Report) -> String {
    let mut table = Table::new(["STAGE", "MEMBER", "REVISION", "STATE", "DETAIL"]);
    for member in &report.status.clusters {
        table.row([
            &member.stage,
            &member.name,
            &member.revision.to_string(),
            &format!("{:?}", member.state),
            &member.message,
        ]);
    }
    let rows = if table.is_empty() {
        "It selects nothing that is placed in a member.".to_owned()
    } else {
        table.drawn(ui)
    };
    let mut parts = vec![printable(&headline(report)).to_string(), rows];
    parts.extend(checks(ui, report));
    if let Some(unsent) = Condition::find(&report.status.conditions, NOTIFIED) {
        parts.push(printable(&unsent.message).to_string());
    }
    parts.join("\n\n")
}

/// The last sample of each check, if there is any.
fn checks(ui: &Ui, report: &Report) -> Option<String> {
    let mut table = Table::new(["MEMBER", "CHECK", "RESULT", "FAILURES", "LAST", "QUERY"]);
    for member in &report.status.clusters {
        for check in &member.checks {
            table.row([
                &member.name,
                &check.name,
                &format!("{:?}", check.last.result),
                &check.failures.to_string(),
                &findings(check),
                &check.last.query,
            ]);
        }
    }
    (!table.is_empty()).then(|| table.drawn(ui))
}

/// The values, and why they are not good.
fn findings(check: &CheckStatus) -> String {
    let sample = &check.last;
    if sample.message.is_empty() {
        return sample.values.join(", ");
    }
    // The message is about the first value.
    let all = std::iter::once(&sample.message).chain(sample.values.iter().skip(1));
    Vec::from_iter(all.map(String::as_str)).join(", ")
}

/// A line about the whole, and one about each member and check, each after what it is about.
fn lines(report: &Report) -> Vec<(String, String)> {
    let mut lines = vec![(String::new(), headline(report))];
    for member in &report.status.clusters {
        let line = format!(
            "  {} (revision {}): {:?}{}",
            member.name,
            member.revision,
            member.state,
            detail(&member.message)
        );
        lines.push((member.name.clone(), line));
        for check in &member.checks {
            let line = format!(
                "  {}, check {}: {:?}{}",
                member.name,
                check.name,
                check.last.result,
                detail(&findings(check))
            );
            lines.push((format!("{}/{}", member.name, check.name), line));
        }
    }
    lines
}
