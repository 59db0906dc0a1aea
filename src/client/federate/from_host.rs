//! `federate TYPE NAME`: an object of the host, or a namespace with what it holds.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use serde_json::{Map, Value};

use super::{
    options::Options,
    store::{self, Step},
};
use crate::{
    api::{Meta, ObjectKey, Partial, Resource, decode, kinds, member::Member},
    client::{
        Advice, Session,
        steps::{OnStep, in_parallel},
        storing::Types,
        types::lookup,
    },
    cluster::Cluster,
    plan::wrapping::{
        Existing, InputObject,
        sources::{self, Skip},
        wrap,
    },
};

type Object = Map<String, Value>;

/// Which of the host's objects to federate.
#[derive(Clone, Debug, Default)]
pub struct Chosen {
    /// In any form that kubectl takes.
    pub kind: String,
    pub name: String,
    /// For a namespace: also what it holds.
    pub contents: bool,
    /// Types, or whole API groups, to leave out of the contents.
    pub skipped_types: Vec<String>,
}

/// An ordinary object, as the host has it.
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

    /// For an object in the control plane's namespace: one member's credentials must not reach the others.
    fn is_of_control_plane(&self, members: &[Member]) -> bool {
        let name = &self.meta.name;
        let is_credential = self.target.is(&kinds::SECRET)
            && members
                .iter()
                .any(|member| member.spec.secret_ref.name == *name);
        is_credential || name.starts_with("kubefed-")
    }

    fn wrapped(self, types: &Types, options: &Options) -> Result<InputObject> {
        let kind = types.wrapping(&self.target)?;
        let body = wrap(&kind, &self.meta, self.object, options.placement.as_ref())?;
        let mut object = InputObject::wrapped(&kind, body);
        if options.copy_labels {
            object.copy_labels();
        }
        Ok(object)
    }
}

/// The federated forms of the chosen objects. Nothing is written.
pub async fn convert(session: &Session, chosen: &Chosen, options: &Options) -> Result<Vec<Value>> {
    let host = session.host().await?;
    let types = Types::of_host(session, &host).await?;
    let objects = read(session, &host, &types, chosen, options).await?;
    Ok(objects.into_iter().map(|object| object.body).collect())
}

/// Creates the federated forms of the chosen objects in the host.
pub async fn create(
    session: &Session,
    chosen: &Chosen,
    options: &Options,
    on_step: &mut OnStep<'_, Step>,
) -> Result<()> {
    let host = session.host().await?;
    let types = Types::of_host(session, &host).await?;
    let objects = read(session, &host, &types, chosen, options).await?;
    let store = store::open(session, &host, types).await?;
    if !options.enable_types {
        let way_out = if chosen.contents {
            ", or leave types out with --skip-api-resources"
        } else {
            ""
        };
        store::require_enabled(&store.types, &objects, way_out)?;
    }
    // The source may by now be one of the copies, with a member's overrides in it.
    let federating = options.federating(Existing::KeepTemplate);
    store::carry_out(&store, objects, &[], federating, on_step).await
}

async fn read(
    session: &Session,
    host: &Cluster,
    types: &Types,
    chosen: &Chosen,
    options: &Options,
) -> Result<Vec<InputObject>> {
    let served = lookup::served_type(session, &types.catalog, &chosen.kind, None)?;
    let target = as_configured(types, &served.resource);
    ensure!(
        !chosen.contents || target.is(&kinds::NAMESPACE),
        "--contents needs a namespace, not {target}"
    );

    let namespace = match &options.namespace {
        _ if !target.namespaced => "",
        Some(namespace) => namespace,
        None => host.default_namespace(),
    };
    let key = ObjectKey::new(namespace, &chosen.name);
    let what = format!("{} \"{key}\"", target.kind);
    let object = host.api(&target, namespace).get(&chosen.name).await?;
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
        session.warn(format_args!(
            "{what} is {reason}; it is federated because you named it"
        ));
    }
    let mut found = vec![named];
    if chosen.contents {
        let targets = content_types(types, &chosen.skipped_types);
        found.extend(contents(session, host, &targets, &chosen.name).await?);
    }
    found
        .into_iter()
        .map(|source| source.wrapped(types, options))
        .collect()
}

fn as_configured(types: &Types, target: &Resource) -> Resource {
    types
        .config_of(target)
        .map_or(target, |kind| &kind.target)
        .clone()
}

/// The types that `--contents` looks at.
fn content_types(types: &Types, skipped: &[String]) -> Vec<Resource> {
    let is_skipped = |target: &Resource| {
        skipped.iter().filter(|name| !name.is_empty()).any(|name| {
            let mut matching = types.catalog.matching(name);
            target.group == **name || matching.any(|known| known.resource.is(target))
        })
    };
    let is_federated = |target: &Resource| {
        let mut configured = types.configured.iter();
        configured.any(|kind| kind.federated.is(target))
    };
    let served = types.catalog.preferred().into_iter();
    served
        .filter(|known| known.stored)
        .map(|known| as_configured(types, &known.resource))
        .filter(|target| {
            sources::is_content(target) && !is_skipped(target) && !is_federated(target)
        })
        .collect()
}

async fn contents(
    session: &Session,
    host: &Cluster,
    targets: &[Resource],
    namespace: &str,
) -> Result<Vec<Source>> {
    let is_system = namespace == session.system_namespace();
    let members = if is_system {
        session.members(host).await?
    } else {
        Vec::new()
    };
    let lists = targets
        .iter()
        .map(|target| async move { (target, host.api(target, namespace).list::<Object>().await) });
    let mut lists = in_parallel(session, "Reading", lists);
    let mut found = Vec::new();
    let mut skipped = BTreeMap::<Skip, usize>::new();
    while let Some((target, listed)) = lists.next().await {
        let objects = match listed {
            Err(error) if !error.is_unreachable() => {
                session.warn(format_args!(
                    "{target} cannot be listed, so none are federated: {error}"
                ));
                continue;
            }
            listed => listed.with_context(|| {
                Advice::new(
                    format!("cannot list {target}"),
                    format!("try again, or add --skip-api-resources {target}"),
                )
            })?,
        };
        for object in objects {
            if sources::is_federated(&target.kind, &object) {
                continue;
            }
            let source = Source::new(target, object)?;
            let reason = match source.skip() {
                Some(reason) => reason,
                None if is_system && source.is_of_control_plane(&members) => Skip::ControlPlane,
                None => {
                    found.push(source);
                    continue;
                }
            };
            let note = format!("skipping {} {:?}: {reason}", target.kind, source.meta.name);
            if reason == Skip::SystemName {
                session.warn(note);
            } else {
                tracing::debug!("{note}");
            }
            *skipped.entry(reason).or_default() += 1;
        }
    }
    if !skipped.is_empty() {
        let counts: Vec<_> = skipped
            .iter()
            .map(|(reason, count)| format!("{count} {reason}"))
            .collect();
        session.note(format_args!(
            "Skipped {} (-v 2 names them)",
            counts.join(", ")
        ));
    }
    Ok(found)
}
