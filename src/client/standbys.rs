//! How the standbys are doing, for the commands that show it.

use super::Session;
use crate::{
    api::{clock, kinds, standby::StandbyPolicy},
    cluster::{Cluster, Error},
    copies::listed::Listed,
    plan::{preview::Planned, standby::StandbyState},
};

/// The policies of one namespace or of all, as far as the user may list them. Those in the control plane's namespace
/// count in another by the copies that they keep there.
pub async fn read(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Vec<StandbyState>, Error> {
    let mut all = listed_in(session, host, namespace).await?;
    let system = session.system_namespace();
    if let Some(only) = namespace.filter(|only| *only != system) {
        for state in listed_in(session, host, Some(system)).await? {
            all.extend(state.narrowed(|copy| copy.namespace == only));
        }
    }
    Ok(all)
}

/// Only the copies of these objects.
pub fn of_plans(all: Vec<StandbyState>, plans: &[Planned]) -> Vec<StandbyState> {
    let narrowed = |state: StandbyState| {
        state.narrowed(|copy| {
            let is_its = |planned: &Planned| {
                planned.plan.mounts_claims
                    && copy.is_of(&planned.kind.federated.kind, &planned.key())
            };
            plans.iter().any(is_its)
        })
    };
    all.into_iter().filter_map(narrowed).collect()
}

async fn listed_in(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Vec<StandbyState>, Error> {
    let kind = [kinds::STANDBY_POLICY];
    let listed = match Listed::<StandbyPolicy>::read(host, &kind, namespace).await {
        Err(error) if error.is_forbidden() => return Ok(Vec::new()),
        listed => listed?,
    };
    for policy in listed.unreadable {
        let key = policy.metadata.key();
        session.warn_once(format!(
            "StandbyPolicy {key} cannot be read: {}",
            policy.cause
        ));
    }
    let now = clock::now();
    let policies = listed.objects.iter();
    Ok(policies
        .map(|policy| StandbyState::of(policy, now))
        .collect())
}
