//! A member's region and zones, from the labels of its Nodes.

use std::collections::BTreeSet;

use crate::{
    api::{Partial, kinds},
    cluster::Cluster,
};

/// Where a member runs.
#[derive(Clone, Default)]
pub struct Topology {
    pub region: String,
    pub zones: BTreeSet<String>,
}

pub async fn topology(member: &Cluster) -> Option<Topology> {
    let mut found = Topology::default();
    let note = |nodes: Vec<Partial>| {
        for node in nodes {
            let label = |name| {
                [
                    "topology.kubernetes.io",
                    "failure-domain.beta.kubernetes.io",
                ]
                .iter()
                .find_map(|prefix| {
                    node.metadata
                        .labels
                        .get(&format!("{prefix}/{name}"))
                        .filter(|value| !value.is_empty())
                        .cloned()
                })
            };
            found.zones.extend(label("zone"));
            if found.region.is_empty() {
                found.region = label("region").unwrap_or_default();
            }
        }
    };
    member
        .api(&kinds::NODE, None)
        .metadata_only()
        .list_pages(note)
        .await
        .ok()?;
    (!found.region.is_empty() || !found.zones.is_empty()).then_some(found)
}
