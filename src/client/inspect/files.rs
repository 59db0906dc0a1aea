//! Manifests as input to a preview: sorting them by what they are, and putting them into a snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::client::host::LISTS_AT_ONCE;
use crate::{
    api::{
        Meta, Object, ObjectKey, Partial, Resource,
        code::Reason,
        condition::{Condition, READY},
        config::Config,
        decode,
        federated::FederatedObject,
        kinds,
        member::Member,
        names,
        selector::is_dns_subdomain,
        type_config::{FederatedType, TypeConfig},
    },
    cluster::Cluster,
    commands::Ui,
    manifest::{self, Document},
    plan::{
        legacy::is_legacy,
        preview::{Collection, Planned, Snapshot, applied},
        wrapping::{Catalog, split_api_version},
    },
};

/// The kinds that count only in the control plane's namespace.
const SYSTEM_KINDS: [Resource; 3] = [kinds::CONFIG, kinds::TYPE_CONFIG, kinds::MEMBER];
const RULE_KINDS: [Resource; 7] = [
    kinds::PREFERENCE,
    kinds::ROLLOUT_POLICY,
    kinds::CLUSTER_ROLLOUT_POLICY,
    kinds::PROPAGATED_POLICY,
    kinds::CLUSTER_PROPAGATED_POLICY,
    kinds::OVERRIDE_POLICY,
    kinds::CLUSTER_OVERRIDE_POLICY,
];

const NOTHING_TO_PREVIEW: &str = "the input has no federated object, member, policy or preference; `kubefedctl federate -f` converts plain manifests, and `kubefedctl diff --app` previews applying them";

/// The documents of the files, as they were read.
pub struct Files(Vec<Document>);

/// The documents that bear on the fleet, by kind and key.
#[derive(Default)]
pub struct Input(BTreeMap<(String, ObjectKey), Entry>);

struct Entry {
    kind: Resource,
    /// Its file and line, if it came from a file.
    origin: Option<String>,
    object: Value,
}

/// One object before and after `kubectl apply`.
pub struct Merged {
    pub resource: Resource,
    pub key: ObjectKey,
    /// `Null` if it is new.
    pub stored: Value,
    pub merged: Value,
}

fn is_a(document: &Document, kind: &Resource) -> bool {
    split_api_version(document.api_version()).0 == kind.group && document.kind() == kind.kind
}

impl Files {
    pub fn read(sources: &[PathBuf]) -> Result<Self> {
        let documents = manifest::read(sources)?;
        if let Some(legacy) = documents
            .iter()
            .find(|document| is_legacy(document.api_version()))
        {
            let (origin, version) = (&legacy.origin, legacy.api_version());
            bail!(
                "{origin}: {version} is a form from before KubeFed v0.1; convert it with `kubefedctl migrate -f`"
            );
        }
        let is_ours = |it: &Document| {
            it.kind().starts_with("Federated") || it.api_version().contains(".kubefed.io/")
        };
        ensure!(documents.iter().any(is_ours), NOTHING_TO_PREVIEW);
        Ok(Self(documents))
    }

    pub fn has_members(&self) -> bool {
        self.0.iter().any(|document| is_a(document, &kinds::MEMBER))
    }

    /// The types that the files' FederatedTypeConfigs define.
    pub fn configured_types(&self) -> Result<Vec<FederatedType>> {
        let configs = self
            .0
            .iter()
            .filter(|document| is_a(document, &kinds::TYPE_CONFIG));
        configs
            .map(|document| Ok(FederatedType::from(&typed::<TypeConfig>(document)?)))
            .collect()
    }

    /// Adds the types that `enable` would make for the files' objects, from Kubernetes' own kinds and the files' CRDs.
    pub fn infer_types(&self, types: &mut Vec<FederatedType>) {
        let mut catalog = Catalog::built_in();
        for crd in self.0.iter().filter(|document| is_a(document, &kinds::CRD)) {
            catalog.learn(&crd.object);
        }
        for document in &self.0 {
            let (group, version) = split_api_version(document.api_version());
            let target = document
                .kind()
                .strip_prefix("Federated")
                .and_then(|kind| catalog.resolve(kind, None).ok());
            if let Some(target) =
                target.filter(|_| !types.iter().any(|kind| is_a(document, &kind.federated)))
            {
                types.push(FederatedType::wrapping(&target.resource, group, version));
            }
        }
    }

