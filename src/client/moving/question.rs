//! The plan of a move, as its user sees it before saying yes.

use anyhow::Result;

use super::{
    context::Move,
    report::{ClaimPlan, MovePlan},
};
use crate::{
    api::size::ByteSize,
    client::steps::OnStep,
    copies::movers::{Group, Origin},
    plan::{
        data::{claims::class_of, relocation::Relocation},
        preview::Planned,
    },
};

impl Move<'_> {
    /// Shows the plan, and asks unless the move has begun or is only rehearsed.
    pub fn agree(
        &self,
        plans: &[Planned],
        groups: &[Group],
        bytes: Option<u64>,
        show: &mut OnStep<'_, MovePlan>,
    ) -> Result<()> {
        let Relocation { from, to, .. } = &self.record.relocation;
        if self.record.is_stored() {
            self.session
                .note(format_args!("Resuming the move from {from} to {to}"));
            return Ok(());
        }
        let plan = describe(&self.record.relocation, plans, groups)?;
        show(&plan)?;
        if self.session.options.dry_run {
            return Ok(());
        }
        self.session
            .confirm(&self.question(&plan, bytes), self.options.yes)
    }

    fn question(&self, plan: &MovePlan, bytes: Option<u64>) -> String {
        let MovePlan { from, to, .. } = plan;
        if self.record.without_data {
            format!(
                "Start it in {to} without its data? It gets empty volumes, or whatever its claims there hold."
            )
        } else if plan.workloads.is_empty() {
            format!("Move to {to}?")
        } else if plan
            .claims
            .iter()
            .any(|claim| claim.origin == Origin::LeftBehind)
        {
            format!(
                "Replace the files that were left behind in {to}, for good, and stop it in {from}?"
            )
        } else if let Some(bytes) = bytes {
            format!("Copy {}, and stop it in {from}?", ByteSize(bytes))
        } else {
            format!("Copy its volumes, and stop it in {from}?")
        }
    }
}

fn describe(relocation: &Relocation, plans: &[Planned], groups: &[Group]) -> Result<MovePlan> {
    let mut plan = MovePlan {
        from: relocation.from.clone(),
        to: relocation.to.clone(),
        workloads: Vec::new(),
        others: Vec::new(),
        claims: Vec::new(),
    };
    for workload in &relocation.workloads {
        plan.workloads.push(workload.find(plans)?.title());
    }
    for edit in &relocation.edits {
        if !relocation.workloads.contains(&edit.object)
            && let Some(members) = edit.after.as_ref().or(edit.during.as_ref())
        {
            plan.others
                .push((edit.object.find(plans)?.title(), members.clone()));
        }
    }
    for group in groups {
        plan.claims
            .extend(group.volumes.iter().map(|volume| ClaimPlan {
                name: volume.key.to_string(),
                class: class_of(&volume.source).map(str::to_owned),
                new_class: class_of(&volume.destination).map(str::to_owned),
                origin: volume.origin,
                must_stop_first: group.must_stop_first(),
            }));
    }
    Ok(plan)
}
