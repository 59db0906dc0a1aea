//! The Pod in which a mover runs. It is like the workload's own, so that it may run where those do and read what they
//! write. It has none of their labels, so no Service or controller takes it for one of them.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PodSecurityContext, PodSpec, PodTemplateSpec};
use serde_json::{Value, json};

use super::mover_user::User;
use crate::{
    api::{Resource, decode, moves::MoverSpec, names},
    plan::scheduling::{pod_labels, pod_spec},
};

pub const CONTAINER: &str = "mover";
/// What a killed command leaves behind ends by itself.
const LONGEST_LIFE_SECONDS: u32 = 48 * 3600;

/// Which member a mover runs in, and what for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoverKind {
    Source,
    /// It looks into a claim of the destination that may turn out to be someone else's.
    Inspector,
    Destination,
}

/// What a mover's Pod is made from.
pub struct MoverPod<'a> {
    pub label: &'a str,
    pub task: &'a str,
    pub workload: &'a PodSpec,
    pub claims: &'a [&'a str],
    pub kind: MoverKind,
    /// Where the claims are mounted already.
    pub node: Option<&'a str>,
    pub image: &'a str,
    pub command: &'a [String],
    pub as_root: bool,
}

pub fn mount_path(claim: &str) -> String {
    format!("/volumes/{claim}")
}

pub fn index_path(claim: &str) -> String {
    format!("/indexes/{claim}")
}

/// What the Pods of a copy are made from.
pub fn template_of(target: &Resource, copy: &Value) -> Result<PodTemplateSpec> {
    let labels = copy.as_object().and_then(|copy| pod_labels(target, copy));
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(target, copy)});
    Ok(decode(template)?)
}

/// Refuses what cannot be done, and what only a Move in the control plane's namespace may ask for.
pub fn check_spec(spec: &MoverSpec, is_trusted: bool) -> Result<()> {
    let mut user = None;
    if !spec.run_as.is_empty() {
        ensure!(!spec.as_root, "give either --as-root or --run-as");
        user = Some(spec.run_as.parse::<User>().context("--run-as")?);
    }
    let is_root = spec.as_root || user.is_some_and(|user| user.uid == 0 || user.gid == Some(0));
    ensure!(
        is_trusted || (spec.image.is_empty() && !is_root),
        "only a Move in the control plane's namespace may choose the mover's image, or run it as root"
    );
    for path in &spec.exclude {
        let parts: Vec<_> = path
            .split('/')
            .filter(|part| !["", "."].contains(part))
            .collect();
        ensure!(
            !parts.is_empty() && !parts.contains(&"..") && !path.contains('\0'),
            "--exclude {path:?} is not a path inside a volume, such as .snapshot or cache/tmp"
        );
    }
    Ok(())
}

impl MoverPod<'_> {
    pub fn build(&self) -> Value {
        let workload = self.workload;
        let read_only = self.kind == MoverKind::Source;
        let mut volumes = vec![json!({"name": "indexes", "emptyDir": {}})];
        let mut mounts = vec![json!({"name": "indexes", "mountPath": index_path("")})];
        for (number, claim) in self.claims.iter().enumerate() {
            let name = format!("volume-{number}");
            // Read-only here too, or the kubelet would give every file the `fsGroup`.
            let source = json!({"claimName": claim, "readOnly": read_only});
            volumes.push(json!({"name": name, "persistentVolumeClaim": source}));
            mounts
                .push(json!({"name": name, "mountPath": mount_path(claim), "readOnly": read_only}));
        }
        let labels = json!({names::MOVER: self.label});
        // A local volume is made where its first Pod runs, and replicas seldom belong on one node.
        let apart = json!({
            "weight": 100,
            "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}},
        });
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": "kubefed-mover-", "labels": labels, "annotations": {names::MOVER_TASK: self.task}},
            "spec": {
                "restartPolicy": "Never",
                "activeDeadlineSeconds": LONGEST_LIFE_SECONDS,
                "terminationGracePeriodSeconds": 1,
                "serviceAccountName": workload.service_account_name,
                "automountServiceAccountToken": false,
                "imagePullSecrets": workload.image_pull_secrets,
                "securityContext": self.pod_security_context(),
                "nodeName": self.node,
                "nodeSelector": workload.node_selector,
                "tolerations": workload.tolerations,
                "affinity": {
                    "nodeAffinity": workload.affinity.as_ref().map(|affinity| &affinity.node_affinity),
                    "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]},
                },
                "volumes": volumes,
                "containers": [{
                    "name": CONTAINER,
                    "image": self.image,
                    "command": self.command,
                    "volumeMounts": mounts,
                    "securityContext": self.security_context(),
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "512Mi"}},
                }],
            },
        })
    }

    /// An inspector has no `fsGroup`, for the kubelet to give to every file. It cannot mount read-only in its place: a
    /// disk that has never been mounted must first be formatted.
    fn pod_security_context(&self) -> Option<PodSecurityContext> {
        let mut context = self.workload.security_context.clone()?;
        if self.kind == MoverKind::Inspector
            && let Some(group) = context.fs_group.take()
        {
            context
                .supplemental_groups
                .get_or_insert_default()
                .push(group);
        }
        Some(context)
    }

    /// That of the first container which mounts a claim.
    fn security_context(&self) -> Value {
        let volumes = || self.workload.volumes.iter().flatten();
        // A volume that the Pod does not list comes from a StatefulSet's template.
        let is_claim = |name: &str| {
            volumes()
                .find(|volume| volume.name == name)
                .is_none_or(|volume| volume.persistent_volume_claim.is_some())
        };
        let mut containers = self.workload.containers.iter();
        let user = containers.find(|container| {
            let mut mounts = container.volume_mounts.iter().flatten();
            mounts.any(|mount| is_claim(&mount.name))
        });
        let mut context = json!(user.and_then(|container| container.security_context.as_ref()));
        if self.as_root {
            let capabilities = json!({"add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]});
            json_patch::merge(
                &mut context,
                &json!({"runAsUser": 0, "runAsNonRoot": false, "capabilities": capabilities}),
            );
        }
        context
    }
}
