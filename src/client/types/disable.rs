//! `disable`: stops the propagation of a type, and removes its configuration.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::lookup;
use crate::{
    api::{
        Meta, ObjectKey, Partial, Resource,
        config::{LeaderRecord, Switch},
        crds, decode,
        duration::GoDuration,
        kinds, names,
        type_config::{ControllerState, FederatedType, TypeConfig},
    },
    client::{Session, steps::OnStep},
    cluster::{Api, Cluster, Ignored, retry_on_conflict, waiting::until},
    plan::wrapping::Catalog,
};

/// Longer than the default lease, so that a controller that has just died is seen to be gone.
const STOP_WITHIN: Duration = Duration::from_secs(20);
const MAX_LISTED: usize = 20;

/// The type to disable.
#[derive(Clone, Debug)]
pub struct Options {
    /// The type, or the name of its FederatedTypeConfig.
    pub name: String,
    /// Whether the federated type's CRD goes too.
    pub delete_crd: bool,
    /// With the next, it finds the CRD once the FederatedTypeConfig is gone.
    pub version: Option<String>,
    pub federated_group: String,
}

/// One step of disabling a type, with the CRD that it is about, or else the FederatedTypeConfig as `namespace/name`.
#[derive(Debug, Serialize)]
pub struct Step {
    pub subject: String,
    pub event: Event,
}

/// What happened in a step. In a dry run, a deletion only would.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    ConfigAbsent,
    PropagationDisabled,
    WaitingForController,
    ControllerStopped,
    CrdAbsent,
    CrdDeleted,
    ConfigDeleted,
}

pub async fn disable(
    session: &Session,
    options: &Options,
    on_step: &mut OnStep<'_, Step>,
) -> Result<()> {
    let host = session.host().await?;
    let settings = session.config(&host).await?;
    let configured = session.federated_types(&host).await?;
    let name = config_name(session, &host, &configured, options).await?;
    let kind = configured.iter().find(|kind| kind.name() == name);
    let plural = name.split('.').next().unwrap_or_default();
    let crd = match kind {
        Some(kind) => kind.federated.to_string(),
        None => format!("federated{plural}.{}", options.federated_group),
    };
    let disabling = Disabling {
        session,
        host: &host,
        configs: host.api(&kinds::TYPE_CONFIG, session.system_namespace()),
        lock: settings.spec.leader_elect.resource_lock.resource(),
        confinement: settings.spec.confinement(session.system_namespace()),
        name: &name,
    };

    let config: Option<TypeConfig> = disabling.configs.get(&name).await?;
    if config.is_none() {
        on_step(&disabling.step(Event::ConfigAbsent))?;
    }
    if options.delete_crd {
        let is_another =
            |other: &&FederatedType| other.federated.to_string() == crd && other.name() != name;
        if let Some(other) = configured.iter().find(is_another) {
            bail!(
                "the CRD {crd} belongs to {}, not to {name}; check --federated-group",
                other.name()
            );
        }
        disabling.unused_crd(&crd).await?;
    } else if let Some(kind) = kind {
        disabling.warn_of_objects(kind).await;
    }
    if kind.is_some_and(FederatedType::is_namespaces) {
        session
            .warn("no namespaced type is propagated until you run `kubefedctl enable namespaces`");
    }
    if session.options.dry_run {
        if config.is_some() {
            on_step(&disabling.step(Event::ConfigDeleted))?;
        }
        if options.delete_crd {
            on_step(&Step {
                subject: crd,
                event: Event::CrdDeleted,
            })?;
        }
        return Ok(());
    }

    if let Some(config) = &config {
        disabling.stop(config, on_step).await?;
    }
    if options.delete_crd {
        let was_there = match disabling.unused_crd(&crd).await? {
            Some(found) => host.api(&kinds::CRD, None).delete(&found).await?,
            None => false,
        };
        let event = if was_there {
            Event::CrdDeleted
        } else {
            Event::CrdAbsent
        };
        on_step(&Step {
            subject: crd,
            event,
        })?;
    }
    if let Some(config) = &config {
        disabling.delete(config).await?;
        on_step(&disabling.step(Event::ConfigDeleted))?;
    }
    Ok(())
}

async fn config_name(
    session: &Session,
    host: &Cluster,
    configured: &[FederatedType],
    options: &Options,
) -> Result<String> {
    let name = &options.name;
    if name.contains('.') && configured.iter().any(|kind| kind.name() == *name) {
        return Ok(name.clone());
    }
    let catalog = lookup::catalog(session, host).await?;
    if let Some(kind) = lookup::configured_type(session, &catalog, configured, name)? {
        return Ok(kind.name());
    }
    // The target may be gone from the host, as well as its config.
    if name.contains('.') && catalog.matching(name).next().is_none() {
        return Ok(name.clone());
    }
    let served = lookup::served_type(session, &catalog, name, options.version.as_deref())?;
    Ok(served.resource.to_string())
}

/// The reads and writes that disable one type.
struct Disabling<'a> {
    session: &'a Session,
    host: &'a Cluster,
    configs: Api,
    /// That of the FederatedTypeConfig.
    name: &'a str,
    /// The kind of the leader's lock.
    lock: Resource,
    confinement: Option<&'a str>,
}

