//! The CRDs of `scheduling.kubefed.io` and `policy.kubefed.io`.

use super::{
    CustomResourceDefinition,
    federated::{label_selector, patch, placement, requirement},
    schema::*,
};
use crate::api::{Resource, kinds};

/// The longest list of selectors, rules or edits in a policy.
const MOST_ITEMS: i64 = 256;

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![
        preference(),
        propagation_policy(&kinds::PROPAGATED_POLICY),
        propagation_policy(&kinds::CLUSTER_PROPAGATED_POLICY),
        override_policy(&kinds::OVERRIDE_POLICY),
        override_policy(&kinds::CLUSTER_OVERRIDE_POLICY),
        scheduler(),
    ]
}

fn weight(number: Schema) -> Schema {
    object()
        .field(
            "weight",
            "The member's share, relative to the others'.",
            number.clone(),
        )
        .field(
            "minReplicas",
            "The fewest replicas that it gets.",
            number.clone(),
        )
        .field(
            "maxReplicas",
            "The most replicas that it gets; no limit if absent.",
            number,
        )
}

/// KubeFed checks nothing but types here, so stricter rules would refuse objects that users already have.
fn preference() -> CustomResourceDefinition {
    let spec = object()
        .required("targetKind", "FederatedDeployment, FederatedReplicaSet or FederatedStatefulSet.", string())
        .field("targetName", "The object in this namespace; the preference's own name if absent.", string())
        .required("totalReplicas", "The replicas to divide.", int32())
        .field("rebalance", "Whether running replicas may be moved.", boolean())
        .field(
            "intersectWithClusterSelector",
            "Uses only members that the selectors of both the target and its FederatedNamespace match.",
            boolean(),
        )
        .field("clusters", "By member name; * covers the rest. Even shares if absent.", map(weight(int64())));
    let share = object()
        .required("name", "The member.", string())
        .field("replicas", "Its replicas.", int64())
        .open();
    let status = observed_status(condition())
        .field("clusters", "The split.", list(share))
        .field("warnings", "What may not be as intended.", list(string()));
    let root = object()
        .field("spec", "What to divide, and how.", spec)
        .field("status", "The result.", status);
    Definition::new(
        &kinds::PREFERENCE,
        "Divides one federated object's replicas among members.",
        root,
    )
    .short_names(["rsp"])
    .column("target-kind", "string", ".spec.targetKind")
    .column("total", "integer", ".spec.totalReplicas")
    .column("reason", "string", ".status.conditions[0].reason")
    .age_column()
    .build()
}

