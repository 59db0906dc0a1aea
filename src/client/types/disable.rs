//! `disable`: stops the propagation of a type, and removes its configuration.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{lookup, wait_until};
use crate::{
    api::{
        Meta, ObjectKey, Partial, Resource,
        config::{LeaderRecord, Switch},
        crds, decode,
        duration::GoDuration,
        kinds, names,
        type_config::{ControllerState, FederatedType, TypeConfig},
    },
    client::Session,
    cluster::{Api, Cluster, Ignored},
    plan::wrapping::Catalog,
};

/// Longer than the default lease, so that a controller that has just died is seen to be gone.
const STOP_WITHIN: Duration = Duration::from_secs(20);
const MAX_LISTED: usize = 20;

/// Stop propagating a type
///
/// Deletes the type's FederatedTypeConfig. Copies in members stay as they are, and so do federated objects.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Stop propagating StatefulSets
  kubefedctl disable statefulsets

  # Also delete the FederatedStatefulSet CRD, which must have no objects
  kubefedctl disable statefulsets.apps --delete-crd")]
pub struct Args {
    /// The type, or the name of its FederatedTypeConfig
    #[arg(value_name = "TYPE")]
    name: String,
    /// Also delete the federated type's CRD, if it has no objects
    #[arg(long)]
    delete_crd: bool,
    /// With --delete-crd, once the FederatedTypeConfig is gone: the version of the type
    #[arg(long)]
    version: Option<String>,
    /// With --delete-crd, once the FederatedTypeConfig is gone: the group of the federated type
    #[arg(long, value_name = "GROUP", default_value = names::DEFAULT_FEDERATED_GROUP)]
    federated_group: String,
}

impl Args {
    pub async fn run(self, session: &Session) -> Result<()> {
        let version = self
            .version
            .as_deref()
            .filter(|version| !version.is_empty());
        ensure!(
            self.delete_crd
                || (version.is_none() && self.federated_group == names::DEFAULT_FEDERATED_GROUP),
            "--version and --federated-group only serve to find the CRD; add --delete-crd, or leave them out"
        );
        let (ui, host) = (&session.ui, session.host().await?);
        let settings = session.config(&host).await?;
        let configured = session.federated_types(&host).await?;
        let name = self
            .config_name(session, &host, &configured, version)
            .await?;
        let kind = configured.iter().find(|kind| kind.name() == name);
        let plural = name.split('.').next().unwrap_or_default();
        let crd = kind.map_or_else(
            || format!("federated{plural}.{}", self.federated_group),
            |kind| kind.federated.to_string(),
        );
        let disabling = Disabling {
            session,
            host: &host,
            configs: host.api(&kinds::TYPE_CONFIG, session.system_namespace()),
            quoted: format!("\"{}/{name}\"", session.system_namespace()),
            lock: settings.spec.leader_elect.resource_lock.resource(),
            confinement: settings.spec.confinement(session.system_namespace()),
            name: &name,
        };

        let config: Option<TypeConfig> = disabling.configs.get(&name).await?;
        if config.is_none() {
            ui.result(format_args!(
                "FederatedTypeConfig {} does not exist",
                disabling.quoted
            ))?;
        }
        if self.delete_crd {
            if let Some(other) = configured
                .iter()
                .find(|other| other.federated.to_string() == crd && other.name() != name)
            {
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
            ui.warn(
                "no namespaced type is propagated until you run `kubefedctl enable namespaces`",
            );
        }
        if session.options.dry_run {
            if config.is_some() {
                ui.note(format_args!(
                    "Would disable and delete FederatedTypeConfig {} (dry run)",
                    disabling.quoted
                ));
            }
            if self.delete_crd {
                ui.note(format_args!(
                    "Would delete the CRD {crd}, if it exists (dry run)"
                ));
            }
            return Ok(());
        }

        if let Some(config) = &config {
            disabling.stop(config).await?;
        }
        if self.delete_crd {
            let deleted = match disabling.unused_crd(&crd).await? {
                Some(found) => host.api(&kinds::CRD, None).delete(&found).await?,
                None => false,
            };
            ui.result(format_args!(
                "customresourcedefinition {crd:?} {}",
                if deleted { "deleted" } else { "does not exist" }
            ))?;
        }
        if let Some(config) = &config {
            disabling.delete(config).await?;
        }
        Ok(())
    }

    async fn config_name(
        &self,
        session: &Session,
        host: &Cluster,
        configured: &[FederatedType],
        version: Option<&str>,
    ) -> Result<String> {
        if self.name.contains('.') && configured.iter().any(|kind| kind.name() == self.name) {
            return Ok(self.name.clone());
        }
        let catalog = lookup::catalog(&session.ui, host).await?;
        if let Some(kind) = lookup::configured_type(&session.ui, &catalog, configured, &self.name)?
        {
            return Ok(kind.name());
        }
        // The target may be gone from the host, as well as its config.
        if self.name.contains('.') && catalog.matching(&self.name).next().is_none() {
            return Ok(self.name.clone());
        }
        Ok(
            lookup::served_type(&session.ui, &catalog, &self.name, version)?
                .resource
                .to_string(),
        )
    }
}

struct Disabling<'a> {
    session: &'a Session,
    host: &'a Cluster,
    configs: Api,
    /// The config's name, and its namespace and name in quotes.
    name: &'a str,
    quoted: String,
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
            Ok(objects) => self.session.ui.warn(format_args!(
                "{}\nWhile the type is disabled their copies are not updated, and the finalizer {} holds up the deletion of each, and of its namespace. To let one go and leave its copies:\n  kubectl patch {federated} NAME -n NAMESPACE --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'",
                self.remaining(federated, &objects),
                names::SYNC_FINALIZER,
            )),
            Err(error) if error.is_not_found() => {}
            Err(error) => self.session.ui.warn(format_args!("cannot tell whether {federated} remain: {error}")),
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

