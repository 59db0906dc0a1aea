//! The CRD of a Federated<Kind>. It has no CEL, since every status write would pay for it.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;

use super::{CustomResourceDefinition, schema::*};
use crate::api::{
    condition::{PROPAGATION, READY},
    kinds, names,
    type_config::FederatedType,
};

/// The types of a new host, each with its CRD.
pub fn default_types() -> Vec<(FederatedType, CustomResourceDefinition)> {
    [
        (kinds::CLUSTER_ROLE, None, false),
        (kinds::CONFIG_MAP, Some("cm"), false),
        (kinds::DEPLOYMENT, Some("deploy"), true),
        (kinds::INGRESS, Some("ing"), false),
        (kinds::JOB, None, false),
        (kinds::NAMESPACE, Some("ns"), false),
        (kinds::REPLICA_SET, Some("rs"), true),
        (kinds::SECRET, None, false),
        (kinds::SERVICE_ACCOUNT, Some("sa"), false),
        (kinds::SERVICE, Some("svc"), false),
    ]
    .map(|(target, short_name, has_replicas)| {
        let kind = FederatedType::wrapping(
            &target,
            names::DEFAULT_FEDERATED_GROUP,
            names::DEFAULT_FEDERATED_VERSION,
        );
        let crd = federated(&kind, short_name.map(String::from).as_slice(), has_replicas);
        (kind, crd)
    })
    .into()
}

/// `short_names` are the target's; `has_replicas` says whether the target has an integer `spec.replicas`.
pub fn federated(
    kind: &FederatedType,
    short_names: &[String],
    has_replicas: bool,
) -> CustomResourceDefinition {
    let target = &kind.target.kind;
    let overrides = object()
        .field("clusterName", "The member; each may appear once.", string())
        .field(
            "clusterOverrides",
            "The steps, applied in order.",
            list(patch(string())),
        );
    let mut spec = object()
        .field(
            "template",
            &format!("The {target} to keep in each chosen member."),
            object().open(),
        )
        .field(
            "placement",
            "The members that get a copy; none if neither field is set.",
            placement(list(requirement())),
        )
        .field(
            "overrides",
            "How the copy differs from the template in some members.",
            list(overrides),
        );
    if has_replicas {
        spec = spec.field(
            "retainReplicas",
            "Leaves spec.replicas to each member, for its autoscaler.",
            boolean(),
        );
    }
    let root = object().required("spec", "What goes where.", spec).field(
        "status",
        "How that went.",
        status(),
    );
    let mut definition = Definition::new(
        &kind.federated,
        &format!("Keeps a {target} in chosen members."),
        root,
    )
    .short_names(short_names.iter().map(|name| format!("f{name}")))
    .category("federated")
    .condition_column("propagated", PROPAGATION, "status")
    .condition_column("ready", READY, "status")
    // That of Propagation if it is false, since it comes first, and else that of Ready.
    .column(
        "reason",
        "string",
        ".status.conditions[?(@.status=='False')].reason",
    );
    if has_replicas {
        definition = definition
            .column("replicas", "integer", ".status.replicas")
            .scaled_by(".spec.template.spec.replicas");
    }
    definition.age_column().build()
}

/// Today's definition of a type that was enabled earlier, by any version of this program or of KubeFed.
pub fn refreshed(
    kind: &FederatedType,
    stored: &CustomResourceDefinition,
) -> CustomResourceDefinition {
    federated(kind, &[], has_spec_field(stored, "retainReplicas"))
}

/// Whether a CRD defines a federated type. A FederatedTypeConfig can name any CRD, so its word is not enough.
pub fn is_federated(crd: &CustomResourceDefinition) -> bool {
    has_spec_field(crd, "placement") && has_spec_field(crd, "overrides")
}

pub fn has_spec_field(crd: &CustomResourceDefinition, name: &str) -> bool {
    fn field<'a>(schema: &'a JSONSchemaProps, name: &str) -> Option<&'a JSONSchemaProps> {
        schema.properties.as_ref()?.get(name)
    }
    let mut roots = crd
        .spec
        .versions
        .iter()
        .filter_map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
    roots.any(|root| {
        field(root, "spec")
            .and_then(|spec| field(spec, name))
            .is_some()
    })
}

fn status() -> Schema {
    let entry = object()
        .required("name", "The member.", string())
        .field(
            "status",
            "What went wrong there, as a code; absent on success.",
            string(),
        )
        .field(
            "message",
            "The cause, often in the member's own words.",
            string(),
        )
        .field(
            "finished",
            "The digest of the wanted copy, once that Job has finished there.",
            string(),
        )
        .field("failure", "Why that Job failed, if it did.", string())
        .field(
            "neededBy",
            "The types of the workloads that took the copy along.",
            list(string()),
        )
        .field(
            "arriving",
            "Whether copies elsewhere stay until this one is ready.",
            boolean(),
        )
        .field(
            "withoutData",
            "Whether it is starting there while its data is elsewhere.",
            boolean(),
        )
        .field(
            "delayedSince",
            "When the deletion guard began to hold the copy.",
            time(),
        )
        .field(
            "remoteStatus",
            "The copy's status, if it is collected.",
            object().open(),
        );
    observed_status(condition().field(
        "lastUpdateTime",
        "When the condition or the members last changed.",
        time(),
    ))
    .field(
        "clusters",
        "Each member that has, or should have, a copy.",
        list(entry),
    )
    .field("replicas", "The replicas asked of all members.", int64())
    .field(
        "readyReplicas",
        "The ready replicas in all members.",
        int64(),
    )
    .field(
        "updatedReplicas",
        "The up-to-date replicas in all members.",
        int64(),
    )
    .field(
        "availableReplicas",
        "The available replicas in all members.",
        int64(),
    )
    .field(
        "selector",
        "A workload's selector of Pods, for the scale subresource.",
        string(),
    )
    .field(
        "placementDigest",
        "The digest of the placement that was acted on.",
        string(),
    )
    .field(
        "data",
        "Where a workload's data is, and which members wait for it.",
        object().open(),
    )
    .field(
        "scheduling",
        "What a propagation policy decided.",
        object().open(),
    )
}

pub(super) fn requirement() -> Schema {
    object()
        .required("key", "The label.", string())
        .required("operator", "In, NotIn, Exists or DoesNotExist.", string())
        .field("values", "The values, for In and NotIn.", list(string()))
}

pub(super) fn label_selector(requirements: Schema) -> Schema {
    object()
        .field(
            "matchLabels",
            "Labels that must all be present.",
            map(string()),
        )
        .field(
            "matchExpressions",
            "Requirements that must all hold.",
            requirements,
        )
}

pub(super) fn placement(requirements: Schema) -> Schema {
    let member = object().required("name", "The name of its KubeFedCluster.", string());
    object()
        .field(
            "clusters",
            "Members by name. If present, even empty, the selector is ignored.",
            list(member),
        )
        .field(
            "clusterSelector",
            "Members by label; {} means all.",
            label_selector(requirements),
        )
}

/// One step of a JSON Patch.
pub(super) fn patch(path: Schema) -> Schema {
    object()
        .field(
            "op",
            "add, remove or replace, which is the default.",
            string().pattern("^(add|remove|replace)?$"),
        )
        .required(
            "path",
            "A JSON pointer into the copy; write a / within a key as ~1.",
            path,
        )
        .field("value", "The value to add or replace with.", anything())
}
