//! Stopping the workloads in the source, and starting them again. The controller leaves those copies alone meanwhile.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::{
    cargo::{Group, volumes},
    context::Move,
    record::Step,
};
use crate::{
    api::{Partial, clock, kinds},
    client::waiting::wait_until,
    cluster::{Api, Ignored},
    plan::data::{claims, relocation::ObjectName, stop::Stop},
};

impl Move<'_> {
    /// Returns once no Pod uses the claims, with the generation of each stopped copy.
    pub async fn stop_source(&mut self, groups: &[Group]) -> Result<Vec<i64>> {
        if self.record.step < Step::Stopping {
            self.record.stops.clear();
            for name in &self.record.relocation.workloads {
                if let Some(copy) = self.copies(name)?.get::<Value>(&name.name).await? {
                    let stop = Stop::of(&self.objects.kind(name)?.target, &copy)?;
                    self.record.stops.push((name.clone(), stop));
                }
            }
            self.record.stopped_at = Some(clock::now());
        }
        self.record.advance(&self.objects, Step::Stopping).await?;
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
        let has_stopped = wait_until(self.patience(), async || {
            self.has_stopped(groups, &generations).await
        })
        .await?;
        ensure!(
            has_stopped,
            "Pods in {} still use the claims",
            self.record.relocation.from
        );
        Ok(generations)
    }

    /// Fails if a copy has changed since it was stopped, since it may then have run.
    pub async fn has_stopped(&self, groups: &[Group], generations: &[i64]) -> Result<bool> {
        for ((name, _), generation) in self.record.stops.iter().zip(generations) {
            let copy: Value = self.copies(name)?.require(&name.name).await?;
            ensure!(
                copy["metadata"]["generation"] == *generation,
                "something has changed the stopped copy of {name}"
            );
            // Until its controller has caught up, that may yet make a Pod.
            if is_behind(&copy) || copy["status"]["replicas"].as_i64() > Some(0) {
                return Ok(false);
            }
        }
        for namespace in self.namespaces() {
            let pods: Vec<Pod> = self
                .source()?
                .api(&kinds::POD, namespace.as_str())
                .list()
                .await?;
            let mut ours = volumes(groups).filter(|it| it.key.namespace == namespace);
            if ours.any(|volume| pods.iter().any(|pod| claims::uses(pod, &volume.key.name))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn restart_source(&mut self) -> Result<()> {
        for (name, stop) in &self.record.stops {
            match self
                .copies(name)?
                .merge::<Ignored>(&name.name, &stop.restore)
                .await
            {
                Err(error) if error.is_not_found() => {}
                restored => drop(restored.with_context(|| format!("cannot start {name} again"))?),
            }
        }
        self.record.advance(&self.objects, Step::Copying).await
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
            let is_carried = volumes(groups).any(|it| it.key == claim.metadata.key());
            let owners = &claim.metadata.owner_references;
            owners
                .iter()
                .any(|it| it.uid == copy.metadata.uid || (is_carried && it.kind == "Pod"))
        };
        let are_free = async || {
            Ok(!is_behind(&copies.require(&name.name).await?)
                && !claims.list().await?.iter().any(is_its))
        };
        ensure!(
            wait_until(self.patience(), are_free).await?,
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

fn is_behind(copy: &Value) -> bool {
    let observed = copy["status"]["observedGeneration"].as_i64();
    observed.is_some() && observed < copy["metadata"]["generation"].as_i64()
}
