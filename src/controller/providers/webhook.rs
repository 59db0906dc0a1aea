//! A POST whose status is the answer, and the bodies of notifications.

use anyhow::{Result, bail};
use http::StatusCode;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use crate::{
    api::{ObjectKey, rollout::kind_in},
    plan::providers::{Notification, Outcome},
};

/// These are about the way to a service, so they say nothing of what it was asked.
const NO_VERDICT: [StatusCode; 10] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::NOT_FOUND,
    StatusCode::METHOD_NOT_ALLOWED,
    StatusCode::PROXY_AUTHENTICATION_REQUIRED,
    StatusCode::REQUEST_TIMEOUT,
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

pub async fn post(endpoint: &Endpoint, body: &Value) -> Result<Outcome> {
    let status = endpoint.post_json(body.to_string().into_bytes()).await?;
    if status.is_success() {
        return Ok(Outcome::Accepted);
    }
    let cause = format!("it answered HTTP {status}");
    if NO_VERDICT.contains(&status) {
        bail!(cause);
    }
    Ok(Outcome::Rejected(cause))
}

pub fn with_fields(notification: &Notification) -> Value {
    let mut body = json!(notification);
    body["kind"] = json!("Notification");
    body["text"] = json!(sentence(notification));
    body
}

/// Nothing in it can become a mention, a link with other words, or markup.
pub fn for_slack(notification: &Notification) -> Value {
    let text = sentence(notification)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

/// As `rollout status` begins.
fn sentence(notification: &Notification) -> String {
    let mut text = format!(
        "{} {}, revision {}: {:?}",
        kind_in(&notification.namespace).kind,
        ObjectKey::new(&notification.namespace, &notification.policy),
        notification.revision,
        notification.event
    );
    if !notification.message.is_empty() {
        text.push_str(": ");
        text.push_str(&notification.message);
    }
    text
}
