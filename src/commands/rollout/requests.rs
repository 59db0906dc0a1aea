//! `rollout approve`, `undo` and `retry`.

use anyhow::Result;

use super::policy::PolicyArgs;
use crate::{
    client::{
        Session,
        rollout::requests::{self, Approval, Outcome, Report},
    },
    commands::ui::Ui,
};

/// What the history is to say of a request.
#[derive(clap::Args)]
struct Reason {
    /// Why; `rollout history` shows it beside your name
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

impl Reason {
    fn text(&self) -> &str {
        self.message.as_deref().unwrap_or_default()
    }
}

/// Let the stage begin that is waiting for approval
///
/// The approval is for that stage and that revision alone.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout approve shop -n shop

  # Only if it is still the revision that you looked at
  kubefedctl rollout approve shop -n shop --revision 7

  # An urgent fix during a freeze
  kubefedctl rollout approve shop -n shop --now --message 'Fixes the checkout'")]
pub struct ApproveArgs {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Fail unless this is the revision that is waiting
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// Also let this revision through the policy's windows, in this stage and the later ones
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    reason: Reason,
}

/// Give every member an earlier revision, at once
///
/// No federated object is changed, no data is deleted and no Job runs again. The next edit rolls out as usual.
///
/// It waits until that revision is ready again in the members, and exits 1 with what is in the way if one fails or
/// --timeout (5m) passes first.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout undo shop -n shop
  kubefedctl rollout undo shop -n shop --to-revision 5")]
pub struct UndoArgs {
    #[command(flatten)]
    policy: PolicyArgs,
    /// The revision to go to [default: the last complete one before what runs]
    #[arg(long, value_name = "N")]
    to_revision: Option<u64>,
    #[command(flatten)]
    reason: Reason,
}

/// Start a revision that was halted or rolled back again, at the first stage
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout retry shop -n shop")]
pub struct RetryArgs {
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    reason: Reason,
}

pub async fn approve(args: ApproveArgs, session: &Session, ui: &Ui) -> Result<()> {
    let approval = Approval {
        revision: args.revision,
        now: args.now,
    };
    let report =
        requests::approve(session, &args.policy.name(), approval, args.reason.text()).await?;
    print(session, ui, report)
}

pub async fn undo(args: UndoArgs, session: &Session, ui: &Ui) -> Result<()> {
    let report = requests::undo(
        session,
        &args.policy.name(),
        args.to_revision,
        args.reason.text(),
    )
    .await?;
    print(session, ui, report)
}

pub async fn retry(args: RetryArgs, session: &Session, ui: &Ui) -> Result<()> {
    let report = requests::retry(session, &args.policy.name(), args.reason.text()).await?;
    print(session, ui, report)
}

fn print(session: &Session, ui: &Ui, report: Report) -> Result<()> {
    let Report {
        policy,
        revision,
        result,
    } = report;
    let done = match result {
        Outcome::Approved { stage } => format!("approved revision {revision} for stage {stage}"),
        Outcome::ApprovedNow { stage } => {
            format!("approved revision {revision} for stage {stage}, and for any time")
        }
        Outcome::WentBackTo => format!("went back to revision {revision}"),
        Outcome::StartedAgain => format!("started revision {revision} again"),
    };
    let mood = if session.options.dry_run {
        "would have "
    } else {
        ""
    };
    ui.result(format_args!(
        "{policy} {mood}{done}{}",
        session.dry_run_mark()
    ))
}
