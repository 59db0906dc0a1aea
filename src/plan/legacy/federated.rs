//! A template, its Placement and its Override, or the one object that replaced them, as a `Federated<Kind>`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::{conversion::Conversion, input::Input, overrides::Target, placement::read_placement};
use crate::api::{
    Meta, ObjectKey,
    federated::FederatedSpec,
    names::{DEFAULT_FEDERATED_GROUP, DEFAULT_FEDERATED_VERSION},
    selector::{LabelSelector, Placement},
};

const NAMESPACE: &str = "Namespace";

/// What one legacy object gives to a federated object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Template,
    Placement,
    Override,
}

/// The objects that together describe one federated object.
struct Set<'a> {
    kind: &'a str,
    key: ObjectKey,
    parts: BTreeMap<Piece, &'a Input>,
}

pub fn is_part(input: &Input) -> bool {
    let has_own_meaning = input.group.starts_with("core.")
        && [
            "FederatedCluster",
            "FederatedTypeConfig",
            "FederatedServiceStatus",
        ]
        .contains(&input.kind.as_str());
    input.kind.starts_with("Federated") && !has_own_meaning
}

fn is_whole(input: &Input) -> bool {
    input.group.starts_with("types.")
}

/// The target's kind, and what this part gives.
fn piece_of(input: &Input) -> (&str, Piece) {
    let kind = input.kind.strip_prefix("Federated").unwrap_or_default();
    // A target's own kind may end in Placement or Override.
    let is_template = is_whole(input)
        || input
            .object
            .get("spec")
            .is_some_and(|spec| spec["template"].is_object());
    match (
        kind.strip_suffix("Placement"),
        kind.strip_suffix("Override"),
    ) {
        (Some(kind), _) if !is_template => (kind, Piece::Placement),
        (_, Some(kind)) if !is_template => (kind, Piece::Override),
        _ => (kind, Piece::Template),
    }
}

pub fn convert(parts: &[&Input], legacy: &[Input], current: &[Input], conversion: &mut Conversion) {
    let already = current
        .iter()
        .filter(|input| input.kind == "FederatedNamespace");
    let mut namespaces: BTreeMap<_, _> = already
        .map(|input| (input.metadata.name.clone(), None))
        .collect();
    for set in gather(parts, conversion) {
        let Some((metadata, spec)) = set.convert(legacy, current, conversion) else {
            continue;
        };
        if set.kind == NAMESPACE {
            namespaces.insert(metadata.name.clone(), spec.placement.clone());
        } else if !metadata.namespace.is_empty() {
            set.check_namespace(&spec, &mut namespaces, conversion);
        }
        conversion.objects.push(json!({
            "apiVersion": format!("{DEFAULT_FEDERATED_GROUP}/{DEFAULT_FEDERATED_VERSION}"),
            "kind": format!("Federated{}", set.kind),
            "metadata": metadata,
            "spec": spec,
        }));
    }
}

/// The sets, those of namespaces first.
fn gather<'a>(parts: &[&'a Input], conversion: &mut Conversion) -> Vec<Set<'a>> {
    let mut sets = BTreeMap::new();
    for &input in parts {
        let (kind, piece) = piece_of(input);
        let mut key = input.metadata.key();
        if kind == NAMESPACE && key.namespace.is_empty() {
            key.namespace.clone_from(&key.name);
        }
        if kind == NAMESPACE && key.namespace != key.name {
            conversion.warn(
                input,
                "it is not named after its namespace, so it had no effect and is left out",
            );
            continue;
        }
        let order = (kind != NAMESPACE, key.clone(), kind);
        let set = sets.entry(order).or_insert_with(|| Set {
            kind,
            key,
            parts: BTreeMap::new(),
        });
        if let Some(first) = set.parts.insert(piece, input) {
            conversion.errors.push(format!(
                "{input}: it repeats the one at {}; keep one",
                first.origin
            ));
        }
    }
    sets.into_values().collect()
}

