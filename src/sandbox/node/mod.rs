//! A stand-in node. It starts no container, and reports for each Pod what a kubelet would.
//!
//! Kubernetes' own scheduler and controllers do the rest. The node runs no probes and mounts no volumes, so only a
//! container's image decides how it fares.

mod container;
mod images;
mod kubelet;
mod pod;

use anyhow::Result;
pub use images::{Image, Images};
use kubelet::NAME;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    api::kinds,
    cluster::{Cluster, Ignored},
};

/// It stops working when dropped.
pub(super) struct Node {
    images: Images,
    _tasks: JoinSet<()>,
}

impl Node {
    pub async fn start(cluster: Cluster, client: kube::Client) -> Result<Self> {
        register(&cluster).await?;

        let images = Images::default();
        let mut tasks = JoinSet::new();
        tasks.spawn(kubelet::run(cluster, client, images.clone()));
        Ok(Self {
            images,
            _tasks: tasks,
        })
    }

    pub fn images(&self) -> Images {
        self.images.clone()
    }
}

async fn register(cluster: &Cluster) -> Result<()> {
    let room = json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "1000"});
    let labels = json!({"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"});
    let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady"});
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": NAME, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    });
    let nodes = cluster.api(&kinds::NODE, None);
    nodes.create::<Ignored>(&node).await?;
    // The server taints a new Node as not ready. The controller that would lift that also wants heartbeats.
    let untainted = json!({"spec": {"taints": null}});
    nodes.merge::<Ignored>(NAME, &untainted).await?;
    Ok(())
}
