//! `status --cluster`: how objects are doing in one member. Their status only sums that up, so the member is asked.

use std::collections::HashMap;

use futures::{StreamExt, stream};

use super::objects::{Spread, Summary};
use crate::{
    api::{
        ObjectKey, code::Reason, condition::Condition, federated::FederatedObject, names,
        type_config::FederatedType,
    },
    client::{host::LISTS_AT_ONCE, members::Link},
    cluster::{self, Cluster},
    copies::diagnose::diagnose,
    plan::{
        health::{Judge, LiveCopy, Replicas, State, Symptom},
        preview::Snapshot,
    },
};

type Copies = Result<HashMap<ObjectKey, LiveCopy>, cluster::Error>;

/// Of the objects that are in the member, or that the controller has yet to place.
pub async fn summaries(
    snapshot: &Snapshot,
    kind: &FederatedType,
    objects: Vec<&FederatedObject>,
    link: &Link,
) -> Vec<Summary> {
    let objects: Vec<_> = objects
        .into_iter()
        .filter(|it| it.status.entry(&link.name).is_some() || it.propagation().is_none())
        .collect();
    let is_in_place =
        |it: &&FederatedObject| it.status.entry(&link.name).is_some_and(|it| it.is_ok());
    let mut copies = Ok(HashMap::new());
    if let (true, Ok(member)) = (objects.iter().any(is_in_place), link.cluster()) {
        let api = member
            .api(&kind.target, snapshot.namespace.as_deref())
            .labelled(names::MANAGED_SELECTOR);
        copies = api.list::<LiveCopy>().await.map(|all| {
            all.into_iter()
                .map(|it| (kind.owner_of(&it.metadata), it))
                .collect()
        });
    }
    let judge = Judge::new(kind);
    let summaries: Vec<_> = objects
        .into_iter()
        .map(|object| summary(object, &copies, &judge, link))
        .collect();
    stream::iter(summaries)
        .buffered(LISTS_AT_ONCE)
        .collect()
        .await
}

async fn summary(object: &FederatedObject, copies: &Copies, judge: &Judge, link: &Link) -> Summary {
    let whole = Summary::of(object, true);
    let is_current = object.propagation().is_some() && !object.metadata.is_terminating();
    let Some(entry) = object.status.entry(&link.name).filter(|_| is_current) else {
        return whole;
    };
    let with = |is_ready, reason: Reason, message: &str| {
        Summary::new(
            &object.kind,
            &object.metadata,
            &Condition::new("", is_ready, reason, message),
        )
    };
    if !entry.is_ok() {
        let spread = Spread {
            flagged: vec![link.name.clone()],
            ..whole.spread
        };
        return Summary {
            spread,
            ..with(
                entry.is_deselected(),
                Reason::from(&entry.status),
                &entry.message,
            )
        };
    }
    let (state, replicas) = match (
        link.cluster(),
        copies.as_ref().map(|all| all.get(&object.metadata.key())),
    ) {
        (Err(error), _) => return with(false, Reason::Unknown, &error.to_string()),
        (_, Err(error)) => return with(false, Reason::Unknown, &error.cause.to_string()),
        (Ok(member), Ok(Some(copy))) => examine(judge, copy, member).await,
        _ if !entry.failure.is_empty() => (State::Failed(entry.failure.clone()), None),
        _ if !entry.finished.is_empty() => (State::Ready, None),
        _ => return with(false, Reason::Missing, "the member has no copy"),
    };
    Summary {
        failed: state.has_failed(),
        replicas: replicas.map(|it| it.wanted),
        ready_replicas: replicas.map(|it| it.ready),
        ..state.cause().map_or_else(
            || with(true, Reason::None, ""),
            |cause| with(false, Reason::CopiesNotHealthy, cause),
        )
    }
}

/// How a copy is doing, with the cause if its Pods or Events tell one.
pub async fn examine(
    judge: &Judge,
    copy: &LiveCopy,
    member: &Cluster,
) -> (State, Option<Replicas>) {
    let health = judge.health(copy);
    let mut finding = None;
    if let Some(lead) = health.lead.as_deref().cloned() {
        let symptom = Symptom {
            copy: copy.metadata.key(),
            uid: copy.metadata.uid.clone(),
            lead,
        };
        finding = diagnose(&symptom, member).await.ok();
    }
    (health.given(finding.as_ref()), health.replicas)
}
