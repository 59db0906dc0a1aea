//! A cache that a watch keeps current.

use std::ops::Deref;

use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::{api::Api, task::Task};
use crate::api::{
    cache::{Cache, Cached, Update},
    change::Change,
};

/// One collection, followed until this is dropped. It changes only in [`Self::changed`], so it holds still in between.
pub struct Watched<T> {
    cache: Cache<T>,
    changes: mpsc::UnboundedReceiver<Change<T>>,
    _watch: Task,
}

impl<T: Cached + DeserializeOwned + Send + 'static> Watched<T> {
    pub fn start(api: Api) -> Self {
        let (sender, changes) = mpsc::unbounded_channel();
        Self {
            cache: Cache::default(),
            changes,
            _watch: Task::spawn(api.watch(move |change| drop(sender.send(change)))),
        }
    }

    /// Waits for the next change that is news, and takes it in. Nothing is missed if the future is dropped.
    pub async fn changed(&mut self) -> Update<T> {
        while let Some(change) = self.changes.recv().await {
            let update = self.cache.apply(change);
            if update.is_news() {
                return update;
            }
        }
        std::future::pending().await
    }

    /// Takes in all that has arrived, without waiting.
    pub fn catch_up(&mut self) {
        while let Ok(change) = self.changes.try_recv() {
            self.cache.apply(change);
        }
    }
}

impl<T> Deref for Watched<T> {
    type Target = Cache<T>;

    fn deref(&self) -> &Cache<T> {
        &self.cache
    }
}
