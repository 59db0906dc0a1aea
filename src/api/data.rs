//! Where a workload's data is, as the host knows it. The [`Mark`](super::mark::Mark)s on the claims go before it.

use std::collections::{BTreeMap, BTreeSet};

use md5::{Digest, Md5};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Meta, Object, mark::Home, moves::ObjectName, names};

/// Leaves room for the digest in a record's name.
const LONGEST_STEM: usize = 200;

/// It lies in the control plane's namespace and has no owner, so it outlives the federated object.
pub type DataRecord = Object<DataRecordSpec>;

/// Where one workload's data is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DataRecordSpec {
    /// The federated object.
    pub workload: ObjectName,
    /// Its claims.
    pub claims: ClaimNames,
    /// One, if its placement asked for exactly one member at its first start; otherwise EachMember.
    pub home: Home,
    /// One for each ID.
    pub locations: Vec<Location>,
    /// Of a hook's Job: what it has run on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hook_runs: Vec<HookRun>,
}

/// A hook has succeeded on some data, and does not run there again unless it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HookRun {
    /// Where it ran.
    pub member: String,
    /// The UID of a claim that it mounted.
    pub claim: String,
    /// Of the data.
    pub id: String,
    /// Of the data.
    #[schemars(with = "i64")]
    pub generation: u64,
    /// Of the Job.
    pub digest: String,
}

/// The claims that a workload's Pods mount, in its namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimNames {
    /// Those that they name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub named: BTreeSet<String>,
    /// For each of a StatefulSet's templates, what comes before the ordinal.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub prefixes: BTreeSet<String>,
}

/// Where the current copy of some data is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Location {
    /// The same in every copy of the data.
    pub id: String,
    /// The highest wins.
    #[schemars(with = "i64")]
    pub generation: u64,
    /// The member that holds it.
    pub member: String,
    /// The members that may have older copies.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub copies: BTreeSet<String>,
    /// Whether the workload has yet to be seen there with marked claims.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    /// Whether it began there without the data that other members have.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_data: bool,
    /// The members that a failover has taken it from, since it was last moved. Placements may go on naming them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub failed_over_from: BTreeSet<String>,
    /// Whether the member was taken out of the placement with no replacement, so that nobody waits for its data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// The member's last share of divided replicas, which it keeps while a replacement waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// What handed it over, so that repeating that raises nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub handed_over_by: String,
}

/// The name of a workload's record.
pub fn record_name(workload: &ObjectName) -> String {
    let ObjectName {
        kind,
        namespace,
        name,
    } = workload;
    let stem: String = format!("{namespace}.{name}")
        .chars()
        .take(LONGEST_STEM)
        .collect();
    let digest = format!("{:x}", Md5::digest(format!("{kind}/{namespace}/{name}")));
    format!("{}-{}", stem.trim_matches(['.', '-']), &digest[..12])
}

impl DataRecordSpec {
    /// Takes in what another version of the record knows. No generation is lowered.
    pub fn absorb(&mut self, other: &Self) {
        self.home = self.home.max(other.home);
        for theirs in &other.locations {
            match self.locations.iter_mut().find(|ours| ours.id == theirs.id) {
                Some(ours) => ours.absorb(theirs),
                None => self.locations.push(theirs.clone()),
            }
        }
    }
}

impl Location {
    /// Takes in another account of the same data. Of two with one generation, this one counts.
    pub fn absorb(&mut self, other: &Self) {
        let mut copies = std::mem::take(&mut self.copies);
        copies.extend(other.copies.iter().cloned());
        copies.extend([self.member.clone(), other.member.clone()]);
        if other.generation > self.generation {
            self.clone_from(other);
        }
        copies.remove(&self.member);
        self.copies = copies;
    }

    /// Makes another member's claims the current ones.
    pub fn hand_to(&mut self, member: &str, generation: u64, without_data: bool) {
        self.absorb(&Self {
            id: self.id.clone(),
            generation,
            member: member.to_owned(),
            starting: true,
            without_data,
            replicas: self.replicas,
            ..Self::default()
        });
    }
}

impl ClaimNames {
    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.prefixes.is_empty()
    }

    pub fn has(&self, claim: &str) -> bool {
        let prefix = claim.trim_end_matches(|digit: char| digit.is_ascii_digit());
        self.named.contains(claim) || (prefix != claim && self.prefixes.contains(prefix))
    }

    /// Whether some claim is among both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.named.iter().any(|claim| other.has(claim))
            || other.named.iter().any(|claim| self.has(claim))
            || !self.prefixes.is_disjoint(&other.prefixes)
    }

    pub fn add(&mut self, other: Self) {
        self.named.extend(other.named);
        self.prefixes.extend(other.prefixes);
    }
}

/// `status.data` of a workload with claims. It stands in for a record that cannot be read, or was never made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DataStatus {
    /// The members whose claims hold its current data.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub members: BTreeSet<String>,
    /// The members in which it does not start until that data has come.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub waiting: BTreeSet<String>,
    /// The members that it has left, whose claims may hold older data.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left_behind: BTreeSet<String>,
    /// The members that a failover has taken its data from. It is ready without them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_over_from: BTreeSet<String>,
    /// Absent before its first start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
    /// The ID of the [`Moved`] that `members` takes into account.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_move: String,
}

/// The annotation [`names::MOVED`], with which a move of version 0.12 let the workload start in its destination.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Moved {
    pub id: String,
    pub from: String,
    pub to: String,
    pub without_data: bool,
    /// By member: the UIDs of the claims whose data a move has carried away. Only those may be overwritten.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub copied_claims: BTreeMap<String, BTreeSet<String>>,
}

impl Moved {
    pub fn on(object: &Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(names::MOVED)?).ok()
    }

    /// Whether a move has carried this claim's data out of the member.
    pub fn has_copied(&self, member: &str, claim_uid: &str) -> bool {
        self.copied_claims
            .get(member)
            .is_some_and(|claims| claims.contains(claim_uid))
    }
}
