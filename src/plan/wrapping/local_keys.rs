//! The labels and annotations that one cluster wrote about itself, and that would be wrong in any other.

use std::collections::BTreeSet;

use crate::api::{Meta, names};

const KUBERNETES: &str = "Kubernetes";

/// By their writer. A final `*` stands for any ending. Keys by which users ask a platform for something, such as
/// `cloud.google.com/neg` or `openshift.io/node-selector`, share these prefixes and must not match.
const LOCAL_KEYS: &[(&str, &[&str])] = &[
    (
        KUBERNETES,
        &[
            names::LAST_APPLIED,
            "deployment.kubernetes.io/*",
            "deprecated.daemonset.template.generation",
            "pv.kubernetes.io/*",
            "volume.kubernetes.io/*",
            "volume.beta.kubernetes.io/storage-provisioner",
        ],
    ),
    (
        "OpenShift",
        &[
            "openshift.io/sa.scc.*",
            "openshift.io/scc",
            "openshift.io/requester",
            OPENSHIFT_PULL_SECRET,
            "security.openshift.io/MinimallySufficientPodSecurityStandard",
            "service.alpha.openshift.io/serving-cert-signed-by",
            "service.beta.openshift.io/serving-cert-signed-by",
            "service.alpha.openshift.io/serving-cert-generation-error*",
            "service.beta.openshift.io/serving-cert-generation-error*",
            "olm.operatorgroup.uid/*",
            "k8s.ovn.org/pod-networks",
        ],
    ),
    (
        "Rancher",
        &[
            "cattle.io/status",
            "field.cattle.io/projectId",
            "field.cattle.io/publicEndpoints",
            "lifecycle.cattle.io/*",
            "objectset.rio.cattle.io/*",
        ],
    ),
    (
        "GKE",
        &[
            "cloud.google.com/neg-status",
            "ingress.gcp.kubernetes.io/instance-groups",
            "ingress.kubernetes.io/backends",
            "ingress.kubernetes.io/forwarding-rule",
            "ingress.kubernetes.io/https-forwarding-rule",
            "ingress.kubernetes.io/https-target-proxy",
            "ingress.kubernetes.io/redirect-url-map",
            "ingress.kubernetes.io/ssl-cert",
            "ingress.kubernetes.io/static-ip",
            "ingress.kubernetes.io/target-proxy",
            "ingress.kubernetes.io/url-map",
            "service.kubernetes.io/backend-service",
            "service.kubernetes.io/firewall-rule*",
            "service.kubernetes.io/healthcheck",
            "service.kubernetes.io/tcp-forwarding-rule*",
            "service.kubernetes.io/udp-forwarding-rule*",
            "autopilot.gke.io/resource-adjustment",
            "autopilot.gke.io/warden-version",
        ],
    ),
    (
        "DigitalOcean",
        &["kubernetes.digitalocean.com/load-balancer-id"],
    ),
    (
        "MetalLB",
        &[
            "metallb.io/ip-allocated-from-pool",
            "metallb.universe.tf/ip-allocated-from-pool",
        ],
    ),
];

/// Names the pull secret that OpenShift made for a ServiceAccount, and added to its `imagePullSecrets`.
pub(super) const OPENSHIFT_PULL_SECRET: &str = "openshift.io/internal-registry-pull-secret-ref";

/// Who writes this key in each cluster, unless users do.
pub(super) fn writer_of(key: &str) -> Option<&'static str> {
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => key.starts_with(start),
        None => key == *pattern,
    };
    let found = LOCAL_KEYS.iter().find(|(_, keys)| keys.iter().any(matches));
    found.map(|(writer, _)| *writer)
}

/// The platforms' keys, each with its platform, in a manifest that no server exported. Its author may have meant them.
pub fn pinned_keys(source: &Meta) -> impl Iterator<Item = (&str, &'static str)> {
    let mut keys = BTreeSet::new();
    if source.uid.is_empty() {
        keys.extend(source.labels.keys().chain(source.annotations.keys()));
    }
    keys.into_iter()
        .filter_map(|key| Some((key.as_str(), writer_of(key)?)))
        .filter(|(_, writer)| *writer != KUBERNETES)
}
