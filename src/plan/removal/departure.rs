//! Putting together what the host can tell of a copy that is to go.

use super::{
    fate::{FederatedNamespace, Removal},
    guard::GuardState,
};
use crate::{
    api::{Resource, config::DeletionGuard, error::Error, federated::FederatedObject},
    plan::verdict::Plan,
};

/// A copy that is to go, with all that the host knows of it.
#[derive(Clone, Copy)]
pub struct Departure<'a> {
    pub target: &'a Resource,
    pub object: &'a FederatedObject,
    pub plan: &'a Plan,
    pub member: &'a str,
    pub namespace: FederatedNamespace,
    pub guard: &'a DeletionGuard,
    pub guard_state: GuardState,
    /// The members whose copies have yet to be ready; see [`super::replacements::awaited`].
    pub awaited: &'a [String],
    /// The types whose federated objects are known.
    pub known_types: &'a [String],
    /// A type of workloads whose federated objects are not.
    pub hidden_workloads: Option<&'a str>,
}

impl Departure<'_> {
    /// `serves` says whether the copy has ready replicas.
    pub fn removal(&self, serves: bool) -> Removal {
        Removal {
            namespace: self.namespace,
            delay: self.guard_state.delay(self.guard),
            replacements: if serves {
                self.awaited.to_vec()
            } else {
                Vec::new()
            },
            unknown_users: self.unknown_users().map(str::to_owned),
            ..Removal::planned(self.target, self.object, self.plan, self.member)
        }
    }

    /// A type whose objects are not known and may take this copy along, even one that is no longer propagated.
    fn unknown_users(&self) -> Option<&str> {
        if !self.plan.may_follow || self.object.metadata.is_terminating() {
            return None;
        }
        let entry = self.object.status.entry(self.member);
        let mut needing = entry.into_iter().flat_map(|entry| &entry.needed_by);
        let unknown = needing.find(|name| !self.known_types.contains(name));
        self.hidden_workloads.or(unknown.map(String::as_str))
    }
}

/// Whether a type that cannot be listed may hide users of any object. A custom one holds up only the copies that it is
/// on record as needing.
pub fn hides_workloads(target: &Resource, refusal: &Error) -> bool {
    !refusal.is_not_found() && ["", "apps", "batch"].contains(&&*target.group)
}
