//! The CRDs of the rollout policies.

use super::{
    CustomResourceDefinition,
    federated::placement,
    scheduling::{checked_requirements, count, resource_selectors},
    schema::*,
};
use crate::api::{Resource, kinds};

const MOST_STAGES: i64 = 64;

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![
        policy(&kinds::ROLLOUT_POLICY),
        policy(&kinds::CLUSTER_ROLLOUT_POLICY),
    ]
}

fn policy(resource: &Resource) -> CustomResourceDefinition {
    let root = object()
        .required("spec", "What rolls, and through which stages.", spec())
        .field("status", "How far it is.", status());
    Definition::new(
        resource,
        "Brings new content to the members in stages.",
        root,
    )
    .column("phase", "string", ".status.phase")
    .column("revision", "integer", ".status.revision")
    .column("stable", "integer", ".status.stableRevision")
    .column("stage", "string", ".status.stage")
    .age_column()
    .build()
}

fn spec() -> Schema {
    let name = string()
        .pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
        .max_length(63);
    let stage = placement(checked_requirements())
        .required("name", "What status and approvals call it.", name)
        .field(
            "soakSeconds",
            "How long each member must stay ready.",
            count(),
        )
        .field(
            "maxConcurrent",
            "How many members it updates at once; all if absent.",
            count().at_least(1),
        )
        .field(
            "approval",
            "Whether it begins only after `kubefedctl rollout approve`.",
            boolean(),
        );
    object()
        .field("app", "Selects an application's objects. On a ClusterRolloutPolicy it may be NAMESPACE/NAME.", string().not_empty())
        .field("resourceSelectors", "Selects what any of these matches.", resource_selectors())
        .required(
            "stages",
            "A member is in the first that matches it; one without clusters or a clusterSelector matches all. Any others go last.",
            list(stage).not_empty().max_length(MOST_STAGES).keyed_by("name"),
        )
        .field("progressDeadlineSeconds", "How long a member may take to become ready; 600 if absent.", count().at_least(1))
        .field("onFailure", "Halt, the default, or Rollback.", one_of(["Halt", "Rollback"]))
        .field("revisionHistoryLimit", "How many revisions to keep; 10 if absent.", count().at_least(1).at_most(100))
        .rule("has(self.app) != has(self.resourceSelectors)", "set exactly one of app and resourceSelectors")
}

fn status() -> Schema {
    let member = object()
        .required("name", "The member.", string())
        .field("stage", "Its stage.", string())
        .field("revision", "The revision that it is due.", int64())
        .field(
            "state",
            "Waiting, Updating, Soaking, Ready, Skipped, Failed or RolledBack.",
            string(),
        )
        .field("message", "Why it is not ready.", string());
    let revision = object()
        .required("revision", "Its number.", int64())
        .field("createdAt", "When it was recorded.", time())
        .field("phase", "The phase that it last had.", string())
        .field(
            "changes",
            "Objects that differ from the revision before it.",
            list(string()),
        );
    observed_status(condition())
        .field("matched", "How many federated objects it selects.", int64())
        .field(
            "phase",
            "Progressing, WaitingForApproval, Halted, RolledBack or Complete.",
            string(),
        )
        .field("revision", "The newest revision.", int64())
        .field(
            "stableRevision",
            "The revision that members run before their turn, and go back to.",
            int64(),
        )
        .field(
            "stage",
            "The stage that is under way, or that stopped.",
            string(),
        )
        .field("message", "What it waits for, or why it stopped.", string())
        .field(
            "clusters",
            "The members, in the order of their stages.",
            list(member),
        )
        .field(
            "history",
            "The stored revisions, oldest first.",
            list(revision),
        )
        .field(
            "handled",
            "The annotations that were last acted on.",
            map(string()),
        )
}
