//! `federate TYPE NAME`: an object of the host, or a namespace with what it holds.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use serde_json::{Map, Value};

use super::{Args, store};
use crate::{
    api::{Meta, ObjectKey, Partial, Resource, decode, kinds},
    client::{
        Session,
        types::{lookup, storing::Types},
    },
    cluster::Cluster,
    plan::wrapping::{
        Existing, Product,
        sources::{self, Skip},
        wrap,
    },
};

const PARALLEL_LISTS: usize = 8;

type Object = Map<String, Value>;

struct Source {
    target: Resource,
    meta: Meta,
    object: Object,
}

impl Source {
    fn new(target: &Resource, object: Object) -> Result<Self> {
        Ok(Self {
            target: target.clone(),
            meta: decode::<Partial>(&object)?.metadata,
            object,
        })
    }

    fn skip(&self) -> Option<Skip> {
        sources::skip(&self.target, &self.meta, &self.object)
    }
}

pub async fn run(args: &Args, session: &Session, kind: &str, name: &str) -> Result<()> {
    let (ui, host) = (&session.ui, session.host().await?);
    let types = Types::of_host(session, &host).await?;
    let target = as_configured(
        &types,
        &lookup::served_type(ui, &types.catalog, kind, None)?.resource,
    );
    ensure!(
        !args.contents || target.is(&kinds::NAMESPACE),
        "--contents needs a namespace, not {target}"
    );

    let namespace = if target.namespaced {
        args.namespace().unwrap_or(host.default_namespace())
    } else {
        ""
    };
    let what = format!("{} \"{}\"", target.kind, ObjectKey::new(namespace, name));
    let object = host.api(&target, namespace).get(name).await?;
    let object = object.with_context(|| {
        format!(
            "cluster {:?} has no {what}; check the name and --namespace",
            host.name()
        )
    })?;
    let named = Source::new(&target, object)?;
    ensure!(
        !sources::is_federation_group(&target.group)
            && !sources::is_federated(&target.kind, &named.object),
        "{what} already belongs to the federation; name an ordinary object"
    );
    if let Some(reason @ (Skip::Owned | Skip::Generated | Skip::Terminating)) = named.skip() {
        ui.warn(format_args!(
            "{what} is {reason}; it is federated because you named it"
        ));
    }
    let mut found = vec![named];
    if args.contents {
        found.extend(contents(args, session, &host, &types, name).await?);
    }

    let placement = args.placement.stated();
    let products = found.into_iter().map(
        |Source {
             target,
             meta,
             object,
         }| {
            let kind = types.wrapping(&target)?;
            let wrapped = wrap(&kind, &meta, object, placement.as_ref())?;
            let mut product = Product::wrapped(&kind, wrapped);
            product.copy_labels_if(args.copy_labels);
            Ok(product)
        },
    );
    let products: Vec<_> = products.collect::<Result<_>>()?;
    match args.output {
        Some(format) => {
            ui.document(format.objects(products.iter().map(|product| &product.object))?)
        }
        None => {
            let store = store::open(session, &host, types).await?;
            // The source may by now be one of the copies, with a member's overrides in it.
            store::all(
                args,
                &store,
                products,
                &[],
                args.federating(Existing::KeepTemplate),
            )
            .await
        }
    }
}

fn as_configured(types: &Types, target: &Resource) -> Resource {
    types
        .config_of(target)
        .map_or(target, |kind| &kind.target)
        .clone()
}

async fn contents(
    args: &Args,
    session: &Session,
    host: &Cluster,
    types: &Types,
    namespace: &str,
) -> Result<Vec<Source>> {
    let ui = &session.ui;
    let unwanted = |resource: &Resource| {
        args.skip_api_resources
            .iter()
            .filter(|name| !name.is_empty())
            .any(|name| {
                resource.group == **name
                    || types
                        .catalog
                        .matching(name)
                        .any(|known| known.resource.is(resource))
            })
    };
    let stored = types
        .catalog
        .preferred()
        .into_iter()
        .filter(|known| known.stored);
    let targets: Vec<_> = stored
        .map(|known| as_configured(types, &known.resource))
        .filter(|target| sources::is_content(target) && !unwanted(target))
        .filter(|target| {
            !types
                .configured
                .iter()
                .any(|kind| kind.federated.is(target))
        })
        .collect();
    let in_control_plane = control_plane_test(session, host, namespace).await?;

    let progress = ui.progress("Reading", Some(targets.len() as u64));
    let mut lists = stream::iter(&targets)
        .map(|target| async move { (target, host.api(target, namespace).list::<Object>().await) })
        .buffered(PARALLEL_LISTS);
    let (mut found, mut skipped) = (Vec::new(), BTreeMap::<Skip, usize>::new());
    while let Some((target, listed)) = lists.next().await {
        progress.inc(1);
        let objects = match listed {
            Err(error) if !error.is_unreachable() => {
                ui.warn(format_args!(
                    "{target} cannot be listed, so none are federated: {error}"
                ));
                continue;
            }
            listed => listed.with_context(|| {
                format!("cannot list {target}; try again, or add --skip-api-resources {target}")
            })?,
        };
        for object in objects
            .into_iter()
            .filter(|object| !sources::is_federated(&target.kind, object))
        {
            let source = Source::new(target, object)?;
            let Some(reason) = source
                .skip()
                .or(in_control_plane(&source).then_some(Skip::ControlPlane))
            else {
                found.push(source);
                continue;
            };
            let note = format!("skipping {} {:?}: {reason}", target.kind, source.meta.name);
            if reason == Skip::SystemName {
                ui.warn(note)
            } else {
                tracing::debug!("{note}")
            }
            *skipped.entry(reason).or_default() += 1;
        }
    }
    if !skipped.is_empty() {
        let counts: Vec<_> = skipped
            .iter()
            .map(|(reason, count)| format!("{count} {reason}"))
            .collect();
        ui.note(format_args!(
            "Skipped {} (-v 2 names them)",
            counts.join(", ")
        ));
    }
    Ok(found)
}

/// In the control plane's namespace, one member's credentials must not reach the others.
async fn control_plane_test(
    session: &Session,
    host: &Cluster,
    namespace: &str,
) -> Result<impl Fn(&Source) -> bool> {
    let is_system = namespace == session.system_namespace();
    let members = if is_system {
        session.members(host).await?
    } else {
        Vec::new()
    };
    Ok(move |Source { target, meta, .. }: &Source| {
        let is_credential = target.is(&kinds::SECRET)
            && members
                .iter()
                .any(|member| member.spec.secret_ref.name == meta.name);
        is_credential || (is_system && meta.name.starts_with("kubefed-"))
    })
}
