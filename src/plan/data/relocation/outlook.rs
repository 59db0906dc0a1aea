//! The host as a move will make it, and the checks of that.

use anyhow::{Context, Result};
use serde_json::json;

use super::Relocation;
use crate::{
    api::{
        Meta, kinds,
        moves::{DataChoice, Memory, Move, MoveSpec, MoveStatus, Phase},
    },
    plan::{
        data::refusals,
        preview::{Planned, Snapshot, Usages},
    },
};

impl Relocation {
    /// The host as it is while the move prepares, but with the placements that it ends with.
    pub fn applied_to(&self, snapshot: &Snapshot, spec: &MoveSpec) -> Result<Snapshot> {
        let plans = snapshot.plans(&Usages::default());
        let mut after = snapshot.clone();
        for planned in self.objects().filter_map(|name| name.find(&plans).ok()) {
            let mut collections = after.collections.iter_mut();
            if let Some(patch) = self.conclusion(planned, &spec.storage_classes)?
                && let Some(all) = collections.find(|all| all.kind == *planned.kind)
                && let Some(object) = all.objects.get_mut(&planned.key())
            {
                let mut json = json!(object);
                json_patch::merge(&mut json, &patch);
                *object = serde_json::from_str(&json.to_string())?;
            }
        }
        let metadata = Meta::named(&snapshot.system_namespace, "this move");
        let mut preparing = Move::new(&kinds::MOVE, metadata, spec.clone());
        preparing.status = Some(MoveStatus {
            phase: Phase::Preparing,
            from: self.from.clone(),
            workloads: self.workloads.clone(),
            others: self.others.clone(),
            memory: Memory {
                relocation: Some(json!(self)),
                ..Memory::default()
            },
            ..MoveStatus::default()
        });
        after
            .moves
            .retain(|other| !self.objects().any(|name| other.takes(name)));
        after.moves.push(preparing);
        Ok(after)
    }

    /// Refuses a move that would change more than where its objects are. `plans` are those of [`Self::applied_to`].
    pub fn check(&self, plans: &[Planned]) -> Result<()> {
        let Self { from, to, .. } = self;
        let moved = self.objects().filter_map(|name| name.find(plans).ok());
        refusals::check_variant(moved, to)?;
        if self.data == DataChoice::UseStandby {
            return self.check_failover(plans);
        }
        let carries_data = self.data == DataChoice::Carry && !self.workloads.is_empty();
        for name in self.objects() {
            let planned = name.find(plans)?;
            let mut checked = refusals::check_destination(planned, plans, from, to);
            if carries_data && planned.plan.frozen_in(to).is_some() {
                checked = checked
                    .and_then(|()| self.check_hidden_rules(planned))
                    .and_then(|()| refusals::check_overrides(planned, plans, from, to));
            }
            checked.with_context(|| planned.title())?;
        }
        Ok(())
    }
}