pub(super) fn checked_requirements() -> Schema {
    let requirement = requirement()
        .required("operator", "How to compare.", one_of(["In", "NotIn", "Exists", "DoesNotExist"]).max_length(16))
        .rule(
            "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        );
    list(requirement).max_length(MOST_ITEMS)
}

pub(super) fn resource_selectors() -> Schema {
    let selector = object()
        .required(
            "kind",
            "A federated kind, such as FederatedDeployment.",
            string().not_empty(),
        )
        .field(
            "namespace",
            "Only objects in this namespace. A namespaced policy never leaves its own.",
            string(),
        )
        .field("name", "Only objects of this name.", string())
        .field(
            "labelSelector",
            "Only federated objects with these labels.",
            label_selector(checked_requirements()),
        );
    list(selector).not_empty().max_length(MOST_ITEMS)
}

/// Adds what propagation and override policies both have to `spec`.
fn policy(resource: &Resource, description: &str, spec: Schema) -> Definition {
    let spec = spec
        .required(
            "resourceSelectors",
            "The policy applies to what any of these matches.",
            resource_selectors(),
        )
        .field(
            "priority",
            "The higher of two policies wins; 0 if absent.",
            int64(),
        );
    let status = observed_status(condition()).field(
        "matched",
        "How many federated objects it matches.",
        int64(),
    );
    let root = object()
        .required("spec", "What it applies to, and says.", spec)
        .field("status", "Its reach.", status);
    Definition::new(resource, description, root)
        .column("priority", "integer", ".spec.priority")
        .column("matched", "integer", ".status.matched")
}

pub(super) fn count() -> Schema {
    int64().at_least(0).at_most(i32::MAX)
}

fn propagation_policy(resource: &Resource) -> CustomResourceDefinition {
    let placement = placement(checked_requirements()).field(
        "maxClusters",
        "Uses no more members than this.",
        count().at_least(1),
    );
    let weight = weight(count()).rule(
        "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
        "minReplicas must not be above maxReplicas",
    );
    let strategy = one_of([
        "Duplicated",
        "WeightedDistribution",
        "DynamicWeight",
        "Aggregated",
    ]);
    let distribution = object()
        .field(
            "strategy",
            "How replicas are divided; Duplicated, the default, gives each member all.",
            strategy,
        )
        .field(
            "clusters",
            "Weights and bounds by member name; * covers the rest.",
            map(weight).max_entries(1024),
        )
        .field(
            "rebalance",
            "Whether running replicas may be moved to match the weights.",
            boolean(),
        )
        .field(
            "scheduler",
            "The Scheduler to ask, in place of strategy.",
            string().not_empty(),
        );
    let failover = object().field(
        "tolerationSeconds",
        "How long a member may be not ready first.",
        count(),
    );
    let spec = object()
        .field(
            "placement",
            "The members to choose from; all if absent.",
            placement,
        )
        .field("distribution", "The replicas in each member.", distribution)
        .field(
            "failover",
            "Moves the share of a member that is not ready; it stays if absent.",
            failover,
        )
        .field(
            "propagateDependencies",
            "Takes along the federated objects that a pod template names.",
            boolean(),
        );
    policy(
        resource,
        "Places federated objects, and divides their replicas.",
        spec,
    )
    .column("strategy", "string", ".spec.distribution.strategy")
    .age_column()
    .build()
}

fn override_policy(resource: &Resource) -> CustomResourceDefinition {
    let edit = object().field(
        "containers",
        "Containers by name; all, init containers too, if absent.",
        list(string()),
    );
    let image = edit
        .clone()
        .field("registry", "The new registry.", string())
        .field("repository", "The new repository.", string().not_empty())
        .field("tag", "The new tag.", string().not_empty())
        .rule(
            "has(self.registry) || has(self.repository) || has(self.tag)",
            "set registry, repository or tag",
        );
    let env = edit
        .required("name", "The variable.", string().not_empty())
        .field("value", "Its value.", string())
        .field("valueFrom", "Its source, as in a container.", object().open())
        .field("remove", "Removes the variable.", boolean())
        .rule(
            "(has(self.value) ? 1 : 0) + (has(self.valueFrom) ? 1 : 0) + (has(self.remove) && self.remove ? 1 : 0) == 1",
            "set exactly one of value, valueFrom and remove: true",
        );
    let rule = object()
        .field(
            "targetClusters",
            "The members that it applies in; all if absent.",
            placement(checked_requirements()),
        )
        .field(
            "images",
            "Changes to container images.",
            list(image).max_length(MOST_ITEMS),
        )
        .field(
            "env",
            "Changes to environment variables.",
            list(env).max_length(MOST_ITEMS),
        )
        .field("replicas", "Pins the replicas in those members.", count())
        .field(
            "patches",
            "JSON Patch steps, applied last.",
            list(patch(string().pattern("^/"))),
        );
    let spec = object().required(
        "rules",
        "Applied in order.",
        list(rule).not_empty().max_length(MOST_ITEMS),
    );
    policy(
        resource,
        "Makes the copies of federated objects differ between members.",
        spec,
    )
    .age_column()
    .build()
}

fn scheduler() -> CustomResourceDefinition {
    // Unlike the format `byte`, this allows an empty string.
    let base64 = string().pattern("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$");
    let spec = object()
        .required(
            "url",
            "Where each question is POSTed.",
            string().pattern(r"^https?://[^\s/]\S*$"),
        )
        .field(
            "caBundle",
            "The PEM roots that verify it, in base64; the system's if empty.",
            base64,
        )
        .field("timeout", "How long an answer may take.", duration());
    let root = object().required("spec", "How to reach it.", spec);
    Definition::new(
        &kinds::SCHEDULER,
        "A service that divides replicas. Counts only in the system namespace.",
        root,
    )
    .column("url", "string", ".spec.url")
    .age_column()
    .build()
}
