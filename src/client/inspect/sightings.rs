//! Plans that take into account what runs in the members, where scheduling depends on that.

use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;

use crate::client::members::{Link, Members};
use crate::{
    api::{ObjectKey, Resource, names},
    cluster,
    copies::{capacity::capacity, usage::usage},
    plan::{
        preview::{Planned, Sightings, Snapshot},
        scheduling::{Running, Usage},
    },
};

/// While every decision is at rest, no member is asked.
pub async fn plans<'a>(snapshot: &'a Snapshot, members: &Members) -> Vec<Planned<'a>> {
    let plans = snapshot.plans(&Sightings::default());
    let moving: Vec<_> = plans
        .iter()
        .filter(|planned| planned.is_in_motion())
        .collect();
    if moving.is_empty() {
        return plans;
    }
    snapshot.plans(&look(&moving, members).await)
}

/// What the members say that bears on these objects.
pub async fn look(plans: &[&Planned<'_>], members: &Members) -> Sightings {
    let wants_capacity = plans
        .iter()
        .any(|planned| planned.plan.ruling.wants_capacity);
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for planned in plans.iter().filter(|planned| has_replicas(planned)) {
        by_kind
            .entry(&planned.kind.target)
            .or_default()
            .push(*planned);
    }
    let seen = members.links.iter().map(async |link| {
        let mut usages = Vec::new();
        for (kind, plans) in &by_kind {
            usages.extend(
                running(link, kind, plans)
                    .await
                    .map(|running| (*kind, running)),
            );
        }
        let room = if wants_capacity {
            link.call(capacity).await.ok()
        } else {
            None
        };
        (&link.name, usages, room)
    });
    let mut sightings = Sightings::default();
    for (member, usages, room) in join_all(seen).await {
        for (kind, running) in usages {
            for (key, usage) in running {
                sightings
                    .usage
                    .entry((kind.clone(), key))
                    .or_default()
                    .insert(member.clone(), usage);
            }
        }
        sightings
            .capacity
            .extend(room.map(|room| (member.clone(), room)));
    }
    sightings
}

fn has_replicas(planned: &Planned) -> bool {
    let template = planned
        .object
        .read_spec()
        .ok()
        .and_then(|spec| spec.template)
        .unwrap_or_default();
    planned.kind.target.group == "apps"
        || template
            .get("spec")
            .is_some_and(|spec| spec["replicas"].is_number())
}

async fn running(
    link: &Link,
    kind: &Resource,
    plans: &[&Planned<'_>],
) -> Result<Vec<(ObjectKey, Usage)>, cluster::Error> {
    let namespace = plans
        .first()
        .and_then(|planned| planned.snapshot.namespace.as_deref());
    link.call(async |member| {
        let copies: Vec<Running> = member
            .api(kind, namespace)
            .labelled(names::MANAGED_SELECTOR)
            .list_served()
            .await?;
        let copies: HashMap<_, _> = copies
            .iter()
            .map(|copy| (copy.metadata.key(), copy))
            .collect();
        let mut all = Vec::new();
        for planned in plans {
            let usage = match copies.get(&planned.copy_key()) {
                // Only a preference looks at Pods.
                Some(copy) if planned.preference.is_some() => usage(member, copy).await?,
                copy => copy.map(|copy| copy.usage()).unwrap_or_default(),
            };
            all.push((planned.key(), usage));
        }
        Ok(all)
    })
    .await
}
