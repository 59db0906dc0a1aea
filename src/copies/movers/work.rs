//! The work that running movers are given.

use anyhow::{Result, ensure};

use super::{
    files::{OnRead, Question, Refusal},
    pods::Movers,
    volumes::{Group, Summaries, Volume, each},
};
use crate::{
    api::{ObjectKey, size::ByteSize},
    mover::Summary,
    plan::data::mover_user::User,
};

impl Movers {
    /// Fills in the user of each group whose Pods leave that to their image. It may start movers of the source.
    pub async fn find_users(&mut self, groups: &mut [Group]) -> Result<()> {
        if self.setup.spec.as_root || !self.setup.spec.run_as.is_empty() {
            return Ok(());
        }
        for group in groups.iter_mut() {
            if group.user.is_none() {
                group.user = group.live.as_ref().and_then(User::of_image_in);
            }
        }
        // Not every node says who runs a container, and none does for a stopped one. The files then tell.
        let mut unknown: Vec<_> = groups
            .iter_mut()
            .filter(|group| group.lacks_a_user() && !group.must_stop_first())
            .collect();
        self.start(&Vec::from_iter(unknown.iter().map(|group| &**group)))
            .await?;
        for group in &mut unknown {
            for volume in &group.volumes {
                let found = self.ask(&volume.key, Question::Owner).await?;
                group.user = group.user.take().or(found.owner.and_then(User::of_files));
            }
        }
        if unknown.iter().any(|group| group.user.is_some()) {
            self.remove().await?;
        }
        Ok(())
    }

    /// What the source's volumes hold. It is refused if a file cannot be carried.
    pub async fn survey<'g>(&self, volumes: Vec<&'g Volume>) -> Result<Summaries<'g>> {
        each(volumes, |volume| self.ask(&volume.key, Question::Survey)).await
    }

    /// What the destination's volumes hold. It changes nothing.
    pub async fn inspect<'g>(&self, volumes: Vec<&'g Volume>) -> Result<Summaries<'g>> {
        each(volumes, |volume| self.ask(&volume.key, Question::Inspect)).await
    }

    /// Proves that the destination's volumes can hold what was surveyed: the room, the owners, modes and attributes.
    /// A volume with no survey is tried with plain files. It writes, so the volumes must be the move's to overwrite.
    pub async fn probe(&self, volumes: Vec<&Volume>, surveys: &Summaries<'_>) -> Result<()> {
        each(volumes, |volume| self.probe_one(&volume.key, surveys)).await?;
        Ok(())
    }

    async fn probe_one(&self, claim: &ObjectKey, surveys: &Summaries<'_>) -> Result<Summary> {
        let unknown = Summary::default();
        let survey = surveys.iter().find(|(volume, _)| volume.key == *claim);
        let needed = survey.map_or(&unknown, |(_, summary)| summary);
        let there = self.ask(claim, Question::Probe(needed)).await?;
        let title = self.mount(claim)?.title();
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
        claim: &ObjectKey,
        on_read: OnRead<'_>,
    ) -> Result<Summary> {
        let files = &self.setup.files;
        files
            .pass(self.mount(claim)?, destination.mount(claim)?, on_read)
            .await
    }

    /// Deletes every file of the destination's volumes.
    pub async fn clear(&self, volumes: Vec<&Volume>) -> Result<()> {
        each(volumes, |volume| self.ask(&volume.key, Question::Clear)).await?;
        Ok(())
    }

    async fn ask(&self, claim: &ObjectKey, question: Question<'_>) -> Result<Summary> {
        self.setup.files.ask(self.mount(claim)?, question).await
    }
}
