//! What a running mover can do with the files of a volume.

use anyhow::Result;
use futures::future::BoxFuture;

use super::hold::{self, Held};
use crate::{
    api::ObjectKey,
    cluster::Cluster,
    mover::{Rules, Summary},
    plan::data::mover_user::User,
};

/// The way to the files. In a real fleet that is [`Streams`](super::Streams).
pub trait Files: Send + Sync {
    fn ask<'a>(
        &'a self,
        mount: Mount<'a>,
        question: Question<'a>,
    ) -> BoxFuture<'a, Result<Summary>>;

    /// Makes the destination's volume like the source's. One that is cut off leaves a mixture.
    fn pass<'a>(
        &'a self,
        source: Mount<'a>,
        destination: Mount<'a>,
        on_read: OnRead<'a>,
    ) -> BoxFuture<'a, Result<Summary>>;

    /// Puts what differs from the source beside the destination's files, which stay as they are until
    /// [`Question::Settle`]. The rounds of one pass add up, and one that is cut off may be repeated.
    fn stage<'a>(
        &'a self,
        source: Mount<'a>,
        destination: Mount<'a>,
        round: Round<'a>,
        on_read: OnRead<'a>,
    ) -> BoxFuture<'a, Result<Summary>>;

    /// Who runs in a container of the workload, if that can be asked there.
    fn user_of<'a>(
        &'a self,
        _member: &'a Cluster,
        _pod: &'a ObjectKey,
        _container: &'a str,
    ) -> BoxFuture<'a, Option<User>> {
        Box::pin(async { None })
    }

    /// Runs a command in a container of the workload, and returns once that holds its writes.
    fn hold<'a>(
        &'a self,
        member: &'a Cluster,
        pod: &'a ObjectKey,
        container: &'a str,
        command: &'a [String],
    ) -> BoxFuture<'a, Result<Box<dyn Held>>> {
        Box::pin(hold::begin(member, pod, container, command))
    }
}

/// A claim, in the Pod of the mover that has it.
#[derive(Clone, Copy)]
pub struct Mount<'a> {
    pub member: &'a Cluster,
    pub pod: &'a ObjectKey,
    pub claim: &'a ObjectKey,
    pub rules: &'a Rules,
}

/// What one mover does alone.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// Whose the files are, if that is not the mover's user.
    Owner,
    /// What a source holds. It is refused unless the mover can carry it all.
    Survey,
    /// What a destination holds, and how much room it has.
    Inspect,
    /// Refused unless a destination can hold files like those of this survey. It leaves nothing behind.
    Probe(&'a Summary),
    /// Deletes every file.
    Clear,
    /// Makes a standby's volume the copy with this digest, which is the committed one, and says whether it `is_verified`.
    /// Whatever else is staged is dropped. It may be repeated after any cut.
    Settle(Option<&'a str>),
    /// Removes the staging folder from a volume that is settled, so that no workload sees it.
    Release,
}

/// One look at the source, of the several that a pass for a standby may take.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// The ID of the pass. A round is refused until the rounds of any other are settled.
    pub pass: &'a str,
    pub reads: Reads<'a>,
}

/// What the source's volume is.
#[derive(Clone, Copy)]
pub enum Reads<'a> {
    /// The workload's own.
    Live,
    /// Made from a snapshot, whose time stamps may lag behind its contents. So every file is read, unless the same mover
    /// also has the `live` claim, which then tells what is unchanged.
    Snapshot { live: Option<&'a ObjectKey> },
}

/// Is told how many more bytes a mover has read.
pub type OnRead<'a> = &'a (dyn Fn(u64) + Sync);

/// A mover said what is wrong, so the connection is not at fault, and to try again is of no use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Mount<'_> {
    pub fn title(&self) -> String {
        format!("the claim {} in {}", self.claim, self.member.name())
    }
}
