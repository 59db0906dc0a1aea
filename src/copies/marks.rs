//! Reading and writing the marks on claims, and the host's records of them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;
use serde_json::json;

pub use crate::plan::data::hand_over::{HandOver, Holding, Refused};
use crate::{
    api::{
        Meta, ObjectKey, Partial,
        data::{ClaimNames, DataRecord, DataRecordSpec, record_name},
        kinds,
        mark::Mark,
        moves::{DataChoice, ObjectName},
        names,
    },
    cluster::{Api, Cluster, Error, retry_on_conflict},
    plan::data::{
        hand_over::{Found, reservation},
        sight::{MarkWrite, SeenClaim},
    },
};

/// The clusters that a hand-over writes to.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub host: &'a Cluster,
    pub system_namespace: &'a str,
    /// Absent if it does not answer. The controller then supersedes its claims when it does.
    pub source: Option<&'a Cluster>,
    pub destination: &'a Cluster,
}

/// Makes the destination's claims the current ones, and returns the workloads' records. It can be repeated.
pub async fn hand_over(sides: Sides<'_>, hand_over: &HandOver) -> Result<Vec<DataRecord>> {
    retry_on_conflict(|| try_to_hand_over(sides, hand_over))
        .await
        .with_context(|| format!("cannot hand the data over to {}", hand_over.to))
}

async fn try_to_hand_over(sides: Sides<'_>, hand_over: &HandOver) -> Result<Vec<DataRecord>> {
    let Sides {
        host,
        system_namespace,
        source,
        destination,
    } = sides;
    let stored: Vec<DataRecord> = host
        .api(&kinds::DATA_RECORD, system_namespace)
        .list()
        .await?;
    let records: Vec<_> = stored.iter().map(|record| record.spec.clone()).collect();
    // The record outranks the marks that a failover cannot reach, and the controller supersedes them later.
    let needs_source = hand_over.data != DataChoice::UseStandby;
    let old = match source {
        Some(source) => match claims_beside(source, &hand_over.workloads).await {
            Err(_) if !needs_source => Vec::new(),
            listed => listed?,
        },
        None => Vec::new(),
    };
    let new = claims_beside(destination, &hand_over.workloads).await?;
    let steps = hand_over.steps(Found {
        records: &records,
        source: &old,
        destination: &new,
    })?;

    if let Some(source) = source {
        for write in steps.source.values() {
            match write_mark(source, write).await {
                Err(error) if !needs_source && !error.is_conflict() => break,
                written => written?,
            }
        }
    }
    let mut raised = Vec::new();
    for spec in steps.records {
        let before = stored
            .iter()
            .find(|record| record.spec.workload == spec.workload);
        raised.push(match before {
            Some(record) if record.spec == spec => record.clone(),
            _ => {
                let before = before.map(|record| &record.metadata);
                write_record(host, system_namespace, before, spec).await?
            }
        });
    }
    for write in steps.destination.values() {
        write_mark(destination, write).await?;
    }
    Ok(raised)
}

/// All claims in the namespaces of these workloads.
async fn claims_beside(member: &Cluster, workloads: &[Holding]) -> Result<Vec<SeenClaim>, Error> {
    let namespaces: BTreeSet<_> = workloads
        .iter()
        .map(|holding| holding.workload.namespace.as_str())
        .collect();
    let mut all = Vec::new();
    for namespace in namespaces {
        all.extend(see_claims(member, Some(namespace)).await?);
    }
    Ok(all)
}

/// The marks of all claims in a namespace, or in all.
pub async fn see_claims(
    member: &Cluster,
    namespace: Option<&str>,
) -> Result<Vec<SeenClaim>, Error> {
    let api = member.api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace);
    let claims: Vec<Partial> = api.metadata_only().list().await?;
    Ok(claims
        .iter()
        .map(|claim| SeenClaim::of(&claim.metadata))
        .collect())
}

/// A workload's claims in one member, whole.
pub async fn read_claims(
    member: &Cluster,
    namespace: &str,
    names: &ClaimNames,
) -> Result<Vec<Claim>, Error> {
    let api = member.api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace);
    let mut claims: Vec<Claim> = api.list().await?;
    claims.retain(|claim| {
        claim
            .metadata
            .name
            .as_deref()
            .is_some_and(|name| names.has(name))
    });
    Ok(claims)
}

pub fn mark_of(claim: &Claim) -> Option<Mark> {
    seen(claim).mark
}