impl Set<'_> {
    fn convert(
        &self,
        legacy: &[Input],
        current: &[Input],
        conversion: &mut Conversion,
    ) -> Option<(Meta, FederatedSpec)> {
        let (&piece, &main) = self.parts.first_key_value()?;
        let is_namespace = self.kind == NAMESPACE;
        if piece != Piece::Template && !(is_namespace && piece == Piece::Placement) {
            let suffix = if is_namespace { "Placement" } else { "" };
            let lacking = format!("Federated{}{suffix}", self.kind);
            for part in self.parts.values() {
                conversion.warn(
                    part,
                    format!("the input has no {lacking} of this name, so it is left out"),
                );
            }
            return None;
        }
        let mut metadata = conversion.metadata_of(main);
        metadata.namespace.clone_from(&self.key.namespace);
        let mut spec = FederatedSpec::default();
        if piece != Piece::Template {
            spec.template = self.host_namespace(main, current, conversion);
        }
        for (&piece, &part) in &self.parts {
            let read = self.read_part(piece, part, &mut spec, legacy, current, conversion);
            conversion.check(part, read)?;
            if !std::ptr::eq(part, main) && !has_labels_and_annotations_of(&metadata, part) {
                conversion.warn(
                    part,
                    format!(
                        "its labels and annotations are left out; those of the {} stay",
                        main.kind
                    ),
                );
            }
        }
        if spec
            .placement
            .as_ref()
            .is_none_or(|placement| *placement == Placement::default())
        {
            conversion
                .warn(main, "the input places it nowhere, so it goes to no member; set spec.placement if it should");
        }
        if let Some(template) = spec.template.take().map(Value::Object) {
            let finalizers = template["metadata"]["finalizers"].as_array();
            if finalizers.is_some_and(|finalizers| !finalizers.is_empty()) {
                let advice =
                    "to keep them, override /metadata/finalizers with `op: add` for each member";
                conversion.warn(
                    main,
                    format!("the template's finalizers no longer reach members; {advice}"),
                );
            }
            spec.template = Target::new(self.kind, &template, &[])
                .modernised(template.clone())
                .as_object()
                .cloned();
        }
        Some((metadata, spec))
    }

    /// Adds what one part gives to `spec`, whose template stays in its legacy shape.
    fn read_part(
        &self,
        piece: Piece,
        part: &Input,
        spec: &mut FederatedSpec,
        legacy: &[Input],
        current: &[Input],
        conversion: &mut Conversion,
    ) -> Result<()> {
        if piece != Piece::Template
            && let Some(whole) = self.parts.values().find(|other| is_whole(other))
        {
            bail!(
                "the {} at {} is of a later form, which has no such part; keep one form",
                whole.kind,
                whole.origin
            );
        }
        let mut fields = conversion.spec_of(part)?;
        if piece == Piece::Template {
            spec.template = fields.take("template")?;
            if spec.template.is_none() && self.kind == NAMESPACE {
                spec.template = self.host_namespace(part, current, conversion);
            }
            // These were always overwritten; today an apiVersion here would be obeyed.
            if let Some(template) = &mut spec.template {
                template.retain(|key, _| key != "apiVersion" && key != "kind");
            }
            spec.retain_replicas = fields.take("retainReplicas")?.unwrap_or_default();
        }
        if is_whole(part) {
            let mut placement = fields.nested("placement")?;
            spec.placement = Some(read_placement(&mut placement)?);
            conversion.warn_of_rest(part, placement);
        } else if piece == Piece::Placement {
            spec.placement = Some(read_placement(&mut fields)?);
        }
        if is_whole(part) || piece == Piece::Override {
            let template = Value::Object(spec.template.clone().unwrap_or_default());
            let overrides = Target::new(self.kind, &template, legacy).convert(part, &mut fields)?;
            spec.overrides = Some(overrides).filter(|overrides| !overrides.is_empty());
        }
        conversion.warn_of_rest(part, fields);
        Ok(())
    }

    /// The template of a namespace in the forms where the host's own Namespace served as one.
    fn host_namespace(
        &self,
        part: &Input,
        current: &[Input],
        conversion: &mut Conversion,
    ) -> Option<Map<String, Value>> {
        let host = current
            .iter()
            .find(|input| input.is("", NAMESPACE) && input.metadata.name == self.key.name);
        let Some(host) = host else {
            conversion.warn(
                part,
                "members get no labels or annotations on it; add the host's Namespace to the input for those",
            );
            return None;
        };
        let metadata = Meta {
            labels: host.metadata.labels.clone(),
            annotations: host.annotations(),
            ..Meta::default()
        };
        (metadata != Meta::default())
            .then(|| Map::from_iter([("metadata".to_owned(), json!(metadata))]))
    }

    /// Warns where today's rule, that an object goes only where its namespace does, could keep it from a member.
    fn check_namespace(
        &self,
        spec: &FederatedSpec,
        namespaces: &mut BTreeMap<String, Option<Placement>>,
        conversion: &mut Conversion,
    ) {
        let namespace = &self.key.namespace;
        let Some(main) = self.parts.get(&Piece::Template) else {
            return;
        };
        let Some(limit) = namespaces.get(namespace) else {
            let advice = format!(
                "unless it has a FederatedNamespace, run `kubefedctl federate namespace {namespace}`"
            );
            conversion
                .warn(main, format!("the input does not place its namespace, so nothing in that propagates; {advice}"));
            namespaces.insert(namespace.clone(), None);
            return;
        };
        let (Some(limit), Some(own)) = (limit, &spec.placement) else {
            return;
        };
        let within = match (&own.clusters, &limit.clusters) {
            (Some(own), Some(limit)) => own.iter().all(|member| limit.contains(member)),
            (_, None) if limit.cluster_selector == Some(LabelSelector::default()) => true,
            _ => own == limit || *own == Placement::default(),
        };
        if !within && !is_whole(main) {
            conversion
                .warn(main, "its placement may reach beyond its namespace's, and today it goes only where both agree");
        }
    }
}

fn has_labels_and_annotations_of(metadata: &Meta, part: &Input) -> bool {
    let annotations = part.annotations();
    let mut all = part.metadata.labels.iter().chain(&annotations);
    all.all(|(key, value)| {
        metadata.labels.get(key) == Some(value) || metadata.annotations.get(key) == Some(value)
    })
}
