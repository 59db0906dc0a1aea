//! Carrying over the fields that others wrote and that the wanted copy does not set.

use serde_json::{Value, json};

use super::fields::{Fields, field_in, identity, item_in, position};
use crate::plan::patch::escape;

pub struct Carrier<'a> {
    is_pinned: &'a dyn Fn(&str) -> bool,
    /// Where the carried fields are in the live copy.
    pub carried: Vec<String>,
    /// The same, less those that are under another carried value.
    pub roots: Vec<String>,
}

/// One node of the live copy, and who wrote what under it.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub live: &'a Value,
    pub theirs: &'a Fields,
    pub ours: Option<&'a Fields>,
}

impl<'a> Carrier<'a> {
    pub fn new(is_pinned: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            is_pinned,
            carried: Vec::new(),
            roots: Vec::new(),
        }
    }

    pub fn merge(&mut self, body: &mut Value, node: Node, path: &str) {
        match (body, node.live) {
            (Value::Object(body), Value::Object(live)) => {
                for (name, live) in live {
                    let Some(theirs) = field_in(node.theirs, name) else {
                        continue;
                    };
                    let node = Node {
                        live,
                        theirs,
                        ours: node.ours.and_then(|ours| field_in(ours, name)),
                    };
                    let path = format!("{path}/{}", escape(name));
                    match body.get_mut(name).filter(|value| !value.is_null()) {
                        Some(value) => self.merge(value, node, &path),
                        None => {
                            let empty = if live.is_array() {
                                json!([])
                            } else {
                                json!({})
                            };
                            body.extend(
                                self.theirs_only(empty, node, &path)
                                    .map(|value| (name.clone(), value)),
                            );
                        }
                    }
                }
            }
            (Value::Array(body), Value::Array(live)) => {
                for (index, live) in live.iter().enumerate() {
                    let Some((key, theirs)) = item_in(node.theirs, live) else {
                        continue;
                    };
                    let node = Node {
                        live,
                        theirs,
                        ours: node.ours.and_then(|ours| ours.get(key)?.as_object()),
                    };
                    let path = format!("{path}/{index}");
                    if let Some(item) = position(body, key).and_then(|found| body.get_mut(found)) {
                        self.merge(item, node, &path);
                    } else if (theirs.is_empty() || theirs.contains_key("."))
                        && let Some(item) =
                            identity(key).and_then(|keys| self.theirs_only(keys, node, &path))
                    {
                        body.insert(index.min(body.len()), item);
                    }
                }
            }
            _ => {}
        }
    }

    /// Their part of a value that the wanted copy lacks, built on `start`.
    fn theirs_only(&mut self, start: Value, node: Node, path: &str) -> Option<Value> {
        let known = self.roots.len();
        let value = self.gather(start, node, path);
        self.roots.truncate(known);
        self.roots.extend(value.is_some().then(|| path.to_owned()));
        value
    }

    fn gather(&mut self, start: Value, node: Node, path: &str) -> Option<Value> {
        let removed_by_us = node.ours.is_some_and(|ours| !ours.is_empty());
        if removed_by_us || (self.is_pinned)(path) {
            return None;
        }
        let mut value = start.clone();
        if node.theirs.is_empty() {
            value = node.live.clone();
        } else {
            let known = self.carried.len();
            self.merge(&mut value, node, path);
            if value == start && !node.theirs.contains_key(".") {
                return None;
            }
            // An item of a list is reported whole; a map, by its entries.
            if start.as_object().is_none_or(|keys| keys.is_empty()) {
                return Some(value);
            }
            self.carried.truncate(known);
        }
        self.carried.push(path.to_owned());
        Some(value)
    }
}
