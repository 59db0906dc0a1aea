//! `federate -f`: manifests, converted and then printed or stored.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Args, store};
use crate::{
    client::{
        Session,
        types::storing::{Converter, Faults, Input, PlacementFlags, Store, Types, namesake},
    },
    cluster::Cluster,
    manifest::Writer,
    plan::wrapping::{Catalog, Existing, Product},
};

/// The host is only a help to printing, so it is not waited for long.
const HOST_PATIENCE: Duration = Duration::from_secs(3);

pub async fn print(args: &Args, session: &Session) -> Result<()> {
    let input = Input::read(&args.filename, &session.ui, &mut Faults::first_only())?;
    let types = types_for_printing(session, &input).await;
    let mut writer = Writer::new(args.output.unwrap_or_default());
    let converter = Converter::new(
        &session.ui,
        &types,
        args.namespace(),
        args.placement.stated(),
    );
    converter.each(&input, &mut Faults::first_only(), |mut product| {
        product.copy_labels_if(args.copy_labels);
        writer.push(product.object)
    })?;
    session.ui.document(writer.finish())
}

/// Asks the host only if the user named one, or a kind is unknown without it.
async fn types_for_printing(session: &Session, input: &Input) -> Types {
    let mut catalog = Catalog::built_in();
    input.teach(&mut catalog);
    let is_plain = |(group, kind): &(String, String)| {
        catalog
            .of_kind(group, kind)
            .is_some_and(|known| namesake(&known.resource).is_none())
    };
    let named = session.options.host_context.is_some();
    if named || !input.kinds.iter().all(is_plain) {
        let ask = async { Types::of_host(session, &session.host().await?).await };
        let answer = tokio::time::timeout(session.timeout_or(HOST_PATIENCE), ask).await;
        match answer.context("the host did not answer in time").flatten() {
            Ok(mut types) => {
                types.catalog.extend(catalog);
                return types;
            }
            Err(error) if named => session.ui.warn(format_args!(
                "converting without the host's types: {error:#}"
            )),
            Err(error) => tracing::debug!("converting without the host's types: {error:#}"),
        }
    }
    Types {
        catalog,
        configured: Vec::new(),
    }
}

pub async fn apply(args: &Args, session: &Session) -> Result<()> {
    let input = Input::read(&args.filename, &session.ui, &mut Faults::first_only())?;
    let host = session.host().await?;
    let (store, products) = convert_for_host(
        session,
        &host,
        &input,
        args.namespace(),
        &args.placement,
        args.copy_labels,
    )
    .await?;
    let federating = args.federating(Existing::Update);
    store::all(args, &store, products, &input.crds, federating).await
}

/// The input as `--apply` stores it.
pub async fn convert_for_host<'a>(
    session: &'a Session,
    host: &'a Cluster,
    input: &Input,
    namespace: Option<&str>,
    placement: &PlacementFlags,
    copies_labels: bool,
) -> Result<(Store<'a>, Vec<Product>)> {
    let mut types = Types::of_host(session, host).await?;
    input.teach(&mut types.catalog);
    let store = store::open(session, host, types).await?;
    let namespace = namespace.or(Some(host.default_namespace()));
    let converter = Converter::new(&session.ui, &store.types, namespace, placement.stated());
    let mut products = Vec::new();
    converter
        .for_host()
        .each(input, &mut Faults::first_only(), |mut product| {
            product.copy_labels_if(copies_labels);
            products.push(product);
            Ok(())
        })?;
    Ok((store, products))
}
