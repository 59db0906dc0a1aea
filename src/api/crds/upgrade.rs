//! Brings a stored CRD up to date without taking anything from it. A field that a schema loses is
//! dropped from every object at its next write, and many hosts run forks with fields of their own.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinitionVersion, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};

use super::CustomResourceDefinition;

pub fn upgrade(stored: &mut CustomResourceDefinition, wanted: &CustomResourceDefinition) {
    unite(
        &mut stored.spec.names.short_names,
        &wanted.spec.names.short_names,
        PartialEq::eq,
    );
    unite(
        &mut stored.spec.names.categories,
        &wanted.spec.names.categories,
        PartialEq::eq,
    );
    for wanted in &wanted.spec.versions {
        match stored
            .spec
            .versions
            .iter_mut()
            .find(|stored| stored.name == wanted.name)
        {
            Some(stored) => upgrade_version(stored, wanted),
            None => stored.spec.versions.push(CustomResourceDefinitionVersion {
                storage: false,
                ..wanted.clone()
            }),
        }
    }
}

/// The path of a field that `wanted` has and that the stored CRD would drop, if there is one. Rules and descriptions
/// do not count, and nor does what a later version has added.
pub fn missing_field(
    stored: &CustomResourceDefinition,
    wanted: &CustomResourceDefinition,
) -> Option<String> {
    fn root(version: &CustomResourceDefinitionVersion) -> Option<&JSONSchemaProps> {
        version.schema.as_ref()?.open_api_v3_schema.as_ref()
    }
    wanted.spec.versions.iter().find_map(|wanted| {
        let mut versions = stored.spec.versions.iter();
        let stored = versions.find(|stored| stored.name == wanted.name)?;
        missing_below(root(stored)?, root(wanted)?)
    })
}

fn missing_below(stored: &JSONSchemaProps, wanted: &JSONSchemaProps) -> Option<String> {
    fn element(schema: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
        match (&schema.items, &schema.additional_properties) {
            (Some(JSONSchemaPropsOrArray::Schema(element)), _)
            | (_, Some(JSONSchemaPropsOrBool::Schema(element))) => Some(element),
            _ => None,
        }
    }
    if let Some(wanted) = element(wanted) {
        return missing_below(element(stored)?, wanted);
    }
    let keeps_unknown = stored.x_kubernetes_preserve_unknown_fields == Some(true);
    wanted
        .properties
        .iter()
        .flatten()
        .find_map(|(name, wanted)| {
            match stored
                .properties
                .as_ref()
                .and_then(|fields| fields.get(name))
            {
                Some(stored) => Some(format!("{name}.{}", missing_below(stored, wanted)?)),
                None if keeps_unknown => None,
                None => Some(name.clone()),
            }
        })
}

fn upgrade_version(
    stored: &mut CustomResourceDefinitionVersion,
    wanted: &CustomResourceDefinitionVersion,
) {
    stored.served = true;
    unite(
        &mut stored.additional_printer_columns,
        &wanted.additional_printer_columns,
        |stored, wanted| stored.name == wanted.name,
    );
    if let Some(wanted) = &wanted.subresources {
        let stored = stored.subresources.get_or_insert_default();
        stored.status.clone_from(&wanted.status);
        stored.scale = stored.scale.take().or_else(|| wanted.scale.clone());
    }
    if let Some(wanted) = wanted
        .schema
        .as_ref()
        .and_then(|schema| schema.open_api_v3_schema.as_ref())
    {
        upgrade_schema(
            stored
                .schema
                .get_or_insert_default()
                .open_api_v3_schema
                .get_or_insert_default(),
            wanted,
        );
    }
}

fn upgrade_schema(stored: &mut JSONSchemaProps, wanted: &JSONSchemaProps) {
    macro_rules! take {
        ($($keyword:ident),*) => {$(
            if wanted.$keyword.is_some() {
                stored.$keyword.clone_from(&wanted.$keyword);
            }
        )*};
    }
    take!(
        type_,
        description,
        format,
        pattern,
        default,
        minimum,
        maximum
    );
    take!(min_length, max_length, min_items, max_items, max_properties);
    take!(
        x_kubernetes_preserve_unknown_fields,
        x_kubernetes_list_type,
        x_kubernetes_list_map_keys
    );
    unite(&mut stored.enum_, &wanted.enum_, PartialEq::eq);
    unite(&mut stored.required, &wanted.required, PartialEq::eq);
    // By message too, so that a later version can correct a rule.
    unite(
        &mut stored.x_kubernetes_validations,
        &wanted.x_kubernetes_validations,
        |stored, wanted| stored.rule == wanted.rule || stored.message == wanted.message,
    );
    for (name, wanted) in wanted.properties.iter().flatten() {
        upgrade_schema(
            stored
                .properties
                .get_or_insert_default()
                .entry(name.clone())
                .or_default(),
            wanted,
        );
    }
    match (&mut stored.items, &wanted.items) {
        (
            Some(JSONSchemaPropsOrArray::Schema(stored)),
            Some(JSONSchemaPropsOrArray::Schema(wanted)),
        ) => upgrade_schema(stored, wanted),
        _ => take!(items),
    }
    match (
        &mut stored.additional_properties,
        &wanted.additional_properties,
    ) {
        (
            Some(JSONSchemaPropsOrBool::Schema(stored)),
            Some(JSONSchemaPropsOrBool::Schema(wanted)),
        ) => upgrade_schema(stored, wanted),
        _ => take!(additional_properties),
    }
    // A default must have the fields that someone else made required.
    let lacks = |name: &String| {
        stored
            .default
            .as_ref()
            .is_some_and(|default| default.0.get(name).is_none())
    };
    if stored.required.iter().flatten().any(lacks) {
        stored.default = None;
    }
}

/// Puts each wanted item in the place of the same stored one, or else at the end.
fn unite<T: Clone>(
    stored: &mut Option<Vec<T>>,
    wanted: &Option<Vec<T>>,
    same: impl Fn(&T, &T) -> bool,
) {
    for wanted in wanted.iter().flatten() {
        let stored = stored.get_or_insert_default();
        match stored.iter_mut().find(|stored| same(stored, wanted)) {
            Some(stored) => stored.clone_from(wanted),
            None => stored.push(wanted.clone()),
        }
    }
}
