//! The rounds of a pass. Each stages what differs in the claims that must be of one moment.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use crate::{
    api::{ObjectKey, moves::StagedClaim},
    controller::moves::carry::{Meter, Sides},
    copies::movers::{Reads, Refusal, Round},
    mover::Summary,
};

const MOST_ROUNDS_AHEAD: usize = 3;
/// Too little changes during such a round to be worth another.
const SHORT_ROUND: Duration = Duration::from_secs(2);
const MOST_ROUNDS_OF_STILL_FILES: usize = 3;
const MOST_ROUNDS_FOR_REST: usize = 8;
/// Lets a burst of writes end.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

/// One claim's way to the standby.
#[derive(Clone)]
pub struct Leg {
    /// The workload's claim.
    pub claim: ObjectKey,
    /// Its counterpart in the standby.
    pub to: ObjectKey,
    /// The claim that was made from its snapshot, and is read in its place.
    pub snapshot: Option<ObjectKey>,
}

/// The rounds of one step.
pub struct Rounds<'a> {
    pub sides: &'a Sides,
    pub read: &'a Meter,
    pass: &'a str,
    sent: AtomicU64,
}

impl Leg {
    fn from(&self) -> &ObjectKey {
        self.snapshot.as_ref().unwrap_or(&self.claim)
    }
}

impl<'a> Rounds<'a> {
    pub fn new(sides: &'a Sides, read: &'a Meter, pass: &'a str) -> Self {
        Self {
            sides,
            read,
            pass,
            sent: AtomicU64::default(),
        }
    }

    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub async fn would_wipe(&self, leg: &Leg) -> Result<bool> {
        let Sides {
            source,
            destination,
        } = self.sides;
        Ok(!destination.is_empty(&leg.to).await? && source.is_empty(leg.from()).await?)
    }

    /// Writes in place, for a claim that holds no copy to keep. Staging it all would take twice the room.
    pub async fn fill(&self, leg: &Leg) -> Result<()> {
        let Sides {
            source,
            destination,
        } = self.sides;
        let on_read = |bytes| self.read.add(bytes);
        let copied = source.copy_ahead(destination, leg.from(), &leg.to, &on_read);
        self.sent.fetch_add(copied.await?.received_bytes, Relaxed);
        Ok(())
    }

    /// While the workload writes, until another round would hardly shorten the last one.
    pub async fn catch_up(&self, legs: &[Leg]) -> Result<()> {
        let mut before = Duration::MAX;
        for _ in 0..MOST_ROUNDS_AHEAD {
            let began = Instant::now();
            self.round(legs).await?;
            let took = began.elapsed();
            if took < SHORT_ROUND || took > before / 2 {
                break;
            }
            before = took;
        }
        Ok(())
    }

    /// For a snapshot, and for a workload that is stopped or held.
    pub async fn of_still_files(&self, legs: &[Leg]) -> Result<Vec<StagedClaim>> {
        for _ in 0..MOST_ROUNDS_OF_STILL_FILES {
            let summaries = self.round(legs).await?;
            if summaries.iter().all(|summary| summary.is_verified) {
                return Ok(staged(legs, summaries));
            }
        }
        bail!(Refusal(format!(
            "the files of {} in {} change while they are read, though nothing should write to them",
            names_of(legs),
            self.sides.source.member.name()
        )))
    }

    /// `None` if every round finds that something has changed.
    pub async fn until_rest(&self, legs: &[Leg]) -> Result<Option<Vec<StagedClaim>>> {
        for number in 0..MOST_ROUNDS_FOR_REST {
            // Rounds come in pairs, since only the second can find rest.
            if number > 0 && number % 2 == 0 {
                sleep(BETWEEN_LOOKS).await;
            }
            let summaries = self.round(legs).await?;
            if summaries.iter().all(Summary::is_at_rest) {
                return Ok(Some(staged(legs, summaries)));
            }
        }
        Ok(None)
    }

    /// It ends for all claims before the next begins for any, so that there is a moment between the two.
    async fn round(&self, legs: &[Leg]) -> Result<Vec<Summary>> {
        let mut all = Vec::new();
        for leg in legs {
            all.push(self.stage(leg));
        }
        try_join_all(all).await
    }

    async fn stage(&self, leg: &Leg) -> Result<Summary> {
        let Sides {
            source,
            destination,
        } = self.sides;
        let reads = match leg.snapshot {
            Some(_) => Reads::Snapshot {
                live: source.has(&leg.claim).then_some(&leg.claim),
            },
            None => Reads::Live,
        };
        let round = Round {
            pass: self.pass,
            reads,
        };
        let on_read = |bytes| self.read.add(bytes);
        let staging = source.stage(destination, leg.from(), &leg.to, round, &on_read);
        let summary = staging.await?;
        self.sent.fetch_add(summary.wire_bytes, Relaxed);
        Ok(summary)
    }
}

/// As in `the claims shop/data and shop/log`.
pub fn names_of(legs: &[Leg]) -> String {
    let names = Vec::from_iter(legs.iter().map(|leg| leg.claim.to_string()));
    let noun = if names.len() == 1 { "claim" } else { "claims" };
    format!("the {noun} {}", names.join(" and "))
}

fn staged(legs: &[Leg], summaries: Vec<Summary>) -> Vec<StagedClaim> {
    let claim = |(leg, summary): (&Leg, Summary)| StagedClaim {
        name: leg.to.name.clone(),
        digest: summary.digest,
        files: summary.files,
    };
    legs.iter().zip(summaries).map(claim).collect()
}
