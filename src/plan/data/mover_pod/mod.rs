//! The Pod in which a mover runs. It is like the workload's own, so that it may run where those do and read what they
//! write. It has none of their labels, so no Service or controller takes it for one of them.

mod resources;
mod security;
mod spread;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use k8s_openapi::{
    api::core::v1::{
        Affinity, Container, EmptyDirVolumeSource, PersistentVolumeClaimVolumeSource, Pod, PodSpec,
        PodTemplateSpec, Volume, VolumeMount,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
pub use resources::Allowance;
use resources::resources;
use security::Security;
pub use security::check_spec;
use serde_json::{Value, json};
use spread::Peers;
pub use spread::confine;

use super::mover_user::User;
use crate::{
    api::{
        Labels, Resource, decode,
        moves::{MoverSpec, ObjectName},
        names,
    },
    plan::{
        digest,
        scheduling::{pod_labels, pod_spec},
    },
};

pub const CONTAINER: &str = "mover";
/// What a lost move leaves behind ends by itself.
const LONGEST_LIFE_SECONDS: i64 = 48 * 3600;
const CACHE: &str = "cache";

/// A mover uses no network, so it wants no mesh.
const OPT_OUT_LABELS: [(&str, &str); 3] = [
    ("sidecar.istio.io/inject", "false"),
    ("istio.io/dataplane-mode", "none"),
    ("kuma.io/sidecar-injection", "disabled"),
];
/// Nor is it to be evicted so that a node can be saved.
const OPT_OUT_ANNOTATIONS: [(&str, &str); 6] = [
    ("sidecar.istio.io/inject", "false"),
    ("linkerd.io/inject", "disabled"),
    ("consul.hashicorp.com/connect-inject", "false"),
    ("appmesh.k8s.aws/sidecarInjectorWebhook", "disabled"),
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
];

/// Which member a mover runs in, and what for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoverKind {
    Source,
    /// It looks into a claim of the destination that may turn out to be someone else's.
    Inspector,
    Destination,
}

/// What a mover's Pod is made from.
#[derive(Clone, Copy)]
pub struct MoverPod<'a> {
    pub label: &'a str,
    pub task: &'a str,
    pub workload: &'a PodTemplateSpec,
    /// That of the workload's image.
    pub user: Option<&'a User>,
    pub claims: &'a [&'a str],
    pub kind: MoverKind,
    /// In the source, where the claims are mounted already. In the destination, where they are to be made.
    pub node: Option<&'a str>,
    pub spec: &'a MoverSpec,
    pub command: &'a [String],
    pub allowance: Allowance<'a>,
}

/// The value of the label [`names::MOVER`], from the first workload of a move.
pub fn label_of(first: Option<&ObjectName>) -> String {
    digest::of(&first)
}

pub fn mount_path(claim: &str) -> String {
    format!("/volumes/{claim}")
}

pub fn cache_path(claim: &str) -> String {
    format!("/{CACHE}/{claim}")
}

/// What the Pods of a copy are made from.
pub fn template_of(target: &Resource, copy: &Value) -> Result<PodTemplateSpec> {
    let labels = copy.as_object().and_then(|copy| pod_labels(target, copy));
    decode(json!({"metadata": {"labels": labels}, "spec": pod_spec(target, copy)}))
}

