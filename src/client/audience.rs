//! Whoever started a workflow: a terminal, a page or a test.

use anyhow::{Result, bail};
use futures::future::{self, BoxFuture};

/// Hears how a workflow is going, and answers its questions. Results are returned, not told.
pub trait Audience: Send + Sync {
    /// What is going on, or what to do next.
    fn note(&self, text: &str);

    fn warn(&self, text: &str);

    /// Work that takes a while, in `total` steps if that is known. It ends when the result is dropped.
    fn progress(&self, doing: &str, total: Option<u64>) -> Box<dyn Progress>;

    /// Fails unless the user agrees.
    fn confirm(&self, question: &str) -> Result<()>;

    /// The index of the option that the user picks, if they pick one.
    fn choose(&self, question: &str, options: &[String]) -> Result<Option<usize>>;

    /// Whether anyone is there to answer. A script is not, and is spared the questions that it can do without.
    fn can_ask(&self) -> bool {
        true
    }

    /// Ends when the user next asks to stop. From the first call on, nothing else may heed that request, so a workflow
    /// that has made one runs all its long steps through [`interruptible`].
    fn interruption(&self) -> Result<BoxFuture<'static, ()>> {
        Ok(Box::pin(future::pending()))
    }
}

/// Does the work, or drops it and fails when the user asks to stop.
pub async fn interruptible<T>(audience: &dyn Audience, work: impl Future<Output = T>) -> Result<T> {
    let interruption = audience.interruption()?;
    tokio::select! {
        biased;
        () = interruption => bail!("interrupted"),
        done = work => Ok(done),
    }
}

/// How far one piece of work is.
pub trait Progress: Send + Sync {
    fn advance(&self, steps: u64);

    /// What it is busy with, or waiting for.
    fn describe(&self, text: &str);

    /// Whether anyone sees it. A log does not, and needs notes.
    fn is_shown(&self) -> bool {
        false
    }
}
