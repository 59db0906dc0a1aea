//! The safety rules, said again from what the servers really hold. They share no code with `plan`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    scene::{self, Clusters, HOST, SHOP},
    server::{Id, Server, is_managed, is_terminating, items},
};
use crate::api::names;

pub fn flag(object: &Value, annotation: &str) -> bool {
    object["metadata"]["annotations"][annotation] == "true"
}

fn selects(object: &Value, record: &Value) -> bool {
    let (placement, member) = (&object["spec"]["placement"], &record["metadata"]);
    if placement["clusters"].is_array() {
        return items(&placement["clusters"]).any(|it| it["name"] == member["name"]);
    }
    let mut labels = placement["clusterSelector"]["matchLabels"]
        .as_object()
        .into_iter()
        .flatten();
    placement["clusterSelector"].is_object()
        && labels.all(|(key, value)| member["labels"][key] == *value)
}

/// Whether an object that no policy can select asks for a copy in the member.
pub fn is_wanted(host: &Server, owner: &Id, member: &str) -> bool {
    let places = |id: &Id| {
        let both = host.get(id).zip(host.get(&scene::record(member)));
        both.is_some_and(|(object, record)| !is_terminating(object) && selects(object, record))
    };
    owner.name != "api" && places(owner) && places(&scene::namespace())
}

/// Every reason why the controller must not delete this copy just now.
pub fn objections(clusters: &Clusters, name: &str, copy: &Id) -> BTreeSet<String> {
    let (host, member, owner) = (&clusters[HOST], &clusters[name], scene::owner_of(copy));
    let Some(object) = host.get(&owner) else {
        return ["it has no federated object".to_owned()].into();
    };
    let is_deleted = is_terminating(object);
    let definition = host.get(&scene::definition(&owner.plural));
    let mut all: BTreeSet<_> = [
        (is_wanted(host, &owner, name), WANTED),
        (flag(object, names::PAUSED), "it is paused"),
        (
            host.get(&scene::record(name))
                .is_none_or(|it| flag(it, names::PAUSED)),
            "its member is paused or unknown",
        ),
        (is_deleted && flag(object, names::ORPHAN), "it is orphaned"),
        (
            is_deleted && definition.is_none_or(is_terminating),
            "it goes only with its CRD",
        ),
        (
            !is_deleted && copy.plural == "persistentvolumeclaims",
            "it is a claim that is only deselected",
        ),
    ]
    .into_iter()
    .filter(|(holds, _)| *holds)
    .map(|(_, objection)| objection.to_owned())
    .collect();

    let obstacles: Vec<_> = match &*copy.plural {
        "namespaces" => member
            .all()
            .filter(|(id, it)| {
                id.namespace == SHOP && outlives_its_namespace(host, id, it, is_deleted)
            })
            .collect(),
        "configmaps" if !is_deleted => {
            let mounts = |pod: &Value| {
                items(&pod["spec"]["volumes"]).any(|it| it["configMap"]["name"] == *copy.name)
            };
            let workloads = member
                .list("deployments")
                .filter(|(_, it)| mounts(&it["spec"]["template"]));
            workloads
                .chain(member.list("pods").filter(|(_, it)| mounts(it)))
                .collect()
        }
        "services" if !is_deleted && copy.name == "web" => {
            let workload = scene::federated("deployments", "web");
            let is_leaving = host.get(&workload).is_some_and(|it| {
                it["spec"]["placement"]["clusters"].is_array()
                    && !is_wanted(host, &workload, name)
                    && items(&it["status"]["clusters"]).any(|entry| entry["name"] == name)
            });
            member
                .list("deployments")
                .filter(|(id, it)| id.name == "web" && is_managed(it) && is_leaving)
                .collect()
        }
        _ => Vec::new(),
    };
    all.extend(obstacles.iter().map(|(id, it)| {
        format!(
            "{}/{} ({}) needs it",
            id.plural, id.name, it["metadata"]["uid"]
        )
    }));
    all
}

/// The one objection that also stands against taking a copy's label off.
pub const WANTED: &str = "its placement selects the member";

fn outlives_its_namespace(host: &Server, id: &Id, content: &Value, is_deleted: bool) -> bool {
    let owner = host
        .get(&scene::owner_of(id))
        .filter(|_| is_managed(content));
    let is_claim = id.plural == "persistentvolumeclaims";
    owner.is_some_and(|owner| flag(owner, names::PAUSED) || (is_claim && !is_terminating(owner)))
        || (!is_managed(content) && flag(content, names::ORPHANED))
        || (is_claim && !is_deleted && !owner.is_some_and(is_terminating))
}
