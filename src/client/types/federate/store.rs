//! Storing what `federate` has converted.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Args;
use crate::{
    client::{
        Session,
        types::storing::{
            Faults, Groundwork, Outcome, Store, Types, Write, in_parallel, last_of_each,
        },
    },
    cluster::Cluster,
    plan::wrapping::{Existing, Federating, Product},
};

pub async fn open<'a>(session: &'a Session, host: &'a Cluster, types: Types) -> Result<Store<'a>> {
    let config = session.config(host).await?;
    let members = session.members(host).await.ok();
    let members = members.map(|all| all.into_iter().map(|it| it.metadata).collect());
    Ok(Store {
        session,
        host,
        config,
        types,
        members,
        is_preview: false,
    })
}

pub async fn all(
    args: &Args,
    store: &Store<'_>,
    products: Vec<Product>,
    crds: &[Value],
    federating: Federating,
) -> Result<()> {
    let missing = store.missing_types(&products)?;
    if !missing.is_empty() && !args.enable_type {
        let names = Vec::from_iter(missing.into_keys()).join(", ");
        let or_skip = if args.contents {
            ", or leave types out with --skip-api-resources"
        } else {
            ""
        };
        bail!("not enabled for federation: {names}; add --enable-type{or_skip}");
    }
    let (groundwork, mut writes) = rehearse(store, products, crds, federating).await?;
    let session = store.session;
    store.lay(&groundwork, session).await?;
    let merge = |product: &Product, stored: Option<&Value>| federating.merge(product, stored);
    let report = |write: &Write| {
        session.ui.note(format_args!(
            "{}{}",
            describe(write, federating.existing),
            session.dry_run_mark()
        ));
        Ok(())
    };
    store.write(store.host, &mut writes, &merge, report).await
}

/// All that `federate` would do to the host, checked as far as it can be.
pub async fn rehearse(
    store: &Store<'_>,
    products: Vec<Product>,
    crds: &[Value],
    federating: Federating,
) -> Result<(Groundwork, Vec<Write>)> {
    let mut products = last_of_each(products);
    products.sort_by_key(|product| !product.is_namespace());
    // A federated object needs its namespace in the host. Those that the input itself federates will be created.
    let namespaces = store
        .missing_namespaces(Product::namespaces(products.iter()))
        .await;
    for name in &namespaces {
        ensure!(
            products
                .iter()
                .any(|product| product.is_namespace() && product.key().name == *name),
            "the host has no namespace {name:?}; add the Namespace to the input, or run `kubectl create namespace {name}`"
        );
    }
    let groundwork = store
        .groundwork(store.missing_types(&products)?, namespaces, crds)
        .await?;

    let reads = products.iter().map(async |product| {
        let key = product.key();
        let stored = store
            .host
            .api(&product.resource, key.namespace.as_str())
            .get(&key.name)
            .await;
        Ok((
            product.clone(),
            stored.with_context(|| format!("cannot store {}", product.label()))?,
        ))
    });
    let mut objects = Vec::new();
    in_parallel(&store.session.ui, "Reading", reads, |object| {
        object.map(|it| objects.push(it))
    })
    .await?;
    let merge = |product: &Product, stored: Option<&Value>| federating.merge(product, stored);
    let writes = store
        .rehearse(objects, &groundwork, &merge, &mut Faults::first_only())
        .await?;
    store.warn_of_what_will_not_arrive(&products).await;
    Ok((groundwork, writes))
}

fn describe(
    Write {
        product, outcome, ..
    }: &Write,
    existing: Existing,
) -> String {
    let label = product.label();
    let source = product
        .wrapped_as
        .as_ref()
        .map(|kind| format!(" from {}", kind.target.kind))
        .unwrap_or_default();
    match (outcome, existing) {
        (Outcome::Created, _) => format!("Successfully created {label}{source}"),
        (Outcome::Configured, Existing::Update) => format!("Successfully updated {label}{source}"),
        (Outcome::Configured, Existing::KeepTemplate) => {
            format!("Successfully updated {label}, but for its template")
        }
        (Outcome::Unchanged, Existing::Update) => format!("{label} is unchanged"),
        (Outcome::Unchanged, Existing::KeepTemplate) => {
            format!("{label} already exists, and is left as it is")
        }
    }
}
