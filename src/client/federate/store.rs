//! Storing what `federate` has converted.

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::Value;

use crate::{
    client::{
        Session,
        steps::{OnStep, in_parallel},
        storing::{Faults, Outcome, Prerequisites, Store, Types, Write, Writer, last_of_each},
        types::enabling,
    },
    cluster::Cluster,
    plan::wrapping::{Federating, InputObject},
};

/// One thing that `federate` has done to the host.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Enabling(enabling::Step),
    Stored(Stored),
}

/// What became of one object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The kind that was wrapped, unless it came in as one of the federation's own.
    pub source_kind: Option<String>,
    pub result: Outcome,
}

/// All that `federate` would do to the host, checked as far as it can be.
pub struct Rehearsal {
    pub prerequisites: Prerequisites,
    pub writes: Vec<Write>,
    /// False for a user who may not list them.
    pub knows_members: bool,
}

pub async fn open<'a>(session: &'a Session, host: &'a Cluster, types: Types) -> Result<Store<'a>> {
    let config = session.config(host).await?;
    let members = session.members(host).await.ok();
    let members = members.map(|all| all.into_iter().map(|member| member.metadata).collect());
    Ok(Store {
        session,
        host,
        config,
        types,
        members,
        is_preview: false,
    })
}

/// `way_out` says how else the user can get past a type that is not enabled.
pub fn require_enabled(types: &Types, objects: &[InputObject], way_out: &str) -> Result<()> {
    let missing = types.missing(objects)?;
    if !missing.is_empty() {
        let names = Vec::from_iter(missing.into_keys()).join(", ");
        bail!("not enabled for federation: {names}; add --enable-type{way_out}");
    }
    Ok(())
}

pub async fn carry_out(
    store: &Store<'_>,
    objects: Vec<InputObject>,
    crds: &[Value],
    federating: Federating,
    on_step: &mut OnStep<'_, Step>,
) -> Result<()> {
    let mut rehearsal = rehearse(store, objects, crds, federating).await?;
    let mut on_enabling = |step: &enabling::Step| on_step(&Step::Enabling(step.clone()));
    rehearsal
        .prerequisites
        .carry_out(store, &mut on_enabling)
        .await?;
    let merge = |object: &InputObject, stored: Option<&Value>| federating.merge(object, stored);
    let writer = Writer {
        store,
        merge: &merge,
    };
    let mut on_write = |write: &Write| on_step(&Step::Stored(Stored::by(write)));
    writer
        .write(store.host, &mut rehearsal.writes, &mut on_write)
        .await
}

pub async fn rehearse(
    store: &Store<'_>,
    objects: Vec<InputObject>,
    crds: &[Value],
    federating: Federating,
) -> Result<Rehearsal> {
    let mut objects = last_of_each(objects);
    objects.sort_by_key(|object| !object.is_namespace());
    // A federated object needs its namespace in the host. Those that the input itself federates will be created.
    let needed = InputObject::namespaces(objects.iter());
    let namespaces = Prerequisites::missing_namespaces(store.host, needed).await;
    for name in &namespaces {
        ensure!(
            objects
                .iter()
                .any(|object| object.federates_namespace(name)),
            "the host has no namespace {name:?}; add the Namespace to the input, or run `kubectl create namespace {name}`"
        );
    }
    let prerequisites = Prerequisites::rehearse(store, &objects, namespaces, crds).await?;

    let reads = objects.iter().map(|object| with_stored(store.host, object));
    let pairs: Vec<_> = in_parallel(store.session, "Reading", reads)
        .try_collect()
        .await?;
    let merge = |object: &InputObject, stored: Option<&Value>| federating.merge(object, stored);
    let writer = Writer {
        store,
        merge: &merge,
    };
    let writes = writer
        .rehearse(pairs, &prerequisites, &mut Faults::first_only())
        .await?;
    store.warn_of_what_will_not_arrive(&objects).await;
    Ok(Rehearsal {
        prerequisites,
        writes,
        knows_members: store.members.is_some(),
    })
}

async fn with_stored(host: &Cluster, object: &InputObject) -> Result<(InputObject, Option<Value>)> {
    let key = object.key();
    let api = host.api(&object.resource, key.namespace.as_str());
    let stored = api.get(&key.name).await;
    let stored = stored.with_context(|| format!("cannot store {}", object.label()))?;
    Ok((object.clone(), stored))
}

impl Stored {
    fn by(write: &Write) -> Self {
        let key = write.object.key();
        let wrapped_as = write.object.wrapped_as.as_ref();
        Self {
            kind: write.object.resource.kind.to_string(),
            namespace: key.namespace,
            name: key.name,
            source_kind: wrapped_as.map(|kind| kind.target.kind.to_string()),
            result: write.outcome,
        }
    }
}
