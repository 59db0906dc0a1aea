//! `confirm`: lets the deletions go that the deletion guard holds back.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::{
    api::{kinds, names},
    client::{Session, host, members::require_member, status::Delayed},
    cluster::Ignored,
};

/// Let delayed deletions go now
///
/// Confirms the deletions that `kubefedctl status` lists as about to happen, and no later ones. A copy that is
/// in use or holds data still stays.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what would go
  kubefedctl confirm --dry-run

  # Let the copies go from one member
  kubefedctl confirm --cluster eu-west")]
pub struct Args {
    /// Only in this member; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cluster: Vec<String>,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let host = session.host().await?;
    let snapshot = host::load(session, &host, None).await?;
    args.cluster
        .iter()
        .try_for_each(|name| require_member(&snapshot, name))?;
    let mut by_member = BTreeMap::<_, Vec<_>>::new();
    for collection in snapshot
        .collections
        .iter()
        .filter(|it| snapshot.propagates(&it.kind))
    {
        if let Some(cause) = &collection.unlisted {
            bail!(
                "what would be deleted cannot be told without the {}: {cause}",
                collection.kind.federated
            );
        }
        for copy in collection.objects.values().flat_map(Delayed::of) {
            if args.cluster.is_empty() || args.cluster.contains(&copy.cluster) {
                by_member
                    .entry(copy.cluster.clone())
                    .or_default()
                    .push(copy);
            }
        }
    }
    if by_member.is_empty() {
        session.ui.note("No deletion is waiting.");
    }
    let dry_run = session.options.dry_run;
    let records = host
        .api(&kinds::MEMBER, session.system_namespace())
        .dry_run(dry_run);
    for (member, copies) in &by_member {
        // The controller's own times, so that no other clock can confirm a deletion that was not listed.
        let latest = copies.iter().filter_map(|copy| copy.since).max();
        let latest = latest
            .context("the host's CRDs are too old to confirm deletions; run `kubefedctl init`")?;
        let patch = json!({"metadata": {"annotations": {names::DELETIONS_CONFIRMED: latest}}});
        records.merge::<Ignored>(member, &patch).await?;
        let outcome = if dry_run {
            "would be confirmed"
        } else {
            "confirmed"
        };
        for copy in copies {
            session.ui.result(format_args!(
                "{member}: deleting the copy of {} {outcome}",
                copy.title()
            ))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
