//! What every step of a move works with.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;
use serde_json::Value;

use crate::{
    api::{
        crds::deployment,
        decode, kinds,
        moves::{Consent, DataChoice, Move, MoveStatus, ObjectName},
        now,
        type_config::FederatedType,
    },
    cluster::{self, Cluster},
    copies::{
        epoch,
        host::fill_from,
        listed,
        marks::Holding,
        movers::{Files, Group, Movers, Refusal, Setup},
        survey::Survey,
    },
    engine::moves::request::{Response, Setting},
    plan::{
        data::{
            mover_pod::{self, MoverKind},
            pass::Objection,
            refusals::Unobserved,
            relocation::Relocation,
        },
        preview::{Collection, Planned, Snapshot, Usages},
    },
};

/// What a move's task may talk to. A member is absent while it is not ready.
pub struct Reach {
    pub host: Cluster,
    pub source: Option<Cluster>,
    pub destination: Option<Cluster>,
    pub files: Arc<dyn Files>,
}

/// One step of one Move.
pub struct Work<'a> {
    pub stored: &'a Move,
    pub status: &'a MoveStatus,
    pub setting: &'a Setting,
    pub reach: &'a Reach,
    pub reply: &'a (dyn Fn(Response) + Sync),
}

/// An error after which the step is taken again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Passing(pub String);

impl Passing {
    /// A cluster's error counts too, unless it has said no.
    pub fn is_behind(error: &anyhow::Error) -> bool {
        let of_a_cluster = error.downcast_ref::<cluster::Error>();
        error.is::<Self>()
            || error.is::<Unobserved>()
            || of_a_cluster.is_some_and(|error| !error.is_forbidden() && !error.is_invalid())
    }

    /// For the work of a running mover, whose stream may break and whose Pod may be evicted.
    pub fn unless_refused(error: anyhow::Error) -> anyhow::Error {
        if error.is::<Refusal>() || error.is::<Objection>() {
            return error;
        }
        Self(format!("{error:#}")).into()
    }
}

