//! Comparing the plans from before a change of the host with those after it.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    api::{ObjectKey, member::Member},
    client::inspect::compare::{Comparison, Finding, State, unlisted},
    plan::{
        preview::{Difference, Goal, Planned, Sightings, Snapshot},
        removal::{Evidence, Fate, Removal, replacements::WITHOUT_DATA},
    },
};

pub struct Old<'a>(HashMap<(String, ObjectKey), Planned<'a>>);

impl<'a> Old<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        Self(
            snapshot
                .plans(&Sightings::default())
                .into_iter()
                .map(|it| ((it.kind.name(), it.key()), it))
                .collect(),
        )
    }

    /// The old plan of an object, and the member as it was then.
    fn find(&self, new: &Planned, member: &Member) -> Option<(&Planned<'a>, &'a Member)> {
        let old = self.0.get(&(new.kind.name(), new.key()))?;
        Some((old, old.snapshot.member(&member.metadata.name)?))
    }

    pub fn differs_from(&self, new: &Planned) -> bool {
        new.snapshot
            .members
            .iter()
            .any(|member| match self.find(new, member) {
                None => new.plan.selects(&member.metadata.name),
                Some((old, was)) => {
                    let is_same_goal = match (old.goal(was), new.goal(member)) {
                        (Goal::Copy(old), Goal::Copy(new)) => old.object == new.object,
                        (old, new) => std::mem::discriminant(&old) == std::mem::discriminant(&new),
                    };
                    let is_resumed = old.pause(was).is_some() && new.pause(member).is_none();
                    !is_same_goal
                        || is_resumed
                        || old.doubt != new.doubt
                        || old.shares() != new.shares()
                }
            })
    }

    pub fn compare<'b>(&self, snapshot: &'b Snapshot, plans: &'b [Planned<'b>]) -> Comparison<'b> {
        let pairs = plans
            .iter()
            .flat_map(|planned| snapshot.members.iter().map(move |member| (planned, member)));
        let findings = pairs.filter_map(|(planned, member)| {
            let mut finding = self.finding(planned, member)?;
            let data = planned
                .plan
                .data_hold(&planned.object, &member.metadata.name);
            let holds = planned.pause(member).into_iter().chain(data);
            finding.notes.extend(holds.map(|hold| hold.to_string()));
            finding
                .notes
                .extend(planned.staging_remark(&member.metadata.name));
            Some(finding)
        });
        let mut comparison = Comparison {
            findings: findings.collect(),
            gaps: unlisted(snapshot),
        };
        comparison.sort();
        comparison
    }

    fn finding<'b>(&self, new: &'b Planned<'b>, member: &'b Member) -> Option<Finding<'b>> {
        let name = &member.metadata.name;
        let finding = |state| Finding::of(new, name, state);
        let difference = |before, after| Difference::between(&new.kind.target, before, after);
        if let Some(doubt) = &new.doubt {
            return Some(finding(State::Unknown).noting(doubt));
        }
        Some(
            match (
                self.find(new, member).map(|(old, was)| old.goal(was)),
                new.goal(member),
            ) {
                (_, Goal::Fail(cause)) => {
                    finding(State::Unknown).noting(format!("no copy can be planned: {cause}"))
                }
                (Some(Goal::Copy(old)), Goal::Copy(new)) => {
                    let difference = Difference::of_plans(&old, &new);
                    finding(if difference.is_empty() {
                        State::InSync
                    } else {
                        State::Drifted
                    })
                    .showing(&difference)
                }
                (Some(Goal::Keep(_)), Goal::Copy(wanted))
                    if new.object.status.entry(name).is_some() =>
                {
                    finding(State::Drifted)
                        .showing(&difference(&Value::Null, &wanted.object))
                        .noting("a copy was kept there, and only the member knows what it holds")
                }
                (_, Goal::Copy(wanted)) => {
                    let mut missing =
                        finding(State::Missing).showing(&difference(&Value::Null, &wanted.object));
                    missing.notes.extend(
                        new.starts_without_data(name)
                            .then(|| WITHOUT_DATA.to_owned()),
                    );
                    missing
                }
                (Some(Goal::Copy(old)), Goal::Remove(why, removal)) => removed(
                    finding(State::ToDelete).showing(&difference(&old.object, &Value::Null)),
                    why,
                    &removal,
                ),
                (Some(Goal::Keep(_) | Goal::Fail(_)), Goal::Remove(why, removal))
                    if new.concerns(name) =>
                {
                    removed(finding(State::ToDelete), why, &removal)
                }
                (Some(Goal::Copy(_)), Goal::Keep(why)) => finding(State::Kept).noting(why),
                _ => return None,
            },
        )
    }
}

/// Only the member can tell whether something there holds the copy back as well.
fn removed<'a>(deleted: Finding<'a>, why: String, removal: &Removal) -> Finding<'a> {
    match removal.fate(&Evidence::default()) {
        Fate::Delete if removal.depends_on_users() => deleted
            .noting(why)
            .noting("it stays while anything there uses it"),
        Fate::Delete => deleted.noting(why),
        Fate::Held(hold) if hold.says_why() => deleted.noting(hold.to_string()),
        Fate::Held(hold) if !hold.is_lasting() => deleted.noting(why).noting(hold.to_string()),
        Fate::Held(_) | Fate::Release(_) => Finding {
            state: State::Kept,
            ..deleted
        }
        .noting(why),
    }
}
