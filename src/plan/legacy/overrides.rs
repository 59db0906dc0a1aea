//! Legacy overrides set a value and made any missing parent. Today's are JSON Patch, which makes none.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{fields::Fields, ingress, input::Input};
use crate::{
    api::{
        decode,
        federated::{MemberOverrides, Patch},
    },
    plan::patch,
};

type Path = Vec<String>;

const RESERVED: [&str; 5] = [
    "/kind",
    "/metadata",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/generateName",
];

/// The object that overrides apply to.
pub struct Target<'a> {
    kind: &'a str,
    /// In its legacy shape.
    template: &'a Value,
    /// The path that each per-kind field of an entry sets.
    per_kind: BTreeMap<String, Path>,
}

impl<'a> Target<'a> {
    /// A legacy FederatedTypeConfig among `legacy` tells the per-kind fields of a type that was not built in.
    pub fn new(kind: &'a str, template: &'a Value, legacy: &[Input]) -> Self {
        let built_in = match kind {
            "Deployment" | "ReplicaSet" => Some("spec.replicas"),
            "Job" => Some("spec.parallelism"),
            "ConfigMap" | "Secret" => Some("data"),
            _ => None,
        };
        let mut target = Self {
            kind,
            template,
            per_kind: BTreeMap::new(),
        };
        if let Some(path) = built_in {
            target.add_field("", undot(path));
        }
        let specs = legacy
            .iter()
            .filter(|input| input.kind == "FederatedTypeConfig")
            .filter_map(|config| config.object.get("spec"))
            .filter(|spec| spec["target"]["kind"] == kind);
        for spec in specs {
            if let Ok(path) = decode(&spec["overridePath"]) {
                target.add_field("", path);
            }
            for entry in spec["overridePaths"].as_array().into_iter().flatten() {
                if let Some(path) = entry["path"].as_str() {
                    target.add_field(entry["name"].as_str().unwrap_or_default(), undot(path));
                }
            }
        }
        target
    }

    /// A field without a name of its own has that of its path's last key.
    fn add_field(&mut self, name: &str, path: Path) {
        let name = match (name, path.last()) {
            ("", Some(last)) => last,
            ("", None) => return,
            _ => name,
        };
        self.per_kind.insert(name.to_owned(), path);
    }

    /// The template, or a member's version of it, in today's shape.
    pub fn modernised(&self, mut object: Value) -> Value {
        if self.kind == "Ingress" {
            ingress::modernise(&mut object);
        }
        object
    }

    /// Takes `overrides` out of the spec of `input`.
    pub fn convert(&self, input: &Input, spec: &mut Fields) -> Result<Vec<MemberOverrides>> {
        let mut converted = Vec::<MemberOverrides>::new();
        for mut entry in spec.list("overrides")? {
            let cluster_name: String = entry.take_either_case("clusterName")?.unwrap_or_default();
            ensure!(
                !cluster_name.is_empty(),
                "{} is missing",
                entry.path("clusterName")
            );
            let repeated = converted
                .iter()
                .any(|earlier| earlier.cluster_name == cluster_name);
            ensure!(
                !repeated,
                "the overrides list {cluster_name} twice; merge the entries"
            );
            let cluster_overrides = self
                .entry(input, entry)
                .with_context(|| format!("overrides for {cluster_name}"))?;
            converted.push(MemberOverrides {
                cluster_name,
                cluster_overrides,
            });
        }
        Ok(converted)
    }

    fn entry(&self, input: &Input, mut entry: Fields) -> Result<Vec<Patch>> {
        let mut sets = Vec::new();
        let mut pointers = Vec::new();
        for (field, path) in &self.per_kind {
            if let Some(value) = entry.take::<Value>(field)? {
                sets.push((path.clone(), value));
            }
        }
        for mut step in entry.list("clusterOverrides")? {
            let path: String = step
                .take("path")?
                .with_context(|| format!("{} is missing", step.path("path")))?;
            let value = step.take::<Value>("value")?;
            if path.starts_with('/') {
                ensure!(
                    input.group.ends_with(".kubefed.k8s.io"),
                    "{path} is not a dotted path, as this form needs"
                );
                pointers.push(Patch {
                    op: step.take("op")?.unwrap_or_default(),
                    path,
                    value: value.unwrap_or_default(),
                });
            } else {
                sets.push((
                    undot(&path),
                    value.with_context(|| format!("{path} has no value; give it one"))?,
                ));
            }
            if let Some(field) = step.rest().next() {
                bail!("{field} is not a field of this form; remove it");
            }
        }
        if let Some(field) = entry.rest().next() {
            bail!(
                "what {field} overrides is not known; add the type's old FederatedTypeConfig to the input"
            );
        }
        let needs_field = input.group == "core.federation.k8s.io";
        ensure!(
            !needs_field || !sets.is_empty(),
            "the entry overrides nothing; give it its field, or remove it"
        );
        self.check_paths(&sets, &pointers)?;
        Ok(self.patches(sets)?.into_iter().chain(pointers).collect())
    }

