//! Reading what the host holds of an application and around it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::TryStreamExt;
use serde_json::Value;

use crate::{
    api::{Resource, application::Record},
    client::{
        steps::in_parallel,
        storing::{Store, Types},
    },
    plan::{
        application::{Contents, Inventory, Stored},
        wrapping::InputObject,
    },
};

/// The lists to make, by type and namespace, each with the version to make it in.
#[derive(Default)]
struct Lists(BTreeMap<(String, String), Resource>);

pub async fn take_inventory(
    store: &Store<'_>,
    record: &Record,
    input: &[InputObject],
) -> Result<Inventory> {
    let mut inventory = Inventory::default();
    let lists = Lists::of_application(&store.types, record, input);
    lists.read_into(&mut inventory, store).await?;
    let lists = Lists::of_leftover_crds(&store.types, record, input, &inventory);
    lists.read_into(&mut inventory, store).await?;
    Ok(inventory)
}

impl Lists {
    /// One list for each type and namespace that the input or the record has.
    fn of_application(types: &Types, record: &Record, input: &[InputObject]) -> Self {
        let mut lists = Self::default();
        let mut owned_namespaces: BTreeSet<_> = input
            .iter()
            .filter(|object| object.is_namespace())
            .map(|object| object.key().namespace)
            .collect();
        for known in types.catalog.preferred() {
            if !record.has_kind(&known.resource) {
                continue;
            }
            for namespace in record.namespaces() {
                lists.add(&known.resource, namespace);
            }
            if known.resource.kind == "FederatedNamespace" {
                owned_namespaces.extend(record.namespaces().map(str::to_owned));
            }
        }
        // What becomes of a namespace bears on all that is in it.
        for kind in types
            .configured
            .iter()
            .filter(|kind| kind.target.namespaced)
        {
            for namespace in &owned_namespaces {
                lists.add(&kind.federated, namespace);
            }
        }
        for object in input {
            lists.add(&object.resource, &object.key().namespace);
        }
        lists
    }

    /// What becomes of a CRD that has left the input bears on its objects in all namespaces.
    fn of_leftover_crds(
        types: &Types,
        record: &Record,
        input: &[InputObject],
        inventory: &Inventory,
    ) -> Self {
        let ids: BTreeSet<_> = input.iter().map(InputObject::id).collect();
        let mut lists = Self::default();
        for stored in inventory.owned_by(record) {
            if !ids.contains(&stored.id())
                && let Some(Contents::OfType(kind)) = Contents::of(stored, &types.configured)
            {
                lists.add(kind, "");
            }
        }
        lists
    }

    fn add(&mut self, resource: &Resource, namespace: &str) {
        let namespace = if resource.namespaced { namespace } else { "" };
        let place = (resource.to_string(), namespace.to_owned());
        self.0.insert(place, resource.clone());
    }

    async fn read_into(&self, inventory: &mut Inventory, store: &Store<'_>) -> Result<()> {
        let lists = self.0.iter().map(|((_, namespace), resource)| async move {
            let api = store.host.api(resource, namespace.as_str());
            let objects: Vec<Value> = api.list_served().await?;
            anyhow::Ok((resource, objects))
        });
        let mut lists = in_parallel(store.session, "Reading the host", lists);
        while let Some((resource, objects)) = lists.try_next().await? {
            for object in objects {
                inventory.add(Stored::new(resource, object)?);
            }
        }
        Ok(())
    }
}
