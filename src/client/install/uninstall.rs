//! `uninstall`: removes the control plane, and leaves every copy running.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::time::Instant;

use super::{
    fence::{Fence, Purpose},
    inventory::{Found, Inventory, is_within_reach},
    stored::Stored,
    takeover::KubeFed,
};
use crate::{
    api::{Meta, Partial, Resource, kinds, names},
    client::{Session, waiting::wait_until},
    cluster::{Cluster, Ignored},
};

const FINALIZERS: [&str; 2] = [names::SYNC_FINALIZER, names::TYPE_CONFIG_FINALIZER];
const DELETION_TIMEOUT: Duration = Duration::from_secs(300);
const CONCURRENT_WRITES: usize = 16;

/// Remove the control plane from the host, and leave every copy running
///
/// Deletes the federated objects, policies, members' credentials, CRDs, RBAC and the controller's
/// Deployment. It writes to no member, and keeps the control plane's namespace.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # See what would go
  kubefedctl uninstall --dry-run

  # In a script
  kubefedctl uninstall --yes")]
pub struct Uninstall {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

/// One run of the command.
struct Removal<'a> {
    session: &'a Session,
    host: Cluster,
    stored: Stored,
    inventory: Inventory,
}

impl Uninstall {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (ui, namespace) = (&session.ui, session.system_namespace());
        let host = session.host().await?;
        let place = format!("namespace {namespace:?} of cluster {:?}", host.name());
        let stored = Stored::read(&host, namespace).await?;
        if let (None, Some(other)) = (&stored.config, stored.neighbours.first()) {
            let there = &other.metadata.namespace;
            bail!(
                "there is no control plane in {place}, but one in {there:?}; check --kubefed-namespace"
            );
        }
        ensure!(
            !KubeFed::find(&host, namespace, stored.scope())
                .await?
                .is_at_work(),
            "KubeFed itself runs in {place}; run `kubefedctl init --take-over` first"
        );
        let inventory = Inventory::take(&host, namespace, &stored).await?;
        if inventory.stages.iter().all(Vec::is_empty) {
            return ui.result(format_args!("There is no control plane in {place}."));
        }

        let removal = Removal {
            session,
            host,
            stored,
            inventory,
        };
        let consequence = removal.describe().await?;
        removal.rehearse().await.context("nothing was changed")?;
        if session.options.dry_run {
            removal
                .found()
                .try_for_each(|found| ui.result(format_args!("{found} would be deleted")))?;
            ui.note(format_args!("{consequence} Dry run: nothing was changed."));
            return Ok(());
        }
        ui.confirm(
            &format!("{consequence} Remove the control plane in {place}?"),
            self.yes,
        )?;
        removal
            .behind_fence()
            .await
            .context("the removal is incomplete; mend this and run the command again")?;
        ui.result(format_args!(
            "The control plane in {place} is removed. The copies keep running, and the namespace stays."
        ))
    }
}

