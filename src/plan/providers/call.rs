//! One call to a Provider, and its outcome.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Labels, provider::Event};

/// A request on behalf of a policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub provider: String,
    /// Of the policy. It is empty for a cluster-scoped one, which may use any Provider.
    pub namespace: String,
    pub request: Request,
}

/// What a Provider is asked. Nothing in it has a say in where it is sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// An instant query for Prometheus, as it is sent.
    Query(String),
    /// The body for a Webhook: a check, or a fence.
    Post(Value),
    /// For a Webhook or for Slack.
    Notify(Notification),
}

/// How a call ended. Each text names the Provider, and holds no address and no credential.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The answer to a query, which is empty if there is no data. A scalar is one series without labels.
    Series(Vec<Series>),
    /// A webhook has answered 2xx.
    Accepted,
    /// A webhook has said no.
    Rejected(String),
    /// Nothing was learnt: the Provider may not be used, cannot be reached, or has not understood.
    NoAnswer(String),
}

/// One value that a query has given.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: Labels,
    /// It may be NaN or infinite, which JSON cannot hold.
    pub value: f64,
}

impl Series {
    /// Its labels as PromQL writes them, or nothing if it has none.
    pub fn name(&self) -> String {
        if self.labels.is_empty() {
            return String::new();
        }
        let pairs = (self.labels.iter()).map(|(name, value)| format!("{name}={value:?}"));
        format!("{{{}}}", Vec::from_iter(pairs).join(","))
    }
}

/// One event of a rollout. A Webhook gets these fields, and a ledger stores them until then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    /// The same in every attempt, so that a receiver can drop a repetition.
    pub id: String,
    pub event: Event,
    pub namespace: String,
    pub policy: String,
    pub revision: u64,
    pub stage: String,
    pub message: String,
    pub time: Timestamp,
}
