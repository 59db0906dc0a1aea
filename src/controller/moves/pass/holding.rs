//! The last round under `Hold`.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::{select_all, try_join_all};
use k8s_openapi::api::core::v1::Pod;
use tokio::time::sleep;

use super::rounds::{Leg, Rounds, names_of};
use crate::{
    api::{ObjectKey, code::Reason, duration::GoDuration, kinds, moves::StagedClaim},
    controller::moves::work::Work,
    plan::data::{claims, mover_user::user_of_claims, pass::Objection},
};

/// Unless the Move has a timeout of its own.
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// The news that a command has ended takes a moment to arrive.
const GRACE: Duration = Duration::from_millis(250);

impl Work<'_> {
    /// `None` if a Pod in which the command does not run keeps changing the files.
    pub(super) async fn under_hold(
        &self,
        rounds: &Rounds<'_>,
        legs: &[Leg],
    ) -> Result<Option<Vec<StagedClaim>>> {
        rounds.catch_up(legs).await?;
        let request = self.standby_request();
        let source = self.source()?;
        let writers = self.writers(legs).await?;
        let mut places = Vec::new();
        for pod in &writers {
            let key = ObjectKey::new(
                self.namespace()?,
                pod.metadata.name.as_deref().unwrap_or(""),
            );
            places.extend(place_for(pod, &request.container).map(|container| (key, container)));
        }
        if places.is_empty() {
            return rounds.until_rest(legs).await;
        }
        let mut beginnings = Vec::new();
        for (pod, container) in &places {
            beginnings.push((self.reach.files).hold(source, pod, container, &request.command));
        }
        let mut holds = try_join_all(beginnings).await?;

        let read = async {
            let staged = if places.len() == writers.len() {
                Some(rounds.of_still_files(legs).await?)
            } else {
                rounds.until_rest(legs).await?
            };
            let (now, ()) = futures::join!(self.writers(legs), sleep(GRACE));
            let is_known = |pod: &Pod| {
                writers
                    .iter()
                    .any(|old| old.metadata.uid == pod.metadata.uid)
            };
            if !now?.iter().all(is_known) {
                let claims = names_of(legs);
                bail!(Objection::void(format!(
                    "a new Pod has mounted {claims} during the hold"
                )));
            }
            anyhow::Ok(staged)
        };
        let limit = match self.stored.spec.timeout_seconds {
            Some(_) => self.patience(),
            None => LONGEST_HOLD,
        };
        let mut ends = Vec::new();
        for hold in &mut holds {
            ends.push(hold.ended());
        }
        let staged = tokio::select! {
            biased;
            (error, ..) = select_all(ends) => return Err(error),
            staged = read => staged?,
            () = sleep(limit) => bail!(Objection::new(Reason::MoveFailed, format!(
                "writes to {} were held for {}, and the last round had not ended; raise timeoutSeconds",
                names_of(legs),
                GoDuration(limit)
            ))),
        };
        let mut releases = Vec::new();
        for hold in holds {
            releases.push(hold.release());
        }
        try_join_all(releases).await?;
        Ok(staged)
    }

    /// The Pods in the source that have one of the claims, or are about to.
    pub(super) async fn writers(&self, legs: &[Leg]) -> Result<Vec<Pod>> {
        let pods = self.source()?.api(&kinds::POD, self.namespace()?);
        let mut writers: Vec<Pod> = pods.list().await?;
        writers.retain(|pod| legs.iter().any(|leg| claims::uses(pod, &leg.claim.name)));
        Ok(writers)
    }
}

/// The container that the command runs in. It is not meant for a Job that visits the claims.
fn place_for<'p>(pod: &'p Pod, asked: &str) -> Option<&'p str> {
    let spec = pod.spec.as_ref()?;
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let is_running = pod.status.as_ref()?.phase.as_deref() == Some("Running");
    if !is_running || owners.any(|owner| owner.kind == kinds::JOB.kind) {
        return None;
    }
    let container = if asked.is_empty() {
        user_of_claims(spec)
    } else {
        let sidecars = spec.init_containers.iter().flatten();
        let mut all = spec.containers.iter().chain(sidecars);
        all.find(|container| container.name == asked)
    };
    container.map(|container| container.name.as_str())
}
