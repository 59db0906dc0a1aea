//! A Service depends on the workloads whose Pods it selects.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use serde_json::Value;

use super::Plan;
use crate::api::federated::FederatedObject;

/// Labels, reduced to what it takes to match them, since every workload's are kept in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSet(Box<[u64]>);

impl LabelSet {
    pub fn of(labels: Option<&Value>) -> Self {
        let pairs = labels.and_then(Value::as_object).into_iter().flatten();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self(
            pairs
                .map(|(key, value)| hasher.hash_one((key, value.as_str())))
                .collect(),
        )
    }

    /// A Service without a selector selects nothing.
    pub fn selects(&self, pod: &Self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|label| pod.0.contains(label))
    }
}

/// A federated workload whose Pods a Service selects.
#[derive(Clone, Copy)]
pub struct Backend<'a> {
    pub object: &'a FederatedObject,
    pub plan: &'a Plan,
}

/// The members of the backends that take along the Services of this policy.
pub(super) fn followed_members(backends: &[Backend], policy: &str) -> BTreeSet<String> {
    let leading = backends
        .iter()
        .filter(|it| it.plan.takes_along_under.as_deref() == Some(policy));
    leading
        .flat_map(|it| it.plan.selected())
        .map(str::to_owned)
        .collect()
}

/// Whether a backend is on its way out of a member that the Service no longer selects.
pub fn backend_is_leaving(service: &Plan, backends: &[Backend], member: &str) -> bool {
    backends.iter().any(|Backend { object, plan }| {
        if plan.selects(member) && !plan.is_handing_over(member) {
            // The two are edited one after the other, and the Service may have been first.
            service.selected().any(|elsewhere| !plan.selects(elsewhere))
        } else {
            object.status.entry(member).is_some() || object.status.observed_generation == 0
        }
    })
}
