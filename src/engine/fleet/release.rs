//! What a visit must know of the application, if that has hooks.

use crate::{
    api::{
        hook::{Hook, Run, run_of},
        installation::Link,
        moves::DataChoice,
        names,
    },
    plan::{
        HeldData, KeepMark, Plan,
        holds::{Holds, Known, PlannedCopy},
        hooks::{Part, Weight},
        host::Stored,
        rollout::Due,
        scheduling::is_workload,
        waves::{self, AppKey},
    },
};

/// `None` for an object that no installation is about.
pub fn part(copy: PlannedCopy, known: Known, holds: &Holds) -> Option<Result<Part, String>> {
    let Stored {
        key, kind, object, ..
    } = copy.stored;
    let metadata = &object.metadata;
    let is_hook = metadata.annotation(names::HOOK).is_some();
    let app = AppKey::of(metadata);
    let link = match Link::of(metadata) {
        Ok(Some(link)) if is_hook || app.is_some() => link,
        Ok(None) if is_hook => {
            let cause = format!("it lacks the annotation {}", names::RELEASE);
            return Some(Err(format!("{cause}; apply the application again")));
        }
        Ok(_) => return None,
        Err(cause) => return Some(Err(cause)),
    };
    let parts = || {
        let all = app.iter().flat_map(|app| holds.waves().objects(app));
        all.filter_map(|(_, other)| known.host.find(other))
    };

    // Any tenant can copy the annotation, and must not write into another namespace by that.
    let is_abroad = !key.namespace.is_empty() && *key.namespace != *link.namespace;
    let vouches = |other: Stored| {
        *other.key.namespace == *link.namespace
            && Link::of(&other.object.metadata).is_ok_and(|theirs| {
                theirs.is_some_and(|theirs| {
                    theirs.name == link.name && theirs.others.contains(&*key.namespace)
                })
            })
    };
    if is_abroad && !parts().any(vouches) {
        return Some(Err(format!(
            "no object of its application in the namespace {} is known yet",
            link.namespace
        )));
    }

    let member = copy.member_name();
    let ordinary = || parts().filter(|other| is_ordinary(*other));
    let is_here = |other: Stored| {
        let plan = known.planner.plan(other.id);
        plan.is_none_or(|plan| plan.selects(member))
    };
    // An apply stores its first hooks before the rest.
    let is_all_stored =
        || ordinary().next().is_some() || (link.workloads.is_empty() && link.siblings.is_empty());
    let has_only_hooks = is_hook && !ordinary().any(is_here) && is_all_stored();
    let moving = copy.planned.plan.move_in(member).map(|part| &part.of);
    let untold_unless = |tells: &dyn Fn(&Plan) -> bool| match run_of(metadata) {
        0 => untold_run(copy, &link, parts(), known, tells),
        _ => None,
    };
    let runs_on_data = copy.planned.plan.mounts_claims && is_workload(kind, object);
    let run_on_data = runs_on_data
        .then(|| untold_unless(&|hook| !hook.lacks(member) && hook.selects(member)))
        .flatten();
    Some(Ok(Part {
        name: format!("{}/{}/{}", key.kind, key.namespace, key.name),
        member: member.to_owned(),
        weight: if is_abroad || may_stay(copy.stored) {
            Weight::None
        } else if is_hook || is_workload(kind, object) {
            Weight::Main
        } else {
            Weight::Minor
        },
        is_arriving: moving
            .is_some_and(|moving| moving.to == member && moving.data != DataChoice::LeaveBehind),
        has_only_hooks,
        untold_run: untold_unless(&|hook| !hook.lacks(member)),
        run_on_data,
        link,
    }))
}

/// An installation that learns no run takes the first that it hears of for its install. That must not be a later one,
/// which adds a hook to a member that has long been running. `tells` says whether a hook with that plan gets there.
fn untold_run<'a>(
    copy: PlannedCopy,
    link: &Link,
    parts: impl Iterator<Item = Stored<'a>>,
    known: Known,
    tells: &dyn Fn(&Plan) -> bool,
) -> Option<Run> {
    if known.host.kinds().are_loading() {
        return None;
    }
    let member = copy.member_name();
    let is_held_back = matches!(copy.planned.plan.due(member), Some(Due::Revision(..)));
    let mut latest = None;
    for other in parts.filter(|other| run_of(&other.object.metadata) > 0) {
        let metadata = &other.object.metadata;
        let plan = known.planner.plan(other.id)?;
        let run = match plan.due(member) {
            Some(Due::Revision(_, old)) => old.run,
            Some(_) if is_held_back => 0,
            _ => run_of(metadata),
        };
        let is_dormant =
            matches!(Hook::of(metadata), Ok(Some(hook)) if hook.is_only_for_deletion());
        if run > 0 && !is_dormant && tells(plan) {
            return None;
        }
        latest = latest.max(Some(run));
    }
    // A revision from before the first hook has no run, and counts as the earliest.
    Some(latest.unwrap_or(link.since).max(1))
}

fn is_ordinary(stored: Stored) -> bool {
    waves::waits(&stored.kind.target) && stored.object.metadata.annotation(names::HOOK).is_none()
}

/// Whether `delete` leaves it behind.
fn may_stay(stored: Stored) -> bool {
    let template = stored
        .object
        .read_spec()
        .ok()
        .and_then(|spec| spec.template);
    let template = serde_json::Value::from(template.unwrap_or_default());
    let target = &stored.kind.target;
    HeldData::of_copy(target, &template).is_any()
        || matches!(Hook::of(&stored.object.metadata), Ok(Some(hook)) if hook.may_be_a_key(target))
        || KeepMark::on_unchecked(&template["metadata"]).is_some()
}
