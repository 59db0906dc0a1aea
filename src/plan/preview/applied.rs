//! What a stored object becomes when a file is applied over it.

use serde_json::{Map, Value, json};

use crate::api::names::LAST_APPLIED;

/// As `kubectl apply`: the file's fields are set, those of the last apply that it lacks are removed, and what others
/// wrote stays. `stored` is `Null` for a new object.
pub fn applied(stored: &Value, file: &Map<String, Value>) -> Value {
    let mut object = stored.clone();
    let mut file = Value::Object(file.clone());
    for last in earlier_applies(stored) {
        drop_abandoned(&mut object, &last, &file);
    }
    if let Some(Value::Object(metadata)) = file.get_mut("metadata") {
        metadata.retain(|field, _| {
            ["name", "namespace", "labels", "annotations"].contains(&field.as_str())
        });
    }
    json_patch::merge(&mut object, &file);
    as_stored(stored, object)
}

/// An object as a server stores it in place of another: with that one's status, and the next generation if it is due.
pub fn as_stored(stored: &Value, mut object: Value) -> Value {
    object["status"] = stored["status"].clone();
    let generation = stored["metadata"]["generation"].as_i64().unwrap_or(0);
    let generation = generation.saturating_add((object["spec"] != stored["spec"]).into());
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"generation": generation}}),
    );
    object
}

/// The fields that were applied before, on the server's side or else on the client's.
fn earlier_applies(stored: &Value) -> Vec<Value> {
    let managers = stored["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let applies = managers
        .filter(|manager| manager["operation"] == "Apply" && manager["subresource"].is_null());
    let mut all: Vec<_> = applies
        .map(|manager| field_names(&manager["fieldsV1"]))
        .collect();
    if all.is_empty() {
        all.extend(
            stored["metadata"]["annotations"][LAST_APPLIED]
                .as_str()
                .and_then(|json| serde_json::from_str(json).ok()),
        );
    }
    all
}

fn field_names(fields: &Value) -> Value {
    let named = fields.as_object().into_iter().flatten();
    let names: Map<_, _> = named
        .filter_map(|(key, below)| Some((key.strip_prefix("f:")?.to_owned(), field_names(below))))
        .collect();
    names.into()
}

fn drop_abandoned(object: &mut Value, last: &Value, file: &Value) {
    let (Value::Object(fields), Value::Object(last)) = (object, last) else {
        return;
    };
    for (name, last) in last {
        // Others add to these maps, which an apply leaves to them.
        let is_shared = ["metadata", "labels", "annotations"].contains(&name.as_str());
        match fields.get_mut(name) {
            Some(value) if file.get(name).is_some() || (is_shared && value.is_object()) => {
                drop_abandoned(value, last, &file[name]);
                if file.get(name).is_none() && *value == json!({}) {
                    fields.remove(name);
                }
            }
            _ => drop(fields.remove(name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(metadata: Value) -> Value {
        let mut stored = json!({
            "metadata": {"generation": 4, "labels": {"dropped": "x", "theirs": "y"}},
            "spec": {"placement": {"clusters": [{"name": "a"}]}, "overrides": ["by a preference"]},
        });
        json_patch::merge(&mut stored["metadata"], &metadata);
        let file = json!({"metadata": {"labels": {"new": "z"}}, "spec": {"placement": {"clusterSelector": {}}}});
        applied(&stored, file.as_object().unwrap())
    }

    #[test]
    fn fields_of_the_last_apply_go_and_those_of_others_stay() {
        let last = json!({"metadata": {"labels": {"dropped": "x"}}, "spec": {"placement": {"clusters": []}}});
        let fields = json!({"f:metadata": {"f:labels": {"f:dropped": {}}}, "f:spec": {"f:placement": {"f:clusters": {}}}});
        for object in [
            after(json!({"annotations": {LAST_APPLIED: last.to_string()}})),
            after(json!({"managedFields": [{"operation": "Apply", "fieldsV1": fields}]})),
        ] {
            assert_eq!(
                object["metadata"]["labels"],
                json!({"theirs": "y", "new": "z"})
            );
            assert_eq!(
                object["spec"],
                json!({"placement": {"clusterSelector": {}}, "overrides": ["by a preference"]})
            );
            assert_eq!(object["metadata"]["generation"], 5);
        }
    }

    #[test]
    fn nothing_goes_from_an_object_that_was_never_applied() {
        assert_eq!(
            after(json!({}))["spec"]["placement"],
            json!({"clusters": [{"name": "a"}], "clusterSelector": {}})
        );
    }
}
