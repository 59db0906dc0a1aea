//! Provider: a service outside the fleet that policies may have the controller call.

use k8s_openapi::ByteString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Object,
    duration::{GoDuration, above_zero},
    member::SecretReference,
    schema::{BASE64, required, rule},
    selector::DNS_LABEL,
};

pub type Provider = Object<ProviderSpec>;

/// What a service is, how to reach it, and who may use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = rule(
    "has(self.url) || has(self.secretRef)",
    "set url, or a secretRef whose Secret has the key url"
))]
pub struct ProviderSpec {
    /// Prometheus answers queries, a Webhook takes checks, fences and notifications, and Slack takes notifications.
    #[serde(rename = "type")]
    #[schemars(transform = required)]
    pub kind: ProviderType,
    /// Its address, with no user or password. The Secret's key url goes before it.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^\s/@]+(/\S*)?$"))]
    pub url: Option<String>,
    /// A Secret with any of the keys url, token, and username with password.
    pub secret_ref: Option<SecretReference>,
    /// The namespaces whose policies may use it. Cluster-scoped policies always may.
    #[schemars(length(max = 4096), inner(length(max = 63), regex(pattern = format!("^{DNS_LABEL}$"))))]
    pub namespaces: Vec<String>,
    /// The PEM roots that verify it, in base64; the system's if empty.
    #[schemars(with = "String", regex(pattern = BASE64))]
    pub ca_bundle: Option<ByteString>,
    /// How long an answer may take; 10s if absent.
    #[schemars(transform = above_zero)]
    pub timeout: Option<GoDuration>,
}

impl ProviderSpec {
    /// Whether a policy in this namespace may use it. An empty one is that of a cluster-scoped policy.
    pub fn serves(&self, namespace: &str) -> bool {
        namespace.is_empty() || self.namespaces.iter().any(|listed| listed == namespace)
    }
}

/// The protocol that a Provider speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProviderType {
    Prometheus,
    #[default]
    Webhook,
    Slack,
}

/// Who is told about a rollout, and of what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Subscription {
    /// A Provider of type Slack or Webhook.
    #[schemars(
        transform = required,
        length(max = 253),
        regex(pattern = format!(r"^{DNS_LABEL}(\.{DNS_LABEL})*$"))
    )]
    pub provider: String,
    /// Halted, RolledBack, WaitingForApproval and Complete if absent.
    #[schemars(length(min = 1, max = 16))]
    pub events: Vec<Event>,
}

impl Subscription {
    const USUAL: [Event; 4] = [
        Event::Halted,
        Event::RolledBack,
        Event::WaitingForApproval,
        Event::Complete,
    ];

    pub fn covers(&self, event: Event) -> bool {
        self.events.contains(&event) || (self.events.is_empty() && Self::USUAL.contains(&event))
    }
}

/// A phase that a rollout has entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Event {
    Progressing,
    WaitingForApproval,
    WaitingForWindow,
    Halted,
    RollingBack,
    RolledBack,
    Complete,
}
