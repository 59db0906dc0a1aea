//! What a join or an unjoin would do to the copies, found out before it does.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use futures::future::try_join_all;

use crate::{
    api::{
        Meta, Partial, Resource,
        code::Reason,
        condition::{Condition, READY},
        member::Member,
        names,
    },
    client::{Session, host},
    cluster::Cluster,
    plan::{
        doing::is_last_copy,
        preview::{Goal, Sightings, Snapshot},
        removal::Evidence,
        scheduling::is_workload,
    },
};

/// Every object in the member that is labelled as managed, by type.
pub async fn managed_copies(
    snapshot: &Snapshot,
    member: &Cluster,
) -> Result<Vec<(Resource, Meta)>> {
    let types = snapshot
        .collections
        .iter()
        .map(|it| &it.kind)
        .filter(|kind| snapshot.propagates(kind));
    let lists = types.map(async |kind| {
        let api = member
            .api(&kind.target, snapshot.namespace.as_deref())
            .labelled(names::MANAGED_SELECTOR);
        let copies: Vec<Partial> = api.metadata_only().list_served().await?;
        let copies = copies
            .into_iter()
            .map(|copy| copy.metadata)
            .filter(|it| it.controller().is_none() && !it.is_terminating());
        anyhow::Ok(
            copies
                .map(|copy| (kind.target.clone(), copy))
                .collect::<Vec<_>>(),
        )
    });
    Ok(try_join_all(lists).await?.into_iter().flatten().collect())
}

/// How many of the copies that a cluster holds would be up for deletion once it has this record.
pub async fn deselected_by_joining(
    session: &Session,
    host: &Cluster,
    cluster: &Cluster,
    record: &Member,
) -> Result<usize> {
    let copies = managed_copies(&host::control_plane(session, host, None).await?, cluster).await?;
    if copies.is_empty() {
        return Ok(0);
    }
    let mut snapshot = host::load(session, host, None).await?;
    let mut record = record.clone();
    record.status.get_or_insert_default().conditions =
        vec![Condition::new(READY, true, Reason::None, "")];
    snapshot
        .members
        .retain(|member| member.metadata.name != record.metadata.name);
    snapshot.members.push(Arc::new(record.clone()));
    let plans = snapshot.plans(&Sightings::default());
    let plans: HashMap<_, _> = plans
        .iter()
        .map(|it| ((it.kind.target.clone(), it.copy_key()), it))
        .collect();
    let goals = copies
        .into_iter()
        .filter_map(|(kind, copy)| Some(plans.get(&(kind, copy.key()))?.goal(&record)));
    let may_go = |goal: &Goal| match goal {
        Goal::Remove(_, removal) => removal.fate(&Evidence::default()).deletes(),
        _ => false,
    };
    Ok(goals.filter(may_go).count())
}

/// The workloads that have a copy in this member and in no other.
pub fn last_copies(snapshot: &Snapshot, member: &str) -> Vec<String> {
    let mut titles = Vec::new();
    for collection in &snapshot.collections {
        for (key, object) in &collection.objects {
            let is_last = is_last_copy(object, member);
            if is_last && !object.metadata.is_terminating() && is_workload(&collection.kind, object)
            {
                titles.push(format!("{} {key}", collection.kind.federated.kind));
            }
        }
    }
    titles
}

/// The first few of many names.
pub fn abridged(titles: &[String]) -> String {
    const NAMED: usize = 20;
    let named = titles[..titles.len().min(NAMED)].join(", ");
    match titles.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named}, and {more} more"),
    }
}
