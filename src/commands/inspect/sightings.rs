//! Plans that take into account what runs in the members, where a policy's decision depends on that.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::members::Members;
use crate::{
    api::names,
    controller::scheduling::capacity,
    plan::{
        health::Vitals,
        preview::{Planned, Sightings, Snapshot},
    },
};

/// While every decision is at rest, no member is asked. One that does not answer counts as running nothing.
pub async fn plans<'a>(snapshot: &'a Snapshot, members: &Members) -> Vec<Planned<'a>> {
    let plans = snapshot.plans(&Sightings::default());
    let moving: Vec<_> = plans.iter().filter(|planned| planned.is_in_motion()).collect();
    if moving.is_empty() {
        return plans;
    }
    snapshot.plans(&look(&moving, members).await)
}

/// What the members say that bears on these objects.
pub async fn look(plans: &[&Planned<'_>], members: &Members) -> Sightings {
    let wants_capacity = plans.iter().any(|planned| planned.plan.ruling.wants_capacity);
    let lists: BTreeSet<_> =
        plans.iter().map(|planned| (&planned.kind.target, planned.snapshot.namespace.as_deref())).collect();
    let seen = members.links.iter().map(async |link| {
        let mut ready = Vec::new();
        for (kind, namespace) in &lists {
            let copies = link.call(async |member| {
                member.api(kind, *namespace).labelled(names::MANAGED_SELECTOR).list::<Vitals>().await
            });
            for copy in copies.await.unwrap_or_default() {
                ready.extend(
                    copy.health(kind).replicas.map(|count| (((*kind).clone(), copy.metadata.key()), count.ready)),
                );
            }
        }
        let room = if wants_capacity { link.call(capacity).await.ok() } else { None };
        (&link.name, ready, room)
    });
    let mut sightings = Sightings::default();
    for (member, ready, room) in join_all(seen).await {
        for (object, count) in ready {
            sightings.ready_replicas.entry(object).or_default().insert(member.clone(), count);
        }
        sightings.capacity.extend(room.map(|room| (member.clone(), room)));
    }
    sightings
}
