//! A Service depends on the workloads whose Pods it selects.

use std::collections::BTreeSet;

use super::verdict::Plan;
use crate::api::federated::FederatedObject;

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
        .filter(|backend| backend.plan.takes_along_under.as_deref() == Some(policy));
    leading
        .flat_map(|backend| backend.plan.selected())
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
