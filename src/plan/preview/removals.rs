//! What the host can tell of the copies that are to go, gathered as the controller gathers it.

use super::{Planned, Snapshot};
use crate::{
    api::member::Member,
    plan::{
        Verdict,
        removal::{
            FederatedNamespace, Removal,
            brake::{Brake, UnwantedCopy},
            departure::{Departure, hides_workloads},
        },
    },
};

/// Takes all deletions that the controller has yet to judge as coming from one change.
pub(super) fn apply_brakes(snapshot: &Snapshot, plans: &mut [Planned]) {
    let is_new_and_collateral = |unwanted: &UnwantedCopy| {
        let entry = unwanted.object.status.entry(&unwanted.member.metadata.name);
        let is_new = entry.is_some_and(|entry| entry.delayed_since.is_none());
        is_new && unwanted.is_collateral() && unwanted.brake(None) != Brake::Off
    };
    let count = plans
        .iter()
        .flat_map(|planned| unwanted(snapshot, planned))
        .filter(is_new_and_collateral)
        .count();
    for planned in plans {
        let brakes = unwanted(snapshot, planned).map(|unwanted| {
            let brake = match unwanted.brake(None) {
                Brake::Uncounted => unwanted.after_count(count),
                brake => brake,
            };
            (unwanted.member.metadata.name.clone(), brake)
        });
        planned.moves.brakes = brakes.filter(|(_, brake)| *brake != Brake::Off).collect();
    }
}

fn unwanted<'a>(
    snapshot: &'a Snapshot,
    planned: &'a Planned,
) -> impl Iterator<Item = UnwantedCopy<'a>> {
    let (object, plan) = (&*planned.object, &*planned.plan);
    let members = snapshot
        .members
        .iter()
        .filter(move |member| UnwantedCopy::applies(object, plan, member));
    members.map(move |member| UnwantedCopy {
        guard: &snapshot.config.deletion_guard,
        is_namespace: planned.kind.is_namespaces(),
        object,
        plan,
        member,
        was_written: false,
        now: snapshot.taken,
    })
}

impl Planned<'_> {
    pub(super) fn removal(&self, member: &Member) -> Box<Removal> {
        let (name, snapshot) = (&member.metadata.name, self.snapshot);
        let propagated = snapshot
            .collections
            .iter()
            .filter(|it| snapshot.propagates(&it.kind));
        let (known, unknown): (Vec<_>, Vec<_>) = propagated.partition(|it| it.unlisted.is_none());
        let hidden = unknown
            .iter()
            .find(|it| {
                it.unlisted
                    .as_ref()
                    .is_some_and(|refusal| hides_workloads(&it.kind.target, refusal))
            })
            .map(|it| it.kind.name());
        let namespace = snapshot.namespace_of(&self.object).map(|it| &it.metadata);
        let departure = Departure {
            target: &self.kind.target,
            object: &self.object,
            plan: &self.plan,
            member: name,
            namespace: FederatedNamespace::of(&self.kind.target, snapshot.world().scope, namespace),
            guard: &snapshot.config.deletion_guard,
            brake: self.moves.brakes.get(name).copied().unwrap_or(Brake::Off),
            awaited: &self.moves.awaited,
            known_types: &known.iter().map(|it| it.kind.name()).collect::<Vec<_>>(),
            hidden_workloads: hidden.as_deref(),
        };
        Box::new(Removal {
            backend_is_leaving: self.moves.with_leaving_backend.contains(name),
            ..departure.removal(self.moves.serving.contains(name))
        })
    }

    /// Whether a deselected member may still hold a copy.
    pub(super) fn is_leaving_a_member(&self) -> bool {
        let mut entries = self.object.status.clusters.iter();
        entries.any(|entry| {
            matches!(
                self.plan.members.get(&entry.name),
                Some(Verdict::Excluded(_))
            )
        })
    }

    pub fn starts_without_data(&self, member: &str) -> bool {
        self.moves.without_data.contains(member)
    }
}
