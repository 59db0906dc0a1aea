//! `rollout status`: follows a rollout to its end.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use super::policy::{Found, PolicyName};
use crate::{
    api::{
        code::Reason,
        duration::GoDuration,
        federated::FederatedObject,
        rollout::{Phase, RolloutStatus},
    },
    client::{Session, host},
    cluster::{Cluster, Outage},
    commands::{Ui, table::Table, ui::printable},
    manifest::Format,
    plan::rollout::{self},
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// An edit of an annotation or of an override policy shows only once the controller has heard of it.
const END_SETTLES: Duration = Duration::from_secs(1);

/// Follow a rollout until it is complete, or has stopped
///
/// Exits 0 at Complete, and 1 at Halted or RolledBack, with the member, the object and the cause. It waits through
/// soaks and approvals, for as long as --timeout allows, or else without a limit.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout status shop -n shop

  # Only look
  kubefedctl rollout status shop -n shop --watch=false")]
pub struct Args {
    #[command(flatten)]
    policy: PolicyName,
    /// Whether to wait for the end
    #[arg(short, long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    watch: bool,
    /// Print the policy's status for programs, in place of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let (ui, limit) = (&session.ui, session.options.timeout.map(GoDuration));
    let session = &session.for_a_long_wait();
    let host = session.host().await?;
    let mut found = args.policy.find(&host).await?;
    let has_ended = !args.watch || follow(session, &host, &mut found, limit).await?;

    let status = found.status()?;
    match args.output {
        Some(format) => ui.document(format.value(status)?)?,
        None => ui.result(picture(ui, &found, status))?,
    }
    if let Some(limit) = limit.filter(|_| !has_ended) {
        bail!("not complete after {limit}: {}", status.message);
    }
    match status.phase {
        Phase::Halted => bail!("halted: {}", status.message),
        Phase::RolledBack => bail!(
            "rolled back to revision {}: {}",
            status.stable_revision,
            status.message
        ),
        _ => Ok(()),
    }
}

/// Says whether it has ended in time.
async fn follow(
    session: &Session,
    host: &Cluster,
    found: &mut Found,
    limit: Option<GoDuration>,
) -> Result<bool> {
    let (ui, began) = (&session.ui, Instant::now());
    let (screen, mut told, mut ended_at) = (ui.live(), BTreeMap::new(), None);
    let mut outage = Outage::default();
    loop {
        if let Some(status) = found.current() {
            screen.set_message(picture(ui, found, status));
            // A log gets a line for each change, in place of the table.
            for (subject, line) in
                lines(found, status).filter(|_| screen.is_hidden() && status.phase.is_under_way())
            {
                if told.insert(subject, line.clone()).as_ref() != Some(&line) {
                    ui.note(line);
                }
            }
        }
        let has_ended = found.current().is_some_and(|it| !it.phase.is_under_way());
        if has_ended && !has_unrecorded_edits(session, host, found).await? {
            if ended_at.get_or_insert_with(Instant::now).elapsed() >= END_SETTLES {
                return Ok(true);
            }
        } else if limit.is_some_and(|limit| began.elapsed() >= limit.0) {
            return Ok(false);
        } else {
            ended_at = None;
        }
        tokio::time::sleep(if has_ended { END_SETTLES } else { LOOK_EVERY }).await;
        match found.read_again().await {
            Err(error) if outage.explains(&error) => tracing::debug!("{error}"),
            read => read?,
        }
    }
}

/// Whether the status is about the release before one that was just applied.
async fn has_unrecorded_edits(session: &Session, host: &Cluster, found: &Found) -> Result<bool> {
    let namespace = Some(found.policy.metadata.namespace.as_str()).filter(|it| !it.is_empty());
    let plane = host::visible_control_plane(session, host, namespace).await?;
    let kinds = plane.collections.iter().map(|it| it.kind.clone());
    let kinds = kinds.filter(|it| plane.propagates(it) && !it.is_namespaces());
    let collections =
        host::collections(host, kinds.collect(), plane.namespace.as_deref(), None).await?;
    let is_unrecorded = |object: &FederatedObject| {
        object
            .readiness()
            .is_none_or(|it| it.reason == Reason::RolloutPending)
    };
    let mut objects = collections.iter().flat_map(|it| it.objects.values());
    Ok(objects.any(|it| rollout::selects(&found.policy, it) && is_unrecorded(it)))
}

fn headline(found: &Found, status: &RolloutStatus) -> String {
    let detail = if status.message.is_empty() {
        String::new()
    } else {
        format!(": {}", status.message)
    };
    format!(
        "{}, revision {}: {:?}{detail}",
        found.title(),
        status.revision,
        status.phase
    )
}

fn picture(ui: &Ui, found: &Found, status: &RolloutStatus) -> String {
    let mut table = Table::new(["STAGE", "MEMBER", "REVISION", "STATE", "DETAIL"]);
    for it in &status.clusters {
        table.row([
            &it.stage,
            &it.name,
            &it.revision.to_string(),
            &format!("{:?}", it.state),
            &it.message,
        ]);
    }
    let rows = if table.is_empty() {
        "It selects nothing that is placed in a member.".to_owned()
    } else {
        table.drawn(ui)
    };
    format!("{}\n\n{rows}", printable(&headline(found, status)))
}

/// A line about the whole and one about each member, each after what it is about.
fn lines<'a>(
    found: &Found,
    status: &'a RolloutStatus,
) -> impl Iterator<Item = (String, String)> + use<'a> {
    let members = status.clusters.iter().map(|it| {
        let detail = if it.message.is_empty() {
            String::new()
        } else {
            format!(": {}", it.message)
        };
        (
            it.name.clone(),
            format!(
                "  {} (revision {}): {:?}{detail}",
                it.name, it.revision, it.state
            ),
        )
    });
    [(String::new(), headline(found, status))]
        .into_iter()
        .chain(members)
}
