//! What enabling a type comes to, given the types that are enabled already.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{catalog::Catalog, known_type::KnownType};
use crate::api::{Resource, type_config::FederatedType};

/// Refuses a type that would change, or share, the federated type of a configured one.
pub fn check(wanted: &FederatedType, configured: &[FederatedType]) -> Result<()> {
    let name = wanted.name();
    let federated = &wanted.federated;
    for other in configured {
        let theirs = &other.federated;
        if other.name() == name {
            ensure!(
                (&theirs.plural, theirs.api_version())
                    == (&federated.plural, federated.api_version()),
                "{name} is already enabled as {theirs}/{}, which cannot change; pass that --federated-group and --federated-version, or first run `kubefedctl disable {name} --delete-crd`",
                theirs.version
            );
        } else if theirs.group == federated.group
            && (theirs.plural == federated.plural || theirs.kind == federated.kind)
        {
            bail!(
                "{theirs} already stands for {}, so it cannot stand for {name} too; run `kubefedctl enable {name} --federated-group GROUP` with a group of your own",
                other.name()
            );
        }
    }
    Ok(())
}

/// The target's short names, less those whose `f` form is taken in the group: a server would not serve the type.
pub fn free_short_names(target: &KnownType, federated: &Resource, served: &Catalog) -> Vec<String> {
    let taken = |short: &str| {
        let mut holders = served
            .matching(&format!("f{short}"))
            .map(|known| &known.resource);
        holders.any(|holder| holder.group == federated.group && holder.plural != federated.plural)
    };
    target
        .short_names
        .iter()
        .filter(|short| !taken(short))
        .cloned()
        .collect()
}

/// Whether the target has an integer `spec.replicas`. `crd` is its definition, if it has one.
pub fn has_replicas(target: &Resource, crd: Option<&Value>) -> bool {
    let Some(crd) = crd else {
        // An aggregated API may have replicas, and an option that is not needed does no harm.
        let built_in = Catalog::built_in()
            .of_kind(&target.group, &target.kind)
            .is_some();
        return !built_in
            || matches!(
                &*target.kind,
                "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController"
            );
    };
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions.any(|version| {
        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        version["name"] == *target.version && spec["properties"]["replicas"]["type"] == "integer"
    })
}
