//! Ending a long pass as soon as it is void, or in the workload's way.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Error, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use tokio::time::sleep;

use super::rounds::Leg;
use crate::{
    controller::moves::work::Work,
    copies::movers::Group,
    plan::data::{claims, pass::Objection},
};

const LOOK_EVERY: Duration = Duration::from_secs(10);

impl Work<'_> {
    /// A look that fails decides nothing.
    pub(super) async fn until_it_is_void(&self, legs: &[Leg], groups: &[Group]) -> Error {
        let mut waiting = BTreeSet::new();
        loop {
            sleep(LOOK_EVERY).await;
            let (baseline, pods) = futures::join!(
                self.check_the_baseline(),
                self.check_that_no_pod_waits(legs, groups, &mut waiting)
            );
            let mut errors = baseline.err().into_iter().chain(pods.err());
            if let Some(void) = errors.find(|error| error.is::<Objection>()) {
                return void;
            }
        }
    }

    /// `waiting` has the names of the Pods that waited at the last look.
    async fn check_that_no_pod_waits(
        &self,
        legs: &[Leg],
        groups: &[Group],
        waiting: &mut BTreeSet<String>,
    ) -> Result<()> {
        let mut pods = self.writers(legs).await?;
        pods.retain(|pod| {
            groups
                .iter()
                .any(|group| may_wait_for_the_mover(pod, group))
        });
        let names = BTreeSet::from_iter(pods.into_iter().filter_map(|pod| pod.metadata.name));
        if let Some(name) = names.intersection(waiting).next() {
            bail!(Objection::void(format!(
                "the Pod {name:?} in {} needs its volume on another node",
                self.status.from
            )));
        }
        *waiting = names;
        Ok(())
    }
}

/// A mover keeps a ReadWriteOnce volume on the node where the workload had it when the pass began.
fn may_wait_for_the_mover(pod: &Pod, group: &Group) -> bool {
    let node_of = |pod: &Pod| pod.spec.as_ref()?.node_name.clone();
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    let needs_a_pinned_volume = group.volumes.iter().any(|volume| {
        claims::uses(pod, &volume.key.name) && !claims::is_for_many_nodes(&volume.source)
    });
    phase == Some("Pending")
        && needs_a_pinned_volume
        && node_of(pod).is_some()
        && node_of(pod) != group.live.as_ref().and_then(node_of)
}