    /// Gives each document its namespace, and leaves out, with a warning, those that the control plane ignores.
    pub fn sort(
        self,
        ui: &Ui,
        types: &[FederatedType],
        namespace: &str,
        system_namespace: &str,
    ) -> Result<Input> {
        let (mut input, mut skipped) = (Input::default(), BTreeSet::new());
        let known: Vec<_> = SYSTEM_KINDS
            .into_iter()
            .chain(RULE_KINDS)
            .chain(types.iter().map(|it| it.federated.clone()))
            .collect();
        for mut document in self.0 {
            let Some(kind) = known.iter().find(|kind| is_a(&document, kind)) else {
                ensure!(
                    !document.kind().starts_with("Federated"),
                    "{}: {} of {} is not an enabled type; run `kubefedctl enable`, or add its FederatedTypeConfig to the files",
                    document.origin,
                    document.kind(),
                    document.api_version()
                );
                skipped.insert(document.kind().to_owned());
                continue;
            };
            let has_name = document
                .object
                .get("metadata")
                .is_some_and(|it| !it["name"].is_null() && it["name"] != "");
            ensure!(
                has_name,
                "{}: the {} has no metadata.name",
                document.origin,
                kind.kind
            );
            let Meta {
                name,
                namespace: own,
                ..
            } = typed::<Partial>(&document)?.metadata;
            let namespace = match own.as_str() {
                _ if !kind.namespaced => "",
                "" if SYSTEM_KINDS.contains(kind) => system_namespace,
                "" => namespace,
                own => own,
            };
            if SYSTEM_KINDS.contains(kind) && namespace != system_namespace {
                ui.warn(format_args!(
                    "{}: {} {name:?} is skipped, since it is not in {system_namespace:?}; check --kubefed-namespace",
                    document.origin, kind.kind
                ));
                continue;
            }
            if let Some(Value::Object(metadata)) = document.object.get_mut("metadata") {
                metadata.insert("namespace".into(), json!(namespace));
            }
            let (origin, key) = (document.origin.clone(), ObjectKey::new(namespace, &name));
            let first = input.origin(&kind.kind, key.clone());
            first.inspect(|first| {
                ui.warn(format_args!(
                    "{origin}: {} {key} replaces the one at {first}",
                    kind.kind
                ))
            });
            input.add(
                kind,
                &key,
                Some(&origin.to_string()),
                document.object.into(),
            );
        }
        ensure!(!input.0.is_empty(), NOTHING_TO_PREVIEW);
        if !skipped.is_empty() {
            ui.note(format_args!(
                "Skipped, as they are not federated: {}",
                Vec::from_iter(skipped).join(", ")
            ));
        }
        Ok(input)
    }
}

impl Input {
    pub fn add(&mut self, kind: &Resource, key: &ObjectKey, origin: Option<&str>, object: Value) {
        let entry = Entry {
            kind: kind.clone(),
            origin: origin.map(str::to_owned),
            object,
        };
        self.0.insert((kind.kind.to_string(), key.clone()), entry);
    }

    /// The one namespace that all its effects lie in, if there is one.
    pub fn reach(&self) -> Option<&str> {
        let reaches = self.0.iter().map(|((_, key), Entry { kind, .. })| {
            if SYSTEM_KINDS.contains(kind) {
                ""
            } else {
                &key.namespace
            }
        });
        let mut reaches = reaches.peekable();
        let first = *reaches.peek()?;
        (!first.is_empty() && reaches.all(|other| other == first)).then_some(first)
    }

    fn origin(&self, kind: &str, key: ObjectKey) -> Option<&str> {
        self.0.get(&(kind.to_owned(), key))?.origin.as_deref()
    }

    pub fn has(&self, planned: &Planned) -> bool {
        self.0
            .contains_key(&(planned.kind.federated.kind.to_string(), planned.key()))
    }

    /// The object's title, after its place in the files if it has one.
    pub fn locate(&self, planned: &Planned) -> String {
        let origin = self.origin(&planned.kind.federated.kind, planned.key());
        origin.map_or_else(
            || planned.title(),
            |origin| format!("{origin}: {}", planned.title()),
        )
    }

    /// Warns of selectors that match nothing and the like, in these plans and in the files' policies.
    pub fn warn(&self, ui: &Ui, snapshot: &Snapshot, plans: &[Planned]) {
        for planned in plans {
            planned
                .remarks()
                .iter()
                .for_each(|remark| ui.warn(format_args!("{}: {remark}", self.locate(planned))));
        }
        for (kind, rule, remark) in snapshot.idle_rules() {
            if let Some(origin) = self.origin(kind, rule.key()) {
                ui.warn(format_args!("{origin}: {kind} {}: {remark}", rule.key()));
            }
        }
    }

