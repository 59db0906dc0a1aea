//! Kubernetes Events, and the limit on their rate.

use k8s_openapi::{
    api::core::v1::{self, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use tokio::time::Instant;

use crate::{
    api::{Meta, Resource, kinds, now},
    cluster::{Cluster, Ignored},
};

const LONGEST_MESSAGE: usize = 1000;
const BURST: f64 = 100.0;
const PER_SECOND: f64 = 5.0;

pub struct Event {
    pub is_warning: bool,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(reason: &str, message: &str) -> Self {
        Self {
            is_warning: false,
            reason: reason.to_owned(),
            message: message.to_owned(),
        }
    }

    pub fn warning(reason: &str, message: &str) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }

    /// Makes one Event of all that a pass did. A warning gives it its reason.
    pub fn join(self, pending: &mut Option<Box<Event>>) {
        let Some(pending) = pending else {
            return *pending = Some(Box::new(self));
        };
        if self.is_warning && !pending.is_warning {
            **pending = Self {
                message: format!("{}; {}", self.message, pending.message),
                ..self
            };
        } else if pending.message.len() < LONGEST_MESSAGE
            && !pending.message.contains(&self.message)
        {
            pending.message = format!("{}; {}", pending.message, self.message);
        }
    }

    /// An Event is a courtesy: one that cannot be stored is dropped.
    pub async fn record(self, host: &Cluster, kind: &Resource, about: &Meta) {
        let some = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let event = v1::Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:016x}", about.uid, fastrand::u64(..))),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(kind.api_version()),
                kind: some(&kind.kind),
                name: some(&about.name),
                namespace: some(&about.namespace),
                uid: some(&about.uid),
                ..ObjectReference::default()
            },
            type_: some(if self.is_warning { "Warning" } else { "Normal" }),
            reason: Some(self.reason),
            message: Some(self.message.chars().take(LONGEST_MESSAGE).collect()),
            source: Some(EventSource {
                component: Some(format!("{}-controller", kind.kind.to_lowercase())),
                host: None,
            }),
            count: Some(1),
            first_timestamp: Some(Time(now())),
            last_timestamp: Some(Time(now())),
            ..v1::Event::default()
        };
        let namespace = if about.namespace.is_empty() {
            "default"
        } else {
            &about.namespace
        };
        if let Err(error) = host
            .api(&kinds::EVENT, namespace)
            .create::<Ignored>(&event)
            .await
        {
            tracing::debug!(
                "cannot record an Event on {} {}: {error}",
                kind.kind,
                about.key()
            );
        }
    }
}

/// A token bucket.
pub struct Allowance {
    left: f64,
    at: Instant,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            left: BURST,
            at: Instant::now(),
        }
    }
}

impl Allowance {
    pub fn take(&mut self, now: Instant) -> bool {
        let left = BURST.min(self.left + (now - self.at).as_secs_f64() * PER_SECOND);
        let granted = left >= 1.0;
        *self = Self {
            left: if granted { left - 1.0 } else { left },
            at: now,
        };
        granted
    }
}
