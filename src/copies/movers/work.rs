//! The work that running movers are given.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::Instant;

use super::{
    files::{OnRead, Question, Refusal, Round},
    pods::Movers,
    volumes::{Summaries, Volume, each},
};
use crate::{
    api::{ObjectKey, size::ByteSize},
    mover::Summary,
};

const MOST_PASSES_AHEAD: usize = 4;
/// Too little changes during such a pass to be worth another.
const SHORT_PASS: Duration = Duration::from_secs(2);

/// What the passes before the stop have done.
#[derive(Default)]
pub struct CopiedAhead {
    pub first_pass: Duration,
    pub received_bytes: u64,
}

impl Movers {
    /// What the source's volumes hold. It is refused if a file cannot be carried.
    pub async fn survey<'g>(&self, volumes: Vec<&'g Volume>) -> Result<Summaries<'g>> {
        each(volumes, |volume| self.ask(volume, Question::Survey)).await
    }

    /// What the destination's volumes hold. It changes nothing.
    pub async fn inspect<'g>(&self, volumes: Vec<&'g Volume>) -> Result<Summaries<'g>> {
        each(volumes, |volume| self.ask(volume, Question::Inspect)).await
    }

    /// Whether the volume of one of their claims has no files.
    pub async fn is_empty(&self, claim: &ObjectKey) -> Result<bool> {
        let files = &self.setup.files;
        Ok(files
            .ask(self.mount(claim)?, Question::Inspect)
            .await?
            .files
            == 0)
    }

    /// Proves that the destination's volumes can hold what was surveyed: the room, the owners, modes and attributes.
    /// A volume with no survey is tried with plain files. It writes, so the volumes must be the move's to overwrite.
    pub async fn probe(&self, volumes: Vec<&Volume>, surveys: &Summaries<'_>) -> Result<()> {
        each(volumes, |volume| self.probe_one(volume, surveys)).await?;
        Ok(())
    }

    async fn probe_one(&self, volume: &Volume, surveys: &Summaries<'_>) -> Result<Summary> {
        let unknown = Summary::default();
        let survey = surveys
            .iter()
            .find(|(surveyed, _)| surveyed.key == volume.key);
        let needed = survey.map_or(&unknown, |(_, summary)| summary);
        let there = self.ask(volume, Question::Probe(needed)).await?;
        let title = self.mount(&self.claim_of(volume))?.title();
        let room = there.free_bytes.saturating_add(there.bytes);
        ensure!(
            needed.bytes <= room,
            Refusal(format!(
                "{title} has room for {}, and needs {}; enlarge it",
                ByteSize(room),
                ByteSize(needed.bytes)
            ))
        );
        if let Some(free) = there.free_files {
            let room = free.saturating_add(there.files);
            ensure!(
                needed.files <= room,
                Refusal(format!(
                    "{title} has room for {room} files, and needs {}; enlarge it",
                    needed.files
                ))
            );
        }
        Ok(there)
    }

    /// Makes the destination's volume like this one. It is a true copy if nothing wrote meanwhile and it `is_verified`.
    pub async fn pass(
        &self,
        destination: &Movers,
        from: &ObjectKey,
        to: &ObjectKey,
        on_read: OnRead<'_>,
    ) -> Result<Summary> {
        let files = &self.setup.files;
        files
            .pass(self.mount(from)?, destination.mount(to)?, on_read)
            .await
    }

    /// Makes passes while the workload runs, until another would hardly shorten the last one. It is refused if the
    /// destination never holds what was sent, so that this is known before the stop.
    pub async fn copy_ahead(
        &self,
        destination: &Movers,
        from: &ObjectKey,
        to: &ObjectKey,
        on_read: OnRead<'_>,
    ) -> Result<CopiedAhead> {
        let mut copied = CopiedAhead::default();
        let mut before = Duration::MAX;
        let mut has_verified = false;
        for number in 0..MOST_PASSES_AHEAD {
            let began = Instant::now();
            let summary = self.pass(destination, from, to, on_read).await?;
            let took = began.elapsed();
            if number == 0 {
                copied.first_pass = took;
            }
            copied.received_bytes += summary.received_bytes;
            has_verified |= summary.is_verified;
            if has_verified && (took < SHORT_PASS || took > before / 2) {
                break;
            }
            before = took;
        }
        ensure!(
            has_verified,
            Refusal(format!(
                "{} does not hold what was sent; its file system may not keep all names, owners, modes or times",
                destination.mount(to)?.title()
            ))
        );
        Ok(copied)
    }

    /// Stages one round of a pass beside the standby's files. It may be committed, by its digest, if it `is_verified`.
    ///
    /// That takes room for twice what differs, so a volume that has no copy yet is first filled by a [`pass`](Self::pass).
    pub async fn stage(
        &self,
        destination: &Movers,
        from: &ObjectKey,
        to: &ObjectKey,
        round: Round<'_>,
        on_read: OnRead<'_>,
    ) -> Result<Summary> {
        let files = &self.setup.files;
        files
            .stage(self.mount(from)?, destination.mount(to)?, round, on_read)
            .await
    }

    /// Applies the staged pass if it has the `committed` digest, and drops any other. The volume holds the committed copy
    /// if the result `is_verified`.
    pub async fn settle(&self, claim: &ObjectKey, committed: Option<&str>) -> Result<Summary> {
        let question = Question::Settle(committed);
        self.setup.files.ask(self.mount(claim)?, question).await
    }

    /// Removes the staging folder from a volume that is settled.
    pub async fn release(&self, claim: &ObjectKey) -> Result<()> {
        let files = &self.setup.files;
        files.ask(self.mount(claim)?, Question::Release).await?;
        Ok(())
    }

    /// Deletes every file of the destination's volumes.
    pub async fn clear(&self, volumes: Vec<&Volume>) -> Result<()> {
        each(volumes, |volume| self.ask(volume, Question::Clear)).await?;
        Ok(())
    }

    pub(super) async fn ask(&self, volume: &Volume, question: Question<'_>) -> Result<Summary> {
        let claim = self.claim_of(volume);
        self.setup.files.ask(self.mount(&claim)?, question).await
    }
}
