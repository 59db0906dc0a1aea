//! The movers' Pods in one member.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Pod, PodStatus};

use super::{
    command_line,
    files::{Files, Mount},
    volumes::Group,
};
use crate::{
    api::{ObjectKey, Partial, duration::GoDuration, kinds, moves::MoverSpec, names},
    cluster::{
        Api, Cluster, Error,
        waiting::{Patience, until, until_some},
    },
    mover::Rules,
    plan::data::{
        claims::name_of,
        mover_pod::{MoverKind, MoverPod},
    },
};

/// What all the movers of a move share.
#[derive(Clone)]
pub struct Setup {
    /// The value of their label, by which those of earlier runs are found too.
    pub label: String,
    pub namespaces: Vec<String>,
    /// With an image, unless they are only to be removed.
    pub spec: MoverSpec,
    /// For each wait.
    pub patience: Duration,
    pub files: Arc<dyn Files>,
}

/// The movers of one kind that a move has in a member.
pub struct Movers {
    pub member: Cluster,
    pub setup: Setup,
    kind: MoverKind,
    rules: Rules,
    /// By claim.
    pods: BTreeMap<ObjectKey, ObjectKey>,
}

impl Movers {
    pub fn new(member: Cluster, kind: MoverKind, setup: Setup) -> Self {
        let rules = Rules {
            no_owners: setup.spec.no_owners,
            exclude: setup.spec.exclude.clone(),
        };
        Self {
            member,
            setup,
            kind,
            rules,
            pods: BTreeMap::new(),
        }
    }

    /// Starts a mover for each group that has none, and waits until they run.
    pub async fn start(&mut self, groups: &[&Group]) -> Result<()> {
        let mut started = Vec::new();
        for group in groups {
            if group
                .volumes
                .iter()
                .all(|volume| self.pods.contains_key(&volume.key))
            {
                continue;
            }
            let pod = self.create(group).await.context("cannot start a mover")?;
            for volume in &group.volumes {
                self.pods.insert(volume.key.clone(), pod.clone());
            }
            started.push(pod);
        }
        for pod in started {
            let running = self.wait_until_running(&pod).await;
            running.with_context(|| {
                format!("the mover {pod} in {} does not start", self.member.name())
            })?;
        }
        Ok(())
    }

    /// Deletes those of earlier runs too, and waits until they have let go of their volumes.
    pub async fn remove(&mut self) -> Result<()> {
        self.pods.clear();
        ensure!(
            until(self.setup.patience, || self.delete_all()).await?,
            "a mover in {} does not end; check the nodes of the Pods that are labelled {}",
            self.member.name(),
            names::MOVER
        );
        Ok(())
    }

    /// Deletes them without waiting. They are idle once their work has returned, and end within a second.
    pub async fn dismiss(&mut self) -> Result<()> {
        self.pods.clear();
        self.delete_all().await.map(drop)
    }

    pub(super) fn mount<'a>(&'a self, claim: &'a ObjectKey) -> Result<Mount<'a>> {
        let pod = self.pods.get(claim);
        Ok(Mount {
            member: &self.member,
            pod: pod.with_context(|| {
                format!("the claim {claim} in {} has no mover", self.member.name())
            })?,
            claim,
            rules: &self.rules,
        })
    }

    /// Says whether none is left.
    async fn delete_all(&self) -> Result<bool> {
        let selector = format!("{}={}", names::MOVER, self.setup.label);
        let mut are_gone = true;
        for namespace in &self.setup.namespaces {
            let pods = self.api(namespace).labelled(&selector).metadata_only();
            for Partial { metadata, .. } in pods.list().await? {
                are_gone = false;
                if !metadata.is_terminating() {
                    pods.delete(&metadata).await?;
                }
            }
        }
        Ok(are_gone)
    }

    fn api(&self, namespace: &str) -> Api {
        self.member.api(&kinds::POD, namespace)
    }

    async fn create(&self, group: &Group) -> Result<ObjectKey> {
        let (workload, node) = match self.kind {
            MoverKind::Source => (
                &group.source_pod,
                group
                    .live
                    .as_ref()
                    .and_then(|pod| pod.spec.as_ref()?.node_name.as_deref()),
            ),
            MoverKind::Inspector | MoverKind::Destination => (&group.destination_pod, None),
        };
        let claims: Vec<_> = group
            .volumes
            .iter()
            .map(|volume| name_of(&volume.source))
            .collect();
        let pod = MoverPod {
            label: &self.setup.label,
            workload: workload.spec.as_ref().context("the workload has no Pods")?,
            claims: &claims,
            kind: self.kind,
            node,
            image: &self.setup.spec.image,
            command: &command_line::of_pod(),
            as_root: self.setup.spec.as_root,
        }
        .build();
        let pods = self.api(&group.namespace);
        let create = || async {
            match pods.create::<Partial>(&pod).await {
                // It is on its way, as is the rest of the namespace.
                Err(error) if lacks_its_account(&error) => Ok(None),
                created => Ok(Some(created?.metadata.key())),
            }
        };
        let created = until_some(self.setup.patience, create).await?;
        created.with_context(|| format!("its ServiceAccount is not in {}", self.member.name()))
    }

    async fn wait_until_running(&self, pod: &ObjectKey) -> Result<()> {
        let pods = self.api(&pod.namespace);
        let mut patience = Patience::new(self.setup.patience);
        loop {
            let live: Pod = pods.require(&pod.name).await?;
            let Some(delay) = delay_of(live.status.unwrap_or_default())? else {
                return Ok(());
            };
            ensure!(
                patience.allows_another_look().await,
                "it has waited for {}: {delay}",
                GoDuration(self.setup.patience)
            );
        }
    }
}

/// The server says so only in words.
fn lacks_its_account(error: &Error) -> bool {
    error.is_forbidden()
        && error
            .to_string()
            .contains("error looking up service account")
}

/// Why a mover does not run yet; `None` once it does. It is an error if it never will.
fn delay_of(status: PodStatus) -> Result<Option<String>> {
    const HINT: &str = "name an image of this version, which the member can pull, with --image";
    let mut containers = status.container_statuses.into_iter().flatten();
    let state = containers
        .find_map(|container| container.state)
        .unwrap_or_default();
    if let Some(ended) = state.terminated {
        let cause = ended.message.or(ended.reason).unwrap_or_default();
        bail!("{}; {HINT}", cause.trim());
    }
    if let Some(waiting) = state.waiting
        && let Some(reason) = waiting.reason
        && (reason.contains("Image") || reason.ends_with("Error"))
    {
        bail!("{}; {HINT}", waiting.message.unwrap_or(reason));
    }
    if status.phase.as_deref() == Some("Failed") {
        bail!("{}", status.message.unwrap_or_default());
    }
    if state.running.is_some() {
        return Ok(None);
    }
    let mut conditions = status.conditions.into_iter().flatten();
    let delay = conditions.find_map(|condition| condition.message);
    Ok(Some(delay.unwrap_or_default()))
}
