//! Removing the movers in one member that no Move needs any more.

use std::collections::BTreeSet;

use crate::{
    api::{Partial, data::DataRecord, kinds, moves::Move, names},
    cluster::{Cluster, Error},
    copies::snapshots::Snapshots,
    plan::data::mover_pod::label_of,
};

/// Says whether there is no use in trying again.
pub async fn sweep(
    host: &Cluster,
    system_namespace: &str,
    name: &str,
    member: &Cluster,
    confinement: Option<&str>,
) -> bool {
    let Err(error) = try_to_sweep(host, system_namespace, name, member, confinement).await else {
        return true;
    };
    tracing::debug!("cannot remove the movers that may be left in {name}: {error}");
    error.is_forbidden()
}

async fn try_to_sweep(
    host: &Cluster,
    system_namespace: &str,
    name: &str,
    member: &Cluster,
    confinement: Option<&str>,
) -> Result<(), Error> {
    // The Pods first, so that the Move of each is among those that are listed next.
    let pods = member.api(&kinds::POD, confinement).labelled(names::MOVER);
    let mut movers: Vec<Partial> = pods.metadata_only().list().await?;
    // Those of version 0.12 have no task, and are their command's.
    movers.retain(|mover| {
        mover.metadata.annotation(names::MOVER_TASK).is_some() && !mover.metadata.is_terminating()
    });
    if movers.is_empty() {
        return Ok(());
    }

    // Another federation may have movers in the same member.
    let records = host.api(&kinds::DATA_RECORD, system_namespace);
    let records: Vec<DataRecord> = records.list().await?;
    let workloads = records.iter().map(|record| &record.spec.workload);
    let mut idle = BTreeSet::from_iter(workloads.map(|workload| label_of(Some(workload))));
    let moves: Vec<Move> = host.api(&kinds::MOVE, confinement).list().await?;
    for stored in &moves {
        if let Some(status) = &stored.status
            && !status.phase.has_ended()
            && (status.from == name || stored.spec.to == name)
        {
            idle.remove(&label_of(status.workloads.first()));
        }
    }
    for Partial { metadata, .. } in movers {
        let label = metadata.labels.get(names::MOVER);
        if let Some(label) = label.filter(|label| idle.contains(*label)) {
            let namespace = metadata.namespace.as_str();
            // They are found by their mover, so that goes last.
            let snapshots = Snapshots {
                member,
                namespace,
                label,
            };
            snapshots.remove().await?;
            member.api(&kinds::POD, namespace).delete(&metadata).await?;
        }
    }
    Ok(())
}
