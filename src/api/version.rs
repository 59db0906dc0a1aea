//! PropagatedVersion and ClusterPropagatedVersion: what was last written to each member.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Meta, Resource, kinds, or_default, schema::required};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PropagatedVersion {
    pub api_version: String,
    pub kind: String,
    pub metadata: Meta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<VersionStatus>,
}

/// What was last written for one federated object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct VersionStatus {
    /// The digest of the template.
    #[schemars(transform = required)]
    pub template_version: String,
    /// The digest of the overrides.
    #[schemars(transform = required)]
    pub overrides_version: String,
    /// The copy in each member.
    // In the order of their names.
    #[serde(
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "sorted_entries"
    )]
    pub cluster_versions: Vec<ClusterVersion>,
}

fn sorted_entries<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<ClusterVersion>, D::Error> {
    let mut entries: Vec<ClusterVersion> = or_default(source)?;
    entries.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
    entries.shrink_to_fit();
    Ok(entries)
}

impl VersionStatus {
    pub fn entry(&self, member: &str) -> Option<&ClusterVersion> {
        self.place_of(member)
            .ok()
            .map(|index| &self.cluster_versions[index])
    }

    /// Adds or replaces a member's entry, and says whether that changed anything.
    pub fn enter(&mut self, entry: ClusterVersion) -> bool {
        match self.place_of(&entry.cluster_name) {
            Ok(index) if self.cluster_versions[index] == entry => return false,
            Ok(index) => self.cluster_versions[index] = entry,
            Err(index) => {
                self.cluster_versions.reserve_exact(1);
                self.cluster_versions.insert(index, entry);
            }
        }
        true
    }

    fn place_of(&self, member: &str) -> Result<usize, usize> {
        self.cluster_versions
            .binary_search_by(|entry| entry.cluster_name.as_str().cmp(member))
    }
}

/// What was last written to one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterVersion {
    /// The member.
    #[schemars(transform = required)]
    pub cluster_name: String,
    /// The copy's generation as gen:N, or else its resourceVersion as rv:N.
    #[schemars(transform = required)]
    pub version: String,
    /// The copy's UID.
    // The copy's UID. Absent, like `digest`, in a record that KubeFed wrote.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The digest of the copy that was wanted.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
}

/// A copy's version as KubeFed records it, but for a PriorityClass, whose generation stays 1 whatever is changed.
pub fn version_of(kind: &Resource, copy: &Meta) -> String {
    if copy.generation == 0 || kind.is(&kinds::PRIORITY_CLASS) {
        format!("rv:{}", copy.resource_version)
    } else {
        format!("gen:{}", copy.generation)
    }
}

impl PropagatedVersion {
    /// Whether its owner is of this type. Its name does not tell: two groups may share a kind.
    pub fn is_of(&self, kind: &super::type_config::FederatedType) -> bool {
        self.metadata.owner_references.first().is_some_and(|owner| {
            owner.kind == kind.federated.kind
                && owner.api_version.split('/').next() == Some(&kind.federated.group)
        })
    }
}
