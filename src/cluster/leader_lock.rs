//! The stored form of the leader lock: KubeFed's own, so that its controller and ours never both lead.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    api::{Api, Ignored},
    client::Cluster,
    lease::{Holder, Lock, Rival, Terms},
};
use crate::api::{Meta, Partial, Resource, config::LeaderRecord, decode, names, now};

/// The leader lock of one control plane, as one contender sees it.
pub struct LeaderLock {
    /// What this contender writes as the holder.
    pub identity: String,
    /// The record that was read last.
    pub record: LeaderRecord,
    /// The object that was read last. It is written back whole, since others may keep things on it.
    object: Option<Value>,
    api: Api,
    kind: Resource,
    namespace: String,
    terms: Box<dyn Fn() -> Terms + Send + Sync>,
}

impl LeaderLock {
    /// `terms` is asked each time, since a KubeFedConfig can change them.
    pub fn new(
        host: &Cluster,
        kind: &Resource,
        namespace: &str,
        identity: String,
        terms: impl Fn() -> Terms + Send + Sync + 'static,
    ) -> Self {
        Self {
            identity,
            record: LeaderRecord::default(),
            object: None,
            api: host.api(kind, namespace),
            kind: kind.clone(),
            namespace: namespace.to_owned(),
            terms: Box::new(terms),
        }
    }

    async fn write(&self, record: &LeaderRecord) -> Result<()> {
        let mut object = self.object.clone().unwrap_or_else(|| {
            json!({
                "apiVersion": self.kind.api_version(),
                "kind": self.kind.kind,
                "metadata": Meta::named(&self.namespace, names::LEADER_LOCK),
            })
        });
        let annotations = json!({names::LEADER_RECORD: json!(record).to_string()});
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"annotations": annotations}}),
        );
        let _: Ignored = match self.object {
            Some(_) => self.api.replace(names::LEADER_LOCK, &object).await?,
            None => self.api.create(&object).await?,
        };
        Ok(())
    }
}

impl Lock for LeaderLock {
    fn terms(&self) -> Terms {
        (self.terms)()
    }

    async fn read(&mut self) -> Result<Holder> {
        self.object = self.api.get(names::LEADER_LOCK).await?;
        let Some(object) = &self.object else {
            self.record = LeaderRecord::default();
            return Ok(Holder::Absent);
        };
        let stored: Partial = decode(object)?;
        self.record = LeaderRecord::on(&stored.metadata).unwrap_or_default();
        let record = &self.record;
        Ok(match record.holder_identity.as_str() {
            "" => Holder::Nobody,
            holder if holder == self.identity => Holder::Us,
            holder => Holder::Other(Rival {
                name: holder.to_owned(),
                renewal: json!(record).to_string(),
                duration: u64::try_from(record.lease_duration_seconds)
                    .ok()
                    .map(Duration::from_secs),
            }),
        })
    }

    async fn claim(&mut self) -> Result<()> {
        let mut record = LeaderRecord {
            holder_identity: self.identity.clone(),
            lease_duration_seconds: self.terms().duration.as_secs_f64().ceil() as i64,
            renew_time: Some(now()),
            ..self.record.clone()
        };
        if self.record.holder_identity != self.identity {
            record.acquire_time = record.renew_time;
            if self.object.is_some() {
                record.leader_transitions = record.leader_transitions.saturating_add(1);
            }
        }
        self.write(&record).await
    }

    async fn vacate(&mut self) -> Result<()> {
        self.write(&LeaderRecord {
            holder_identity: String::new(),
            lease_duration_seconds: 1,
            renew_time: Some(now()),
            ..self.record.clone()
        })
        .await
    }
}
