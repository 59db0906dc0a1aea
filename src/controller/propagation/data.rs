//! The requests for marks and DataRecords.

use std::time::Duration;

use crate::{
    api::{Partial, change::Change, data::DataRecord, kinds},
    cluster::{Cluster, Error},
    copies::marks::{write_mark, write_record},
    engine::task::DataRecordWrite,
    plan::data::sight::{MarkWrite, SeenClaim},
};

const LOOK_FOR_TYPE: Duration = Duration::from_secs(3);

pub async fn watch_claims(
    member: &Cluster,
    confinement: Option<&str>,
    report: impl FnMut(Change<SeenClaim>),
) {
    let api = member.api(&kinds::PERSISTENT_VOLUME_CLAIM, confinement);
    let reduce = |claim: Partial| SeenClaim::of(&claim.metadata);
    api.metadata_only().watch_reduced(reduce, report).await;
}

/// Reports `None` for as long as the host has KubeFed's CRDs.
pub async fn watch_records(
    host: &Cluster,
    namespace: &str,
    report: impl Fn(Option<Change<DataRecord>>),
) {
    loop {
        match host.serves(&kinds::DATA_RECORD).await {
            Ok(true) => break,
            Ok(false) => report(None),
            Err(error) => report(Some(Change::Failed(error))),
        }
        tokio::time::sleep(LOOK_FOR_TYPE).await;
    }
    let api = host.api(&kinds::DATA_RECORD, namespace);
    api.watch(|change| report(Some(change))).await;
}

/// A claim that has changed meanwhile is planned again.
pub async fn write_marks(member: &Cluster, writes: &[MarkWrite]) {
    for write in writes {
        match write_mark(member, write).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => return tracing::warn!("cannot mark the claim {}: {error}", write.claim),
            Ok(()) => {}
        }
    }
}

/// The record as it is stored; `None` once it is deleted.
pub async fn store_record(
    host: &Cluster,
    write: DataRecordWrite,
) -> Result<Option<DataRecord>, Error> {
    let before = write.before.as_ref();
    if let Some(spec) = write.spec {
        return write_record(host, &write.namespace, before, spec)
            .await
            .map(Some);
    }
    if let Some(before) = before {
        let api = host.api(&kinds::DATA_RECORD, write.namespace.as_str());
        api.delete_unchanged(before).await?;
    }
    Ok(None)
}
