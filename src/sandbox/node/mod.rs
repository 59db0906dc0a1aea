//! A stand-in node. It starts no container, and reports for each Pod what a kubelet would.
//!
//! Kubernetes' own scheduler and controllers do the rest. The node runs no probes and mounts no volumes, so only a
//! container's image decides how it fares.

mod container;
mod kubelet;
mod mirror;
mod pod;
mod provisioner;

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use serde_json::json;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    api::kinds,
    cluster::{Cluster, Ignored},
};

const NAME: &str = "simulated";
/// How often the node acts on what it has seen. A write that failed is tried again then.
const PERIOD: Duration = Duration::from_millis(100);

/// What the containers of an image do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Image {
    /// They are ready at once, or exit with 0 if their restart policy is not `Always`.
    #[default]
    Runs,
    /// The image cannot be pulled. A container that already runs goes on running.
    Missing,
    /// They exit with 1, even those that already run.
    Crashes,
    /// As `Runs`, after running unready for at least this long. A container that is ready stays so.
    Slow(Duration),
}

/// What each image does on one node, by its name in a Pod's spec. Clones share their content.
#[derive(Clone, Default)]
pub struct Images(watch::Sender<HashMap<String, Image>>);

impl Images {
    /// It holds from now on, for the Pods that exist too.
    pub fn set(&self, name: &str, image: Image) {
        self.0.send_modify(|images| {
            images.insert(name.to_owned(), image);
        });
    }

    fn get(&self, name: &str) -> Image {
        self.0.borrow().get(name).copied().unwrap_or_default()
    }
}

/// It stops working when dropped.
pub(super) struct Node {
    images: Images,
    _tasks: JoinSet<()>,
}

impl Node {
    pub async fn start(cluster: Cluster, client: kube::Client) -> Result<Self> {
        register(&cluster).await?;
        provisioner::create_default_class(&cluster).await?;

        let images = Images::default();
        let mut tasks = JoinSet::new();
        tasks.spawn(kubelet::run(cluster.clone(), client, images.clone()));
        tasks.spawn(provisioner::run(cluster));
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
