//! The steps of a workflow: hearing of each as it happens, and running many side by side.

use anyhow::Result;
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};

use super::session::Session;

const AT_ONCE: usize = 8;

/// Hears of each step once it is done. An error stops the workflow.
pub type OnStep<'a, Step> = dyn FnMut(&Step) -> Result<()> + Send + 'a;

/// Runs a few at a time under a progress bar, and hands over the results in order.
pub fn in_parallel<'a, T: Send + 'a>(
    session: &Session,
    doing: &str,
    work: impl Iterator<Item = impl Future<Output = T> + Send + 'a>,
) -> BoxStream<'a, T> {
    let work: Vec<_> = work.map(FutureExt::boxed).collect();
    let progress = session.progress(doing, Some(work.len() as u64));
    let results = stream::iter(work).buffered(AT_ONCE);
    results.inspect(move |_| progress.advance(1)).boxed()
}
