//! The count of a copy that has an autoscaler is the member's.

use super::write::Write;
use crate::simulator::{
    scene,
    server::{is_managed, is_terminating, items},
};

pub fn check_write(write: &Write) {
    let (Some(before), Some(after)) = (write.before, write.after()) else {
        return;
    };
    if write.id().plural != "deployments" || !is_managed(before) {
        return;
    }
    let id = scene::federated("horizontalpodautoscalers", &write.id().name);
    // Its status shows that the controller knows of it.
    let is_autoscaled = write.host().get(&id).is_some_and(|autoscaler| {
        let mut entries = items(&autoscaler["status"]["clusters"]);
        !is_terminating(autoscaler) && entries.any(|entry| entry["name"] == write.cluster)
    });
    let has_autoscaler = write.clusters[write.cluster]
        .get(&scene::copy_of(&id))
        .is_some_and(is_managed);
    if is_autoscaled && has_autoscaler {
        assert_eq!(
            before["spec"]["replicas"], after["spec"]["replicas"],
            "{write}: the count is the autoscaler's"
        );
    }
}
