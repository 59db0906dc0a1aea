//! What a wire type's attributes can say about its CRD, beyond what schemars has words for.
//!
//! A field's doc comment is its description in `kubectl explain`. The types read leniently, so a field is optional
//! unless it is marked [`required`], and serde's defaults are not the server's.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde_json::{Map, Value, json};

/// Marks that [`structural`] turns into Kubernetes' keywords.
const REQUIRED: &str = "x-required";
const STORED_DEFAULT: &str = "x-default";

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const RULES: &str = "x-kubernetes-validations";

/// The longest list of selectors, rules or edits in a policy. A server accepts a rule only if bounds make it cheap.
pub const MOST_ITEMS: usize = 256;

/// Unlike the format `byte`, this allows an empty string.
pub const BASE64: &str = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";

/// Stands for an object whose fields the server keeps and does not check.
pub struct Opaque;

impl JsonSchema for Opaque {
    fn schema_name() -> Cow<'static, str> {
        "Opaque".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", KEEPS_UNKNOWN: true})
    }
}

/// A type's schema, with all its parts in place.
pub fn of<T: JsonSchema>() -> Schema {
    T::json_schema(&mut generator())
}

fn generator() -> SchemaGenerator {
    let mut settings = SchemaSettings::default();
    settings.inline_subschemas = true;
    settings.into_generator()
}

pub fn set(schema: &mut Schema, keyword: &str, value: impl Into<Value>) {
    schema.insert(keyword.to_owned(), value.into());
}

pub fn required(schema: &mut Schema) {
    set(schema, REQUIRED, true);
}

/// The value that the server stores in place of an absent field.
pub fn stored_default(schema: &mut Schema, value: impl Into<Value>) {
    set(schema, STORED_DEFAULT, value);
}

/// Keeps the fields that the schema does not name.
pub fn open(schema: &mut Schema) {
    set(schema, KEEPS_UNKNOWN, true);
}

/// A number that fits a count of replicas.
pub fn count(schema: &mut Schema) {
    set(schema, "minimum", 0);
    set(schema, "maximum", i32::MAX);
}

pub fn positive_count(schema: &mut Schema) {
    count(schema);
    set(schema, "minimum", 1);
}

/// Makes a list's items unique by their `name`.
pub fn keyed_by_name(schema: &mut Schema) {
    set(schema, "x-kubernetes-list-type", "map");
    set(schema, "x-kubernetes-list-map-keys", vec!["name"]);
}

/// Adds a CEL rule.
pub fn rule(rule: &str, message: &str) -> impl Fn(&mut Schema) + use<> {
    let added = json!({"rule": rule, "message": message});
    move |schema| match schema.get_mut(RULES) {
        Some(Value::Array(rules)) => rules.push(added.clone()),
        _ => set(schema, RULES, vec![added.clone()]),
    }
}

/// The schema of one of an object's fields, for a kind that says more about it than its type does.
pub fn field<'a>(object: &'a mut Schema, name: &str) -> &'a mut Schema {
    part(object, &format!("/properties/{name}"))
}

pub fn items(list: &mut Schema) -> &mut Schema {
    part(list, "/items")
}

pub fn values(map: &mut Schema) -> &mut Schema {
    part(map, "/additionalProperties")
}

fn part<'a>(schema: &'a mut Schema, pointer: &str) -> &'a mut Schema {
    let found = schema.pointer_mut(pointer).map(<&mut Schema>::try_from);
    found
        .and_then(Result::ok)
        .unwrap_or_else(|| panic!("the wire type has no {pointer}"))
}

/// Adds a field that the type does not have, or has only in some kinds.
pub fn add_field<'a>(
    object: &'a mut Schema,
    name: &str,
    description: &str,
    mut added: Schema,
) -> &'a mut Schema {
    set(&mut added, "description", description);
    let fields = object.ensure_object().entry("properties");
    fields.or_insert_with(|| json!({}))[name] = added.into();
    field(object, name)
}

/// Takes out fields that the type has only in other kinds.
pub fn remove_fields(object: &mut Schema, names: &[&str]) {
    if let Some(Value::Object(fields)) = object.get_mut("properties") {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

pub fn object() -> Schema {
    json_schema!({"type": "object"})
}

pub fn list_of(item: Schema) -> Schema {
    json_schema!({"type": "array", "items": item})
}

/// The schema in the form that a CRD takes.
pub fn structural(schema: Schema) -> Value {
    let mut value = schema.to_value();
    make_structural(&mut value);
    value
}

fn make_structural(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    drop_null(keywords);
    unite_variants(keywords);
    keywords.remove("default");
    if let Some(default) = keywords.remove(STORED_DEFAULT) {
        keywords.insert("default".into(), default);
    }
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::String(format)) = keywords.get_mut("format")
        && format.starts_with("uint")
    {
        *format = "int64".into();
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = keywords.get_mut(keyword) {
            make_structural(inner);
            // A type's own comment is for readers of the code.
            inner
                .as_object_mut()
                .map(|inner| inner.remove("description"));
        }
    }
    let mut marked = Vec::new();
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        for (name, field) in fields {
            make_structural(field);
            let mark = field
                .as_object_mut()
                .and_then(|field| field.remove(REQUIRED));
            if mark.is_some() {
                marked.push(json!(name));
            }
        }
    }
    if !marked.is_empty()
        && let Value::Array(names) = keywords.entry("required").or_insert(json!([]))
    {
        names.extend(marked);
    }
}

/// An `Option` is a field that may be absent: a server drops a null.
fn drop_null(keywords: &mut Map<String, Value>) {
    if let Some(Value::Array(mut choices)) = keywords.remove("anyOf")
        && let Some(Value::Object(present)) = choices.first_mut()
    {
        present.append(keywords);
        keywords.append(present);
    }
    if let Some(kind) = keywords.get_mut("type")
        && kind.is_array()
    {
        *kind = kind[0].take();
    }
    if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
}

/// schemars describes an enum whose variants have comments as a choice among schemas.
fn unite_variants(keywords: &mut Map<String, Value>) {
    let Some(Value::Array(variants)) = keywords.remove("oneOf") else {
        return;
    };
    let mut names = Vec::new();
    for variant in &variants {
        names.extend(variant.get("const"));
        names.extend(variant["enum"].as_array().into_iter().flatten());
    }
    keywords.insert("type".into(), "string".into());
    keywords.insert("enum".into(), json!(names));
}

#[cfg(test)]
mod tests {
    use serde::Serialize;

    use super::*;

    #[derive(Serialize, JsonSchema)]
    enum Speed {
        Slow,
        /// With a comment.
        Fast,
    }

    #[derive(Default, Serialize, JsonSchema)]
    #[serde(default)]
    struct Spec {
        /// Two
        /// lines.
        #[schemars(transform = required)]
        count: usize,
        speed: Option<Speed>,
    }

    #[test]
    fn a_derived_schema_becomes_structural() {
        let fields = json!({
            "count": {"type": "integer", "format": "int64", "minimum": 0, "description": "Two lines."},
            "speed": {"type": "string", "enum": [Speed::Slow, Speed::Fast]},
        });
        assert_eq!(
            structural(of::<Spec>()),
            json!({"type": "object", "required": ["count"], "properties": fields})
        );
    }
}
