//! The CRDs of `core.kubefed.io`. Their schemas do the work of KubeFed's admission webhook.

use std::collections::BTreeSet;

use serde_json::json;

use super::{CustomResourceDefinition, schema::*};
use crate::api::{
    Resource,
    condition::READY,
    config::{ConfigSpec, FeatureGate, Gate},
    kinds,
    type_config::LONGEST_HEALTH_RULE,
};

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const HOST: &str = r"(\[[^\]/]+\]|[^\s/:?#\[\]]+)";
const PORT: &str =
    "(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?";

pub fn all(stored_gates: &[String]) -> Vec<CustomResourceDefinition> {
    vec![
        member(),
        type_config(),
        propagated_version(&kinds::PROPAGATED_VERSION),
        propagated_version(&kinds::CLUSTER_PROPAGATED_VERSION),
        service_status(),
        config(stored_gates),
    ]
}

fn switch() -> Schema {
    one_of(["Enabled", "Disabled"])
}

fn scope() -> Schema {
    one_of(["Cluster", "Namespaced"])
}

fn subdomain(pattern: &str) -> Schema {
    string().max_length(253).pattern(pattern)
}

fn member() -> CustomResourceDefinition {
    let endpoint = string().max_length(2048).rule(
        &format!(r"self.matches(r'^((?i:https?)://{HOST}{PORT}(/\S*)?|{HOST}{PORT}/?)$')"),
        "must be an http or https URL, or host[:port], with a port from 1 to 65535",
    );
    let proxy = string().max_length(2048).rule(
        &format!(r"self.matches(r'^((?i:https?|socks5)://([^\s/]*@)?{HOST}{PORT}(/\S*)?)?$')"),
        "must be an http, https or socks5 URL",
    );
    let secret = object().required(
        "name",
        "The Secret's name.",
        subdomain(&format!(r"^{DNS_LABEL}(\.{DNS_LABEL})*$")),
    );
    let validations = list(one_of(["*", "SubjectName", "ValidityPeriod"]).max_length(16))
        .max_length(16)
        .rule("size(self) == 1 || !('*' in self)", "* must stand alone");
    let spec = object()
        .required(
            "apiEndpoint",
            "The member's API server: a URL, or host[:port] for HTTPS.",
            endpoint,
        )
        .field(
            "caBundle",
            "The PEM roots that verify it; the system's if absent.",
            string().format("byte"),
        )
        .required(
            "secretRef",
            "The Secret in this namespace with the member's token or kubeconfig.",
            secret,
        )
        .field(
            "disabledTLSValidations",
            "The certificate checks to skip; * skips them all.",
            validations,
        )
        .field(
            "proxyURL",
            "The proxy through which to reach the member.",
            proxy,
        );
    let condition = condition()
        .required(
            "type",
            "What is being judged.",
            one_of([READY, "Offline", "ConfigMalformed"]),
        )
        .required(
            "status",
            "Whether it holds.",
            one_of(["True", "False", "Unknown"]),
        )
        .required("lastProbeTime", "When the member was last probed.", time());
    let status = object()
        .required(
            "conditions",
            "The member is used only while Ready is True.",
            list(condition),
        )
        .field(
            "kubernetesVersion",
            "The version that the member last reported.",
            string(),
        )
        .field("zones", "The zones of the member's Nodes.", list(string()))
        .field("region", "The region of the member's Nodes.", string())
        .field(
            "lostSince",
            "Since when its outage counts against it.",
            time(),
        )
        .field(
            "credentials",
            "When the stored token or client certificate was issued, and when it runs out.",
            object().open(),
        );
    let root = object()
        .required("spec", "How to reach the member.", spec)
        .field("status", "Its health.", status);
    Definition::new(
        &kinds::MEMBER,
        "A member of the federation. Cluster selectors match its labels.",
        root,
    )
    .short_names(["kfc", "clusters"])
    .age_column()
    .condition_column("ready", READY, "status")
    .column("kubernetes-version", "string", ".status.kubernetesVersion")
    .build()
}

