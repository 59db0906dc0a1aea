//! What stands in for the Providers: a Prometheus that looks at the members, a smoke test, and a receiver.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, channel::oneshot, future::BoxFuture};

use super::{referee::stages::release_in, scene::cluster_named, server::Clusters};
use crate::{
    api::Labels,
    controller::providers::Providers,
    plan::providers::{Call, Notification, Outcome, Request, Series},
};

/// The query that the model understands.
pub const ERRORS: &str = r#"errors{cluster="${kubefed.member}"}"#;
/// How long an answer takes that is late.
const LATE: Duration = Duration::from_secs(5);

/// One controller's calls that no Provider has got yet.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<Pending>>>);

/// A call, whose outcome arrives after the time that is sent with it.
pub struct Pending {
    pub call: Call,
    pub reply: oneshot::Sender<(Outcome, Duration)>,
}

impl Calls {
    pub fn take(&self) -> Vec<Pending> {
        std::mem::take(&mut *self.0.lock().unwrap())
    }
}

impl Providers for Calls {
    fn call(&self, call: Call) -> BoxFuture<'_, Outcome> {
        let (reply, answer) = oneshot::channel();
        self.0.lock().unwrap().push(Pending { call, reply });
        async move {
            let (outcome, delay) = answer.await.unwrap();
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            outcome
        }
        .boxed()
    }
}

/// How all Providers are doing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Service {
    /// As on a host that has none.
    #[default]
    Dead,
    Up,
    /// What they say is about the moment of the call, and arrives later.
    Late,
    /// Prometheus has no series.
    WithoutData,
    /// Webhooks say no.
    Refusing,
}

/// The far side of all calls.
#[derive(Default)]
pub struct ModelProviders {
    pub service: Service,
    /// The releases that are ready, and fail a tenth of their requests.
    pub faulty: BTreeSet<u64>,
    pub notifications: Vec<Notification>,
}

/// The member that a call takes a sample of, and the check. A query is the check `errors`.
pub fn sampled(call: &Call) -> Option<(&'static str, &str)> {
    let (member, check) = match &call.request {
        Request::Query(query) => (query.split('"').nth(1)?, "errors"),
        Request::Post(body) => (body["member"].as_str()?, body["check"].as_str()?),
        Request::Notify(_) => return None,
    };
    Some((cluster_named(member), check))
}

/// Whether a check must take the outcome for good.
pub fn is_good(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Series(all) => !all.is_empty() && all.iter().all(|series| series.value == 0.0),
        other => *other == Outcome::Accepted,
    }
}

impl ModelProviders {
    pub fn answer(&mut self, call: &Call, clusters: &Clusters) -> (Outcome, Duration) {
        let outcome = match (&call.request, self.service) {
            (_, Service::Dead) => {
                Outcome::NoAnswer(format!("Provider {:?} does not answer", call.provider))
            }
            (Request::Query(_), Service::WithoutData) => Outcome::Series(Vec::new()),
            (Request::Query(_), _) => self.errors(sampled(call).unwrap().0, clusters),
            (Request::Post(_), Service::Refusing) => {
                Outcome::Rejected(format!("Provider {:?} says no", call.provider))
            }
            (Request::Post(_), _) => Outcome::Accepted,
            (Request::Notify(notification), _) => {
                self.notifications.push(notification.clone());
                Outcome::Accepted
            }
        };
        match self.service {
            Service::Late => (outcome, LATE),
            _ => (outcome, Duration::ZERO),
        }
    }

    fn errors(&self, member: &str, clusters: &Clusters) -> Outcome {
        let series = release_in(clusters, member, "api").map(|(release, _)| Series {
            labels: Labels::new(),
            value: if self.faulty.contains(&release) {
                0.1
            } else {
                0.0
            },
        });
        Outcome::Series(series.into_iter().collect())
    }
}
