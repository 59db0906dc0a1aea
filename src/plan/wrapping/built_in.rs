//! The stored types of Kubernetes 1.34.

use super::known_type::{KnownType, split_api_version};
use crate::api::Resource;

/// A kind, its plural and its short names.
type Names = (&'static str, &'static str, &'static [&'static str]);

/// The types of one version of an API group.
struct Group {
    api_version: &'static str,
    namespaced: &'static [Names],
    cluster_scoped: &'static [Names],
}

pub fn types() -> impl Iterator<Item = KnownType> {
    GROUPS.iter().flat_map(|listed| {
        let (group, version) = split_api_version(listed.api_version);
        let known = move |namespaced: bool, (kind, plural, short_names): &Names| {
            let resource = Resource {
                namespaced,
                ..Resource::namespaced(group, version, kind, plural)
            };
            KnownType::new(
                resource,
                short_names.iter().map(|short| short.to_string()).collect(),
            )
        };
        let namespaced = listed
            .namespaced
            .iter()
            .map(move |names| known(true, names));
        namespaced.chain(
            listed
                .cluster_scoped
                .iter()
                .map(move |names| known(false, names)),
        )
    })
}

const GROUPS: &[Group] = &[
    Group {
        api_version: "v1",
        namespaced: &[
            ("ConfigMap", "configmaps", &["cm"]),
            ("Endpoints", "endpoints", &["ep"]),
            ("Event", "events", &["ev"]),
            ("LimitRange", "limitranges", &["limits"]),
            ("PersistentVolumeClaim", "persistentvolumeclaims", &["pvc"]),
            ("Pod", "pods", &["po"]),
            ("PodTemplate", "podtemplates", &[]),
            ("ReplicationController", "replicationcontrollers", &["rc"]),
            ("ResourceQuota", "resourcequotas", &["quota"]),
            ("Secret", "secrets", &[]),
            ("Service", "services", &["svc"]),
            ("ServiceAccount", "serviceaccounts", &["sa"]),
        ],
        cluster_scoped: &[
            ("Namespace", "namespaces", &["ns"]),
            ("Node", "nodes", &["no"]),
            ("PersistentVolume", "persistentvolumes", &["pv"]),
        ],
    },
    Group {
        api_version: "admissionregistration.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[
            (
                "MutatingWebhookConfiguration",
                "mutatingwebhookconfigurations",
                &[],
            ),
            (
                "ValidatingAdmissionPolicy",
                "validatingadmissionpolicies",
                &[],
            ),
            (
                "ValidatingAdmissionPolicyBinding",
                "validatingadmissionpolicybindings",
                &[],
            ),
            (
                "ValidatingWebhookConfiguration",
                "validatingwebhookconfigurations",
                &[],
            ),
        ],
    },
    Group {
        api_version: "apiextensions.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[(
            "CustomResourceDefinition",
            "customresourcedefinitions",
            &["crd", "crds"],
        )],
    },
    Group {
        api_version: "apiregistration.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[("APIService", "apiservices", &[])],
    },
    Group {
        api_version: "apps/v1",
        namespaced: &[
            ("ControllerRevision", "controllerrevisions", &[]),
            ("DaemonSet", "daemonsets", &["ds"]),
            ("Deployment", "deployments", &["deploy"]),
            ("ReplicaSet", "replicasets", &["rs"]),
            ("StatefulSet", "statefulsets", &["sts"]),
        ],
        cluster_scoped: &[],
    },
    Group {
        api_version: "autoscaling/v2",
        namespaced: &[(
            "HorizontalPodAutoscaler",
            "horizontalpodautoscalers",
            &["hpa"],
        )],
        cluster_scoped: &[],
    },
    Group {
        api_version: "autoscaling/v1",
        namespaced: &[(
            "HorizontalPodAutoscaler",
            "horizontalpodautoscalers",
            &["hpa"],
        )],
        cluster_scoped: &[],
    },
    Group {
        api_version: "batch/v1",
        namespaced: &[("CronJob", "cronjobs", &["cj"]), ("Job", "jobs", &[])],
        cluster_scoped: &[],
    },
    Group {
        api_version: "certificates.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[(
            "CertificateSigningRequest",
            "certificatesigningrequests",
            &["csr"],
        )],
    },
    Group {
        api_version: "coordination.k8s.io/v1",
        namespaced: &[("Lease", "leases", &[])],
        cluster_scoped: &[],
    },
    Group {
        api_version: "discovery.k8s.io/v1",
        namespaced: &[("EndpointSlice", "endpointslices", &[])],
        cluster_scoped: &[],
    },
    Group {
        api_version: "events.k8s.io/v1",
        namespaced: &[("Event", "events", &["ev"])],
        cluster_scoped: &[],
    },
    Group {
        api_version: "flowcontrol.apiserver.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[
            ("FlowSchema", "flowschemas", &[]),
            (
                "PriorityLevelConfiguration",
                "prioritylevelconfigurations",
                &[],
            ),
        ],
    },
    Group {
        api_version: "networking.k8s.io/v1",
        namespaced: &[
            ("Ingress", "ingresses", &["ing"]),
            ("NetworkPolicy", "networkpolicies", &["netpol"]),
        ],
        cluster_scoped: &[
            ("IngressClass", "ingressclasses", &[]),
            ("IPAddress", "ipaddresses", &["ip"]),
            ("ServiceCIDR", "servicecidrs", &[]),
        ],
    },
    Group {
        api_version: "node.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[("RuntimeClass", "runtimeclasses", &[])],
    },
    Group {
        api_version: "policy/v1",
        namespaced: &[("PodDisruptionBudget", "poddisruptionbudgets", &["pdb"])],
        cluster_scoped: &[],
    },
    Group {
        api_version: "rbac.authorization.k8s.io/v1",
        namespaced: &[("Role", "roles", &[]), ("RoleBinding", "rolebindings", &[])],
        cluster_scoped: &[
            ("ClusterRole", "clusterroles", &[]),
            ("ClusterRoleBinding", "clusterrolebindings", &[]),
        ],
    },
    Group {
        api_version: "resource.k8s.io/v1",
        namespaced: &[
            ("ResourceClaim", "resourceclaims", &[]),
            ("ResourceClaimTemplate", "resourceclaimtemplates", &[]),
        ],
        cluster_scoped: &[
            ("DeviceClass", "deviceclasses", &[]),
            ("ResourceSlice", "resourceslices", &[]),
        ],
    },
    Group {
        api_version: "scheduling.k8s.io/v1",
        namespaced: &[],
        cluster_scoped: &[("PriorityClass", "priorityclasses", &["pc"])],
    },
    Group {
        api_version: "storage.k8s.io/v1",
        namespaced: &[("CSIStorageCapacity", "csistoragecapacities", &[])],
        cluster_scoped: &[
            ("CSIDriver", "csidrivers", &[]),
            ("CSINode", "csinodes", &[]),
            ("StorageClass", "storageclasses", &["sc"]),
            ("VolumeAttachment", "volumeattachments", &[]),
            ("VolumeAttributesClass", "volumeattributesclasses", &["vac"]),
        ],
    },
];
