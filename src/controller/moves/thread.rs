//! The thread that moves run on. A stream keeps a core busy, and propagation must not wait for it.

use std::{future::pending, io, sync::LazyLock, thread};

use tokio::runtime::{Builder, Handle};

use crate::cluster::Task;

/// It lives as long as the process, since a connection that was opened on it may be shared.
static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name("moves".to_owned());
    thread.spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(handle)
});

pub fn spawn_apart(work: impl Future<Output = ()> + Send + 'static) -> Task {
    let _entered = match &*RUNTIME {
        Ok(runtime) => Some(runtime.enter()),
        Err(error) => {
            tracing::warn!("moves share a thread with propagation: {error}");
            None
        }
    };
    Task::spawn(work)
}
