//! What is moving between members, as far as a preview can tell.

use std::collections::{BTreeMap, BTreeSet};

use super::Sightings;
use crate::{
    api::{federated::FederatedObject, type_config::FederatedType},
    plan::{
        Plan,
        removal::{brake::Brake, replacements},
        services::{Backend, backend_is_leaving},
    },
};

/// What bears on one object's copies in the members that it leaves or enters.
#[derive(Default)]
pub(super) struct Moves {
    /// The members that are awaited, and those that wait for them.
    pub awaited: Vec<String>,
    pub serving: BTreeSet<String>,
    pub with_leaving_backend: BTreeSet<String>,
    pub without_data: BTreeSet<String>,
    pub brakes: BTreeMap<String, Brake>,
}

impl Moves {
    pub fn of(
        kind: &FederatedType,
        object: &FederatedObject,
        plan: &Plan,
        backends: &[Backend],
        sightings: &Sightings,
    ) -> Self {
        let running = |member: &str| sightings.running(kind, object, member);
        let members_where = |holds: &dyn Fn(&str) -> bool| {
            plan.members
                .keys()
                .filter(|member| holds(member))
                .cloned()
                .collect()
        };
        Self {
            awaited: replacements::awaited(object, plan, running),
            serving: members_where(&|member| !plan.selects(member) && running(member).serves()),
            with_leaving_backend: members_where(&|member| {
                !plan.selects(member) && backend_is_leaving(plan, backends, member)
            }),
            without_data: members_where(&|member| {
                plan.mounts_claims
                    && replacements::starts_without_data(object, plan, member, running(member))
            }),
            brakes: BTreeMap::new(),
        }
    }
}
