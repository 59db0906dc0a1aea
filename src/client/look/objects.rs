//! Whole objects from the members, for programs.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    api::{Resource, kinds},
    commands::ui::Ui,
    manifest::Format,
    plan::preview::HIDDEN,
};

/// Added to what is printed, and stored nowhere.
const MEMBER: &str = "kubefed.io/member";

/// The object as it is printed: with its kind and its member, and without what only a server reads.
pub fn presented(mut object: Value, kind: &Resource, member: &str, shows_secrets: bool) -> Value {
    // Tools repeat the values in annotations, and a FederatedSecret has them in its overrides too.
    if !shows_secrets && (kind.is(&kinds::SECRET) || kind.kind == "FederatedSecret") {
        for map in ["/data", "/spec", "/metadata/annotations"] {
            let values = object
                .pointer_mut(map)
                .and_then(Value::as_object_mut)
                .into_iter()
                .flatten();
            values.for_each(|(_, value)| *value = HIDDEN.into());
        }
    }
    let metadata = json!({"managedFields": null, "annotations": {MEMBER: member}});
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata}),
    );
    object
}

/// One item of a List, as text. That is many times smaller than the parsed object.
pub fn item(format: Format, object: &Value) -> Result<Box<str>> {
    Ok(match format {
        Format::Yaml => format.value(&[object])?.into(),
        Format::Json => format.value(object)?.trim_end().into(),
    })
}

pub fn print_list<'a>(ui: &Ui, format: Format, items: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut items = items.peekable();
    let [start, between, end] = match format {
        Format::Yaml if items.peek().is_none() => {
            ["apiVersion: v1\nkind: List\nitems: []\n", "", ""]
        }
        Format::Yaml => ["apiVersion: v1\nkind: List\nitems:\n", "", ""],
        Format::Json => [
            "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n",
            ",\n",
            "\n]}\n",
        ],
    };
    ui.document(start)?;
    while let Some(item) = items.next() {
        ui.document([item, if items.peek().is_some() { between } else { "" }].concat())?;
    }
    ui.document(end)
}
