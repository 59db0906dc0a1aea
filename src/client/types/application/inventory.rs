//! Reading what the host holds of an application and around it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use crate::{
    api::{Resource, application::Record},
    client::types::storing::{Store, in_parallel},
    plan::{
        application::{Contents, Inventory, Stored},
        wrapping::Product,
    },
};

/// By type and namespace, each with the version to list it in.
type Places = BTreeMap<(String, String), Resource>;

/// One list for each type and namespace that the input or the record has.
pub async fn take_inventory(
    store: &Store<'_>,
    record: &Record,
    products: &[Product],
) -> Result<Inventory> {
    let served = store
        .types
        .catalog
        .preferred()
        .into_iter()
        .map(|known| &known.resource);
    let recorded: Vec<_> = served
        .filter(|resource| record.has_kind(resource))
        .collect();

    let mut places = Places::new();
    let mut add = |resource: &Resource, namespace: &str| {
        let namespace = if resource.namespaced { namespace } else { "" };
        places.insert(
            (resource.to_string(), namespace.to_owned()),
            resource.clone(),
        );
    };

    for resource in &recorded {
        record
            .namespaces()
            .for_each(|namespace| add(resource, namespace));
    }
    // What becomes of a namespace bears on all that is in it.
    let of_input = products
        .iter()
        .filter(|it| it.is_namespace())
        .map(|it| it.key().namespace);
    let has_namespaces = recorded.iter().any(|it| it.kind == "FederatedNamespace");
    let of_record = record
        .namespaces()
        .filter(|_| has_namespaces)
        .map(str::to_owned);
    let contents = store
        .types
        .configured
        .iter()
        .filter(|kind| kind.target.namespaced);
    for namespace in of_input.chain(of_record) {
        contents
            .clone()
            .for_each(|kind| add(&kind.federated, &namespace));
    }
    for product in products {
        add(&product.resource, &product.key().namespace);
    }

    let mut inventory = Inventory::default();
    list(store, &places, &mut inventory).await?;

    // What becomes of a CRD that has left the input bears on its objects in all namespaces.
    let ids: BTreeSet<_> = products.iter().map(Product::id).collect();
    let leftovers = inventory
        .owned_by(record)
        .filter(|it| !ids.contains(&it.id()));
    let defined = leftovers.filter_map(|it| match Contents::of(it, &store.types.configured)? {
        Contents::OfType(kind) => Some(((kind.to_string(), String::new()), kind.clone())),
        Contents::InNamespace(_) => None,
    });
    list(store, &defined.collect(), &mut inventory).await?;
    Ok(inventory)
}

async fn list(store: &Store<'_>, places: &Places, inventory: &mut Inventory) -> Result<()> {
    let lists = places.iter().map(async |((_, namespace), resource)| {
        let objects: Vec<Value> = store
            .host
            .api(resource, namespace.as_str())
            .list_served()
            .await?;
        objects
            .into_iter()
            .map(|object| Stored::new(resource, object))
            .collect::<Result<Vec<_>>>()
    });
    in_parallel(&store.session.ui, "Reading the host", lists, |objects| {
        objects?
            .into_iter()
            .for_each(|stored| inventory.add(stored));
        Ok(())
    })
    .await
}
