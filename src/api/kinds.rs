//! The types that the program knows by name.

use super::Resource;

const RBAC: &str = "rbac.authorization.k8s.io";
const CORE: &str = "core.kubefed.io";
const POLICY: &str = "policy.kubefed.io";
const DNS: &str = "multiclusterdns.kubefed.io";

pub const CONFIG_MAP: Resource = Resource::namespaced("", "v1", "ConfigMap", "configmaps");
pub const ENDPOINTS: Resource = Resource::namespaced("", "v1", "Endpoints", "endpoints");
pub const EVENT: Resource = Resource::namespaced("", "v1", "Event", "events");
pub const LIMIT_RANGE: Resource = Resource::namespaced("", "v1", "LimitRange", "limitranges");
pub const NAMESPACE: Resource = Resource::cluster_scoped("", "v1", "Namespace", "namespaces");
pub const NODE: Resource = Resource::cluster_scoped("", "v1", "Node", "nodes");
pub const PERSISTENT_VOLUME: Resource =
    Resource::cluster_scoped("", "v1", "PersistentVolume", "persistentvolumes");
pub const PERSISTENT_VOLUME_CLAIM: Resource =
    Resource::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const POD: Resource = Resource::namespaced("", "v1", "Pod", "pods");
pub const SECRET: Resource = Resource::namespaced("", "v1", "Secret", "secrets");
pub const SERVICE: Resource = Resource::namespaced("", "v1", "Service", "services");
pub const SERVICE_ACCOUNT: Resource =
    Resource::namespaced("", "v1", "ServiceAccount", "serviceaccounts");
pub const DEPLOYMENT: Resource = Resource::namespaced("apps", "v1", "Deployment", "deployments");
pub const REPLICA_SET: Resource = Resource::namespaced("apps", "v1", "ReplicaSet", "replicasets");
pub const STATEFUL_SET: Resource =
    Resource::namespaced("apps", "v1", "StatefulSet", "statefulsets");
pub const DAEMON_SET: Resource = Resource::namespaced("apps", "v1", "DaemonSet", "daemonsets");
pub const REPLICATION_CONTROLLER: Resource =
    Resource::namespaced("", "v1", "ReplicationController", "replicationcontrollers");
