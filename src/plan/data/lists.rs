//! What `drain --to` does to the placements that list the drained member by name.

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    edit::{Edit, Phase},
    lookup::must_stay,
    refusals::check_destination,
};
use crate::plan::preview::{Planned, Snapshot, Usages};

/// Puts `to` in the place of `from`. What would take data with it as it left gets both.
pub fn edits(plans: &[Planned], from: &str, to: &str) -> Vec<Edit> {
    let edit = |planned: &Planned| {
        let edit = Edit::of(planned);
        let listed = edit.before.as_ref()?.clusters.iter().flatten();
        let mut members: Vec<_> = listed.map(|member| member.name.clone()).collect();
        if planned.plan.has_preference || members.iter().all(|member| member != from) {
            return None;
        }
        members.retain(|member| {
            let stays = member != from || must_stay(planned);
            stays && member != to && !planned.plan.waits_for_data(member)
        });
        members.push(to.to_owned());
        Some(Edit {
            during: Some(members),
            ..edit
        })
    };
    plans.iter().filter_map(edit).collect()
}

/// The host as it will be. It fails if something could then not run in `to`.
pub fn applied(edits: &[Edit], snapshot: &Snapshot, from: &str, to: &str) -> Result<Snapshot> {
    let mut after = snapshot.clone();
    for edit in edits {
        let mut collections = after.collections.iter_mut();
        let collection = collections.find(|collection| collection.kind.name() == edit.object.kind);
        let objects = collection.map(|collection| &mut collection.objects);
        if let Some(object) = objects.and_then(|objects| objects.get_mut(&edit.object.key())) {
            let mut json = json!(object);
            json_patch::merge(&mut json, &edit.patch(Phase::During, object)?);
            *object = serde_json::from_str(&json.to_string())?;
        }
    }
    let plans = after.plans(&Usages::default());
    for edit in edits {
        let planned = edit.object.find(&plans)?;
        check_destination(planned, &plans, from, to).with_context(|| planned.title())?;
    }
    drop(plans);
    Ok(after)
}
