//! Conversion of the 2018 object forms, and in `way_back`, of today's to what KubeFed understands.
//!
//! Each converter takes the fields that it understands out of its input. What is left over is reported, so
//! nothing is dropped in silence.

mod clusters;
mod federated;
mod fields;
mod ingress;
mod overrides;
pub mod way_back;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use self::fields::Fields;
use super::wrapping::split_api_version;
use crate::api::{Labels, Meta, ObjectKey, kinds, names, preference::PreferenceSpec};

const OLD_ORPHAN: &str = "federation.k8s.io/orphan";
const OLD_FINALIZERS: [&str; 4] = [
    "federation.kubernetes.io/delete-from-underlying-clusters",
    "federation.k8s.io/sync-controller",
    "kubefed.k8s.io/sync-controller",
    "orphan",
];

/// Whether objects of this `apiVersion` are in a form that only `migrate` reads.
pub fn is_legacy(api_version: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    group.ends_with(".federation.k8s.io")
        || group.ends_with(".kubefed.k8s.io")
        || group == "clusterregistry.k8s.io"
}

#[derive(Default)]
pub struct Conversion {
    /// In an order in which they can be applied. Not to be used if there are errors.
    pub objects: Vec<Value>,
    /// How many of them were not in a legacy form.
    pub passed_through: usize,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

/// An object of the input.
struct Input {
    origin: String,
    group: String,
    kind: String,
    metadata: Meta,
    object: Map<String, Value>,
}

/// Converts objects, each given with the place that it came from. Members go into `system_namespace`.
pub fn convert(objects: Vec<(String, Map<String, Value>)>, system_namespace: &str) -> Conversion {
    let mut conversion = Conversion::default();
    let (mut legacy, mut current) = (BTreeMap::new(), Vec::new());
    for (origin, object) in objects {
        match Input::read(&origin, object) {
            Err(error) => conversion.errors.push(format!("{origin}: {error:#}")),
            Ok(input) if input.metadata.is_terminating() => {
                conversion.warn(&input, "it is being deleted, so it is left out")
            }
            Ok(input) if input.is_legacy() => conversion.add_once(&mut legacy, input),
            Ok(input) => current.push(input),
        }
    }
    let legacy: Vec<_> = legacy.into_values().collect();
    let (parts, others): (Vec<_>, Vec<_>) =
        legacy.iter().partition(|input| federated::is_part(input));
    let used_secrets = clusters::convert(&legacy, &current, system_namespace, &mut conversion);
    federated::convert(&parts, &legacy, &current, &mut conversion);
    for input in others {
        conversion.convert_other(input);
    }
    current
        .retain(|input| !(input.is("", "Secret") && used_secrets.contains(&input.metadata.key())));
    // The namespaces must exist before anything in them.
    current.sort_by_key(|input| !input.is("", "Namespace"));
    current
        .iter()
        .for_each(|input| conversion.warn_of_owners(input));
    conversion.passed_through = current.len();
    conversion
        .objects
        .splice(0..0, current.into_iter().map(Input::passed_through));
    conversion
}

impl Conversion {
    fn warn(&mut self, input: &Input, text: impl std::fmt::Display) {
        self.warnings.push(format!("{input}: {text}"));
    }

    /// The value, or else `None` and an error that names the object.
    fn check<T>(&mut self, input: &Input, outcome: Result<T>) -> Option<T> {
        outcome
            .map_err(|error| self.errors.push(format!("{input}: {error:#}")))
            .ok()
    }

    fn warn_of_rest(&mut self, input: &Input, fields: Fields) {
        for field in fields.rest() {
            self.warn(
                input,
                format!("{field} has no counterpart today, and is left out"),
            );
        }
    }

    fn add_once(&mut self, all: &mut BTreeMap<(String, ObjectKey), Input>, input: Input) {
        let key = (input.kind.clone(), input.metadata.key());
        match all.get(&key) {
            None => drop(all.insert(key, input)),
            Some(first) if first.object == input.object => {}
            Some(first) => self.errors.push(format!(
                "{input}: it differs from the one at {}; keep one",
                first.origin
            )),
        }
    }

    fn convert_other(&mut self, input: &Input) {
        match input.kind.as_str() {
            "Cluster" | "FederatedCluster" => {}
            "ReplicaSchedulingPreference" => {
                let preference = self.preference(input);
                let preference = self.check(input, preference);
                self.objects.extend(preference);
            }
            "FederatedTypeConfig" => {
                let name = &input.metadata.name;
                self.warn(
                    input,
                    format!("it is not converted; if the type is not enabled, run `kubefedctl enable {name}`"),
                );
            }
            "PropagatedVersion" | "ClusterPropagatedVersion" | "FederatedServiceStatus" => {
                self.warn(input, "it is not converted; the controller makes it anew");
            }
            _ => self.warn(
                input,
                "no conversion is known for this kind, so it is left out; create it anew",
            ),
        }
    }

