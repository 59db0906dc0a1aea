//! The claims in federated namespaces that nothing uses. They cost money, and may hold the only copy of something.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::Value;

use super::report::UnusedClaim;
use crate::{
    api::kinds,
    client::{host::LISTS_AT_ONCE, inspect::claims::former_claims, members::Members},
    cluster::{Cluster, Error},
    plan::{
        data::claims::{Claims, name_of, requested_size},
        preview::{Planned, Snapshot},
        removal::User,
    },
};

/// Also returns the members that would not tell.
pub async fn claims(
    snapshot: &Snapshot,
    plans: &[Planned<'_>],
    members: &Members,
) -> (Vec<UnusedClaim>, Vec<String>) {
    let answers = members.links.iter().map(async |link| {
        let found = link
            .call(async |member| in_member(snapshot, plans, &link.name, member).await)
            .await;
        found.map_err(|_| link.name.clone())
    });
    let (mut all, mut silent) = (Vec::new(), Vec::new());
    for answer in join_all(answers).await {
        match answer {
            Ok(claims) => all.extend(claims),
            Err(member) => silent.push(member),
        }
    }
    all.sort();
    (all, silent)
}

async fn in_member(
    snapshot: &Snapshot,
    plans: &[Planned<'_>],
    name: &str,
    member: &Cluster,
) -> Result<Vec<UnusedClaim>, Error> {
    let namespaces: BTreeSet<_> = plans
        .iter()
        .map(|it| &it.object.metadata.namespace)
        .collect();
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for claim in member
        .api(
            &kinds::PERSISTENT_VOLUME_CLAIM,
            snapshot.namespace.as_deref(),
        )
        .list::<PersistentVolumeClaim>()
        .await?
    {
        if let Some(namespace) = claim
            .metadata
            .namespace
            .clone()
            .filter(|it| namespaces.contains(it))
        {
            by_namespace.entry(namespace).or_default().push(claim);
        }
    }
    let unused = stream::iter(by_namespace).map(async |(namespace, claims)| {
        let used = used(member, &namespace).await?;
        let neighbours = plans
            .iter()
            .filter(|it| it.object.metadata.namespace == namespace);
        let former: Vec<_> = neighbours
            .filter_map(|it| Some((it, former_claims(it, name)?)))
            .collect();
        let unused = claims.iter().filter_map(|claim| {
            let left_by = former
                .iter()
                .find(|(_, it)| it.has(name_of(claim)))
                .map(|(it, _)| format!("{} {}", it.kind.target.kind, it.key().name));
            (left_by.is_some() || used.iter().all(|it| !it.has(name_of(claim)))).then(|| {
                UnusedClaim {
                    namespace: namespace.clone(),
                    name: name_of(claim).to_owned(),
                    member: name.to_owned(),
                    size: requested_size(claim).map(str::to_owned),
                    left_behind_by: left_by,
                }
            })
        });
        Ok(unused.collect::<Vec<_>>())
    });
    unused.buffered(LISTS_AT_ONCE).try_concat().await
}

async fn used(member: &Cluster, namespace: &str) -> Result<Vec<Claims>, Error> {
    let mut used = Vec::new();
    for kind in User::KINDS.iter().filter(|it| !it.is(&kinds::INGRESS)) {
        let each = |page: Vec<Value>| {
            used.extend(
                page.iter()
                    .filter(|it| User::of(kind, it).is_some())
                    .map(|it| Claims::of(kind, it)),
            )
        };
        member.api(kind, namespace).list_pages(each).await?;
    }
    Ok(used)
}
