//! From the documents of some files to those that bear on the fleet.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::documents::{Documents, SYSTEM_KINDS};
use crate::{
    api::{
        ObjectKey, Partial, Resource, decode, kinds,
        type_config::{FederatedType, TypeConfig},
    },
    client::{Session, host::RULE_KINDS},
    manifest::Document,
    plan::{
        legacy::is_legacy,
        wrapping::{Catalog, split_api_version},
    },
};

const NOTHING_TO_PREVIEW: &str = "the input has no federated object, member, policy or preference; `kubefedctl federate -f` converts plain manifests, and `kubefedctl diff --app` previews applying them";

/// The documents of the files, as they were read.
pub struct Files(Vec<Document>);

impl Files {
    pub fn new(documents: Vec<Document>) -> Result<Self> {
        if let Some(legacy) = documents
            .iter()
            .find(|document| is_legacy(document.api_version()))
        {
            bail!(
                "{}: {} is a form from before KubeFed v0.1; convert it with `kubefedctl migrate -f`",
                legacy.origin,
                legacy.api_version()
            );
        }
        let is_ours = |document: &Document| {
            document.kind().starts_with("Federated")
                || document.api_version().contains(".kubefed.io/")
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
            let is_known = types.iter().any(|kind| is_a(document, &kind.federated));
            if !is_known
                && let Some(target) = document.kind().strip_prefix("Federated")
                && let Ok(target) = catalog.resolve(target, None)
            {
                let (group, version) = split_api_version(document.api_version());
                types.push(FederatedType::wrapping(&target.resource, group, version));
            }
        }
    }

    /// Gives each document its namespace, and leaves out, with a warning, those that the control plane ignores.
    pub fn sort(
        self,
        session: &Session,
        types: &[FederatedType],
        namespace: &str,
    ) -> Result<Documents> {
        let system_namespace = session.system_namespace();
        let federated = types.iter().map(|kind| kind.federated.clone());
        let known: Vec<_> = SYSTEM_KINDS
            .into_iter()
            .chain(RULE_KINDS)
            .chain(federated)
            .collect();
        let mut sorted = Documents::default();
        let mut skipped = BTreeSet::new();
        for mut document in self.0 {
            let origin = document.origin.to_string();
            let Some(kind) = known.iter().find(|kind| is_a(&document, kind)) else {
                ensure!(
                    !document.kind().starts_with("Federated"),
                    "{origin}: {} of {} is not an enabled type; run `kubefedctl enable`, or add its FederatedTypeConfig to the files",
                    document.kind(),
                    document.api_version()
                );
                skipped.insert(document.kind().to_owned());
                continue;
            };
            let is_system_kind = SYSTEM_KINDS.contains(kind);
            let key = key_of(
                &document,
                kind,
                if is_system_kind {
                    system_namespace
                } else {
                    namespace
                },
            )?;
            if is_system_kind && key.namespace != system_namespace {
                session.warn(format!(
                    "{origin}: {} {:?} is skipped, since it is not in {system_namespace:?}; check --kubefed-namespace",
                    kind.kind, key.name
                ));
                continue;
            }
            if let Some(Value::Object(metadata)) = document.object.get_mut("metadata") {
                metadata.insert("namespace".into(), key.namespace.as_str().into());
            }
            if let Some(first) = sorted.origin(&kind.kind, key.clone()) {
                session.warn(format!(
                    "{origin}: {} {key} replaces the one at {first}",
                    kind.kind
                ));
            }
            sorted.add(kind, &key, Some(origin), document.object.into());
        }
        ensure!(!sorted.is_empty(), NOTHING_TO_PREVIEW);
        if !skipped.is_empty() {
            let kinds = Vec::from_iter(skipped).join(", ");
            session.note(format!("Skipped, as they are not federated: {kinds}"));
        }
        Ok(sorted)
    }
}

fn is_a(document: &Document, kind: &Resource) -> bool {
    let (group, _) = split_api_version(document.api_version());
    group == kind.group && document.kind() == kind.kind
}

fn key_of(document: &Document, kind: &Resource, default_namespace: &str) -> Result<ObjectKey> {
    let name = document
        .object
        .get("metadata")
        .map(|metadata| &metadata["name"]);
    ensure!(
        name.is_some_and(|name| !name.is_null() && name != ""),
        "{}: the {} has no metadata.name",
        document.origin,
        kind.kind
    );
    let metadata = typed::<Partial>(document)?.metadata;
    let namespace = match metadata.namespace.as_str() {
        _ if !kind.namespaced => "",
        "" => default_namespace,
        own => own,
    };
    Ok(ObjectKey::new(namespace, &metadata.name))
}

/// The object as a `T`, or an error that names the file, line and field.
fn typed<T: DeserializeOwned>(document: &Document) -> Result<T> {
    decode(&document.object).with_context(|| document.origin.to_string())
}
