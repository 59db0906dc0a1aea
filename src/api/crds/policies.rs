//! The CRDs of `scheduling.kubefed.io` and `policy.kubefed.io`.

use schemars::Schema;
use serde_json::json;

use super::{CustomResourceDefinition, definition::Definition};
use crate::api::{
    Resource, kinds,
    policy::{OverrideSpec, PolicyStatus, PropagationSpec, SchedulerSpec},
    preference::{PreferenceSpec, PreferenceStatus},
    provider::ProviderSpec,
    rollout::{RolloutSpec, RolloutStatus},
    schema::of,
};

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![
        preference(),
        propagation_policy(&kinds::PROPAGATED_POLICY),
        propagation_policy(&kinds::CLUSTER_PROPAGATED_POLICY),
        override_policy(&kinds::OVERRIDE_POLICY),
        override_policy(&kinds::CLUSTER_OVERRIDE_POLICY),
        scheduler(),
        provider(),
        rollout_policy(&kinds::ROLLOUT_POLICY),
        rollout_policy(&kinds::CLUSTER_ROLLOUT_POLICY),
    ]
}

/// KubeFed checks nothing but types here, so stricter rules would refuse objects that users already have.
fn preference() -> CustomResourceDefinition {
    Definition::new(
        &kinds::PREFERENCE,
        "Divides one federated object's replicas among members.",
    )
    .optional_spec("What to divide, and how.", of::<PreferenceSpec>())
    .awaited_status("The result.", of::<PreferenceStatus>(), json!({}))
    .short_names(["rsp"])
    .column("target-kind", "string", ".spec.targetKind")
    .column("total", "integer", ".spec.totalReplicas")
    .column("reason", "string", ".status.conditions[0].reason")
    .age_column()
    .build()
}

/// What propagation and override policies have in common.
fn policy(resource: &Resource, description: &str, spec: Schema) -> Definition {
    Definition::new(resource, description)
        .spec("What it applies to, and says.", spec)
        .awaited_status("Its reach.", of::<PolicyStatus>(), json!({}))
        .column("priority", "integer", ".spec.priority")
        .column("matched", "integer", ".status.matched")
}

fn propagation_policy(resource: &Resource) -> CustomResourceDefinition {
    let description = "Places federated objects, and divides their replicas.";
    policy(resource, description, of::<PropagationSpec>())
        .column("strategy", "string", ".spec.distribution.strategy")
        .age_column()
        .build()
}

fn override_policy(resource: &Resource) -> CustomResourceDefinition {
    let description = "Makes the copies of federated objects differ between members.";
    policy(resource, description, of::<OverrideSpec>())
        .age_column()
        .build()
}

fn scheduler() -> CustomResourceDefinition {
    Definition::new(
        &kinds::SCHEDULER,
        "A service that divides replicas. Counts only in the system namespace.",
    )
    .spec("How to reach it.", of::<SchedulerSpec>())
    .column("url", "string", ".spec.url")
    .age_column()
    .build()
}

fn provider() -> CustomResourceDefinition {
    Definition::new(
        &kinds::PROVIDER,
        "A service that policies may have the controller call. Counts only in the system namespace.",
    )
    .spec("What it is, and who may use it.", of::<ProviderSpec>())
    .column("type", "string", ".spec.type")
    .column("namespaces", "string", ".spec.namespaces")
    .age_column()
    .build()
}

fn rollout_policy(resource: &Resource) -> CustomResourceDefinition {
    Definition::new(resource, "Brings new content to the members in stages.")
        .spec("What rolls, and through which stages.", of::<RolloutSpec>())
        .awaited_status("How far it is.", of::<RolloutStatus>(), json!({}))
        .column("phase", "string", ".status.phase")
        .column("revision", "integer", ".status.revision")
        .column("stable", "integer", ".status.stableRevision")
        .column("stage", "string", ".status.stage")
        .age_column()
        .build()
}
