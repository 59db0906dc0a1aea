//! The runtime that a command runs on.

use anyhow::Result;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // The work is waiting on servers; a second thread would only add wake-ups.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
