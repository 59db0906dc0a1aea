//! Reading back the split that a preference wrote into a target's spec.

use std::collections::BTreeMap;

use crate::{api::federated::FederatedSpec, plan::scheduling::handover::count};

pub(super) const REPLICAS: &str = "/spec/replicas";

/// The members that a spec lists, each with the replicas that an override gives it. Absent if it has no list.
pub struct Written<'a>(Option<BTreeMap<&'a str, Option<i64>>>);

impl<'a> Written<'a> {
    pub fn of(spec: &'a FederatedSpec) -> Self {
        let Some(listed) = spec
            .placement
            .as_ref()
            .and_then(|own| own.clusters.as_ref())
        else {
            return Self(None);
        };
        let mut shares: BTreeMap<_, _> = listed
            .iter()
            .map(|member| (member.name.as_str(), None))
            .collect();
        for item in spec.overrides.iter().flatten() {
            let last = item
                .cluster_overrides
                .iter()
                .rfind(|patch| patch.path == REPLICAS);
            if let Some(patch) = last
                && let Some(share) = shares.get_mut(item.cluster_name.as_str())
            {
                *share = match patch.value.as_i64() {
                    Some(replicas) if patch.op != "remove" => Some(count(Some(replicas))),
                    _ => None,
                };
            }
        }
        Self(Some(shares))
    }

    pub fn share(&self, member: &str) -> Option<i64> {
        *self.0.as_ref()?.get(member)?
    }

    /// The listed members, in the order of their names.
    pub fn members(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().flat_map(BTreeMap::keys).copied()
    }

    /// Whether it lists members and gives each its replicas, as after a preference's write.
    pub fn covers_its_members(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|shares| shares.values().all(Option::is_some))
    }
}
