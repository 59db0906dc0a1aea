//! JSON Patch as KubeFed applies it: `replace` is the default, and may create the last key of its path.

use serde_json::{Value, json};

use crate::api::federated::Patch;

/// Deeper than this, a copy could not be read back.
const DEEPEST_PATH: usize = 100;

pub fn apply(object: &mut Value, patch: &Patch) -> Result<(), String> {
    let op = if patch.op.is_empty() {
        "replace"
    } else {
        &patch.op
    };
    try_apply(object, op, patch).map_err(|cause| format!("cannot {op} {:?}: {cause}", patch.path))
}

fn try_apply(object: &mut Value, op: &str, patch: &Patch) -> Result<(), &'static str> {
    const MISSING: &str = "there is no such path (within a key, write / as ~1)";
    let (parent, last) = match patch.path.rsplit_once('/') {
        Some(parts) if patch.path.starts_with('/') => parts,
        _ => return Err("a path starts with /"),
    };
    if parent.matches('/').count() >= DEEPEST_PATH {
        return Err("the path is too deep");
    }
    if let Some(map @ ("labels" | "annotations")) =
        parent.rsplit_once("/metadata/").map(|(_, map)| map)
        && let Some(Value::Object(metadata)) =
            object.pointer_mut(&parent[..parent.len() - map.len() - 1])
        && metadata.get(map).is_none_or(Value::is_null)
    {
        metadata.insert(map.to_owned(), json!({}));
    }
    let value = patch.value.clone();
    match (object.pointer_mut(parent).ok_or(MISSING)?, op) {
        (Value::Object(fields), "add" | "replace") => drop(fields.insert(unescape(last), value)),
        (Value::Object(fields), "remove") => drop(fields.remove(&unescape(last)).ok_or(MISSING)?),
        (Value::Array(items), "add") if last == "-" => items.push(value),
        (Value::Array(items), "add" | "replace" | "remove") => {
            let end = items.len() + usize::from(op == "add");
            let index = last
                .parse()
                .ok()
                .filter(|index| *index < end)
                .ok_or("the list has no such index")?;
            match op {
                "add" => items.insert(index, value),
                "replace" => items[index] = value,
                _ => drop(items.remove(index)),
            }
        }
        (_, "add" | "replace" | "remove") => return Err(MISSING),
        _ => return Err("op must be add, remove or replace"),
    }
    Ok(())
}

/// A key as a segment of a JSON pointer.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub fn unescape(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// Whether `path` is `ancestor` or lies below it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(op: &str, path: &str) -> Result<Value, String> {
        let mut object = json!({"metadata": {}, "list": [1, 2]});
        apply(
            &mut object,
            &Patch {
                op: op.into(),
                path: path.into(),
                value: json!(9),
            },
        )
        .map(|()| object)
    }

    #[test]
    fn follows_kubefed() {
        assert_eq!(patched("", "/new").unwrap()["new"], 9);
        assert_eq!(
            patched("add", "/metadata/annotations/a~1b").unwrap()["metadata"],
            json!({"annotations": {"a/b": 9}})
        );
        for (op, path, list) in [
            ("add", "/list/-", json!([1, 2, 9])),
            ("add", "/list/0", json!([9, 1, 2])),
            ("add", "/list/2", json!([1, 2, 9])),
            ("replace", "/list/1", json!([1, 9])),
            ("remove", "/list/0", json!([2])),
        ] {
            assert_eq!(patched(op, path).unwrap()["list"], list, "{op} {path}");
        }
    }

    #[test]
    fn a_failure_names_the_path() {
        for (op, path) in [
            ("", "/list/2"),
            ("remove", "/gone"),
            ("", "list"),
            ("", ""),
            ("move", "/list"),
            ("add", "/list/0/x"),
        ] {
            assert!(
                patched(op, path)
                    .unwrap_err()
                    .contains(&format!("{path:?}")),
                "{op} {path}"
            );
        }
        assert!(
            patched("add", "/metadata/labels/a/b")
                .unwrap_err()
                .contains("~1")
        );
    }
}
