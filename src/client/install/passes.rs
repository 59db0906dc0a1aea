//! Ending the standbys' passes while there is still a controller to tidy up after them.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::stored::Stored;
use crate::{
    api::{Partial, kinds, moves::Move},
    client::Session,
    cluster::{Cluster, waiting::Patience},
};

const PATIENCE: Duration = Duration::from_secs(60);

/// Deletes the StandbyPolicies that no other control plane serves, so that no new pass begins. The standbys keep their copies.
pub async fn end_all(session: &Session, host: &Cluster, stored: &Stored) -> Result<()> {
    let policies = host.api(&kinds::STANDBY_POLICY, None).metadata_only();
    for Partial { metadata, .. } in policies.list_served::<Partial>().await? {
        if stored.serves_alone(&metadata) {
            let api = host.api(&kinds::STANDBY_POLICY, metadata.namespace.as_str());
            api.delete(&metadata).await?;
        }
    }

    let mut patience = Patience::new(session.timeout_or(PATIENCE));
    let mut passes = abort_passes(host, stored).await?;
    while !passes.is_empty() && patience.allows_another_look().await {
        passes = abort_passes(host, stored).await?;
    }
    for pass in passes {
        let key = pass.metadata.key();
        ensure!(
            !pass.holds_its_objects(),
            "the Move {key} has stopped its workloads, and only a running controller starts them again"
        );
        session.warn(format!(
            "the Move {key} has not ended, so its movers may stay in the members; delete the Pods that have the label kubefed.io/mover"
        ));
    }
    Ok(())
}

/// Returns those that are still under way. One that another control plane serves goes on, and counts only during a stop.
async fn abort_passes(host: &Cluster, stored: &Stored) -> Result<Vec<Move>> {
    let mut passes: Vec<Move> = host.api(&kinds::MOVE, None).list_served().await?;
    passes.retain(|other| other.is_pass() && stored.reaches(&other.metadata));
    for Move { metadata, .. } in &passes {
        if stored.serves_alone(metadata) && !metadata.is_terminating() {
            let api = host.api(&kinds::MOVE, metadata.namespace.as_str());
            api.delete(metadata).await?;
        }
    }
    passes.retain(|pass| {
        let is_being_aborted = stored.serves_alone(&pass.metadata) && pass.phase().is_under_way();
        is_being_aborted || pass.holds_its_objects()
    });
    Ok(passes)
}
