//! What every step of a move works with.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    CarryFlags, Objects, PATIENCE,
    cargo::{Survey, Volume},
    movers::Movers,
    record::Record,
};
use crate::{
    api::{crds::deployment, kinds},
    client::{Session, members::Members},
    cluster::Cluster,
    mover::Summary,
    plan::{data::mover_pod::Role, preview::Planned},
};

const VOLUMES_AT_ONCE: usize = 4;

pub struct Move<'a> {
    pub session: &'a Session,
    pub flags: &'a CarryFlags,
    pub objects: Objects,
    pub members: Members,
    pub record: Record,
}

pub struct Sides {
    pub source: Movers,
    pub destination: Movers,
}

impl Move<'_> {
    pub fn survey<'b>(&'b self, plans: &'b [Planned<'b>]) -> Result<Survey<'b>> {
        Ok(Survey {
            record: &self.record,
            plans,
            source: self.source()?,
            destination: self.destination()?,
        })
    }

    pub async fn sides(&self) -> Result<Sides> {
        let image = self.image().await?;
        Ok(Sides {
            source: self.movers(Role::Source, image.clone()).await?,
            destination: self.movers(Role::Destination, image).await?,
        })
    }

    pub async fn movers(&self, role: Role, image: String) -> Result<Movers> {
        let member = match role {
            Role::Source => self.source()?,
            Role::Destination | Role::Inspector => self.destination()?,
        };
        self.ensure_not_superseded(member).await?;
        Ok(Movers {
            member: member.clone(),
            role,
            label: self.record.label(),
            namespaces: self.namespaces(),
            image,
            as_root: self.flags.as_root,
            patience: self.patience(),
            pods: Default::default(),
        })
    }

    /// A host that has taken over may have finished this move, so that the destination's claims are in use.
    pub async fn ensure_not_superseded(&self, member: &Cluster) -> Result<()> {
        let host = &self.objects.host;
        self.session.ensure_not_superseded(host, member).await
    }

    pub async fn image(&self) -> Result<String> {
        if let Some(image) = &self.flags.image {
            return Ok(image.clone());
        }
        let deployments = self
            .objects
            .host
            .api(&kinds::DEPLOYMENT, self.session.system_namespace());
        let controller: Option<Value> = deployments.get(deployment::NAME).await?;
        let image = controller.as_ref().and_then(deployment::image);
        Ok(image.context("the controller does not run from an image in the host, so name the mover's with --image")?.to_owned())
    }

    pub fn source(&self) -> Result<&Cluster> {
        self.members.link(&self.record.relocation.from)?.cluster()
    }

    pub fn destination(&self) -> Result<&Cluster> {
        self.members.link(&self.record.relocation.to)?.cluster()
    }

    pub fn namespaces(&self) -> Vec<String> {
        let all = self
            .record
            .relocation
            .workloads
            .iter()
            .map(|it| it.namespace.clone());
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    pub fn patience(&self) -> Duration {
        self.session.timeout_or(PATIENCE)
    }
}

/// Does something for each volume, a few at a time.
pub async fn each<'g>(
    volumes: impl Iterator<Item = &'g Volume>,
    work: impl AsyncFn(&Volume) -> Result<Summary>,
) -> Result<Vec<(&'g Volume, Summary)>> {
    let results = stream::iter(volumes).map(async |volume| Ok((volume, work(volume).await?)));
    results
        .buffer_unordered(VOLUMES_AT_ONCE)
        .try_collect()
        .await
}