impl<'a> Work<'a> {
    pub fn source(&self) -> Result<&'a Cluster> {
        ready(&self.reach.source, &self.status.from)
    }

    pub fn destination(&self) -> Result<&'a Cluster> {
        ready(&self.reach.destination, &self.stored.spec.to)
    }

    pub fn patience(&self) -> Duration {
        self.stored.spec.patience()
    }

    pub fn consent(&self) -> Result<&'a Consent> {
        let consent = match &self.status.plan {
            // It agrees to its own plan.
            Some(plan) if self.stored.is_pass() => Some(&plan.consent),
            _ => self.stored.spec.consent.as_ref(),
        };
        consent.context("it has no spec.consent")
    }

    pub fn relocation(&self) -> Result<Relocation> {
        let stored = self.status.memory.relocation.as_ref();
        decode(stored.unwrap_or(&Value::Null)).context("status.memory.relocation is damaged")
    }

    pub fn holdings(&self) -> Result<Vec<Holding>> {
        let stored = self.status.memory.holdings.iter();
        let holdings = stored.map(decode).collect::<Result<_, _>>();
        holdings.context("status.memory.holdings is damaged")
    }

    pub fn kind(&self, name: &ObjectName) -> Result<&'a FederatedType> {
        let mut types = self.setting.types.iter();
        types
            .find(|kind| kind.name() == name.kind)
            .with_context(|| {
                Passing(format!(
                    "{0} is no longer federated; run `kubefedctl enable {0}`",
                    name.kind
                ))
            })
    }

    /// The host's objects in these namespaces. The empty one stands for the cluster-scoped types.
    pub async fn snapshot(&self, namespaces: &BTreeSet<String>) -> Result<Snapshot> {
        let Setting {
            config,
            system_namespace,
            types,
            ..
        } = self.setting;
        let host = &self.reach.host;
        let members = listed::members(host, system_namespace).await?;
        let only = match Vec::from_iter(namespaces)[..] {
            [only] if !only.is_empty() => Some(only.as_str()),
            _ => None,
        };
        let mut snapshot = Snapshot {
            system_namespace: system_namespace.clone(),
            taken: now(),
            namespace: config
                .confinement(system_namespace)
                .or(only)
                .map(str::to_owned),
            config: config.clone(),
            members: members.into_iter().map(Arc::new).collect(),
            collections: types.iter().cloned().map(Collection::empty).collect(),
            ..Snapshot::default()
        };
        if let Some(fault) = fill_from(host, &mut snapshot, Some(namespaces))
            .await?
            .first()
        {
            bail!("{fault}; correct or delete it first");
        }
        // Only a type that is refused to the controller, or not served, has no objects that matter.
        let unlisted = snapshot.collections.iter().flat_map(|all| &all.unlisted);
        for error in unlisted {
            if !error.is_forbidden() && !error.is_not_found() {
                return Err(error.clone().into());
            }
        }
        Ok(snapshot)
    }

    /// As much of the host as its objects are in.
    pub async fn own_snapshot(&self) -> Result<Snapshot> {
        let namespaces = self.status.objects().map(|name| name.namespace.clone());
        self.snapshot(&namespaces.collect()).await
    }

    /// The host as it will be, for a move that is under way.
    pub async fn outlook(&self) -> Result<(Relocation, Snapshot)> {
        let relocation = self.relocation()?;
        let snapshot = self.own_snapshot().await?;
        let after = self.as_if_moved(&relocation, &snapshot)?;
        Ok((relocation, after))
    }

    /// A pass makes the claims and the movers that a move would.
    pub fn as_if_moved(&self, relocation: &Relocation, host: &Snapshot) -> Result<Snapshot> {
        let mut spec = self.stored.spec.clone();
        if self.stored.is_pass() {
            spec.data = DataChoice::Carry;
        }
        relocation.applied_to(host, &spec)
    }

    pub fn surveying<'b>(
        &'b self,
        relocation: &'b Relocation,
        plans: &'b [Planned<'b>],
    ) -> Result<Survey<'b>> {
        Ok(Survey {
            spec: &self.stored.spec,
            relocation,
            plans,
            source: self.reach.source.as_ref(),
            destination: self.destination()?,
        })
    }

    /// The volumes as they are now, for starting movers.
    pub async fn groups(&self) -> Result<Vec<Group>> {
        self.groups_in(&self.own_snapshot().await?).await
    }

    pub async fn groups_in(&self, host: &Snapshot) -> Result<Vec<Group>> {
        let relocation = self.relocation()?;
        let after = self.as_if_moved(&relocation, host)?;
        let plans = after.plans(&Usages::default());
        let mut groups = self.surveying(&relocation, &plans)?.groups().await?;
        self.recall_users(&mut groups);
        if self.stored.is_pass() {
            self.do_without_missing_accounts(&mut groups).await?;
        }
        Ok(groups)
    }

    pub fn recall_users(&self, groups: &mut [Group]) {
        let users = &self.status.memory.users;
        for group in groups {
            let mut claims = group.volumes.iter().map(|volume| volume.key.to_string());
            group.user = claims.find_map(|claim| users.get(&claim)?.parse().ok());
        }
    }

    pub fn namespaces(&self) -> BTreeSet<&'a str> {
        let workloads = self.status.workloads.iter();
        workloads.map(|name| name.namespace.as_str()).collect()
    }

    /// All claims in the namespaces of the workloads.
    pub async fn claims_in(&self, member: &Cluster) -> Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for namespace in self.namespaces() {
            let api = member.api(&kinds::PERSISTENT_VOLUME_CLAIM, namespace);
            claims.extend(api.list::<Claim>().await?);
        }
        Ok(claims)
    }

    /// Movers that may be started, and given work.
    pub async fn movers(&self, kind: MoverKind) -> Result<Movers> {
        let mut movers = self.idle_movers(kind)?;
        // An exec is no write to the client's guard, but it writes files.
        let namespace = &self.setting.system_namespace;
        let objection = epoch::objection(&self.reach.host, &movers.member, namespace);
        let (objection, image) = futures::join!(objection, self.image());
        if let Some(objection) = objection? {
            bail!(Passing(objection));
        }
        movers.setup.spec.image = image?;
        Ok(movers)
    }

    /// Movers that are only to be removed. The label comes from a workload's name, so those of a lost Move are found too.
    pub fn idle_movers(&self, kind: MoverKind) -> Result<Movers> {
        let member = match kind {
            MoverKind::Source => self.source()?,
            MoverKind::Destination | MoverKind::Inspector => self.destination()?,
        };
        let setup = Setup {
            label: mover_pod::label_of(self.status.workloads.first()),
            namespaces: self.namespaces().into_iter().map(str::to_owned).collect(),
            spec: self.stored.spec.mover.clone(),
            patience: self.patience(),
            files: self.reach.files.clone(),
        };
        Ok(Movers::new(member.clone(), kind, setup))
    }

    /// Removes the movers on both sides, as far as it can. Returns what went wrong.
    pub async fn remove_movers(&self) -> Vec<String> {
        if !self.stored.carries_data() {
            return Vec::new();
        }
        let remove = |kind| async move { self.idle_movers(kind)?.remove().await };
        let (source, destination) =
            futures::join!(remove(MoverKind::Source), remove(MoverKind::Destination));
        let errors = source.err().into_iter().chain(destination.err());
        errors
            .map(|error| format!("Pods with the label kubefed.io/mover may be left, and hold their claims until the controller can remove them: {error:#}"))
            .collect()
    }

    async fn image(&self) -> Result<String> {
        let asked = &self.stored.spec.mover.image;
        if !asked.is_empty() {
            return Ok(asked.clone());
        }
        let namespace = self.setting.system_namespace.as_str();
        let deployments = self.reach.host.api(&kinds::DEPLOYMENT, namespace);
        let controller: Option<Value> = deployments.get(deployment::NAME).await?;
        let image = controller.as_ref().and_then(deployment::image);
        image.map(str::to_owned).context(
            "the controller does not run from an image in the host, so name the mover's with --image",
        )
    }
}

fn ready<'a>(member: &'a Option<Cluster>, name: &str) -> Result<&'a Cluster> {
    member
        .as_ref()
        .ok_or_else(|| Passing(format!("{name} is not ready")).into())
}
