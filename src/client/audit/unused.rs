//! The claims in federated namespaces that nothing uses. They cost money, and may hold the only copy of something.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use super::report::UnusedClaim;
use crate::{
    api::{code::Reason, kinds},
    client::{claims::former_claims, host::LISTS_AT_ONCE, members::Members},
    cluster::{Cluster, Error},
    plan::{
        data::claims::{Claims, name_of, requested_size},
        preview::{Planned, Snapshot},
        removal::User,
        standby::StandbyState,
    },
};

/// What the members said of their claims.
#[derive(Default)]
pub struct Found {
    pub unused: Vec<UnusedClaim>,
    /// The members that would not tell.
    pub silent_members: Vec<String>,
}

pub async fn claims(snapshot: &Snapshot, plans: &[Planned<'_>], members: &Members) -> Found {
    let answers = members
        .links
        .iter()
        .map(|link| link.call(move |member| in_member(snapshot, plans, &link.name, member)));
    let answers = join_all(answers).await;
    let mut found = Found::default();
    for (link, answer) in members.links.iter().zip(answers) {
        match answer {
            Ok(claims) => found.unused.extend(claims),
            Err(_) => found.silent_members.push(link.name.clone()),
        }
    }
    found.unused.sort();
    found
}

/// Whether a policy keeps its copy in the claim. The writes that a failover left behind are no such copy.
pub fn is_of_a_standby(claim: &UnusedClaim, plans: &[Planned], standbys: &[StandbyState]) -> bool {
    let is_kept_there = |planned: &Planned| {
        standbys.iter().any(|state| {
            let mut copies = state.copies.iter();
            state.standby == claim.member
                && state.reason != Reason::Unprotected
                && copies.any(|copy| copy.is_of(&planned.kind.federated.kind, &planned.key()))
        })
    };
    plans.iter().any(|planned| {
        let data = planned.plan.data.as_ref();
        planned.object.metadata.namespace == claim.namespace
            && data.is_some_and(|data| data.claims.has(&claim.name))
            && is_kept_there(planned)
    })
}

async fn in_member(
    snapshot: &Snapshot,
    plans: &[Planned<'_>],
    name: &str,
    member: &Cluster,
) -> Result<Vec<UnusedClaim>, Error> {
    let namespaces: BTreeSet<_> = plans
        .iter()
        .map(|planned| &planned.object.metadata.namespace)
        .collect();
    let api = member.api(
        &kinds::PERSISTENT_VOLUME_CLAIM,
        snapshot.namespace.as_deref(),
    );
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for claim in api.list::<PersistentVolumeClaim>().await? {
        if let Some(namespace) = claim.metadata.namespace.clone()
            && namespaces.contains(&namespace)
        {
            by_namespace.entry(namespace).or_default().push(claim);
        }
    }
    let searches: Vec<_> = by_namespace
        .into_iter()
        .map(|(namespace, claims)| in_namespace(plans, name, member, namespace, claims))
        .collect();
    stream::iter(searches)
        .buffered(LISTS_AT_ONCE)
        .try_concat()
        .await
}

async fn in_namespace(
    plans: &[Planned<'_>],
    name: &str,
    member: &Cluster,
    namespace: String,
    claims: Vec<PersistentVolumeClaim>,
) -> Result<Vec<UnusedClaim>, Error> {
    let used = used(member, &namespace).await?;
    let departed: Vec<_> = plans
        .iter()
        .filter(|planned| planned.object.metadata.namespace == namespace)
        .filter_map(|planned| Some((planned, former_claims(planned, name)?)))
        .collect();
    let mut unused = Vec::new();
    for claim in &claims {
        let left_by = departed
            .iter()
            .find(|(_, former)| former.has(name_of(claim)));
        if left_by.is_some() || !used.iter().any(|used| used.has(name_of(claim))) {
            unused.push(UnusedClaim {
                namespace: namespace.clone(),
                name: name_of(claim).to_owned(),
                member: name.to_owned(),
                size: requested_size(claim).map(str::to_owned),
                left_behind_by: left_by.map(|(workload, _)| {
                    format!("{} {}", workload.kind.target.kind, workload.key().name)
                }),
            });
        }
    }
    Ok(unused)
}

/// The claims of each workload and Pod in a namespace.
async fn used(member: &Cluster, namespace: &str) -> Result<Vec<Claims>, Error> {
    let mut used = Vec::new();
    for kind in &User::KINDS {
        if kind.is(&kinds::INGRESS) {
            continue;
        }
        let add = |page: Vec<Value>| {
            let users = page
                .iter()
                .filter(|object| User::of(kind, object).is_some());
            used.extend(users.map(|user| Claims::of(kind, user)));
        };
        member.api(kind, namespace).list_pages(add).await?;
    }
    Ok(used)
}
