//! Reading a member's free room.

use k8s_openapi::api::core::v1::Node;

use crate::{
    api::kinds,
    cluster::{self, Cluster},
    plan::scheduling::{Capacity, Placed},
};

/// A member that may not be asked, as under a namespaced control plane, has no known room.
pub async fn capacity(cluster: &Cluster) -> Result<Capacity, cluster::Error> {
    match read(cluster).await {
        Err(error) if error.code() == Some(403) => {
            tracing::warn!("free room counts as none: {error}");
            Ok(Capacity::default())
        }
        outcome => outcome,
    }
}

async fn read(cluster: &Cluster) -> Result<Capacity, cluster::Error> {
    let mut capacity = Capacity::default();
    let nodes = cluster.api(&kinds::NODE, None);
    nodes
        .list_pages(|page: Vec<Node>| page.into_iter().for_each(|node| capacity.add_node(node)))
        .await?;
    let pods = cluster
        .api(&kinds::POD, None)
        .with_fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
    pods.list_pages(|page: Vec<Placed>| page.iter().for_each(|pod| capacity.add_pod(pod)))
        .await?;
    Ok(capacity)
}
