//! What every step of a move works with.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{lock::LockedRecord, objects::Objects, request::CarryOptions, survey::Survey};
use crate::{
    api::{crds::deployment, kinds, moves::MoverSpec},
    client::{Session, members::Members},
    cluster::Cluster,
    copies::movers::{Movers, Setup, Streams},
    plan::{data::mover_pod::MoverKind, preview::Planned},
};

/// For each thing that is waited for: a claim, a mover, the end of the Pods, the start of the new ones.
const PATIENCE: Duration = Duration::from_secs(600);

/// One run of a move.
pub struct Move<'a> {
    pub session: &'a Session,
    pub options: &'a CarryOptions,

    pub objects: Objects,
    pub members: Members,
    pub record: LockedRecord,
}

/// The movers in both members.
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
            source: self.movers(MoverKind::Source, image.clone()).await?,
            destination: self.movers(MoverKind::Destination, image).await?,
        })
    }

    pub async fn movers(&self, kind: MoverKind, image: String) -> Result<Movers> {
        let member = match kind {
            MoverKind::Source => self.source()?,
            MoverKind::Destination | MoverKind::Inspector => self.destination()?,
        };
        self.ensure_not_superseded(member).await?;
        let setup = Setup {
            label: self.record.label(),
            namespaces: self.namespaces(),
            spec: MoverSpec {
                image,
                as_root: self.options.as_root,
                ..MoverSpec::default()
            },
            patience: self.patience(),
            files: std::sync::Arc::new(Streams),
        };
        Ok(Movers::new(member.clone(), kind, setup))
    }

    /// Deletes the movers of this move and of its earlier runs in one member.
    pub async fn remove_movers(&self, kind: MoverKind) -> Result<()> {
        self.movers(kind, String::new()).await?.remove().await
    }

    /// A host that has taken over may have finished this move, so that the destination's claims are in use.
    pub async fn ensure_not_superseded(&self, member: &Cluster) -> Result<()> {
        let host = &self.objects.host;
        self.session.ensure_not_superseded(host, member).await
    }

    pub async fn image(&self) -> Result<String> {
        if let Some(image) = &self.options.image {
            return Ok(image.clone());
        }
        let deployments = self
            .objects
            .host
            .api(&kinds::DEPLOYMENT, self.session.system_namespace());
        let controller: Option<Value> = deployments.get(deployment::NAME).await?;
        let image = controller.as_ref().and_then(deployment::image);
        image.map(str::to_owned).context("the controller does not run from an image in the host, so name the mover's with --image")
    }

    pub fn source(&self) -> Result<&Cluster> {
        self.members.link(&self.record.relocation.from)?.cluster()
    }

    pub fn destination(&self) -> Result<&Cluster> {
        self.members.link(&self.record.relocation.to)?.cluster()
    }

    pub fn namespaces(&self) -> Vec<String> {
        let workloads = self.record.relocation.workloads.iter();
        let namespaces: BTreeSet<_> = workloads
            .map(|workload| workload.namespace.clone())
            .collect();
        Vec::from_iter(namespaces)
    }

    pub fn patience(&self) -> Duration {
        self.session.timeout_or(PATIENCE)
    }
}
