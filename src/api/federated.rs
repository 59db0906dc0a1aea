//! Federated<Kind>: a template, where it goes, how it differs there, and how that went.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use jiff::Timestamp;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, value::RawValue};

pub use super::patch::Patch;
use super::{
    Labels, Meta,
    code::{Code, Reason},
    condition::{Condition, MEMBERS_DOWN, PROPAGATION, READY, ROLLOUT_HELD, STALLED},
    data::DataStatus,
    decode,
    derived_name::{federated_name, is_derived},
    if_it_fits,
    installation::Install,
    or_default,
    pool::Pool,
    schema::{self, Opaque, add_field, items, open, required},
    selector::Placement,
    variant::Variant,
};

/// The spec stays as the JSON that was read: that is compact, keeps unknown fields, and lets a
/// malformed spec fail its own object rather than the list that it came in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FederatedObject {
    pub api_version: String,
    pub kind: String,
    pub metadata: Meta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Box<RawValue>>,
    #[serde(
        deserialize_with = "if_it_fits",
        skip_serializing_if = "FederatedStatus::is_empty"
    )]
    pub status: FederatedStatus,
}

impl FederatedObject {
    pub fn read_spec(&self) -> anyhow::Result<FederatedSpec> {
        let spec = self.spec.as_ref().map_or("{}", |spec| spec.get());
        decode(spec).map_err(|error| anyhow::anyhow!("spec.{error}"))
    }

    /// The name of its copies. `None` if its own name is a derived one, and its template lacks the real one.
    pub fn copy_name(&self) -> Option<Cow<'_, str>> {
        let own = &self.metadata.name;
        if !is_derived(own) {
            return Some(own.into());
        }
        let template = self.read_spec().ok()?.template?;
        let real = template.get("metadata")?.get("name")?.as_str()?;
        (real != own && federated_name(real) == *own).then(|| real.to_owned().into())
    }

    /// The condition, if the controller has judged the current spec.
    fn current(&self, kind: &str) -> Option<&Condition> {
        if self.status.observed_generation != self.metadata.generation {
            return None;
        }
        Condition::find(&self.status.conditions, kind)
    }

    pub fn propagation(&self) -> Option<&Condition> {
        self.current(PROPAGATION)
    }

    pub fn readiness(&self) -> Option<&Condition> {
        self.current(READY)
    }

    /// Present while a copy of the current spec has failed.
    pub fn stall(&self) -> Option<&Condition> {
        self.current(STALLED).filter(|condition| condition.holds())
    }

    /// Whether the rollout of the current spec waits only for an approval or a window.
    pub fn is_held_by_its_rollout(&self) -> bool {
        self.current(ROLLOUT_HELD).is_some_and(Condition::holds)
    }

    /// The members that are down, if they are all that keeps it from being ready.
    pub fn awaited_members(&self) -> Option<impl Iterator<Item = &str>> {
        self.current(MEMBERS_DOWN)
            .filter(|condition| condition.holds())?;
        let entries = self.status.clusters.iter();
        let down = entries.filter(|entry| entry.status.is_unheard());
        Some(down.map(|entry| entry.name.as_str()))
    }
}

/// What goes where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FederatedSpec {
    /// The object to keep in each chosen member.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Opaque")]
    pub template: Option<Map<String, Value>>,
    /// How the template differs for groups of members; `apply --for` writes them.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub variants: Vec<Variant>,
    /// The members that get a copy; none if neither field is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// How the copy differs from the template in some members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Vec<MemberOverrides>>,
    /// Leaves spec.replicas to each member, for its autoscaler.
    #[serde(
        skip_serializing_if = "std::ops::Not::not",
        deserialize_with = "or_default"
    )]
    pub retain_replicas: bool,
}

impl FederatedSpec {
    /// Whether it names its members itself, even if it names none.
    pub fn lists_members(&self) -> bool {
        self.placement
            .as_ref()
            .is_some_and(|placement| placement.clusters.is_some())
    }
}

/// The order of the fields, here and in [`Patch`], is part of KubeFed's digest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberOverrides {
    /// The member; each may appear once.
    pub cluster_name: String,
    /// The steps, applied in order.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub cluster_overrides: Vec<Patch>,
}

/// How the propagation of one object went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FederatedStatus {
    /// The generation that this status describes.
    #[serde(deserialize_with = "zero_until_observed")]
    pub observed_generation: i64,
    /// What holds, and why or why not.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    #[schemars(transform = with_update_time)]
    pub conditions: Vec<Condition>,
    /// Each member that has, or should have, a copy.
    // In the order of their names.
    #[serde(skip_serializing_if = "Entries::is_empty")]
    #[schemars(with = "Vec<ClusterEntry>")]
    pub clusters: Entries,
    /// The replicas asked of all members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// The ready replicas in all members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
    /// The up-to-date replicas in all members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_replicas: Option<i64>,
    /// The available replicas in all members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i64>,
    /// What a propagation policy decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Opaque")]
    pub scheduling: Option<Decision>,
    /// Where a workload's data is, and which members wait for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Opaque")]
    pub data: Option<Box<DataStatus>>,
    /// By member: the run that installed the application there, if the object's variants depend on that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "Opaque")]
    pub installs: BTreeMap<String, Install>,
    /// A workload's selector of Pods, for the scale subresource.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub selector: String,
    /// The digest of the placement that was acted on.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub placement_digest: String,
    /// The rollout policy that stages its content, as Kind/name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rollout: String,
    /// The annotations that were last acted on.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub handled: Labels,
    /// What a fork of KubeFed keeps here.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Map<String, Value>,
}