impl Removal<'_> {
    fn found(&self) -> impl Iterator<Item = &Found> {
        self.inventory.stages.iter().flatten()
    }

    /// Warns of what stays behind, and returns what becomes of the federated objects.
    async fn describe(&self) -> Result<String> {
        let ui = &self.session.ui;
        if !self.inventory.members.is_empty() {
            ui.warn(format_args!(
                "these members keep the account that `join` made, unless you run `kubefedctl unjoin` first: {}",
                self.inventory.members.join(", ")
            ));
        }
        let mut count = 0;
        for resource in &self.inventory.federated {
            count += self.objects(resource).await?.len();
        }
        Ok(match self.stored.neighbours.first() {
            Some(other) => format!(
                "The CRDs and {count} federated object(s) stay, since the control plane in namespace {:?} shares the CRDs.",
                other.metadata.namespace
            ),
            None => format!(
                "{count} federated object(s), and all policies and DNS records, go from the host; their copies stay."
            ),
        })
    }

    /// Has the server check that each deletion is allowed.
    async fn rehearse(&self) -> Result<()> {
        for found in self.found() {
            let api = self
                .host
                .api(&found.resource, found.metadata.namespace.as_str());
            api.dry_run(true).delete(&found.metadata).await?;
        }
        Ok(())
    }

    /// A controller would answer the deletion of a federated object by deleting its copies.
    async fn behind_fence(&self) -> Result<()> {
        let (namespace, lock) = (self.session.system_namespace(), self.stored.lock());

        let home: Option<Partial> = self
            .host
            .api(&kinds::NAMESPACE, None)
            .get(namespace)
            .await?;
        if home.is_none_or(|home| home.metadata.is_terminating()) {
            // The lock goes with its namespace, and nobody can make another.
            return self.remove().await;
        }
        let fence = Fence::raise(&self.host, &lock, namespace, Purpose::Uninstall).await?;
        let work = async {
            fence.outwait(&self.session.ui).await;
            self.remove().await
        };
        let done = tokio::select! {
            done = work => done,
            Err(lost) = fence.hold() => return Err(lost),
        };
        done.and(fence.remove().await)
    }

    async fn remove(&self) -> Result<()> {
        for resource in self.inventory.federated.iter().chain([&kinds::TYPE_CONFIG]) {
            self.release(resource).await?;
        }
        if self.stored.neighbours.is_empty() {
            self.keep_published_names().await?;
        }
        for stage in &self.inventory.stages {
            for found in stage {
                self.host
                    .api(&found.resource, found.metadata.namespace.as_str())
                    .delete(&found.metadata)
                    .await?;
            }
            for found in stage {
                self.wait_until_gone(found).await?;
                self.session.ui.result(format_args!("{found} deleted"))?;
            }
        }
        Ok(())
    }

    async fn objects(&self, resource: &Resource) -> Result<Vec<Meta>> {
        let all = self
            .host
            .api(resource, None)
            .metadata_only()
            .list_served::<Partial>()
            .await?
            .into_iter();
        let within_reach =
            |object: &Meta| is_within_reach(object, self.session.system_namespace(), &self.stored);
        Ok(all
            .map(|object| object.metadata)
            .filter(within_reach)
            .collect())
    }

    /// Takes our finalizers off the objects of a type. Without them, even a controller leaves the copies alone.
    async fn release(&self, resource: &Resource) -> Result<()> {
        self.edit_all(resource, |object| {
            let others: Vec<_> = object
                .finalizers
                .iter()
                .filter(|held| !FINALIZERS.contains(&held.as_str()))
                .collect();
            (others.len() < object.finalizers.len()).then(|| json!({"finalizers": others}))
        })
        .await
    }

    /// Keeps external-dns's objects from being collected with the DNS records that own them.
    async fn keep_published_names(&self) -> Result<()> {
        let ours = kinds::DNS_ENDPOINT.api_version();
        self.edit_all(&kinds::EXTERNAL_DNS_ENDPOINT, |object| {
            let others: Vec<_> = object
                .owner_references
                .iter()
                .filter(|owner| owner.api_version != ours)
                .collect();
            (others.len() < object.owner_references.len())
                .then(|| json!({"ownerReferences": others}))
        })
        .await
    }

    /// Merges `edit` into the metadata of each object, until none needs it.
    async fn edit_all(
        &self,
        resource: &Resource,
        edit: impl Fn(&Meta) -> Option<serde_json::Value>,
    ) -> Result<()> {
        let deadline = Instant::now() + self.session.timeout_or(DELETION_TIMEOUT);
        loop {
            let objects = self.objects(resource).await?;
            let edits: Vec<_> = objects
                .iter()
                .filter_map(|object| Some((object, edit(object)?)))
                .collect();
            if edits.is_empty() {
                return Ok(());
            }
            ensure!(
                Instant::now() < deadline,
                "something keeps changing {resource}; stop it"
            );
            let progress = self
                .session
                .ui
                .progress(&format!("Releasing {resource}"), Some(edits.len() as u64));
            let writes = stream::iter(edits).map(|(object, mut metadata)| async move {
                metadata["resourceVersion"] = json!(object.resource_version);
                let api = self
                    .host
                    .api(resource, object.namespace.as_str())
                    .metadata_only();
                match api
                    .merge::<Ignored>(&object.name, &json!({"metadata": metadata}))
                    .await
                {
                    Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error),
                    _ => Ok(()),
                }
            });
            writes
                .buffer_unordered(CONCURRENT_WRITES)
                .inspect(|_| progress.inc(1))
                .try_collect::<()>()
                .await?;
        }
    }

    async fn wait_until_gone(&self, found: &Found) -> Result<()> {
        let _progress = self.session.ui.progress(&format!("Deleting {found}"), None);
        let api = self
            .host
            .api(&found.resource, found.metadata.namespace.as_str())
            .metadata_only();
        let is_gone = async || {
            Ok(api
                .get::<Partial>(&found.metadata.name)
                .await?
                .is_none_or(|now| now.metadata.uid != found.metadata.uid))
        };
        if !wait_until(self.session.timeout_or(DELETION_TIMEOUT), is_gone).await? {
            bail!(
                "{found} is still being deleted{}",
                self.holder_of(found).await?.unwrap_or_default()
            );
        }
        Ok(())
    }

    /// Names a finalizer that holds up an object, or the objects of a CRD. Only its owner may remove it.
    async fn holder_of(&self, found: &Found) -> Result<Option<String>> {
        let defined = self
            .inventory
            .federated
            .iter()
            .find(|resource| resource.to_string() == found.metadata.name);
        let held = match defined {
            Some(resource) => self.objects(resource).await?,
            None => vec![found.metadata.clone()],
        };
        let held = held.iter().find(|object| !object.finalizers.is_empty());
        Ok(held.map(|object| {
            format!(
                ": {} waits for the finalizer {}",
                object.key(),
                object.finalizers.join(", ")
            )
        }))
    }
}
