//! Everything that one apply would do, worked out and checked before the first write.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::inventory::take_inventory;
use crate::{
    api::{
        Meta, Resource, application::Record, decode, kinds, policy::PropagationPolicy,
        type_config::FederatedType,
    },
    client::{
        Session,
        types::{
            control_plane::ControlPlane,
            lookup,
            storing::{
                Converter, Faults, Groundwork, Input, Outcome, PlacementFlags, Store, Types, Write,
                by_default, last_of_each,
            },
        },
    },
    cluster::{Cluster, Ignored},
    plan::{
        application::{
            Inventory, Leftover, Pruning, Release, Request, Stated, Stored, check_namespace,
            leftovers,
        },
        scheduling::Policies,
        wrapping::{Product, wrap},
    },
};

/// An application must not join, unjoin or reconfigure, least of all by a prune.
const CONTROL_PLANE_KINDS: [Resource; 3] = [kinds::MEMBER, kinds::CONFIG, kinds::TYPE_CONFIG];

#[derive(clap::Args)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub placement: PlacementFlags,
    /// Forget the application's placement, so that policies decide or else all members get it
    #[arg(long, conflicts_with_all = ["clusters", "cluster_selector"])]
    pub all_clusters: bool,
    /// Delete the application's objects that are no longer in the input
    #[arg(long)]
    pub prune: bool,
    /// With --prune, also delete Namespaces, claims, volumes, CRDs and what asks to be kept
    #[arg(long, requires = "prune")]
    delete_data: bool,
}

impl ApplyFlags {
    fn stated(&self) -> Stated {
        match self.placement.stated() {
            Some(placement) => Stated::Members(placement),
            None if self.all_clusters => Stated::Anywhere,
            None => Stated::Nothing,
        }
    }

    fn pruning(&self) -> Pruning {
        match (self.prune, self.delete_data) {
            (false, _) => Pruning::Nothing,
            (true, false) => Pruning::AllButData,
            (true, true) => Pruning::All,
        }
    }
}

pub async fn open_store<'a>(session: &'a Session, host: &'a Cluster) -> Result<Store<'a>> {
    let (plane, catalog) = futures::try_join!(
        ControlPlane::as_far_as_allowed(session, host),
        lookup::catalog(&session.ui, host)
    )?;
    Ok(Store {
        session,
        host,
        members: plane.member_metadata(),
        config: plane.config,
        types: Types {
            catalog,
            configured: plane.types,
        },
        is_preview: false,
    })
}

pub struct Prepared {
    pub groundwork: Groundwork,
    /// The FederatedNamespaces that the input needs and lacks. They belong to no application, since others may come to
    /// share them.
    pub namespaces: Vec<Write>,
    pub release: Release,
    /// In the order of their turns.
    pub writes: Vec<Write>,
    pub leftovers: Vec<Leftover>,
    /// It covers all that the application has, and all that it is to get.
    pub record: Record,
}

