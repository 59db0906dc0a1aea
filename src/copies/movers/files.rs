//! What a running mover can do with the files of a volume.

use anyhow::Result;
use futures::future::BoxFuture;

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

    /// Who runs in a container of the workload, if that can be asked there.
    fn user_of<'a>(
        &'a self,
        _member: &'a Cluster,
        _pod: &'a ObjectKey,
        _container: &'a str,
    ) -> BoxFuture<'a, Option<User>> {
        Box::pin(async { None })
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