fn type_config() -> CustomResourceDefinition {
    let label = || {
        string()
            .max_length(63)
            .pattern("^[a-z]([-a-z0-9]*[a-z0-9])?$")
    };
    let reference = object()
        .required("version", "The API version.", label())
        .required(
            "kind",
            "The kind.",
            string()
                .max_length(63)
                .pattern("^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$"),
        )
        .required("pluralName", "The kind's plural, in lower case.", label())
        .required("scope", "Whether its objects live in namespaces.", scope());
    let any_group = subdomain(&format!(r"^({DNS_LABEL}(\.{DNS_LABEL})*)?$"));
    let target = reference.clone().field(
        "group",
        "The API group; absent for the core group.",
        any_group,
    );
    let dotted_group = subdomain(&format!(r"^{DNS_LABEL}(\.{DNS_LABEL})+$"));
    let custom = reference.required(
        "group",
        "The API group, which contains a dot.",
        dotted_group,
    );
    let rule = || string().max_length(LONGEST_HEALTH_RULE as i64);
    let spec = object()
        .required("targetType", "The type of the copies in members.", target)
        .required(
            "federatedType",
            "The type that wraps it in the host.",
            custom.clone(),
        )
        .required(
            "propagation",
            "Whether objects of this type are propagated.",
            switch(),
        )
        .field(
            "statusType",
            "The type of the separate object that collects the copies' status.",
            custom,
        )
        .field(
            "statusCollection",
            "Whether the copies' status is collected; not if absent.",
            switch(),
        )
        .field(
            "health",
            "How to tell how a copy is doing, in CEL over its metadata, spec and status.",
            object()
                .field(
                    "ready",
                    "When a copy is ready; by its conditions if absent.",
                    rule(),
                )
                .field(
                    "failed",
                    "When a copy has failed, so that waiting is of no use.",
                    rule(),
                ),
        );
    let state = || one_of(["Running", "NotRunning"]);
    let status = object()
        .required(
            "observedGeneration",
            "The generation that this status describes.",
            int64().at_least(0),
        )
        .required(
            "propagationController",
            "Whether propagation runs.",
            state(),
        )
        .field(
            "statusController",
            "Whether status is collected into objects of statusType.",
            state(),
        );
    let root = object().required("spec", "The pair of types.", spec).field("status", "What runs for it.", status).rule(
        "self.metadata.name == self.spec.targetType.pluralName + \
         (has(self.spec.targetType.group) && self.spec.targetType.group != '' ? '.' + self.spec.targetType.group : '')",
        "the name must be targetType.pluralName, followed by a dot and targetType.group if there is one",
    );
    Definition::new(&kinds::TYPE_CONFIG, "Makes one type federated.", root)
        .short_names(["ftc"])
        .build()
}