    fn preference(&mut self, input: &Input) -> Result<Value> {
        let mut fields = self.spec_of(input)?;
        let known = ["targetKind", "totalReplicas", "rebalance", "clusters"];
        let mut spec = Map::new();
        for name in known {
            spec.extend(
                fields
                    .take::<Value>(name)?
                    .map(|value| (name.to_owned(), value)),
            );
        }
        if let Err(error) = crate::api::decode::<PreferenceSpec>(&spec) {
            bail!("spec.{error}");
        }
        self.warn_of_rest(input, fields);
        let metadata = self.metadata_of(input);
        Ok(
            json!({"apiVersion": kinds::PREFERENCE.api_version(), "kind": input.kind, "metadata": metadata, "spec": spec}),
        )
    }

    /// The object's spec, after a warning of anything unknown beside it.
    fn spec_of(&mut self, input: &Input) -> Result<Fields> {
        let mut fields = Fields::root(&input.object);
        fields.discard(&["apiVersion", "kind", "metadata", "status"]);
        let spec = fields.nested("spec")?;
        self.warn_of_rest(input, fields);
        Ok(spec)
    }

    /// In another host, an object whose owner has another UID would be deleted at once.
    fn warn_of_owners(&mut self, input: &Input) {
        for owner in &input.metadata.owner_references {
            self.warn(
                input,
                format!(
                    "the reference to its owner, {} {}, is left out",
                    owner.kind, owner.name
                ),
            );
        }
    }

    /// What of the metadata a new object keeps.
    fn metadata_of(&mut self, input: &Input) -> Meta {
        let old = &input.metadata;
        for finalizer in old
            .finalizers
            .iter()
            .filter(|name| !OLD_FINALIZERS.contains(&name.as_str()))
        {
            self.warn(input, format!("the finalizer {finalizer} is left out"));
        }
        self.warn_of_owners(input);
        let mut annotations = input.annotations();
        for old_name in [OLD_ORPHAN, "kubefed.k8s.io/orphan"] {
            if let Some(value) = annotations.remove(old_name) {
                annotations.insert(names::ORPHAN.to_owned(), value);
            }
        }
        Meta {
            labels: old.labels.clone(),
            annotations,
            ..Meta::named(&old.namespace, &old.name)
        }
    }
}

impl Input {
    fn read(origin: &str, object: Map<String, Value>) -> Result<Self> {
        let mut fields = Fields::root(&object);
        let api_version: String = fields.take("apiVersion")?.unwrap_or_default();
        let kind: String = fields.take("kind")?.unwrap_or_default();
        let metadata: Meta = fields.take("metadata")?.unwrap_or_default();
        ensure!(
            !is_legacy(&api_version) || !metadata.name.is_empty(),
            "the {kind} has no metadata.name; give it one"
        );
        let group = split_api_version(&api_version).0.to_owned();
        Ok(Self {
            origin: origin.to_owned(),
            group,
            kind,
            metadata,
            object,
        })
    }

    fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    fn is_legacy(&self) -> bool {
        self.object
            .get("apiVersion")
            .and_then(Value::as_str)
            .is_some_and(is_legacy)
    }

    /// Without kubectl's record, which describes the old form.
    fn annotations(&self) -> Labels {
        let mut annotations = self.metadata.annotations.clone();
        annotations.remove(names::LAST_APPLIED);
        annotations
    }

    /// The object, less what ties it to the server that it came from.
    fn passed_through(mut self) -> Value {
        if let Some(Value::Object(metadata)) = self.object.get_mut("metadata") {
            for field in [
                "uid",
                "resourceVersion",
                "generation",
                "selfLink",
                "managedFields",
                "finalizers",
                "ownerReferences",
            ] {
                metadata.remove(field);
            }
            self.metadata
                .finalizers
                .retain(|name| !OLD_FINALIZERS.contains(&name.as_str()));
            if !self.metadata.finalizers.is_empty() {
                metadata.insert("finalizers".to_owned(), json!(self.metadata.finalizers));
            }
        }
        self.object.into()
    }
}

impl std::fmt::Display for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} {}", self.origin, self.kind, self.metadata.key())
    }
}
