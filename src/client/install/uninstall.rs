//! Removing the control plane, while every copy goes on running.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    fence::{Fence, Purpose},
    inventory::{Found, Inventory},
    kubefed::KubeFed,
    part::PartName,
    passes,
    stored::Stored,
};
use crate::{
    api::{Meta, Partial, Resource, kinds, moves::Move, names},
    client::{Advice, Session, steps::OnStep},
    cluster::{Cluster, Ignored, waiting::until},
};

const FINALIZERS: [&str; 3] = [
    names::SYNC_FINALIZER,
    names::MOVE_FINALIZER,
    names::TYPE_CONFIG_FINALIZER,
];
const PATIENCE: Duration = Duration::from_secs(300);
const CONCURRENT_WRITES: usize = 16;

#[derive(Debug, Serialize)]
pub struct UninstallReport {
    pub place: Place,
    pub outcome: UninstallOutcome,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum UninstallOutcome {
    NotInstalled,
    /// These would be deleted.
    Rehearsed(Vec<PartName>, Consequence),
    Removed,
}

/// Where a control plane is.
#[derive(Debug, Serialize)]
pub struct Place {
    pub host: String,
    pub namespace: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "namespace {:?} of cluster {:?}",
            self.namespace, self.host
        )
    }
}

/// What becomes of the federated objects.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Consequence {
    pub federated_objects: usize,
    /// The namespace of a control plane that shares the CRDs, so that they and the objects stay.
    pub shared_with: Option<String>,
}

impl fmt::Display for Consequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.federated_objects;
        match &self.shared_with {
            Some(namespace) => write!(
                f,
                "The CRDs and {count} federated object(s) stay, since the control plane in namespace {namespace:?} shares the CRDs. StandbyPolicies that only this one serves are deleted."
            ),
            None => write!(
                f,
                "{count} federated object(s), and all policies and DNS records, go from the host; their copies stay."
            ),
        }
    }
}

/// The merge patch of an object's metadata, if it needs one.
type MetadataEdit = fn(&Meta) -> Option<Value>;

/// All that an uninstall has read before its first write.
struct Uninstall<'a> {
    session: &'a Session,
    host: Cluster,
    stored: Stored,
    inventory: Inventory,
}

/// Deletes all that the host has of the control plane, but for its namespace. With `yes`, it does not ask.
pub async fn uninstall(
    session: &Session,
    yes: bool,
    on_deleted: &mut OnStep<'_, PartName>,
) -> Result<UninstallReport> {
    let namespace = session.system_namespace();
    let host = session.host().await?;
    let place = Place {
        host: host.name().to_owned(),
        namespace: namespace.to_owned(),
    };
    let stored = Stored::read(&host, namespace).await?;
    if stored.config.is_none()
        && let Some(other) = stored.neighbours.first()
    {
        let there = &other.metadata.namespace;
        bail!(
            "there is no control plane in {place}, but one in {there:?}; check --kubefed-namespace"
        );
    }
    let kubefed = KubeFed::find(&host, namespace, stored.scope()).await?;
    ensure!(
        !kubefed.is_at_work(),
        "KubeFed itself runs in {place}; run `kubefedctl init --take-over` first"
    );
    let inventory = Inventory::take(&host, &stored).await?;
    let uninstall = Uninstall {
        session,
        host,
        stored,
        inventory,
    };
    let outcome = uninstall.run(&place, yes, on_deleted).await?;
    Ok(UninstallReport { place, outcome })
}

