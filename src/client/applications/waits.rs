//! Telling an `apply` that its placement has not taken effect.

use crate::{
    api::application::Record,
    client::{Session, host},
    cluster::Cluster,
    plan::preview::{Planned, Usages},
};

/// Warns of each workload that its data keeps elsewhere, and of what stays with it. A user who may not read the members
/// learns the same from `--wait` and `status`.
pub async fn warn_of_waits(session: &Session, host: &Cluster, record: &Record) {
    let is_in_one = record.namespaces().count() == 1;
    let only = is_in_one.then_some(record.app.namespace.as_str());
    let snapshot = match host::load(session, host, only).await {
        Ok(snapshot) => snapshot,
        Err(error) => return tracing::debug!("cannot tell whether a placement waits: {error:#}"),
    };
    let mut plans = snapshot.plans(&Usages::default());
    plans.retain(|planned| record.app.owns(&planned.object.metadata));
    let (with_claims, others): (Vec<_>, Vec<_>) = plans
        .iter()
        .filter_map(|planned| Some((planned, wait_of(planned)?)))
        .partition(|(planned, _)| planned.plan.mounts_claims);
    let told = with_claims.len().max(1);
    let mut all = with_claims.into_iter().chain(others);
    for (planned, wait) in all.by_ref().take(told) {
        session.warn(format!("{}: {wait}", planned.title()));
    }
    match all.count() {
        0 => {}
        more => session.warn(format!(
            "the placement of {more} more object(s) waits for a move; their content is applied where the data is"
        )),
    }
}

fn wait_of(planned: &Planned) -> Option<String> {
    let plan = &planned.plan;
    let mut lasting = plan
        .placed()
        .filter(|member| !plan.is_checking_data_in(member));
    let of_placement = lasting.find_map(|member| {
        let hold = plan.data_hold(member)?;
        Some(format!("in {member}, {hold}"))
    });
    of_placement.or_else(|| Some(plan.held_edit()?.to_string()))
}
