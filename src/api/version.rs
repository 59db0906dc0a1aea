//! PropagatedVersion and ClusterPropagatedVersion: what was last written to each member.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Meta, Resource, kinds, or_default,
    packed::{Digest, Uid},
    pool::Pool,
    schema::required,
};

static MEMBER_NAMES: Pool<String> = Pool::empty();

/// The record of one federated object.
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
    entries.sort_by(|one, other| one.cluster_name.cmp(&other.cluster_name));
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
    #[schemars(transform = required, with = "String")]
    #[serde(deserialize_with = "shared_name")]
    pub cluster_name: Arc<String>,
    /// The copy's generation as gen:N, or else its resourceVersion as rv:N.
    #[schemars(transform = required, with = "String")]
    pub version: Version,
    /// The copy's UID.
    // Absent, like `digest`, in a record that KubeFed wrote.
    #[serde(skip_serializing_if = "Uid::is_empty")]
    #[schemars(with = "String")]
    pub uid: Uid,
    /// The digest of the copy that was wanted.
    #[serde(skip_serializing_if = "Digest::is_empty")]
    #[schemars(with = "String")]
    pub digest: Digest,
}

fn shared_name<'de, D: Deserializer<'de>>(source: D) -> Result<Arc<String>, D::Error> {
    Ok(MEMBER_NAMES.share(String::deserialize(source)?))
}

impl ClusterVersion {
    pub fn in_member(self, member: &str) -> Self {
        Self {
            cluster_name: MEMBER_NAMES.share(member.to_owned()),
            ..self
        }
    }
}

/// A copy's version as KubeFed records it. Each text has one form, so two are equal exactly if their texts are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    Empty,
    /// `gen:2`, which does not move with labels and annotations.
    Generation(i64),
    /// `rv:1234`.
    Resource(u64),
    /// Boxed twice, so that it is no wider than a number.
    Other(Box<Box<str>>),
}

impl Version {
    /// A PriorityClass's generation stays 1 whatever is changed, so unlike KubeFed this does not go by it.
    pub fn of(kind: &Resource, copy: &Meta) -> Self {
        if copy.generation == 0 || kind.is(&kinds::PRIORITY_CLASS) {
            Self::read(&format!("rv:{}", copy.resource_version))
        } else {
            Self::Generation(copy.generation)
        }
    }

    fn read(text: &str) -> Self {
        let number = match text.split_once(':') {
            Some(("gen", number)) => number.parse().ok().map(Self::Generation),
            Some(("rv", number)) => number.parse().ok().map(Self::Resource),
            _ => Some(Self::Empty),
        };
        let exact = number.filter(|version| version.to_string() == text);
        exact.unwrap_or_else(|| Self::Other(Box::new(text.into())))
    }

    /// Whether it moves with every change, also of labels and annotations.
    pub fn covers_metadata(&self) -> bool {
        match self {
            Self::Resource(_) => true,
            Self::Other(text) => text.starts_with("rv:"),
            Self::Empty | Self::Generation(_) => false,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Generation(number) => write!(out, "gen:{number}"),
            Self::Resource(number) => write!(out, "rv:{number}"),
            Self::Other(text) => out.write_str(text),
        }
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(Self::read(&String::deserialize(source)?))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_stored_again_byte_for_byte() {
        let entries = [
            r#"{"clusterName":"a","version":"gen:2","uid":"0b1e7a52-6f0c-4d0e-9a41-00c04fd430c8","digest":"00b8d4352d5aed51c51b93900258ccf3"}"#,
            r#"{"clusterName":"b","version":"rv:18446744073709551615"}"#,
            r#"{"clusterName":"c","version":"rv:007","uid":"0B1E7A52-6F0C-4D0E-9A41-00C04FD430C8","digest":"a5b8"}"#,
            r#"{"clusterName":"d","version":"gen:+1","uid":"1"}"#,
            r#"{"clusterName":"e","version":"rv:18446744073709551616"}"#,
            r#"{"clusterName":"f","version":"a fork's \"own\""}"#,
            r#"{"clusterName":"g","version":""}"#,
        ];
        let stored = format!(
            r#"{{"templateVersion":"t","overridesVersion":"","clusterVersions":[{}]}}"#,
            entries.join(",")
        );
        let record: VersionStatus = serde_json::from_str(&stored).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
        let exact = record
            .cluster_versions
            .iter()
            .filter(|entry| entry.version.covers_metadata());
        let exact: Vec<_> = exact.map(|entry| entry.cluster_name.as_str()).collect();
        assert_eq!(exact, ["b", "c", "e"]);
    }
}
