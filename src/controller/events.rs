//! Storing Kubernetes Events.

use k8s_openapi::{
    api::core::v1::{self, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};

use crate::{
    api::{Meta, Resource, kinds, now},
    cluster::{Cluster, Ignored},
    engine::event::Event,
};

/// An Event is a courtesy: one that cannot be stored is dropped.
pub async fn record(news: Event, host: &Cluster, kind: &Resource, about: &Meta) {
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
        type_: some(if news.is_warning { "Warning" } else { "Normal" }),
        reason: Some(news.reason.to_string()),
        message: Some(news.message()),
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
