//! Work in the background, such as a watch.

use tokio::task::JoinHandle;

/// A spawned task that ends with its handle, so that nothing outlives the loop that started it.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