impl Uninstall<'_> {
    async fn run(
        &self,
        place: &Place,
        yes: bool,
        on_deleted: &mut OnStep<'_, PartName>,
    ) -> Result<UninstallOutcome> {
        let all: Vec<_> = self.inventory.stages.iter().flatten().collect();
        if all.is_empty() {
            return Ok(UninstallOutcome::NotInstalled);
        }
        if !self.inventory.members.is_empty() {
            self.session.warn(format_args!(
                "these members keep the account that `join` made, unless you run `kubefedctl unjoin` first: {}",
                self.inventory.members.join(", ")
            ));
        }
        self.ensure_nothing_moves().await?;
        let consequence = self.consequence().await?;
        for found in &all {
            let api = found.api(&self.host).dry_run(true);
            api.delete(&found.metadata)
                .await
                .context("nothing was changed")?;
        }
        if self.session.options.dry_run {
            let names = all.into_iter().map(Found::name).collect();
            return Ok(UninstallOutcome::Rehearsed(names, consequence));
        }
        let question = format!("{consequence} Remove the control plane in {place}?");
        self.session.confirm(&question, yes)?;
        let removed = self.behind_fence(on_deleted).await;
        removed.context(Advice::new(
            "the removal is incomplete",
            "mend this and run the command again",
        ))?;
        Ok(UninstallOutcome::Removed)
    }

    /// Without the controller, nothing would start a source that a move has stopped.
    async fn ensure_nothing_moves(&self) -> Result<()> {
        let moves: Vec<Move> = self.host.api(&kinds::MOVE, None).list_served().await?;
        for other in moves {
            ensure!(
                other.is_pass()
                    || !other.phase().is_under_way()
                    || !self.stored.reaches(&other.metadata),
                "the Move {} is under way; let it end, or delete it while the controller runs",
                other.metadata.key()
            );
        }
        Ok(())
    }

    async fn consequence(&self) -> Result<Consequence> {
        let mut federated_objects = 0;
        for resource in &self.inventory.federated {
            federated_objects += self.objects(resource).await?.len();
        }
        let neighbour = self.stored.neighbours.first();
        Ok(Consequence {
            federated_objects,
            shared_with: neighbour.map(|other| other.metadata.namespace.clone()),
        })
    }

    /// A controller would answer the deletion of a federated object by deleting its copies.
    async fn behind_fence(&self, on_deleted: &mut OnStep<'_, PartName>) -> Result<()> {
        passes::end_all(self.session, &self.host, &self.stored).await?;
        let namespace = &self.stored.namespace;
        let namespaces = self.host.api(&kinds::NAMESPACE, None);
        let home: Option<Partial> = namespaces.get(namespace).await?;
        if home.is_none_or(|home| home.metadata.is_terminating()) {
            // The lock goes with its namespace, and nobody can make another.
            return self.remove(on_deleted).await;
        }
        let lock = self.stored.lock();
        let (fence, ousted) =
            Fence::raise(&self.host, &lock, namespace, Purpose::Uninstall).await?;
        let work = async {
            ousted.outwait(self.session).await;
            self.remove(on_deleted).await
        };
        fence.hold_and_remove(work).await
    }

    async fn remove(&self, on_deleted: &mut OnStep<'_, PartName>) -> Result<()> {
        for resource in &self.inventory.federated {
            self.edit_all(resource, without_our_finalizers).await?;
        }
        self.edit_all(&kinds::MOVE, without_our_finalizers).await?;
        self.edit_all(&kinds::TYPE_CONFIG, without_our_finalizers)
            .await?;
        if self.stored.neighbours.is_empty() {
            self.edit_all(&kinds::EXTERNAL_DNS_ENDPOINT, without_our_owners)
                .await?;
        }
        for stage in &self.inventory.stages {
            for found in stage {
                found.api(&self.host).delete(&found.metadata).await?;
            }
            for found in stage {
                self.wait_until_gone(found).await?;
                on_deleted(&found.name())?;
            }
        }
        Ok(())
    }

    async fn objects(&self, resource: &Resource) -> Result<Vec<Meta>> {
        let api = self.host.api(resource, None).metadata_only();
        let all = api
            .list_served::<Partial>()
            .await?
            .into_iter()
            .map(|object| object.metadata);
        Ok(all.filter(|object| self.stored.reaches(object)).collect())
    }

    /// Edits each object of a type, until a fresh look finds none that needs it.
    async fn edit_all(&self, resource: &Resource, edit: MetadataEdit) -> Result<()> {
        let deadline = Instant::now() + self.session.timeout_or(PATIENCE);
        loop {
            let mut objects = self.objects(resource).await?;
            objects.retain(|object| edit(object).is_some());
            if objects.is_empty() {
                return Ok(());
            }
            ensure!(
                Instant::now() < deadline,
                "something keeps changing {resource}; stop it"
            );
            let progress = self
                .session
                .progress(&format!("Releasing {resource}"), Some(objects.len() as u64));
            let mut writes = stream::iter(objects)
                .map(|object| self.edit_one(resource, object, edit))
                .buffer_unordered(CONCURRENT_WRITES);
            while writes.try_next().await?.is_some() {
                progress.advance(1);
            }
        }
    }

    /// An object that has changed since it was listed is left for the next look.
    async fn edit_one(&self, resource: &Resource, object: Meta, edit: MetadataEdit) -> Result<()> {
        let mut metadata = edit(&object).unwrap_or_default();
        metadata["resourceVersion"] = json!(object.resource_version);
        let api = self
            .host
            .api(resource, object.namespace.as_str())
            .metadata_only();
        match api
            .merge::<Ignored>(&object.name, &json!({"metadata": metadata}))
            .await
        {
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn wait_until_gone(&self, found: &Found) -> Result<()> {
        let name = found.name();
        let _progress = self.session.progress(&format!("Deleting {name}"), None);
        let api = found.api(&self.host).metadata_only();
        let is_gone = || async {
            let live = api.get::<Partial>(&found.metadata.name).await?;
            Ok(live.is_none_or(|live| live.metadata.uid != found.metadata.uid))
        };
        if until(self.session.timeout_or(PATIENCE), is_gone).await? {
            return Ok(());
        }
        match self.held_object(found).await? {
            Some(held) => bail!(
                "{name} is still being deleted: {} waits for the finalizer {}",
                held.key(),
                held.finalizers.join(", ")
            ),
            None => bail!("{name} is still being deleted"),
        }
    }

    /// The object itself, or one of a CRD's, if a finalizer holds it up. Only its owner may remove that.
    async fn held_object(&self, found: &Found) -> Result<Option<Meta>> {
        let types = &self.inventory.federated;
        let objects = match types
            .iter()
            .find(|resource| resource.to_string() == found.metadata.name)
        {
            Some(defined) => self.objects(defined).await?,
            None => vec![found.metadata.clone()],
        };
        Ok(objects
            .into_iter()
            .find(|object| !object.finalizers.is_empty()))
    }
}

/// Without them, even a controller leaves the copies alone.
fn without_our_finalizers(object: &Meta) -> Option<Value> {
    let mut others = object.finalizers.clone();
    others.retain(|finalizer| !FINALIZERS.contains(&finalizer.as_str()));
    (others.len() < object.finalizers.len()).then(|| json!({"finalizers": others}))
}

/// Keeps external-dns's objects from being collected with the DNS records that own them.
fn without_our_owners(object: &Meta) -> Option<Value> {
    let ours = kinds::DNS_ENDPOINT.api_version();
    let mut others = object.owner_references.clone();
    others.retain(|owner| owner.api_version != ours);
    (others.len() < object.owner_references.len()).then(|| json!({"ownerReferences": others}))
}
