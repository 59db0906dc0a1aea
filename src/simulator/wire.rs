//! Requests on their way. The controller's real code sends them, and the simulation decides when each arrives.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, channel::oneshot};
use http_body_util::{BodyExt, Full};

use super::{
    scene::Clusters,
    server::{Answer, Request},
};
use crate::cluster::{Cluster, Transport};

pub struct Call {
    pub cluster: &'static str,
    pub request: Request,
    caller: oneshot::Sender<Answer>,
}

impl Call {
    /// Without an answer, the caller finds the connection broken.
    pub fn end(self, answer: Option<Answer>) {
        if let Some(answer) = answer {
            drop(self.caller.send(answer));
        }
    }
}

#[derive(Clone, Default)]
pub struct Wire(Arc<Mutex<Vec<Call>>>);

impl Wire {
    pub fn client(&self, cluster: &'static str) -> Cluster {
        let calls = self.0.clone();
        let transport: Transport = Arc::new(move |request| {
            let (caller, answer) = oneshot::channel();
            calls.lock().unwrap().push(Call {
                cluster,
                request: Request::parse(&request),
                caller,
            });
            let reply = answer.map(|answer| {
                let (code, body) = answer.map_err(|_| "the connection broke")?;
                let body = Full::new(Bytes::from(body.to_string())).map_err(|never| match never {});
                Ok(http::Response::builder()
                    .status(code)
                    .body(body.boxed_unsync())?)
            });
            reply.boxed()
        });
        // No timer of the runtime ever fires: the simulation has a clock of its own.
        Cluster::over(cluster, transport, Duration::from_secs(3600))
    }

    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    /// Runs work whose requests are all answered at once.
    pub fn complete<T>(&self, clusters: &mut Clusters, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(work);
        loop {
            if let Poll::Ready(result) = poll(&mut work) {
                return result;
            }
            for call in self.take_calls() {
                let answer = clusters
                    .get_mut(call.cluster)
                    .unwrap()
                    .answer(&call.request);
                call.end(Some(answer));
            }
        }
    }
}

pub fn poll<F: Future + Unpin>(work: &mut F) -> Poll<F::Output> {
    work.poll_unpin(&mut Context::from_waker(Waker::noop()))
}
