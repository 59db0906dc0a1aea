//! Reading how many of a copy's replicas find no Node.

use k8s_openapi::api::core::v1::Pod;

use crate::{
    api::{clock, kinds},
    cluster::{Cluster, Error},
    plan::scheduling::{Running, Usage},
};

/// What a copy runs. Its Pods are read only if some replica is not ready.
pub async fn usage(cluster: &Cluster, copy: &Running) -> Result<Usage, Error> {
    let mut usage = copy.usage();
    if usage.lacks_replicas() {
        let pending = cluster
            .api(&kinds::POD, copy.metadata.namespace.as_str())
            .labelled(&copy.selector().to_string())
            .with_fields("status.phase=Pending");
        let count = |page: Vec<Pod>| page.iter().for_each(|pod| usage.count(pod, clock::now()));
        pending.list_pages(count).await?;
    }
    Ok(usage)
}
