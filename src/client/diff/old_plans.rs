//! Comparing the plans from before a change of the host with those after it.

use std::{collections::HashMap, mem::discriminant};

use serde_json::Value;

use crate::{
    api::{ObjectKey, member::Member},
    client::compare::{Comparison, Finding, State},
    plan::{
        preview::{Difference, Goal, Planned, Snapshot, Usages},
        removal::{Evidence, Fate, Removal, replacements::WITHOUT_DATA},
    },
};

/// The plans from before, by type and object.
pub struct OldPlans<'a>(HashMap<(String, ObjectKey), Planned<'a>>);

impl<'a> OldPlans<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let plans = snapshot.plans(&Usages::default()).into_iter();
        Self(
            plans
                .map(|planned| ((planned.kind.name(), planned.key()), planned))
                .collect(),
        )
    }

    /// The old plan of an object, and the member as it was then.
    fn find(&self, new: &Planned, member: &Member) -> Option<(&Planned<'a>, &'a Member)> {
        let old = self.0.get(&(new.kind.name(), new.key()))?;
        Some((old, old.snapshot.member(&member.metadata.name)?))
    }

    pub fn differ_from(&self, new: &Planned) -> bool {
        new.snapshot
            .members
            .iter()
            .any(|member| self.differ_in(new, member))
    }

    fn differ_in(&self, new: &Planned, member: &Member) -> bool {
        let Some((old, old_member)) = self.find(new, member) else {
            return new.plan.selects(&member.metadata.name);
        };
        let is_same_goal = match (old.goal(old_member), new.goal(member)) {
            (Goal::Copy(old), Goal::Copy(new)) => old.object == new.object,
            (old, new) => discriminant(&old) == discriminant(&new),
        };
        let is_resumed = old.pause(old_member).is_some() && new.pause(member).is_none();
        !is_same_goal || is_resumed || old.doubt != new.doubt || old.shares() != new.shares()
    }

    pub fn compare<'b>(&self, snapshot: &'b Snapshot, plans: &'b [Planned<'b>]) -> Comparison<'b> {
        let mut comparison = Comparison::default();
        for planned in plans {
            for member in &snapshot.members {
                if let Some(finding) = self.finding(planned, member) {
                    let mut finding = finding.waiting_for(planned.hold(member));
                    finding
                        .notes
                        .extend(planned.staging_remark(&member.metadata.name));
                    comparison.findings.push(finding);
                }
            }
        }
        Comparison::of(snapshot, [comparison])
    }

    fn finding<'b>(&self, new: &'b Planned<'b>, member: &'b Member) -> Option<Finding<'b>> {
        let name = &member.metadata.name;
        let finding = |state| Finding::of(new, name, state);
        let difference =
            |before: &Value, after: &Value| Difference::between(&new.kind.target, before, after);
        if let Some(doubt) = &new.doubt {
            return Some(finding(State::Unknown).noting(doubt));
        }
        let old_goal = self
            .find(new, member)
            .map(|(old, old_member)| old.goal(old_member));
        Some(match (old_goal, new.goal(member)) {
            (_, Goal::Fail(cause)) => {
                finding(State::Unknown).noting(format!("no copy can be planned: {cause}"))
            }
            (Some(Goal::Copy(old)), Goal::Copy(new)) => {
                let difference = Difference::of_plans(&old, &new);
                let state = if difference.is_empty() {
                    State::InSync
                } else {
                    State::Drifted
                };
                finding(state).showing(&difference)
            }
            (Some(Goal::Keep(_)), Goal::Copy(wanted))
                if new.object.status.entry(name).is_some() =>
            {
                finding(State::Drifted)
                    .showing(&difference(&Value::Null, &wanted.object))
                    .noting("a copy was kept there, and only the member knows what it holds")
            }
            (_, Goal::Copy(wanted)) => {
                let missing =
                    finding(State::Missing).showing(&difference(&Value::Null, &wanted.object));
                if new.starts_without_data(name) {
                    missing.noting(WITHOUT_DATA)
                } else {
                    missing
                }
            }
            (Some(Goal::Copy(old)), Goal::Remove(why, removal)) => {
                let deleted =
                    finding(State::ToDelete).showing(&difference(&old.object, &Value::Null));
                removed(deleted, why, &removal)
            }
            (Some(Goal::Keep(_) | Goal::Fail(_)), Goal::Remove(why, removal))
                if new.concerns(name) =>
            {
                removed(finding(State::ToDelete), why, &removal)
            }
            (Some(Goal::Copy(_)), Goal::Keep(why)) => finding(State::Kept).noting(why),
            _ => return None,
        })
    }
}

/// Only the member can tell whether something there holds the copy back as well.
fn removed<'a>(deleted: Finding<'a>, why: String, removal: &Removal) -> Finding<'a> {
    let fate = removal.fate(&Evidence::default());
    match &fate {
        Fate::Delete if removal.depends_on_users() => deleted
            .noting(why)
            .noting("it stays while anything there uses it"),
        Fate::Delete => deleted.noting(why),
        Fate::Held(hold) if !hold.is_lasting() => deleted.with_fate(why, fate),
        Fate::Held(_) | Fate::Release(_) => Finding {
            state: State::Kept,
            ..deleted.noting(why)
        },
    }
}