impl Prepared {
    pub async fn new(
        store: &mut Store<'_>,
        input: &Input,
        flags: &ApplyFlags,
        record: &Record,
        mut faults: Faults,
    ) -> Result<Self> {
        input.teach(&mut store.types.catalog);
        let store = &*store;
        let products = convert(store, input, &record.app.namespace, &mut faults)?;
        let namespaces = unfederated_namespaces(store, &products).await?;
        let all = [&products[..], &namespaces].concat();
        let mut needed = Product::namespaces(all.iter());
        needed.insert(record.app.namespace.clone());
        let missing = store.missing_namespaces(needed).await;
        let groundwork = store
            .groundwork(store.missing_types(&all)?, missing, &input.crds)
            .await?;
        let types: Vec<_> = store
            .types
            .configured
            .iter()
            .chain(groundwork.types())
            .cloned()
            .collect();

        let inventory = take_inventory(store, record, &products).await?;
        let leftovers = leftovers(record, &inventory, &products, &types, flags.pruning());
        let (policies, sees_all_policies) = policies(store, &products, &leftovers).await?;
        let mut release = Release::plan(&Request {
            record,
            stated: &flags.stated(),
            products: &products,
            types: &types,
            inventory: &inventory,
            policies: &policies,
            sees_all_policies,
        });
        release.memory.pending_prunes = Leftover::digest_of_pruned(&leftovers);
        release
            .faults
            .drain(..)
            .try_for_each(|fault| faults.add(fault))?;

        let merge = |product: &Product, stored: Option<&Value>| {
            let merged = release.merge(product, stored)?;
            let (placement, members) = (
                &merged["spec"]["placement"],
                store.members.as_deref().unwrap_or_default(),
            );
            if product.is_namespace()
                && stored.is_some_and(|it| it["spec"]["placement"] != *placement)
            {
                check_namespace(
                    &product.key().name,
                    placement,
                    members,
                    record,
                    &inventory,
                    &products,
                )?;
            }
            Ok(merged)
        };
        let objects = release
            .products
            .iter()
            .map(|it| (it.clone(), inventory.get(it).cloned()));
        let writes = store
            .rehearse(objects.collect(), &groundwork, &merge, &mut faults)
            .await?;
        ensure!(
            !writes.is_empty(),
            "the input holds nothing but hooks that do not run now"
        );
        let namespaces = namespaces.into_iter().map(|it| (it, None)).collect();
        let namespaces = store
            .rehearse(namespaces, &groundwork, &Self::keep_namespace, &mut faults)
            .await?;
        rehearse_prunes(store, &leftovers).await?;
        store.warn_of_what_will_not_arrive(&all).await;
        for (object, reason) in &release.skipped {
            store
                .session
                .ui
                .note(format_args!("{object} is skipped: {reason}"));
        }
        Ok(Self {
            record: covering(record, &inventory, &writes),
            groundwork,
            namespaces,
            release,
            writes,
            leftovers,
        })
    }

    /// The [`crate::client::types::storing::Merge`] of [`Self::namespaces`].
    pub fn keep_namespace(product: &Product, stored: Option<&Value>) -> Result<Value> {
        Ok(stored.cloned().unwrap_or_else(|| product.as_new()))
    }

    pub fn pruned(&self) -> impl Iterator<Item = &Stored> {
        Leftover::pruned(&self.leftovers)
    }

    /// The input is given the placements that it is to have once these are gone.
    pub fn pruned_propagation_policies(&self) -> impl Iterator<Item = &Stored> {
        self.pruned().filter(|it| places_objects(&it.resource))
    }

    /// The leftovers that the input would otherwise wait for.
    pub fn to_retire(&self) -> impl Iterator<Item = &Stored> {
        self.leftovers
            .iter()
            .map(|it| &it.stored)
            .filter(|it| self.release.would_wait_for(it))
    }

    /// Whether anything is to be written before the prunes.
    pub fn has_writes(&self) -> bool {
        let mut writes = self.namespaces.iter().chain(&self.writes);
        writes.any(|write| write.outcome != Outcome::Unchanged)
            || self.to_retire().next().is_some()
            || !self.groundwork.is_empty()
    }
}

fn convert(
    store: &Store,
    input: &Input,
    namespace: &str,
    faults: &mut Faults,
) -> Result<Vec<Product>> {
    let mut products = Vec::new();
    let converter = Converter::new(&store.session.ui, &store.types, Some(namespace), None);
    converter.for_host().each(input, faults, |product| {
        ensure!(
            !CONTROL_PLANE_KINDS
                .iter()
                .any(|kind| kind.is(&product.resource)),
            "{} is part of the control plane, and of no application; apply it with kubectl",
            product.label()
        );
        product.metadata()?;
        store.missing_types(std::slice::from_ref(&product))?;
        products.push(product);
        Ok(())
    })?;
    Ok(last_of_each(products))
}