    fn check_paths(&self, sets: &[(Path, Value)], pointers: &[Patch]) -> Result<()> {
        let mut seen = BTreeSet::new();
        for path in sets
            .iter()
            .map(|(path, _)| pointer(path))
            .chain(pointers.iter().map(|patch| patch.path.clone()))
        {
            ensure!(
                !RESERVED.contains(&path.as_str()),
                "{path} may not be overridden; remove that override"
            );
            ensure!(
                seen.insert(path.clone()),
                "{path} is listed twice; keep one"
            );
        }
        let reshaped = |patch: &&Patch| {
            patch.path == "/spec"
                || patch.path.starts_with("/spec/backend")
                || patch.path.starts_with("/spec/rules")
        };
        if self.kind == "Ingress"
            && let Some(patch) = pointers.iter().find(reshaped)
        {
            bail!(
                "{} is in the shape of extensions/v1beta1; remove it, and add it to the result by hand",
                patch.path
            );
        }
        Ok(())
    }

    /// Sets the values as the old controller did, then describes the result with one patch for each part that changed.
    fn patches(&self, sets: Vec<(Path, Value)>) -> Result<Vec<Patch>> {
        // A copy always has metadata, and to add that whole would wipe its name.
        let mut base = self.template.clone();
        if base["metadata"].is_null() {
            set(&mut base, &["metadata".to_owned()], json!({}))?;
        }
        let mut result = base.clone();
        let mut paths = Vec::new();
        for (path, value) in sets {
            set(&mut result, &path, value).with_context(|| path.join("."))?;
            paths.push(if self.kind == "Ingress" {
                ingress::moved(&path)
            } else {
                path
            });
        }
        let base = self.modernised(base);
        let result = self.modernised(result);
        let is_missing = |path: &[String]| base.pointer(&pointer(path)).is_none_or(Value::is_null);
        let first_missing = |path: &Path| {
            (1..path.len())
                .find(|&end| is_missing(&path[..end]))
                .unwrap_or(path.len())
        };
        let roots: Vec<_> = paths
            .iter()
            .map(|path| &path[..first_missing(path)])
            .collect();
        let mut patches = Vec::<Patch>::new();
        for root in &roots {
            let is_covered = roots
                .iter()
                .any(|other| other.len() < root.len() && root.starts_with(other));
            let path = pointer(root);
            if !is_covered && patches.iter().all(|patch| patch.path != path) {
                let op = if is_missing(root) { "add" } else { "" }.to_owned();
                patches.push(Patch {
                    op,
                    value: result.pointer(&path).cloned().unwrap_or_default(),
                    path,
                });
            }
        }
        Ok(patches)
    }
}

fn undot(path: &str) -> Path {
    path.split('.').map(str::to_owned).collect()
}

fn pointer(path: &[String]) -> String {
    path.iter()
        .map(|key| format!("/{}", patch::escape(key)))
        .collect()
}

fn set(object: &mut Value, path: &[String], value: Value) -> Result<()> {
    /// Far beyond any real object, and well within what can be written out.
    const DEEPEST: usize = 64;
    ensure!(
        path.len() <= DEEPEST && path.iter().all(|key| !key.is_empty()),
        "this is not a valid path"
    );
    let mut place = object;
    for key in path {
        if place.is_null() {
            *place = json!({});
        }
        place = match place {
            Value::Object(map) => map.entry(key).or_insert(Value::Null),
            Value::Array(_) => {
                bail!("the path runs through a list, which never worked; override the whole list")
            }
            _ => bail!("the path runs through a value that is not a map; correct it"),
        };
    }
    *place = value;
    Ok(())
}