impl Disabling<'_> {
    async fn objects(
        &self,
        federated: &Resource,
        namespace: Option<&str>,
    ) -> Result<Vec<ObjectKey>, crate::cluster::Error> {
        let objects: Vec<Partial> = self
            .host
            .api(federated, namespace)
            .metadata_only()
            .list()
            .await?;
        Ok(objects.iter().map(|object| object.metadata.key()).collect())
    }

    /// The CRD, if it exists. Deleting it would delete its objects, so any object is an error.
    async fn unused_crd(&self, name: &str) -> Result<Option<Meta>> {
        let Some(crd): Option<Map<String, Value>> =
            self.host.api(&kinds::CRD, None).get(name).await?
        else {
            return Ok(None);
        };
        ensure!(
            crds::is_federated(&decode(&crd)?),
            "the CRD {name} is not that of a federated type; leave out --delete-crd"
        );
        let Some(served) = Catalog::default().learn(&crd) else {
            bail!(
                "the CRD {name} serves no version, so its objects cannot be counted; delete it with kubectl"
            );
        };
        let objects = self.objects(&served.resource, None).await?;
        ensure!(
            objects.is_empty(),
            "cannot delete the CRD {name}: {}",
            self.remaining(&served.resource, &objects)
        );
        Ok(Some(decode::<Partial>(&crd)?.metadata))
    }

    async fn warn_of_objects(&self, kind: &FederatedType) {
        let federated = &kind.federated;
        match self.objects(federated, self.confinement).await {
            Ok(objects) if objects.is_empty() => {}
            Ok(objects) => self.session.warn(format_args!(
                "{}\nWhile the type is disabled their copies are not updated, and the finalizer {} holds up the deletion of each, and of its namespace. To let one go and leave its copies:\n  kubectl patch {federated} NAME -n NAMESPACE --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'",
                self.remaining(federated, &objects),
                names::SYNC_FINALIZER,
            )),
            Err(error) if error.is_not_found() => {}
            Err(error) => self.session.warn(format_args!("cannot tell whether {federated} remain: {error}")),
        }
    }

    fn remaining(&self, federated: &Resource, objects: &[ObjectKey]) -> String {
        let mut listed: String = objects
            .iter()
            .take(MAX_LISTED)
            .map(|key| format!("\n  {key}"))
            .collect();
        if objects.len() > MAX_LISTED {
            listed += &format!("\n  and {} more", objects.len() - MAX_LISTED);
        }
        format!(
            "these {federated} still exist:{listed}\nWith the type enabled (`kubefedctl enable {}`), `kubectl delete {federated} NAME` removes one and its copies; run `kubefedctl orphaning-deletion enable {federated} NAME` first to keep the copies.",
            self.name
        )
    }

    fn step(&self, event: Event) -> Step {
        let subject = format!("{}/{}", self.session.system_namespace(), self.name);
        Step { subject, event }
    }

    async fn stop(&self, config: &TypeConfig, on_step: &mut OnStep<'_, Step>) -> Result<()> {
        if config.spec.propagation == Switch::Enabled {
            let patch = json!({"spec": {"propagation": Switch::Disabled}});
            self.configs.merge::<Ignored>(self.name, &patch).await?;
            on_step(&self.step(Event::PropagationDisabled))?;
        }
        on_step(&self.step(Event::WaitingForController))?;
        let limit = self.session.timeout_or(STOP_WITHIN);
        ensure!(
            until(limit, || self.has_stopped()).await?,
            "the controller did not stop propagating {} within {}; check its log, then run this command again",
            self.name,
            GoDuration(limit)
        );
        on_step(&self.step(Event::ControllerStopped))
    }

    async fn has_stopped(&self) -> Result<bool> {
        let config: TypeConfig = self.configs.require(self.name).await?;
        let state = config.status.map(|status| status.propagation_controller);
        if state == Some(ControllerState::NotRunning) {
            return Ok(true);
        }
        if self.controller_may_lead().await {
            return Ok(false);
        }
        self.session.warn(
            "no controller is running, so there is nothing to stop; `kubefedctl status` says more",
        );
        Ok(true)
    }

    /// False only if the lock shows that nobody leads.
    async fn controller_may_lead(&self) -> bool {
        let locks = self.host.api(&self.lock, self.session.system_namespace());
        let Ok(lock) = locks.get::<Partial>(names::LEADER_LOCK).await else {
            return true;
        };
        lock.and_then(|lock| LeaderRecord::on(&lock.metadata))
            .is_some_and(|record| record.is_held_at(crate::api::now()))
    }

    /// The finalizer only waits for the type's controllers to stop, which they have; there may be none to remove it.
    async fn delete(&self, config: &TypeConfig) -> Result<()> {
        self.configs.delete(&config.metadata).await?;
        retry_on_conflict(|| self.remove_finalizer(&config.metadata)).await
    }

    async fn remove_finalizer(&self, deleted: &Meta) -> Result<()> {
        let Some(Partial { mut metadata, .. }) = self.configs.get(self.name).await? else {
            return Ok(());
        };
        if metadata.uid != deleted.uid || !metadata.has_finalizer(names::TYPE_CONFIG_FINALIZER) {
            return Ok(());
        }
        metadata
            .finalizers
            .retain(|finalizer| finalizer != names::TYPE_CONFIG_FINALIZER);
        let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": metadata.finalizers}});
        match self.configs.merge::<Ignored>(self.name, &patch).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
