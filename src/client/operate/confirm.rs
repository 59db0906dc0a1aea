//! `confirm`: lets the deletions go that the deletion guard holds back.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::{
    api::{kinds, names},
    client::{Advice, Session, host, members::require_member, status::Delayed, steps::OnStep},
    cluster::Ignored,
    plan::preview::Snapshot,
};

/// Confirms the deletions that wait now, in these members or with none in all. `on_deletion` hears of each.
pub async fn confirm(
    session: &Session,
    members: &[String],
    on_deletion: &mut OnStep<'_, Delayed>,
) -> Result<()> {
    let host = session.host().await?;
    let snapshot = host::load(session, &host, None).await?;
    for name in members {
        require_member(&snapshot, name)?;
    }
    let mut waiting = delayed_by_member(&snapshot)?;
    if !members.is_empty() {
        waiting.retain(|member, _| members.contains(member));
    }
    if waiting.is_empty() {
        session.note("No deletion is waiting.");
    }
    let api = host
        .api(&kinds::MEMBER, session.system_namespace())
        .dry_run(session.options.dry_run);
    for (member, copies) in &waiting {
        // The controller's own times, so that no other clock can confirm a deletion that was not listed.
        let latest = copies.iter().filter_map(|copy| copy.since).max();
        let latest = latest.context(Advice::new(
            "the host's CRDs are too old to confirm deletions",
            "run `kubefedctl init`",
        ))?;
        let patch = json!({"metadata": {"annotations": {names::DELETIONS_CONFIRMED: latest}}});
        api.merge::<Ignored>(member, &patch).await?;
        copies.iter().try_for_each(&mut *on_deletion)?;
    }
    Ok(())
}

fn delayed_by_member(snapshot: &Snapshot) -> Result<BTreeMap<String, Vec<Delayed>>> {
    let mut by_member = BTreeMap::<_, Vec<_>>::new();
    for collection in &snapshot.collections {
        if !snapshot.propagates(&collection.kind) {
            continue;
        }
        if let Some(cause) = &collection.unlisted {
            bail!(
                "what would be deleted cannot be told without the {}: {cause}",
                collection.kind.federated
            );
        }
        for copy in collection.objects.values().flat_map(Delayed::of) {
            by_member
                .entry(copy.cluster.clone())
                .or_default()
                .push(copy);
        }
    }
    Ok(by_member)
}
