//! A change of the members that one federated object lists, as a drain makes it, or a move of version 0.12 did.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::object_name::ObjectName;
use crate::{
    api::{federated::FederatedObject, selector::Placement},
    plan::preview::Planned,
};

/// One object's placement in each phase of a move. Version 0.12 stored it in the move's record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub object: ObjectName,
    pub before: Option<Placement>,
    /// Its members while the data is carried, if they are others than before.
    pub during: Option<Vec<String>>,
    pub after: Option<Vec<String>>,
}

/// Relative to the carrying of the data.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Before,
    During,
    After,
}

impl Edit {
    pub(super) fn of(planned: &Planned) -> Self {
        let before = planned
            .object
            .read_spec()
            .ok()
            .and_then(|spec| spec.placement);
        Self {
            object: ObjectName::of(planned),
            before,
            during: None,
            after: None,
        }
    }

    /// The merge patch that brings the object to a phase.
    pub fn patch(&self, phase: Phase, object: &FederatedObject) -> Result<Value> {
        let list = |members: &Option<Vec<String>>| {
            members
                .as_ref()
                .map(|members| json!(Placement::named(members)))
        };
        let placement = match phase {
            Phase::Before if self.during.is_none() => None,
            Phase::Before => Some(json!(
                self.before
                    .as_ref()
                    .map(|placement| json!({"clusters": placement.clusters}))
            )),
            Phase::During => list(&self.during),
            Phase::After => list(&self.after),
        };
        let mut patch = json!({});
        if let Some(placement) = placement {
            self.check_unedited(object)?;
            patch["spec"]["placement"] = placement;
        }
        Ok(patch)
    }

    /// The patch replaces the whole list, so it would delete the copies in a member that someone has added since.
    fn check_unedited(&self, object: &FederatedObject) -> Result<()> {
        let now = object
            .read_spec()?
            .placement
            .and_then(|placement| placement.clusters);
        let own = [&self.during, &self.after]
            .into_iter()
            .flatten()
            .map(Placement::named);
        let mut known = own.chain([self.before.clone().unwrap_or_default()]);
        ensure!(
            known.any(|placement| placement.clusters == now),
            "spec.placement.clusters of {} was edited after the move began; undo that edit, end the move, and then make it again",
            self.object
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placement_that_someone_has_edited_since_is_not_overwritten() {
        let members = |names: &[&str]| Some(names.iter().map(ToString::to_string).collect());
        let edit = Edit {
            object: ObjectName {
                kind: "statefulsets.apps".into(),
                namespace: "shop".into(),
                name: "db".into(),
            },
            before: Some(Placement::named(["a"])),
            during: members(&["a", "b"]),
            after: members(&["b"]),
        };
        for (now, is_own) in [
            (&["a"][..], true),
            (&["a", "b"], true),
            (&["b"], true),
            (&["b", "c"], false),
        ] {
            let object = json!({"metadata": {"name": "db"}, "spec": {"placement": Placement::named(now.iter().copied())}});
            let object = serde_json::from_str(&object.to_string()).unwrap();
            for phase in [Phase::Before, Phase::During, Phase::After] {
                assert_eq!(edit.patch(phase, &object).is_ok(), is_own, "{now:?}");
            }
        }
    }
}
