//! Stopping the workloads in the source, and starting them again. The controller leaves those copies alone meanwhile.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;

use super::{context::Move, record::Step};
use crate::{
    api::{Meta, ObjectKey, Partial, clock, if_it_fits, kinds, or_default},
    cluster::{Api, Ignored, waiting::until},
    copies::movers::{Group, volumes},
    plan::data::{claims, object_name::ObjectName, stop::Stop},
};

/// What tells whether a copy has stopped.
#[derive(Deserialize)]
struct Workload {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WorkloadStatus {
    /// Some custom types have text here.
    #[serde(deserialize_with = "if_it_fits")]
    observed_generation: Option<i64>,
    #[serde(deserialize_with = "if_it_fits")]
    replicas: Option<i64>,
}

impl Workload {
    /// Whether its own controller has yet to act on its spec.
    fn is_behind(&self) -> bool {
        let observed = self.status.observed_generation;
        observed.is_some_and(|observed| observed < self.metadata.generation)
    }
}

impl Move<'_> {
    /// Returns once no Pod uses the claims, with the generation of each stopped copy.
    pub async fn stop_source(&mut self, groups: &[Group]) -> Result<Vec<i64>> {
        if self.record.step < Step::Stopping {
            self.record.stops = self.read_stops().await?;
            self.record.stopped_at = Some(clock::now());
        }
        self.record.advance(Step::Stopping).await?;
        for (name, stop) in &self.record.stops {
            if let Some(retain) = &stop.retain {
                self.retain_claims(name, retain, groups).await?;
            }
        }
        let mut generations = Vec::new();
        for (name, stop) in &self.record.stops {
            let copy: Partial = self.copies(name)?.merge(&name.name, &stop.stop).await?;
            generations.push(copy.metadata.generation);
        }
        let has_stopped = until(self.patience(), || self.has_stopped(groups, &generations)).await?;
        ensure!(
            has_stopped,
            "Pods in {} still use the claims",
            self.record.relocation.from
        );
        Ok(generations)
    }

    /// How to stop each copy that is there, and how to start it again as it is.
    async fn read_stops(&self) -> Result<Vec<(ObjectName, Stop)>> {
        let mut stops = Vec::new();
        for name in &self.record.relocation.workloads {
            if let Some(copy) = self.copies(name)?.get::<Value>(&name.name).await? {
                let stop = Stop::of(&self.objects.kind(name)?.target, &copy)?;
                stops.push((name.clone(), stop));
            }
        }
        Ok(stops)
    }

    /// Fails if a copy has changed since it was stopped, since it may then have run.
    pub async fn has_stopped(&self, groups: &[Group], generations: &[i64]) -> Result<bool> {
        for ((name, _), generation) in self.record.stops.iter().zip(generations) {
            let copy: Workload = self.copies(name)?.require(&name.name).await?;
            ensure!(
                copy.metadata.generation == *generation,
                "something has changed the stopped copy of {name}"
            );
            // Until its controller has caught up, that may yet make a Pod.
            if copy.is_behind() || copy.status.replicas > Some(0) {
                return Ok(false);
            }
        }
        for namespace in self.namespaces() {
            let api = self.source()?.api(&kinds::POD, namespace.as_str());
            let pods: Vec<Pod> = api.list().await?;
            let is_used = |key: &ObjectKey| {
                key.namespace == namespace && pods.iter().any(|pod| claims::uses(pod, &key.name))
            };
            if volumes(groups).iter().any(|volume| is_used(&volume.key)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn restart_source(&mut self) -> Result<()> {
        for (name, stop) in &self.record.stops {
            let copies = self.copies(name)?;
            if let Err(error) = copies.merge::<Ignored>(&name.name, &stop.restore).await
                && !error.is_not_found()
            {
                return Err(error).with_context(|| format!("cannot start {name} again"));
            }
        }
        self.record.advance(Step::Copying).await
    }

    async fn retain_claims(
        &self,
        name: &ObjectName,
        retain: &Value,
        groups: &[Group],
    ) -> Result<()> {
        let copies = self.copies(name)?;
        let copy: Partial = copies.merge(&name.name, retain).await?;
        let claims = self
            .source()?
            .api(&kinds::PERSISTENT_VOLUME_CLAIM, name.namespace.as_str())
            .metadata_only();
        let is_its = |claim: &Partial| {
            let is_carried = volumes(groups)
                .iter()
                .any(|volume| volume.key == claim.metadata.key());
            let owners = &claim.metadata.owner_references;
            owners
                .iter()
                .any(|owner| owner.uid == copy.metadata.uid || (is_carried && owner.kind == "Pod"))
        };
        let are_free = || async {
            let live: Workload = copies.require(&name.name).await?;
            Ok(!live.is_behind() && !claims.list().await?.iter().any(is_its))
        };
        ensure!(
            until(self.patience(), are_free).await?,
            "a claim of {name} still has an owner, and would be deleted with it; remove its owner reference"
        );
        Ok(())
    }

    fn copies(&self, name: &ObjectName) -> Result<Api> {
        Ok(self
            .source()?
            .api(&self.objects.kind(name)?.target, name.namespace.as_str()))
    }
}