pub const CRON_JOB: Resource = Resource::namespaced("batch", "v1", "CronJob", "cronjobs");
pub const JOB: Resource = Resource::namespaced("batch", "v1", "Job", "jobs");
pub const AUTOSCALER: Resource = Resource::namespaced(
    "autoscaling",
    "v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);
pub const INGRESS: Resource =
    Resource::namespaced("networking.k8s.io", "v1", "Ingress", "ingresses");
pub const PRIORITY_CLASS: Resource = Resource::cluster_scoped(
    "scheduling.k8s.io",
    "v1",
    "PriorityClass",
    "priorityclasses",
);
pub const STORAGE_CLASS: Resource =
    Resource::cluster_scoped("storage.k8s.io", "v1", "StorageClass", "storageclasses");
pub const CRD: Resource = Resource::cluster_scoped(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub const ROLE: Resource = Resource::namespaced(RBAC, "v1", "Role", "roles");
pub const ROLE_BINDING: Resource = Resource::namespaced(RBAC, "v1", "RoleBinding", "rolebindings");
pub const CLUSTER_ROLE: Resource =
    Resource::cluster_scoped(RBAC, "v1", "ClusterRole", "clusterroles");
pub const CLUSTER_ROLE_BINDING: Resource =
    Resource::cluster_scoped(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings");
pub const MEMBER: Resource =
    Resource::namespaced(CORE, "v1beta1", "KubeFedCluster", "kubefedclusters");
pub const CONFIG: Resource =
    Resource::namespaced(CORE, "v1beta1", "KubeFedConfig", "kubefedconfigs");
pub const TYPE_CONFIG: Resource = Resource::namespaced(
    CORE,
    "v1beta1",
    "FederatedTypeConfig",
    "federatedtypeconfigs",
);
pub const PROPAGATED_VERSION: Resource =
    Resource::namespaced(CORE, "v1alpha1", "PropagatedVersion", "propagatedversions");
pub const CLUSTER_PROPAGATED_VERSION: Resource = Resource::cluster_scoped(
    CORE,
    "v1alpha1",
    "ClusterPropagatedVersion",
    "clusterpropagatedversions",
);
pub const DATA_RECORD: Resource =
    Resource::namespaced(CORE, "v1alpha1", "DataRecord", "datarecords");
pub const SERVICE_STATUS: Resource = Resource::namespaced(
    CORE,
    "v1alpha1",
    "FederatedServiceStatus",
    "federatedservicestatuses",
);
pub const PREFERENCE: Resource = Resource::namespaced(
    "scheduling.kubefed.io",
    "v1alpha1",
    "ReplicaSchedulingPreference",
    "replicaschedulingpreferences",
);
pub const PROPAGATED_POLICY: Resource =
    Resource::namespaced(POLICY, "v1alpha1", "PropagatedPolicy", "propagatedpolicies");
pub const CLUSTER_PROPAGATED_POLICY: Resource = Resource::cluster_scoped(
    POLICY,
    "v1alpha1",
    "ClusterPropagatedPolicy",
    "clusterpropagatedpolicies",
);
pub const OVERRIDE_POLICY: Resource =
    Resource::namespaced(POLICY, "v1alpha1", "OverridePolicy", "overridepolicies");
pub const CLUSTER_OVERRIDE_POLICY: Resource = Resource::cluster_scoped(
    POLICY,
    "v1alpha1",
    "ClusterOverridePolicy",
    "clusteroverridepolicies",
);
pub const ROLLOUT_POLICY: Resource =
    Resource::namespaced(POLICY, "v1alpha1", "RolloutPolicy", "rolloutpolicies");
pub const CLUSTER_ROLLOUT_POLICY: Resource = Resource::cluster_scoped(
    POLICY,
    "v1alpha1",
    "ClusterRolloutPolicy",
    "clusterrolloutpolicies",
);
pub const SCHEDULER: Resource = Resource::namespaced(POLICY, "v1alpha1", "Scheduler", "schedulers");
pub const PROVIDER: Resource = Resource::namespaced(POLICY, "v1alpha1", "Provider", "providers");
pub const MOVE: Resource = Resource::namespaced(POLICY, "v1alpha1", "Move", "moves");
pub const STANDBY_POLICY: Resource =
    Resource::namespaced(POLICY, "v1alpha1", "StandbyPolicy", "standbypolicies");
pub const DOMAIN: Resource = Resource::namespaced(DNS, "v1alpha1", "Domain", "domains");
pub const SERVICE_DNS_RECORD: Resource =
    Resource::namespaced(DNS, "v1alpha1", "ServiceDNSRecord", "servicednsrecords");
pub const INGRESS_DNS_RECORD: Resource =
    Resource::namespaced(DNS, "v1alpha1", "IngressDNSRecord", "ingressdnsrecords");
pub const DNS_ENDPOINT: Resource =
    Resource::namespaced(DNS, "v1alpha1", "DNSEndpoint", "dnsendpoints");
pub const EXTERNAL_DNS_ENDPOINT: Resource = Resource::namespaced(
    "externaldns.k8s.io",
    "v1alpha1",
    "DNSEndpoint",
    "dnsendpoints",
);

/// What users write beside federated objects. The controller reads each, and writes its status.
pub const POLICIES_AND_DNS_RECORDS: [Resource; 10] = [
    PREFERENCE,
    PROPAGATED_POLICY,
    CLUSTER_PROPAGATED_POLICY,
    OVERRIDE_POLICY,
    CLUSTER_OVERRIDE_POLICY,
    ROLLOUT_POLICY,
    CLUSTER_ROLLOUT_POLICY,
    STANDBY_POLICY,
    SERVICE_DNS_RECORD,
    INGRESS_DNS_RECORD,
];

pub fn is_override_policy(resource: &Resource) -> bool {
    resource.is(&OVERRIDE_POLICY) || resource.is(&CLUSTER_OVERRIDE_POLICY)
}
