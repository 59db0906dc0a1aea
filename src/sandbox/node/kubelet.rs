//! Writes the status of the node's Pods, and lets those that are being deleted go.

use std::net::Ipv4Addr;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};

use super::{Images, pod};
use crate::{
    api::kinds,
    cluster::Cluster,
    sandbox::mirror::{Mirror, PERIOD},
};

/// The name of the Node.
pub const NAME: &str = "simulated";

struct Kubelet {
    client: Client,
    last_address: Ipv4Addr,
}

pub async fn run(cluster: Cluster, client: Client, images: Images) {
    let on_this_node = format!("spec.nodeName={NAME}");
    let mut pods = Mirror::<Pod>::of(cluster.api(&kinds::POD, None).with_fields(&on_this_node));
    let mut kubelet = Kubelet {
        client,
        last_address: Ipv4Addr::new(10, 1, 0, 0),
    };
    loop {
        tokio::time::sleep(PERIOD).await;
        for pod in pods.objects() {
            let next = pod::next_status(&pod, &images, Timestamp::now());
            if let Err(error) = kubelet.sync(&pod, next).await {
                tracing::debug!("the node cannot update Pod {}: {error}", pod.name_any());
            }
        }
    }
}

impl Kubelet {
    async fn sync(&mut self, pod: &Pod, next: Option<PodStatus>) -> Result<()> {
        let grace_period = pod.metadata.deletion_grace_period_seconds;
        if grace_period.is_some_and(|seconds| seconds > 0) {
            return self.delete(pod).await;
        }
        match next {
            Some(status) => self.report(pod, status).await,
            None => Ok(()),
        }
    }

    async fn report(&mut self, pod: &Pod, mut status: PodStatus) -> Result<()> {
        if status.pod_ip.is_none() {
            self.last_address = Ipv4Addr::from_bits(self.last_address.to_bits() + 1);
            status.pod_ip = Some(self.last_address.to_string());
        }
        // The server takes a Pod's labels from this request too, so all of the Pod is sent.
        let updated = Pod {
            status: Some(status),
            ..pod.clone()
        };
        self.api_of(pod)
            .replace_status(&pod.name_any(), &PostParams::default(), &updated)
            .await?;
        Ok(())
    }

    async fn delete(&self, pod: &Pod) -> Result<()> {
        let this_one = Preconditions {
            uid: pod.uid(),
            resource_version: None,
        };
        let at_once = DeleteParams::default()
            .grace_period(0)
            .preconditions(this_one);
        self.api_of(pod).delete(&pod.name_any(), &at_once).await?;
        Ok(())
    }

    fn api_of(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }
}