    async fn stop(&self, config: &TypeConfig) -> Result<()> {
        let (ui, quoted) = (&self.session.ui, &self.quoted);
        if config.spec.propagation == Switch::Enabled {
            self.configs
                .merge::<Ignored>(
                    self.name,
                    &json!({"spec": {"propagation": Switch::Disabled}}),
                )
                .await?;
            ui.result(format_args!(
                "Disabled propagation for FederatedTypeConfig {quoted}"
            ))?;
        }
        ui.result(format_args!(
            "Verifying propagation controller is stopped for FederatedTypeConfig {quoted}"
        ))?;
        let limit = self.session.timeout_or(STOP_WITHIN);
        let stopped = wait_until(limit, async || {
            let config: TypeConfig = self.configs.require(self.name).await?;
            if config
                .status
                .is_some_and(|status| status.propagation_controller == ControllerState::NotRunning)
            {
                return Ok(true);
            }
            let absent = !self.controller_may_lead().await;
            if absent {
                ui.warn("no controller is running, so there is nothing to stop; `kubefedctl status` says more");
            }
            Ok(absent)
        });
        ensure!(
            stopped.await?,
            "the controller did not stop propagating {} within {}; check its log, then run this command again",
            self.name,
            GoDuration(limit)
        );
        ui.result(format_args!(
            "Propagation controller for FederatedTypeConfig {quoted} is stopped"
        ))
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
        while let Some(Partial {
            metadata: mut left, ..
        }) = self.configs.get(self.name).await?
            && left.uid == config.metadata.uid
            && left.has_finalizer(names::TYPE_CONFIG_FINALIZER)
        {
            left.finalizers
                .retain(|finalizer| finalizer != names::TYPE_CONFIG_FINALIZER);
            let patch = json!({"metadata": {"resourceVersion": left.resource_version, "finalizers": left.finalizers}});
            match self.configs.merge::<Ignored>(self.name, &patch).await {
                Err(error) if error.is_conflict() => {}
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => break,
            }
        }
        self.session
            .ui
            .result(format_args!("federatedtypeconfig {} deleted", self.quoted))
    }
}
