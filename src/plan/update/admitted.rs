//! The fields that the member itself added as it admitted a write, such as a Pod's token volume or an Ingress's
//! default class. It credits them to no writer, and often adds them only on creation.

use serde_json::{Map, Value, json};

use super::fields::{Fields, field_in, identity, item_in};

/// Every client sends these, if only empty, and an empty one is recorded just like a value that is owned whole.
const SENT_EMPTY: [&str; 2] = ["resources", "securityContext"];

/// The part of the live copy's spec that none of the `credited` fields covers.
pub fn fields(live: &Value, credited: &Fields) -> Fields {
    let below = field_in(credited, "spec").map(|spec| uncredited(&live["spec"], spec));
    let spec = below.filter(|below| !below.is_empty());
    spec.map(|spec| ("f:spec".to_owned(), spec.into()))
        .into_iter()
        .collect()
}

fn uncredited(live: &Value, credited: &Fields) -> Fields {
    let mut found = Fields::new();
    let mut add = |key: String, value: &Value, credited: Option<&Fields>, is_open: bool| {
        let below = match credited {
            None => Some(Fields::new()),
            Some(whole) if whole.is_empty() && !is_open => None,
            Some(part) => Some(uncredited(value, part)).filter(|below| !below.is_empty()),
        };
        found.extend(below.map(|below| (key, below.into())));
    };
    match live {
        Value::Object(fields) => {
            for (name, value) in fields {
                add(
                    format!("f:{name}"),
                    value,
                    field_in(credited, name),
                    SENT_EMPTY.contains(&name.as_str()),
                );
            }
        }
        Value::Array(items) => {
            for item in items {
                if let Some((key, below)) = item_in(credited, item) {
                    add(key.to_owned(), item, Some(below), false);
                } else if let Some(key) = key_like_the_others(item, credited) {
                    add(key, item, None, false);
                }
            }
        }
        _ => {}
    }
    found
}

/// The credited items of a keyed list show which fields make up its keys.
fn key_like_the_others(item: &Value, credited: &Fields) -> Option<String> {
    let example = identity(credited.keys().find(|key| key.starts_with("k:"))?)?;
    let names = example.as_object()?.keys();
    let keys: Map<_, _> = names
        .map(|name| (name.clone(), item[name].clone()))
        .collect();
    Some(format!("k:{}", json!(keys)))
}
