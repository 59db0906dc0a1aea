//! The movers' Pods in one member.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{LimitRange, Pod};

use super::{
    command_line,
    files::{Files, Mount, Refusal},
    state::State,
    volumes::{Group, Volume},
};
use crate::{
    api::{ObjectKey, Partial, duration::GoDuration, kinds, moves::MoverSpec, names},
    cluster::{
        Api, Cluster,
        waiting::{Patience, until},
    },
    mover::Rules,
    plan::data::mover_pod::{Allowance, MoverKind, MoverPod},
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

    /// The same Pods, for a volume whose copy was made with other exclusions or without owners.
    pub fn with_rules_of(&self, spec: &MoverSpec) -> Self {
        let mut setup = self.setup.clone();
        setup.spec.no_owners = spec.no_owners;
        setup.spec.exclude.clone_from(&spec.exclude);
        Self {
            pods: self.pods.clone(),
            ..Self::new(self.member.clone(), self.kind, setup)
        }
    }

    /// Takes up the movers that run already, so that they can be given work.
    pub async fn find(&mut self) -> Result<()> {
        self.pods.clear();
        for pod in self.list().await? {
            if self.is_usable(&pod) && State::of(&pod) == State::Running {
                for claim in claims_of(&pod) {
                    self.pods.insert(claim, key_of(&pod));
                }
            }
        }
        Ok(())
    }

    /// Whether a running mover is known to have this claim of its own member.
    pub fn has(&self, claim: &ObjectKey) -> bool {
        self.pods.contains_key(claim)
    }

    /// Gives each group a mover, and waits until they run. One that is there stays if it fits, and is replaced if not.
    pub async fn start(&mut self, groups: &[&Group]) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let present = self.list().await?;
        let mut started = Vec::new();
        for group in groups {
            let claims: Vec<_> = group
                .volumes
                .iter()
                .map(|volume| self.claim_of(volume))
                .collect();
            let pod = match self.adopt(group, &claims, &present).await? {
                Some(pod) => pod,
                None => self.create(group, &claims).await?,
            };
            for claim in claims {
                self.pods.insert(claim, pod.clone());
            }
            started.push(pod);
        }
        for pod in started {
            self.wait_until_running(&pod).await?;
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
        let mut are_gone = true;
        for namespace in &self.setup.namespaces {
            let pods = self.labelled(namespace).metadata_only();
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

    pub(super) fn claim_of(&self, volume: &Volume) -> ObjectKey {
        match self.kind {
            MoverKind::Source => volume.key.clone(),
            MoverKind::Inspector | MoverKind::Destination => volume.destination_key(),
        }
    }

    async fn list(&self) -> Result<Vec<Pod>> {
        let mut all = Vec::new();
        for namespace in &self.setup.namespaces {
            all.extend(self.labelled(namespace).list::<Pod>().await?);
        }
        Ok(all)
    }

    fn labelled(&self, namespace: &str) -> Api {
        let selector = format!("{}={}", names::MOVER, self.setup.label);
        self.api(namespace).labelled(&selector)
    }

    /// What tells this group's mover from another on the same claims.
    fn task_for(&self, group: &Group) -> String {
        match &group.user {
            Some(user) => format!("{:?} as {user}", self.kind),
            None => format!("{:?}", self.kind),
        }
    }

    fn is_usable(&self, pod: &Pod) -> bool {
        let is_of_its_kind = task_of(pod).starts_with(&format!("{:?}", self.kind));
        is_of_its_kind && matches!(State::of(pod), State::Running | State::Waiting(_))
    }

    /// Returns the mover that the group has already. Any other on its claims is gone by then.
    async fn adopt(
        &self,
        group: &Group,
        claims: &[ObjectKey],
        present: &[Pod],
    ) -> Result<Option<ObjectKey>> {
        let mut adopted = None;
        for pod in present {
            let mounted = claims_of(pod);
            let fits = self.is_usable(pod)
                && task_of(pod) == self.task_for(group)
                && claims.iter().all(|claim| mounted.contains(claim));
            if fits && adopted.is_none() {
                adopted = Some(key_of(pod));
            } else if claims.iter().any(|claim| mounted.contains(claim)) {
                let ObjectKey { namespace, name } = key_of(pod);
                let pods = self.api(&namespace).metadata_only();
                pods.delete_named(&name).await?;
                let is_gone = || async { Ok(pods.get::<Partial>(&name).await?.is_none()) };
                ensure!(
                    until(self.setup.patience, is_gone).await?,
                    "the mover {namespace}/{name} in {} does not end; check its node",
                    self.member.name()
                );
            }
        }
        Ok(adopted)
    }

    async fn create(&self, group: &Group, claims: &[ObjectKey]) -> Result<ObjectKey> {
        let workload = match self.kind {
            MoverKind::Source => &group.source_pod,
            MoverKind::Inspector | MoverKind::Destination => &group.destination_pod,
        };
        let node = self.node_for(group).await?;
        let claims: Vec<_> = claims.iter().map(|claim| claim.name.as_str()).collect();
        let ranges = self.limit_ranges(&group.namespace).await?;
        let mut pod = MoverPod {
            label: &self.setup.label,
            task: &self.task_for(group),
            workload,
            user: group.user.as_ref(),
            claims: &claims,
            kind: self.kind,
            node: node.as_deref(),
            spec: &self.setup.spec,
            command: &command_line::of_pod(),
            allowance: Allowance {
                ranges: &ranges,
                is_tight: false,
            },
        };
        let pods = self.api(&group.namespace);
        let member = self.member.name();
        let mut patience = Patience::new(self.setup.patience);
        loop {
            let error = match pods.create::<Partial>(&pod.build()?).await {
                Ok(created) => return Ok(created.metadata.key()),
                Err(error) => error,
            };
            // The server tells these apart only in words.
            let says = |words: &str| error.to_string().contains(words);
            let is_on_its_way =
                says("error looking up service account") || says("status unknown for quota");
            if !error.is_forbidden() && !error.is_invalid() {
                return Err(error).context("cannot start a mover");
            } else if says("exceeded quota") && !pod.allowance.is_tight {
                pod.allowance.is_tight = true;
            } else if !is_on_its_way || !patience.allows_another_look().await {
                bail!(Refusal(format!(
                    "cannot start a mover in {member}: {}",
                    error.cause
                )));
            }
        }
    }

    /// The node that the group's mover must run on, if there is one.
    async fn node_for(&self, group: &Group) -> Result<Option<String>> {
        let neighbour = if self.kind == MoverKind::Source {
            group.live.clone()
        } else if let Some(mover) = group
            .must_be_made_beside()
            .and_then(|claim| self.pods.get(claim))
        {
            Some(self.wait_until_running(mover).await?)
        } else {
            None
        };
        Ok(neighbour.and_then(|pod| pod.spec?.node_name))
    }

    /// An account that may not list them has to hope that there are none.
    async fn limit_ranges(&self, namespace: &str) -> Result<Vec<LimitRange>> {
        match self.member.api(&kinds::LIMIT_RANGE, namespace).list().await {
            Err(error) if error.is_forbidden() || error.is_not_found() => Ok(Vec::new()),
            listed => Ok(listed?),
        }
    }

    async fn wait_until_running(&self, pod: &ObjectKey) -> Result<Pod> {
        let pods = self.api(&pod.namespace);
        let title = format!("the mover {pod} in {} does not start", self.member.name());
        let mut patience = Patience::new(self.setup.patience);
        loop {
            let live: Pod = pods
                .require(&pod.name)
                .await
                .with_context(|| title.clone())?;
            match State::of(&live) {
                State::Running => return Ok(live),
                State::Evicted(cause) => bail!("{title}: {cause}"),
                State::Broken(cause) => bail!(Refusal(format!(
                    "{title}: {cause}; name an image of this version, which the member can pull, with --image"
                ))),
                State::Waiting(cause) => ensure!(
                    patience.allows_another_look().await,
                    Refusal(format!(
                        "{title}: it has waited for {}: {cause}",
                        GoDuration(self.setup.patience)
                    ))
                ),
            }
        }
    }
}

pub(super) fn key_of(pod: &Pod) -> ObjectKey {
    let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
    ObjectKey::new(namespace, pod.metadata.name.as_deref().unwrap_or_default())
}

fn task_of(pod: &Pod) -> &str {
    let annotations = pod.metadata.annotations.as_ref();
    let task = annotations.and_then(|annotations| annotations.get(names::MOVER_TASK));
    task.map_or("", String::as_str)
}

fn claims_of(pod: &Pod) -> Vec<ObjectKey> {
    let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
    let volumes = pod
        .spec
        .iter()
        .flat_map(|spec| spec.volumes.iter().flatten());
    volumes
        .filter_map(|volume| volume.persistent_volume_claim.as_ref())
        .map(|claim| ObjectKey::new(namespace, &claim.claim_name))
        .collect()
}