    /// Makes each document what the host would store if it were applied.
    pub async fn merge_with_stored(&mut self, host: &Cluster) -> Result<Vec<Merged>> {
        let merges = stream::iter(&mut self.0).map(async |((_, key), entry)| {
            let stored: Option<Value> = host
                .api(&entry.kind, key.namespace.as_str())
                .get(&key.name)
                .await?;
            let stored = stored.unwrap_or_default();
            if let Some(file) = entry.object.as_object() {
                entry.object = applied(&stored, file);
            }
            Ok(Merged {
                resource: entry.kind.clone(),
                key: key.clone(),
                stored,
                merged: entry.object.clone(),
            })
        });
        merges.buffered(LISTS_AT_ONCE).try_collect().await
    }

    /// Adds the documents to a snapshot that has their types, each in place of its namesake.
    pub fn put_into(&self, snapshot: &mut Snapshot) -> Result<()> {
        for ((kind, key), entry) in &self.0 {
            let place = || {
                entry
                    .origin
                    .clone()
                    .unwrap_or_else(|| format!("{kind} {key}"))
            };
            entry.put_into(key, snapshot).with_context(place)?;
        }
        Ok(())
    }
}

impl Entry {
    fn put_into(&self, key: &ObjectKey, snapshot: &mut Snapshot) -> Result<()> {
        let Self { kind, object, .. } = self;
        if *kind == kinds::CONFIG && key.name == names::CONFIG {
            snapshot.config = decode::<Config>(object)?.spec;
        } else if *kind == kinds::MEMBER {
            put_member(snapshot, decode(object)?)?;
        } else if *kind == kinds::PREFERENCE {
            put(&mut snapshot.preferences, decode(object)?);
        } else if [kinds::PROPAGATED_POLICY, kinds::CLUSTER_PROPAGATED_POLICY].contains(kind) {
            put(&mut snapshot.policies.propagation, decode(object)?);
        } else if [kinds::OVERRIDE_POLICY, kinds::CLUSTER_OVERRIDE_POLICY].contains(kind) {
            put(&mut snapshot.policies.overrides, decode(object)?);
        } else if [kinds::ROLLOUT_POLICY, kinds::CLUSTER_ROLLOUT_POLICY].contains(kind) {
            put(&mut snapshot.rollouts.policies, decode(object)?);
        } else if let Some(collection) = snapshot
            .collections
            .iter_mut()
            .find(|it| it.kind.federated.is(kind))
        {
            collection
                .objects
                .insert(key.clone(), decode::<FederatedObject>(object)?);
        }
        Ok(())
    }
}

/// Adds types to a snapshot, each in place of the one with that target.
pub fn put_types(snapshot: &mut Snapshot, types: Vec<FederatedType>) {
    for kind in types {
        match snapshot
            .collections
            .iter_mut()
            .find(|it| it.kind.federated.is(&kind.federated))
        {
            Some(collection) => collection.kind = kind,
            None => snapshot.collections.push(Collection::empty(kind)),
        }
    }
}

fn put<Spec, Status>(all: &mut Vec<Object<Spec, Status>>, object: Object<Spec, Status>) {
    all.retain(|other| other.metadata.key() != object.metadata.key());
    all.extend((!object.metadata.is_terminating()).then_some(object));
}

/// A member that nobody has probed yet is taken to be ready.
pub fn put_member(snapshot: &mut Snapshot, mut member: Member) -> Result<()> {
    ensure!(
        is_dns_subdomain(&member.metadata.name),
        "{:?} is not a valid name for a member",
        member.metadata.name
    );
    let conditions = &mut member.status.get_or_insert_default().conditions;
    if conditions.is_empty() {
        conditions.push(Condition::new(READY, true, Reason::None, ""));
    }
    snapshot
        .members
        .retain(|other| other.metadata.name != member.metadata.name);
    snapshot.members.push(Arc::new(member));
    snapshot
        .members
        .sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    Ok(())
}

/// The object as a `T`, or an error that names the file, line and field.
fn typed<T: serde::de::DeserializeOwned>(document: &Document) -> Result<T> {
    crate::api::decode(&document.object).with_context(|| document.origin.to_string())
}
