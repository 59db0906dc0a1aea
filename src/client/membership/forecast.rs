//! What a join or an unjoin would do to the copies, found out before it does.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use futures::future::try_join_all;

use super::step::Target;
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
        evacuation::recorded_in,
        preview::{Goal, Snapshot, Usages},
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
        .map(|collection| &collection.kind)
        .filter(|kind| snapshot.propagates(kind));
    let namespace = snapshot.namespace.as_deref();
    let lists = try_join_all(types.map(|kind| managed_of(&kind.target, namespace, member)));
    Ok(lists.await?.into_iter().flatten().collect())
}

async fn managed_of(
    resource: &Resource,
    namespace: Option<&str>,
    member: &Cluster,
) -> Result<Vec<(Resource, Meta)>> {
    let api = member
        .api(resource, namespace)
        .labelled(names::MANAGED_SELECTOR);
    let copies: Vec<Partial> = api.metadata_only().list_served().await?;
    let copies = copies
        .into_iter()
        .map(|copy| copy.metadata)
        .filter(|copy| copy.controller().is_none() && !copy.is_terminating());
    Ok(copies.map(|copy| (resource.clone(), copy)).collect())
}

/// How many of the copies that a cluster holds would be up for deletion once it has this record.
pub async fn deselected_by_joining(
    session: &Session,
    host: &Cluster,
    cluster: &Cluster,
    record: &Member,
) -> Result<usize> {
    let control_plane = host::control_plane(session, host, None).await?;
    let copies = managed_copies(&control_plane, cluster).await?;
    if copies.is_empty() {
        return Ok(0);
    }
    let mut snapshot = host::load_to_act(session, host, None).await?;
    let mut record = record.clone();
    record.status.get_or_insert_default().conditions =
        vec![Condition::new(READY, true, Reason::None, "")];
    snapshot
        .members
        .retain(|member| member.metadata.name != record.metadata.name);
    snapshot.members.push(Arc::new(record.clone()));
    let plans = snapshot.plans(&Usages::default());
    let plans: HashMap<_, _> = plans
        .iter()
        .map(|planned| ((planned.kind.target.clone(), planned.copy_key()), planned))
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

/// The workloads whose current data lies in this member.
pub fn current_data(snapshot: &Snapshot, member: &str) -> Vec<Target> {
    let mut titles = Vec::new();
    for workload in recorded_in(snapshot, member) {
        let collections = snapshot.collections.iter();
        let mut kinds = collections.map(|collection| &collection.kind);
        if let Some(kind) = kinds.find(|kind| kind.name() == workload.kind) {
            let metadata = Meta::named(&workload.namespace, &workload.name);
            titles.push(Target::new(&kind.federated, &metadata));
        }
    }
    titles
}

/// The workloads that have a copy in this member and in no other.
pub fn last_copies(snapshot: &Snapshot, member: &str) -> Vec<Target> {
    let mut titles = Vec::new();
    for collection in &snapshot.collections {
        for object in collection.objects.values() {
            if is_last_copy(object, member)
                && !object.metadata.is_terminating()
                && is_workload(&collection.kind, object)
            {
                titles.push(Target::new(&collection.kind.federated, &object.metadata));
            }
        }
    }
    titles
}
