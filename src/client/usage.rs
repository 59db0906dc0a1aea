//! Plans that take into account what runs in the members, where scheduling depends on that.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::future::join_all;

use super::members::{Link, Members};
use crate::{
    api::{ObjectKey, Resource, names},
    cluster::{self, Cluster},
    copies::{capacity::capacity, marks::see_claims, usage::usage},
    plan::{
        preview::{Planned, Snapshot, Usages},
        scheduling::{Running, Usage},
    },
};

/// The objects that have replicas, by the kind of their copies.
type Workloads<'a> = BTreeMap<&'a Resource, Vec<&'a Planned<'a>>>;

/// The plans of all objects. While every decision is at rest and no workload has claims, no member is asked.
pub async fn plans<'a>(snapshot: &'a Snapshot, members: &Members) -> Vec<Planned<'a>> {
    let plans = snapshot.plans(&Usages::default());
    let moving: Vec<_> = plans
        .iter()
        .filter(|planned| planned.is_in_motion())
        .collect();
    if moving.is_empty() {
        return plans;
    }
    snapshot.plans(&ask(&moving, members).await)
}

/// What the members say that bears on these objects.
pub async fn ask(plans: &[&Planned<'_>], members: &Members) -> Usages {
    let wants_capacity = plans
        .iter()
        .any(|planned| planned.plan.ruling.wants_capacity);
    let mut workloads = Workloads::new();
    for planned in plans {
        if has_replicas(planned) {
            workloads
                .entry(&planned.kind.target)
                .or_default()
                .push(planned);
        }
    }
    let answers = members
        .links
        .iter()
        .map(|link| ask_one(link, &workloads, wants_capacity));
    let mut all = Usages::default();
    let (answers, ()) = futures::join!(join_all(answers), read_claims(plans, members, &mut all));
    for answer in answers {
        all.capacity.extend(answer.capacity);
        for (object, by_member) in answer.usage {
            all.usage.entry(object).or_default().extend(by_member);
        }
    }
    all
}

/// Where a member does not list them, the plans go by the host's records.
async fn read_claims(plans: &[&Planned<'_>], members: &Members, usages: &mut Usages) {
    let Some(planned) = plans.iter().find(|planned| planned.plan.data.is_some()) else {
        return;
    };
    let namespace = planned.snapshot.namespace.as_deref();
    let lists =
        (members.links.iter()).map(|link| link.call(move |member| see_claims(member, namespace)));
    for (link, listed) in members.links.iter().zip(join_all(lists).await) {
        let Ok(claims) = listed else {
            continue;
        };
        let by_namespace = usages.claims.entry(link.name.clone()).or_default();
        for claim in claims {
            let beside = by_namespace.entry(claim.key.namespace.clone()).or_default();
            beside.push(Arc::new(claim));
        }
    }
}

/// What a member does not tell is left out.
async fn ask_one(link: &Link, workloads: &Workloads<'_>, wants_capacity: bool) -> Usages {
    let mut answer = Usages::default();
    for (&kind, plans) in workloads {
        for (key, usage) in link
            .call(|member| running(member, kind, plans))
            .await
            .unwrap_or_default()
        {
            let by_member = answer.usage.entry((kind.clone(), key)).or_default();
            by_member.insert(link.name.clone(), usage);
        }
    }
    if wants_capacity && let Ok(room) = link.call(capacity).await {
        answer.capacity.insert(link.name.clone(), room);
    }
    answer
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
    member: &Cluster,
    kind: &Resource,
    plans: &[&Planned<'_>],
) -> Result<Vec<(ObjectKey, Usage)>, cluster::Error> {
    let namespace = plans
        .first()
        .and_then(|planned| planned.snapshot.namespace.as_deref());
    let api = member
        .api(kind, namespace)
        .labelled(names::MANAGED_SELECTOR);
    let copies: Vec<Running> = api.list_served().await?;
    let copies: HashMap<_, _> = copies
        .iter()
        .map(|copy| (copy.metadata.key(), copy))
        .collect();
    let mut all = Vec::new();
    for planned in plans {
        let usage = match copies.get(&planned.copy_key()) {
            // Only a preference looks at Pods.
            Some(copy) if planned.preference.is_some() => usage(member, copy).await?,
            Some(copy) => copy.usage(),
            None => Usage::default(),
        };
        all.push((planned.key(), usage));
    }
    Ok(all)
}
