//! What a rollout must get past beside readiness: the checks of its stages, and its windows.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    duration::{GoDuration, above_zero},
    schema::{count, positive_count, required, rule},
    selector::DNS_LABEL,
};

/// A question that a Provider is asked about each member of a stage, through that member's soak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = rule(
    "has(self.prometheus) != has(self.webhook)",
    "set exactly one of prometheus and webhook"
))]
pub struct Check {
    /// What status and notifications call it.
    #[schemars(transform = required, length(max = 63), regex(pattern = format!("^{DNS_LABEL}$")))]
    pub name: String,
    /// A query, all of whose series must be within bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusCheck>,
    /// A POST, which must be answered with 2xx.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookCheck>,
    /// The time between two samples; 30 if absent.
    #[schemars(transform = positive_count)]
    pub interval_seconds: i64,
    /// How many bad samples a member may have without failing; 0 if absent.
    #[schemars(transform = count)]
    pub failure_limit: u32,
}

impl Default for Check {
    fn default() -> Self {
        Self {
            name: String::new(),
            prometheus: None,
            webhook: None,
            interval_seconds: 30,
            failure_limit: 0,
        }
    }
}

impl Check {
    /// The name of the Provider that it asks.
    pub fn provider(&self) -> &str {
        match (&self.prometheus, &self.webhook) {
            (Some(prometheus), _) => &prometheus.provider,
            (None, Some(webhook)) => &webhook.provider,
            (None, None) => "",
        }
    }
}

/// A query with the bounds of its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = rule("has(self.min) || has(self.max)", "set min, max or both"))]
#[schemars(transform = rule(
    "!has(self.min) || !has(self.max) || self.min <= self.max",
    "min must not be above max"
))]
pub struct PrometheusCheck {
    /// A Provider of type Prometheus.
    #[schemars(transform = required, length(min = 1, max = 253))]
    pub provider: String,
    /// In PromQL. It may hold ${kubefed.member} and ${kubefed.labels.KEY}.
    #[schemars(transform = required, length(min = 1, max = 2048))]
    pub query: String,
    /// The lowest good value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest good value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

/// Where a check is posted to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebhookCheck {
    /// A Provider of type Webhook.
    #[schemars(transform = required, length(min = 1, max = 253))]
    pub provider: String,
}

/// How one check has gone in one member, at the newest revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckStatus {
    /// The check.
    pub name: String,
    /// How many of its samples were bad.
    pub failures: u32,
    /// Its latest sample.
    pub last: Sample,
}

/// One answer to a check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Sample {
    /// When it was asked for.
    pub at: Timestamp,
    /// Good, Bad or Inconclusive.
    #[schemars(with = "String")]
    pub result: SampleResult,
    /// The query as it was sent.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub query: String,
    /// The values of the first few series, the bad ones first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// Why it is not good.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// What a sample says of a revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SampleResult {
    Good,
    Bad,
    /// There was no data, no number or no answer.
    #[default]
    Inconclusive,
}

/// A recurring time in which members' turns may begin, or may not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// allow or deny.
    pub kind: WindowKind,
    /// When it begins, as a CronJob says it: minute, hour, day, month and weekday.
    #[schemars(length(min = 1, max = 128))]
    pub schedule: String,
    /// How long it lasts, such as 64h.
    #[schemars(transform = above_zero)]
    pub duration: GoDuration,
    /// That of the schedule, such as Europe/Berlin; UTC if absent.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 64))]
    pub time_zone: String,
}

/// Whether turns may begin in a window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum WindowKind {
    Allow,
    Deny,
}