impl MoverPod<'_> {
    pub fn build(&self) -> Result<Pod> {
        let workload = self
            .workload
            .spec
            .as_ref()
            .context("the workload has no Pods")?;
        let metadata = self.workload.metadata.as_ref();
        let pod_labels = metadata
            .and_then(|metadata| metadata.labels.clone())
            .unwrap_or_default();
        let digest = blake3::hash(json!(pod_labels).to_string().as_bytes()).to_hex();
        let own_labels = texts([(names::MOVER, self.label), (names::MOVER_OF, &digest[..16])]);

        let mut spec = self.spec_like(workload)?;
        if self.kind != MoverKind::Source {
            let peers = Peers {
                workload: &pod_labels,
                movers: &own_labels,
            };
            let mut affinity = peers.affinity(workload);
            if let Some(node) = self.node {
                confine(&mut affinity, node);
            }
            spec.affinity = Some(affinity);
            spec.topology_spread_constraints = peers.constraints(workload);
        }
        let mut labels = texts(OPT_OUT_LABELS);
        labels.extend(own_labels);
        let mut annotations = texts(OPT_OUT_ANNOTATIONS);
        annotations.insert(names::MOVER_TASK.to_owned(), self.task.to_owned());
        Ok(Pod {
            metadata: ObjectMeta {
                generate_name: Some("kubefed-mover-".to_owned()),
                labels: Some(labels),
                annotations: Some(annotations),
                ..ObjectMeta::default()
            },
            spec: Some(spec),
            status: None,
        })
    }

    fn spec_like(&self, workload: &PodSpec) -> Result<PodSpec> {
        let mut security = Security::of(workload, self.spec, self.user)?;
        // It cannot mount read-only instead: a disk that has never been mounted must first be formatted.
        if self.kind == MoverKind::Inspector {
            security.drop_fs_group();
        }
        // Or the kubelet would change the mode of every file of a standby's copy, each time that it is mounted.
        if self.kind == MoverKind::Destination && security.pod.fs_group.is_some() {
            security.pod.fs_group_change_policy = Some("OnRootMismatch".to_owned());
        }
        // In the source it runs beside the workload, whose node may have no room for another like it.
        let stands_in_for = (self.kind != MoverKind::Source).then_some(workload);
        let (volumes, mounts) = self.volumes().unzip();
        let container = Container {
            name: CONTAINER.to_owned(),
            image: Some(self.spec.image.clone()),
            command: Some(self.command.to_vec()),
            volume_mounts: Some(mounts),
            security_context: Some(security.container),
            termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
            resources: Some(resources(stands_in_for, self.allowance)),
            ..Container::default()
        };
        let workload = workload.clone();
        let mounted_on = self.node.filter(|_| self.kind == MoverKind::Source);
        Ok(PodSpec {
            containers: vec![container],
            volumes: Some(volumes),
            security_context: Some(security.pod),
            restart_policy: Some("Never".to_owned()),
            active_deadline_seconds: Some(LONGEST_LIFE_SECONDS),
            termination_grace_period_seconds: Some(1),
            automount_service_account_token: Some(false),
            node_name: mounted_on.map(str::to_owned).or(workload.node_name),
            affinity: workload.affinity.map(|affinity| Affinity {
                node_affinity: affinity.node_affinity,
                ..Affinity::default()
            }),
            service_account_name: workload.service_account_name.or(workload.service_account),
            image_pull_secrets: workload.image_pull_secrets,
            node_selector: workload.node_selector,
            tolerations: workload.tolerations,
            priority_class_name: workload.priority_class_name,
            runtime_class_name: workload.runtime_class_name,
            scheduler_name: workload.scheduler_name,
            host_users: workload.host_users,
            ..PodSpec::default()
        })
    }

    fn volumes(&self) -> impl Iterator<Item = (Volume, VolumeMount)> {
        let read_only = self.kind == MoverKind::Source;
        let claims = self.claims.iter().enumerate().map(move |(number, claim)| {
            let volume = Volume {
                name: format!("volume-{number}"),
                // Read-only here too, or the kubelet would give every file the `fsGroup`.
                persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                    claim_name: (*claim).to_owned(),
                    read_only: Some(read_only),
                }),
                ..Volume::default()
            };
            mounted(volume, mount_path(claim), read_only)
        });
        let cache = Volume {
            name: CACHE.to_owned(),
            empty_dir: Some(EmptyDirVolumeSource::default()),
            ..Volume::default()
        };
        claims.chain([mounted(cache, cache_path(""), false)])
    }
}

fn mounted(volume: Volume, path: String, read_only: bool) -> (Volume, VolumeMount) {
    let mount = VolumeMount {
        name: volume.name.clone(),
        mount_path: path,
        read_only: Some(read_only),
        ..VolumeMount::default()
    };
    (volume, mount)
}

fn texts<const COUNT: usize>(pairs: [(&str, &str); COUNT]) -> Labels {
    pairs
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}
