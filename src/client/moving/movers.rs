//! The movers' Pods in one member.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;

use super::{cargo::Group, mover::command_line};
use crate::{
    api::{ObjectKey, Partial, duration::GoDuration, kinds, names},
    client::waiting::{poll, wait_until},
    cluster::{Api, Cluster},
    plan::data::{
        claims::name_of,
        mover_pod::{MoverPod, Role},
    },
};

pub struct Movers {
    pub member: Cluster,
    pub role: Role,
    pub label: String,
    pub namespaces: Vec<String>,
    pub image: String,
    pub as_root: bool,
    pub patience: Duration,
    /// By claim.
    pub pods: BTreeMap<ObjectKey, ObjectKey>,
}

impl Movers {
    /// Starts a mover for each group that has none, and waits until they run.
    pub async fn start<'a>(&mut self, groups: impl IntoIterator<Item = &'a Group>) -> Result<()> {
        let mut started = Vec::new();
        for group in groups {
            if group
                .volumes
                .iter()
                .all(|it| self.pods.contains_key(&it.key))
            {
                continue;
            }
            let pod = self.create(group).await.context("cannot start a mover")?;
            self.pods
                .extend(group.volumes.iter().map(|it| (it.key.clone(), pod.clone())));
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
        let are_gone = async || {
            let mut are_gone = true;
            for namespace in &self.namespaces {
                let api = self
                    .api(namespace)
                    .labelled(&format!("{}={}", names::MOVER, self.label));
                for Partial { metadata, .. } in api.clone().metadata_only().list().await? {
                    are_gone = false;
                    if !metadata.is_terminating() {
                        api.delete(&metadata).await?;
                    }
                }
            }
            Ok(are_gone)
        };
        ensure!(
            wait_until(self.patience, are_gone).await?,
            "a mover in {} does not end; check the nodes of the Pods that are labelled {}",
            self.member.name(),
            names::MOVER
        );
        Ok(())
    }

    fn api(&self, namespace: &str) -> Api {
        self.member.api(&kinds::POD, namespace)
    }

    async fn create(&self, group: &Group) -> Result<ObjectKey> {
        let is_source = self.role == Role::Source;
        let pod = MoverPod {
            label: &self.label,
            workload: if is_source {
                &group.source_pod
            } else {
                &group.destination_pod
            },
            claims: &group
                .volumes
                .iter()
                .map(|it| name_of(&it.source))
                .collect::<Vec<_>>(),
            role: self.role,
            node: group.node.as_deref().filter(|_| is_source),
            image: &self.image,
            command: &command_line(None),
            as_root: self.as_root,
        }
        .build();
        let create = async || match self.api(&group.namespace).create::<Partial>(&pod).await {
            // It is on its way, as is the rest of the namespace.
            Err(error)
                if error.is_forbidden()
                    && error
                        .to_string()
                        .contains("error looking up service account") =>
            {
                Ok(None)
            }
            created => Ok(Some(created?.metadata.key())),
        };
        poll(self.patience, create)
            .await?
            .with_context(|| format!("its ServiceAccount is not in {}", self.member.name()))
    }

    async fn wait_until_running(&self, pod: &ObjectKey) -> Result<()> {
        let mut delay = String::new();
        let is_running = async || {
            let status = self
                .api(&pod.namespace)
                .require::<Pod>(&pod.name)
                .await?
                .status
                .unwrap_or_default();
            let state = status
                .container_statuses
                .into_iter()
                .flatten()
                .find_map(|it| it.state)
                .unwrap_or_default();
            let hint = "name an image of this version, which the member can pull, with --image";
            if let Some(ended) = state.terminated {
                bail!(
                    "{}; {hint}",
                    ended.message.or(ended.reason).unwrap_or_default().trim()
                );
            }
            if let Some(waiting) = state.waiting.filter(|it| {
                it.reason
                    .as_ref()
                    .is_some_and(|it| it.contains("Image") || it.ends_with("Error"))
            }) {
                bail!(
                    "{}; {hint}",
                    waiting.message.or(waiting.reason).unwrap_or_default()
                );
            }
            ensure!(
                status.phase.as_deref() != Some("Failed"),
                "{}",
                status.message.unwrap_or_default()
            );
            delay = status
                .conditions
                .into_iter()
                .flatten()
                .find_map(|it| it.message)
                .unwrap_or_default();
            Ok(state.running.is_some())
        };
        let runs = wait_until(self.patience, is_running).await?;
        ensure!(
            runs,
            "it has waited for {}: {delay}",
            GoDuration(self.patience)
        );
        Ok(())
    }
}
