//! Following a collection: a list, then a watch, for ever.
//!
//! kube's watcher is not used because its lists have no deadline, one unreadable object fails its whole
//! list, and it resumes from its old version after a failure, which misses what a restored server lost.

use std::time::Duration;

use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Api, Cause, Error, transport::ReplyBody};
use crate::api::{Partial, Resource, change::Change};

/// The server ends each watch after this long, so silence for longer means a dead connection.
const WATCH_SECONDS: u64 = 30;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A watch that breaks sooner than this was never really open.
const ESTABLISHED: Duration = Duration::from_secs(1);

trait Read<T>: Fn(&RawValue) -> Result<T, Error> {}

impl<T, F: Fn(&RawValue) -> Result<T, Error>> Read<T> for F {}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned<'a> {
    #[serde(borrow)]
    metadata: Version<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version<'a> {
    resource_version: &'a str,
}

impl Api {
    /// Reports every change until the future is dropped, retrying each failure with backoff.
    pub async fn watch<T: DeserializeOwned>(self, report: impl FnMut(Change<T>)) {
        self.watch_reduced(|object: T| object, report).await;
    }

    /// The same, cutting each object down as it is read, so that a long list is never held whole.
    pub async fn watch_reduced<T: DeserializeOwned, Kept>(
        self,
        reduce: impl Fn(T) -> Kept,
        mut report: impl FnMut(Change<Kept>),
    ) {
        let read = |json: &RawValue| self.cluster.parse(json.get().as_bytes()).map(&reduce);
        let mut pause = FIRST_PAUSE;
        loop {
            let started = tokio::time::Instant::now();
            let (error, listed) = match self.relist(&read, &mut report).await {
                Ok(version) => (self.follow(version, &read, &mut report).await, true),
                Err(error) => (error, false),
            };
            // Expired history and an unreadable object are mended by the next list; neither is an outage.
            if error.code() != Some(410) && !(listed && matches!(error.cause, Cause::Malformed(_)))
            {
                report(Change::Failed(error));
            }
            pause = if started.elapsed() > LONGEST_PAUSE {
                FIRST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Reports the changes since a list, until something goes wrong.
    pub async fn watch_from<T: DeserializeOwned>(
        &self,
        version: String,
        mut report: impl FnMut(Change<T>),
    ) -> Error {
        let read = |json: &RawValue| self.parse(json);
        self.follow(version, &read, &mut report).await
    }

    async fn relist<T>(
        &self,
        read: &impl Read<T>,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<String, Error> {
        let mut objects = Vec::new();
        let mut unreadable = Vec::new();
        let each = |page: Vec<Box<RawValue>>| {
            for item in page {
                match read(&item) {
                    Ok(object) => objects.push(object),
                    Err(error) => {
                        let metadata = serde_json::from_str::<Partial>(item.get())
                            .unwrap_or_default()
                            .metadata;
                        tracing::warn!(
                            "{} in {} cannot be read: {error}",
                            metadata.key(),
                            self.path
                        );
                        unreadable.push(metadata);
                    }
                }
            }
        };
        let version = self.list_pages(each).await?;
        report(Change::Listed {
            objects,
            unreadable,
        });
        Ok(version)
    }

    /// Watches from `version` until something goes wrong.
    async fn follow<T>(
        &self,
        mut version: String,
        read: &impl Read<T>,
        report: &mut impl FnMut(Change<T>),
    ) -> Error {
        let mut was_open = false;
        loop {
            let started = tokio::time::Instant::now();
            let body = match self.open_watch(&version).await {
                Ok(body) => body,
                // A server that has restarted refuses all until it has read its roles. If it means it, the next list says so.
                Err(error) if was_open && error.is_forbidden() => {
                    let why = "it refused to resume a watch, as a server does while it starts";
                    return self.cluster.error(Cause::Unreachable(why.into()));
                }
                Err(error) => return error,
            };
            was_open = true;
            match self.read_events(body, &mut version, read, report).await {
                // A load balancer may close or drop a quiet connection. A server that was restored is away for longer.
                Err(error) if error.is_unreachable() && started.elapsed() > ESTABLISHED => {
                    // The idle connections may be closing too, and the next watch must not take one of them.
                    tokio::time::sleep(FIRST_PAUSE).await;
                }
                Err(error) => return error,
                Ok(()) => {}
            }
            tokio::time::sleep_until(started + FIRST_PAUSE).await;
        }
    }

    async fn open_watch(&self, version: &str) -> Result<ReplyBody, Error> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}{}",
            self.path,
            Resource::escape(version),
            self.selectors
        );
        self.cluster.stream(&path, self.accept()).await
    }

    async fn read_events<T>(
        &self,
        mut body: ReplyBody,
        version: &mut String,
        read: &impl Read<T>,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<(), Error> {
        let mut pending = Vec::new();
        while let Some(frame) = tokio::time::timeout(SILENCE, body.frame())
            .await
            .map_err(|_| self.cluster.error(Cause::TimedOut(SILENCE)))?
        {
            let frame = frame.map_err(|error| self.cluster.error(Cause::unreachable(&*error)))?;
            let Some(data) = frame.data_ref() else {
                continue;
            };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.read_event(&std::mem::take(&mut pending), version, read, report)?;
                }
            }
        }
        Ok(())
    }

    fn read_event<T>(
        &self,
        line: &[u8],
        version: &mut String,
        read: &impl Read<T>,
        report: &mut impl FnMut(Change<T>),
    ) -> Result<(), Error> {
        let malformed = |_| {
            self.cluster
                .error(Cause::Malformed("unexpected watch event".to_owned()))
        };
        let event: Event = serde_json::from_slice(line).map_err(malformed)?;
        let object = event.object.get().as_bytes();
        match event.kind {
            "ADDED" | "MODIFIED" => report(Change::Applied(read(event.object)?)),
            "DELETED" => report(Change::Deleted(read(event.object)?)),
            "ERROR" => {
                return Err(self
                    .cluster
                    .error(Cause::Refused(self.cluster.parse(object)?)));
            }
            _ => {}
        }
        serde_json::from_slice::<Versioned>(object)
            .map_err(malformed)?
            .metadata
            .resource_version
            .clone_into(version);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use http_body_util::Empty;

    use super::*;
    use crate::{
        api::kinds,
        cluster::{Cluster, Transport},
    };

    /// How a watch ends whose server closes this many at once, and then refuses.
    async fn end_after(allowed: usize) -> Error {
        let asked = AtomicUsize::new(0);
        let transport: Transport = Arc::new(move |_| {
            let is_allowed = asked.fetch_add(1, Ordering::Relaxed) < allowed;
            let code = if is_allowed { 200 } else { 403 };
            let body = Empty::new().map_err(|never| match never {}).boxed_unsync();
            Box::pin(async move { Ok(http::Response::builder().status(code).body(body)?) })
        });
        let cluster = Cluster::over("a", transport, Duration::from_secs(1));
        let pods = cluster.api(&kinds::POD, None);
        pods.watch_from("1".into(), |_: Change<Partial>| {}).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_to_resume_is_an_outage_and_a_first_refusal_is_not() {
        assert!(end_after(1).await.is_unreachable());
        assert!(end_after(0).await.is_forbidden());
    }
}