/// A FederatedNamespace, in all members, for each namespace of the input that has none.
async fn unfederated_namespaces(store: &Store<'_>, products: &[Product]) -> Result<Vec<Product>> {
    if store
        .config
        .spec
        .confinement(store.session.system_namespace())
        .is_some()
    {
        return Ok(Vec::new());
    }
    let kind: FederatedType = store
        .types
        .config_of(&kinds::NAMESPACE)
        .cloned()
        .unwrap_or_else(|| by_default(&kinds::NAMESPACE));
    let mut missing = Vec::new();
    for name in Product::namespaces(products.iter().filter(|it| it.is_federated())) {
        let comes_along = products
            .iter()
            .any(|it| it.is_namespace() && it.key().name == name);
        let api = store.host.api(&kind.federated, name.as_str());
        if !comes_along && matches!(api.get::<Ignored>(&name).await, Ok(None)) {
            missing.push(Product::wrapped(
                &kind,
                wrap(&kind, &Meta::named("", &name), Map::new(), None)?,
            ));
        }
    }
    Ok(missing)
}

fn places_objects(resource: &Resource) -> bool {
    resource.is(&kinds::PROPAGATED_POLICY) || resource.is(&kinds::CLUSTER_PROPAGATED_POLICY)
}

/// The propagation policies once the apply is done, and whether the user may read them all.
async fn policies(
    store: &Store<'_>,
    products: &[Product],
    leftovers: &[Leftover],
) -> Result<(Policies, bool)> {
    let mut places = vec![(kinds::CLUSTER_PROPAGATED_POLICY, String::new())];
    let namespaces = Product::namespaces(products.iter()).into_iter();
    places.extend(namespaces.map(|name| (kinds::PROPAGATED_POLICY, name)));
    let (mut all, mut sees_all) = (BTreeMap::new(), true);
    for (kind, namespace) in places {
        match store
            .host
            .api(&kind, namespace.as_str())
            .list_served::<PropagationPolicy>()
            .await
        {
            Err(error) if error.is_forbidden() => sees_all = false,
            listed => all.extend(
                listed?
                    .into_iter()
                    .map(|it| ((kind.to_string(), it.metadata.key()), it)),
            ),
        }
    }
    for stored in Leftover::pruned(leftovers) {
        all.remove(&stored.id());
    }
    for product in products.iter().filter(|it| places_objects(&it.resource)) {
        // The host says what is wrong with one that cannot be read.
        all.extend(
            decode(&product.object)
                .ok()
                .map(|policy| (product.id(), policy)),
        );
    }
    Ok((
        Policies {
            propagation: all.into_values().collect(),
            ..Policies::default()
        },
        sees_all,
    ))
}

async fn rehearse_prunes(store: &Store<'_>, leftovers: &[Leftover]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for stored in Leftover::pruned(leftovers) {
        // Rights are given by type and namespace.
        if seen.insert((&stored.resource, &stored.metadata.namespace)) {
            let api = store
                .host
                .api(&stored.resource, stored.metadata.namespace.as_str());
            let deleted = api.dry_run(true).delete(&stored.metadata).await;
            store.excused(
                deleted
                    .map(drop)
                    .with_context(|| format!("cannot prune {}", stored.title())),
            )?;
        }
    }
    Ok(())
}

fn covering(record: &Record, inventory: &Inventory, writes: &[Write]) -> Record {
    let keys: Vec<_> = writes
        .iter()
        .map(|it| (&it.product.resource, it.product.key()))
        .collect();
    let coming = keys
        .iter()
        .map(|(resource, key)| (*resource, key.namespace.as_str()));
    let owned = inventory
        .owned_by(record)
        .map(|it| (&it.resource, it.metadata.namespace.as_str()));
    let mut covering = record.clone();
    covering.cover(coming.chain(owned));
    covering
}
