//! Giving up the claims that a failover left behind. Such a Move stops and starts nothing, and ends with its consent.

use anyhow::Result;

use super::work::Work;
use crate::{
    copies::{marks, survey::OldClaims},
    engine::moves::request::{Outcome, Step},
};

impl Work<'_> {
    pub async fn give_up_claims(&self, step: Step) -> Result<Outcome> {
        let destination = self.destination()?;
        let snapshot = self.snapshot_of_the_request().await?;
        let old = OldClaims::of(&snapshot, self.stored, destination).await?;
        Ok(match step {
            Step::Resolve => Outcome::Resolved {
                from: old.plan.from,
                workloads: old.workloads,
                others: Vec::new(),
            },
            Step::Confirm => {
                self.consent()?.check(&old.plan.consent)?;
                for claim in &old.claims {
                    marks::give_up(destination, claim).await?;
                }
                let workloads = Vec::new();
                Outcome::NothingToDo { workloads }
            }
            _ => Outcome::Surveyed {
                plan: Box::new(old.plan),
                users: Default::default(),
            },
        })
    }
}
