//! Requests on their way. Real code sends them, and the simulation decides when each arrives.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, channel::oneshot, future::LocalBoxFuture, task::AtomicWaker};
use http_body_util::{BodyExt, Full};

use super::server::{Answer, Clusters, Request};
use crate::cluster::{Cluster, Transport};

/// Longer than any story keeps a cluster slow.
const NO_DEADLINE: Duration = Duration::from_secs(3600);

/// A request that has been sent, and whose sender has heard nothing yet.
pub struct Flight {
    pub cluster: &'static str,
    pub request: Request,
    /// Once the server has dealt with it.
    pub answer: Option<Answer>,
    sender: oneshot::Sender<Answer>,
}

impl Flight {
    /// Without an answer, the sender finds the connection broken.
    pub fn land(self) {
        if let Some(answer) = self.answer {
            drop(self.sender.send(answer));
        }
    }
}

/// The connections of one piece of work, to any cluster.
#[derive(Clone, Default)]
pub struct Wire(Arc<Mailbox>);

/// What the work has left for the simulation since that last looked.
#[derive(Default)]
struct Mailbox {
    sent: Mutex<Vec<Flight>>,
    is_woken: AtomicBool,
    clock: AtomicWaker,
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        self.clock.wake();
    }
}

impl Wire {
    /// An administrator's connection.
    pub fn client(&self, cluster: &'static str) -> Cluster {
        self.connect(cluster, None)
    }

    /// A connection that works while the cluster accepts this token.
    pub fn client_with_token(&self, cluster: &'static str, token: &str) -> Cluster {
        self.connect(cluster, Some(token.to_owned()))
    }

    fn connect(&self, cluster: &'static str, token: Option<String>) -> Cluster {
        let mailbox = self.0.clone();
        let transport: Transport = Arc::new(move |request| {
            let (sender, answer) = oneshot::channel();
            mailbox.sent.lock().unwrap().push(Flight {
                cluster,
                request: Request::parse(&request, token.clone()),
                answer: None,
                sender,
            });
            mailbox.clock.wake();
            let reply = answer.map(|answer| {
                let Answer { code, body } = answer.map_err(|_| "the connection broke")?;
                let body = Full::new(Bytes::from(body)).map_err(|never| match never {});
                let response = http::Response::builder().status(code);
                Ok(response.body(body.boxed_unsync())?)
            });
            reply.boxed()
        });
        Cluster::over(cluster, transport, NO_DEADLINE)
    }

    /// Whether the work can go on, or a task that it spawned has sent a request.
    pub fn is_woken(&self) -> bool {
        self.0.is_woken.load(Relaxed) || !self.0.sent.lock().unwrap().is_empty()
    }

    pub fn poll_woken(&self, context: &Context) -> Poll<()> {
        self.0.clock.register(context.waker());
        if self.is_woken() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    /// Runs work that never sleeps, and answers all its requests at once.
    pub fn complete<T>(&self, clusters: &mut Clusters, future: impl Future<Output = T>) -> T {
        let mut work = Work::new(self.clone(), future.boxed_local());
        loop {
            if let Poll::Ready(result) = work.resume() {
                return result;
            }
            assert!(!work.flights.is_empty() || self.is_woken(), "it sleeps");
            for mut flight in work.flights.drain(..) {
                let server = clusters.get_mut(flight.cluster).unwrap();
                flight.answer = Some(server.answer(&flight.request));
                flight.land();
            }
        }
    }
}

/// Real code that runs only when it is resumed. To drop it is to kill it: what has not reached a server never does.
pub struct Work<'a, T> {
    future: LocalBoxFuture<'a, T>,
    pub wire: Wire,
    pub flights: Vec<Flight>,
}

impl<'a, T> Work<'a, T> {
    pub fn new(wire: Wire, future: LocalBoxFuture<'a, T>) -> Self {
        Self {
            future,
            wire,
            flights: Vec::new(),
        }
    }

    /// Lets it run until it waits for a server or the clock, or ends.
    pub fn resume(&mut self) -> Poll<T> {
        let mailbox = &self.wire.0;
        mailbox.is_woken.store(false, Relaxed);
        let waker = Waker::from(mailbox.clone());
        let outcome = self.future.poll_unpin(&mut Context::from_waker(&waker));
        self.flights.append(&mut mailbox.sent.lock().unwrap());
        self.flights.retain(|flight| !flight.sender.is_canceled());
        outcome
    }
}