fn config(stored_gates: &[String]) -> CustomResourceDefinition {
    let count = || int64().at_least(1);
    let delays = object()
        .field(
            "availableDelay",
            "How long after a member becomes ready replicas may move to it.",
            duration(),
        )
        .field(
            "unavailableDelay",
            "How long after a member stops being ready its replicas move away.",
            duration(),
        )
        .field(
            "cacheSyncTimeout",
            "How long the first load of objects may take.",
            duration(),
        );
    // CEL cannot multiply a duration.
    let times = |count, field| vec![format!("duration(self.{field})"); count].join(" + ");
    let election = object()
        .field(
            "leaseDuration",
            "How long others wait before they take a lock that is not renewed.",
            duration(),
        )
        .field(
            "renewDeadline",
            "How long a leader goes on without having renewed the lock.",
            duration(),
        )
        .field(
            "retryPeriod",
            "The pause between attempts to take or renew the lock.",
            duration(),
        )
        .field(
            "resourceLock",
            "The type of the lock object.",
            one_of(["configmaps", "endpoints"]),
        )
        .rule(
            "duration(self.leaseDuration) > duration(self.renewDeadline)",
            "leaseDuration must be above renewDeadline",
        )
        .rule(
            &format!(
                "{} > {}",
                times(5, "renewDeadline"),
                times(6, "retryPeriod")
            ),
            "renewDeadline must be above 1.2 times retryPeriod",
        );
    let known = Gate::KUBEFED.into_iter().chain(Gate::DNS).map(Gate::name);
    let names: BTreeSet<String> = known.chain(stored_gates.iter().cloned()).collect();
    let gate = object()
        .required("name", "The feature.", one_of(names))
        .required("configuration", "Whether it is on.", switch());
    let health = object()
        .field("period", "The pause between probes.", duration())
        .field("timeout", "How long one probe may take.", duration())
        .field(
            "failureThreshold",
            "How many probes in a row must fail before a member is not ready.",
            count(),
        )
        .field(
            "successThreshold",
            "How many must succeed before it is ready again.",
            count(),
        );
    let workers = object().field(
        "maxConcurrentReconciles",
        "KubeFed's number of workers for each type.",
        count(),
    );
    let sync = workers.clone().field(
        "adoptResources",
        "Whether to take over an object that a member has.",
        switch(),
    );
    let guard = object()
        .field(
            "threshold",
            "How many copies one change may delete without a wait.",
            int64().at_least(0),
        )
        .field(
            "delay",
            "How long wider deletions wait; 0s turns the guard off.",
            duration_or_zero(),
        )
        .field(
            "confirm",
            "Whether only kubefedctl confirm ends the wait.",
            boolean(),
        );
    let spec = object()
        .field("controllerDuration", "Delays and limits.", delays)
        .field(
            "leaderElect",
            "How the controller's replicas choose the one that works.",
            election,
        )
        .field(
            "featureGates",
            "Features to turn on or off; one not listed has its default.",
            list(gate).keyed_by("name"),
        )
        .field("clusterHealthCheck", "How members are probed.", health)
        .field("syncController", "How copies are written.", sync)
        .field(
            "statusController",
            "How the copies' status is collected.",
            workers,
        )
        .field(
            "deletionGuard",
            "The brake on deletions that may be slips.",
            guard,
        )
        .defaults(&json!(default_settings()))
        .required(
            "scope",
            "Cluster federates every namespace, and Namespaced only this one.",
            scope()
                .max_length(16)
                .rule("self == oldSelf", "the scope cannot change"),
        );
    let root = object().required("spec", "The settings.", spec);
    Definition::new(
        &kinds::CONFIG,
        "The control plane's settings. Only the one named kubefed counts.",
        root,
    )
    .build()
}

/// The defaults, with the gates that KubeFed lists. It refuses any others, so they are stored only on request.
pub fn default_settings() -> ConfigSpec {
    let gate = |gate: Gate| FeatureGate {
        name: gate.name(),
        configuration: gate.by_default(),
    };
    ConfigSpec {
        feature_gates: Gate::KUBEFED.map(gate).into(),
        ..ConfigSpec::default()
    }
}

fn propagated_version(resource: &Resource) -> CustomResourceDefinition {
    let entry = object()
        .required("clusterName", "The member.", string())
        .required(
            "version",
            "The copy's generation as gen:N, or else its resourceVersion as rv:N.",
            string(),
        )
        .field("uid", "The copy's UID.", string())
        .field(
            "digest",
            "The digest of the copy that was wanted.",
            string(),
        );
    let status = object()
        .required("templateVersion", "The digest of the template.", string())
        .required("overridesVersion", "The digest of the overrides.", string())
        .field("clusterVersions", "The copy in each member.", list(entry));
    let root = object().field("status", "What was last written.", status);
    Definition::new(
        resource,
        "The controller's record of one federated object's copies.",
        root,
    )
    .build()
}

fn service_status() -> CustomResourceDefinition {
    let condition = condition().field(
        "observedGeneration",
        "The generation that was judged.",
        int64(),
    );
    let status = object()
        .field("conditions", "The Service's conditions.", list(condition))
        .field("loadBalancer", "Its load balancer.", load_balancer());
    let entry = object()
        .required("clusterName", "The member.", string())
        .required("status", "The Service's status.", status);
    let root = object().field(
        "clusterStatus",
        "One entry for each ready member.",
        list(entry),
    );
    Definition::new(
        &kinds::SERVICE_STATUS,
        "The status of a FederatedService's copies.",
        root,
    )
    .build()
}