/// A status's entries, in the order of their names. Unless something is wrong with one copy, a member's entry is the
/// same for every object, and is kept once.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Entries(Box<[Arc<ClusterEntry>]>);

static ENTRIES: Pool<ClusterEntry> = Pool::empty();

type EachEntry<'a> = std::iter::Map<
    std::slice::Iter<'a, Arc<ClusterEntry>>,
    fn(&Arc<ClusterEntry>) -> &ClusterEntry,
>;

impl Entries {
    pub fn iter(&self) -> EachEntry<'_> {
        self.0.iter().map(|entry| entry)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn get(&self, member: &str) -> Option<&ClusterEntry> {
        let found = self
            .0
            .binary_search_by(|entry| entry.name.as_str().cmp(member));
        found.ok().map(|index| &*self.0[index])
    }
}

impl<'a> IntoIterator for &'a Entries {
    type Item = &'a ClusterEntry;
    type IntoIter = EachEntry<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl FromIterator<ClusterEntry> for Entries {
    fn from_iter<I: IntoIterator<Item = ClusterEntry>>(entries: I) -> Self {
        // A collected status is large, and seldom the same twice.
        let keep = |entry: ClusterEntry| match entry.remote_status {
            Some(_) => Arc::new(entry),
            None => ENTRIES.share(entry),
        };
        let mut entries: Box<[_]> = entries.into_iter().map(keep).collect();
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        Self(entries)
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let entries: Vec<ClusterEntry> = or_default(source)?;
        Ok(entries.into_iter().collect())
    }
}

impl FederatedStatus {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn entry(&self, member: &str) -> Option<&ClusterEntry> {
        self.clusters.get(member)
    }
}

/// How it went in one member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterEntry {
    /// The member.
    #[schemars(transform = required)]
    pub name: String,
    /// What went wrong there, as a code; absent on success.
    #[serde(skip_serializing_if = "Code::is_ok")]
    #[schemars(with = "String")]
    pub status: Code,
    /// The cause, often in the member's own words.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The revision that a rollout keeps there, in place of the object's own content.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    pub revision: Option<u64>,
    /// The digest of the wanted copy, once that Job has finished there.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub finished: String,
    /// Why that Job failed, if it did.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failure: String,
    /// The types of the workloads that took the copy along.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub needed_by: BTreeSet<String>,
    /// Whether a copy that is not wanted stays because something there uses it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_use: bool,
    /// Whether the member is down. It is said only of an object that is being deleted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub down: bool,
    /// Whether it is down, and a failover has put another in its place. It is said only of an object that is pruned.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed_over: bool,
    /// Whether copies elsewhere stay until this one is ready.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub arriving: bool,
    /// Whether it is starting there while its data is elsewhere.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_data: bool,
    /// When the deletion guard began to hold the copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delayed_since: Option<Timestamp>,
    /// The copy's status, if it is collected.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Opaque")]
    pub remote_status: Option<Value>,
}

impl ClusterEntry {
    /// Whether it is about a copy that is no longer wanted.
    pub fn is_deselected(&self) -> bool {
        matches!(
            self.status,
            Code::WaitingForRemoval | Code::DeletionDelayed | Code::KeptWhenDeselected
        )
    }

    /// Whether it is about a hook that had nothing to do in the member. The message says why.
    pub fn is_passed_over(&self) -> bool {
        self.is_ok() && !self.finished.is_empty() && !self.message.is_empty()
    }

    pub fn has_code(&self, code: Code) -> bool {
        self.status == code
    }

    /// Whether the member holds what it should.
    pub fn is_ok(&self) -> bool {
        self.status.is_ok()
    }
}

/// What a propagation policy decided. It is also the memory that keeps later decisions stable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Decision {
    /// `Kind/name`.
    pub policy: String,
    /// In the order of their names.
    #[serde(
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "sorted_shares"
    )]
    pub clusters: Vec<Share>,
    /// Set when the decision needs attention.
    #[serde(skip_serializing_if = "Reason::is_none")]
    pub reason: Reason,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The digest of what it was decided from; empty while nothing has been decided.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub basis: String,
    /// The digest of the object's own placement at the time.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub placement: String,
    /// Whether the objects that the pod template names go along.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dependencies: bool,
}

fn zero_until_observed<'de, D: Deserializer<'de>>(source: D) -> Result<i64, D::Error> {
    Ok(i64::deserialize(source)?.max(0))
}

fn sorted_shares<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Share>, D::Error> {
    let mut shares = Vec::<Share>::deserialize(source)?;
    shares.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(shares)
}

impl Decision {
    pub fn share(&self, member: &str) -> Option<&Share> {
        let found = self
            .clusters
            .binary_search_by(|share| share.name.as_str().cmp(member));
        found.ok().map(|index| &self.clusters[index])
    }
}

/// One member's part of an object's replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = open)]
pub struct Share {
    /// The member.
    #[schemars(transform = required)]
    pub name: String,
    /// Its replicas.
    // What the member is asked to run now; absent when replicas are not divided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// What it will run once the replacements elsewhere are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub target: Option<i64>,
    /// Whether its copy goes then.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub leaving: bool,
    /// Whether other members wait for this one's replicas to become ready.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub arriving: bool,
}

fn with_update_time(conditions: &mut Schema) {
    let description = "When the condition or the members last changed.";
    add_field(
        items(conditions),
        "lastUpdateTime",
        description,
        schema::of::<Timestamp>(),
    );
}
