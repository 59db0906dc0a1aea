//! A container's log, a line at a time.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use jiff::Timestamp;

use super::{Cause, Cluster, Error, transport::ReplyBody};
use crate::api::{ObjectKey, Resource, kinds};

/// A longer line comes in pieces.
const LONGEST_LINE: usize = 64 * 1024;

/// Which part of a log to read, as `kubectl logs` has it.
#[derive(Clone, Copy, Default)]
pub struct LogOptions {
    pub follow: bool,
    pub previous: bool,
    pub timestamps: bool,
    pub since: Option<Duration>,
    pub since_time: Option<Timestamp>,
    pub tail: Option<u64>,
}

/// A log that is being read.
pub struct Log {
    cluster: Cluster,
    body: ReplyBody,
    is_followed: bool,
    pending: BytesMut,
}

impl Cluster {
    pub async fn log(
        &self,
        pod: &ObjectKey,
        container: &str,
        options: LogOptions,
    ) -> Result<Log, Error> {
        let LogOptions {
            follow,
            previous,
            timestamps,
            since,
            since_time,
            tail,
        } = options;
        let mut path = format!(
            "{}/{}/log?container={}&follow={follow}&previous={previous}&timestamps={timestamps}",
            kinds::POD.path(Some(&pod.namespace)),
            Resource::escape(&pod.name),
            Resource::escape(container),
        );
        path.extend(since.map(|age| format!("&sinceSeconds={}", age.as_secs().max(1))));
        path.extend(since_time.map(|time| format!("&sinceTime={time:.0}")));
        path.extend(tail.map(|lines| format!("&tailLines={lines}")));
        let body = self.stream(&path, "*/*").await?;
        Ok(Log {
            cluster: self.clone(),
            body,
            is_followed: follow,
            pending: BytesMut::new(),
        })
    }
}

impl Log {
    /// With its line break, unless it is a piece of a long one or the very last. `None` at the end.
    pub async fn next_line(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            let end = self
                .pending
                .iter()
                .position(|byte| *byte == b'\n')
                .map(|at| at + 1);
            if let Some(end) =
                end.or((self.pending.len() >= LONGEST_LINE).then_some(self.pending.len()))
            {
                return Ok(Some(self.pending.split_to(end).freeze()));
            }
            let frame = async {
                self.body
                    .frame()
                    .await
                    .transpose()
                    .map_err(|error| Cause::unreachable(&*error))
            };
            let frame = match self.is_followed {
                true => frame.await.map_err(|cause| self.cluster.error(cause))?,
                false => self.cluster.in_time(frame).await?,
            };
            match frame {
                Some(frame) => self.pending.extend(frame.into_data().ok()),
                None => {
                    return Ok(Some(self.pending.split().freeze()).filter(|rest| !rest.is_empty()));
                }
            }
        }
    }
}