fn seen(claim: &Claim) -> SeenClaim {
    let metadata = claim.metadata.clone();
    SeenClaim::of(&Meta {
        name: metadata.name.unwrap_or_default(),
        namespace: metadata.namespace.unwrap_or_default(),
        uid: metadata.uid.unwrap_or_default(),
        resource_version: metadata.resource_version.unwrap_or_default(),
        annotations: metadata.annotations.unwrap_or_default(),
        ..Meta::default()
    })
}

/// Marks a claim as being filled with the data of this ID, so that nothing starts on half of it.
pub async fn reserve(
    member: &Cluster,
    claim: &Claim,
    from: &str,
    id: &str,
    standby: bool,
) -> Result<()> {
    let change = |now: &SeenClaim| {
        let new = reservation(now, from, id)?.map(|write| write.mark);
        let reserved = new.or_else(|| now.mark.clone());
        Ok(reserved.map(|mark| Some(Mark { standby, ..mark })))
    };
    change_mark(member, claim, change).await
}

/// Takes the reservation off a claim that has been emptied. Any other mark stays.
pub async fn release(member: &Cluster, claim: &Claim) -> Result<()> {
    change_mark(member, claim, |now| Ok(now.is_reserved().then_some(None))).await
}

/// Lets a pass or a move overwrite a claim that was left behind with writes of its own.
pub async fn give_up(member: &Cluster, claim: &Claim) -> Result<()> {
    let agreed = mark_of(claim).map(|mark| mark.generation);
    let change = |now: &SeenClaim| match now.mark.clone() {
        Some(mark) if mark.replaceable => Ok(None),
        Some(mark) if mark.superseded && Some(mark.generation) == agreed => Ok(Some(Some(Mark {
            replaceable: true,
            ..mark
        }))),
        _ => Err(Refused::Current(now.key.clone())),
    };
    change_mark(member, claim, change).await
}

/// Binding a claim changes its version, so it is read again. It must still be the one that was meant. `change` gives
/// what the claim is to have in place of its mark, unless that stays.
async fn change_mark(
    member: &Cluster,
    claim: &Claim,
    change: impl Fn(&SeenClaim) -> Result<Option<Option<Mark>>, Refused> + Sync,
) -> Result<()> {
    let meant = seen(claim);
    retry_on_conflict(|| async {
        let now: Partial = api_of(member, &meant.key).require(&meant.key.name).await?;
        let now = SeenClaim::of(&now.metadata);
        anyhow::ensure!(now.uid == meant.uid, "it has been replaced");
        if let Some(mark) = change(&now)? {
            set_mark(member, &now.key, &now.resource_version, mark.as_ref()).await?;
        }
        Ok(())
    })
    .await
    .with_context(|| format!("cannot mark the claim {} in {}", meant.key, member.name()))
}

pub async fn write_mark(member: &Cluster, write: &MarkWrite) -> Result<(), Error> {
    set_mark(
        member,
        &write.claim,
        &write.resource_version,
        Some(&write.mark),
    )
    .await
}

async fn set_mark(
    member: &Cluster,
    claim: &ObjectKey,
    resource_version: &str,
    mark: Option<&Mark>,
) -> Result<(), Error> {
    let annotations = json!({names::DATA: mark.map(|mark| json!(mark).to_string())});
    let patch =
        json!({"metadata": {"resourceVersion": resource_version, "annotations": annotations}});
    let api = api_of(member, claim);
    api.merge::<Partial>(&claim.name, &patch).await.map(drop)
}

fn api_of(member: &Cluster, claim: &ObjectKey) -> Api {
    let api = member.api(&kinds::PERSISTENT_VOLUME_CLAIM, claim.namespace.as_str());
    api.metadata_only()
}

pub async fn read_record(
    host: &Cluster,
    system_namespace: &str,
    workload: &ObjectName,
) -> Result<Option<DataRecord>, Error> {
    let api = host.api(&kinds::DATA_RECORD, system_namespace);
    api.get(&record_name(workload)).await
}

/// Replaces the record as it was read, or makes the first. Anything else is a conflict.
pub async fn write_record(
    host: &Cluster,
    system_namespace: &str,
    before: Option<&Meta>,
    spec: DataRecordSpec,
) -> Result<DataRecord, Error> {
    let api = host.api(&kinds::DATA_RECORD, system_namespace);
    let name = record_name(&spec.workload);
    let metadata = before
        .cloned()
        .unwrap_or_else(|| Meta::named(system_namespace, &name));
    let record = DataRecord::new(&kinds::DATA_RECORD, metadata, spec);
    match before {
        Some(_) => api.replace(&name, &record).await,
        None => api.create(&record).await,
    }
}
