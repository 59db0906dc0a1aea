//! Who wrote which field of a live object, from its `managedFields`.
//!
//! A set of fields is a tree. Its keys are `f:NAME` for a field, `k:{KEYS}` for an item of a keyed list,
//! `v:VALUE` for an item of a set, and `.` for the node itself.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    api::names,
    plan::patch::{escape, unescape},
};

pub(super) type Fields = Map<String, Value>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Manager {
    #[serde(rename = "manager")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    operation: String,
    api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    subresource: String,
    fields_type: String,
    fields_v1: Fields,
    #[serde(skip)]
    pub party: Party,
}

/// Who is behind a field manager.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Party {
    /// This controller, or the one that labelled the copy as managed.
    Us,
    /// A person with kubectl.
    Hand,
    #[default]
    Program,
}

pub struct Ownership(Vec<Manager>);

impl Ownership {
    pub fn of(live: &Value) -> Self {
        let mut managers =
            Vec::<Manager>::deserialize(&live["metadata"]["managedFields"]).unwrap_or_default();
        let label = format!("/f:labels/f:{}", escape(names::MANAGED));
        let has_label = |manager: &&Manager| {
            manager
                .fields_v1
                .get("f:metadata")
                .is_some_and(|fields| fields.pointer(&label).is_some())
        };
        let labellers: Vec<_> = managers
            .iter()
            .filter(has_label)
            .map(|manager| manager.name.clone())
            .collect();
        for manager in &mut managers {
            if manager.name.starts_with("kubectl") {
                manager.party = Party::Hand;
            } else if manager.name == names::FIELD_MANAGER
                || (labellers.contains(&manager.name) && manager.subresource.is_empty())
            {
                manager.party = Party::Us;
            }
        }
        Self(managers)
    }

    /// Whoever last wrote at or under a JSON pointer of the live object; anyone else before us.
    pub fn writer(&self, live: &Value, path: &str) -> Option<&Manager> {
        let segments: Vec<_> = path.split('/').skip(1).map(unescape).collect();
        let writers = self
            .0
            .iter()
            .filter(|manager| owns(&manager.fields_v1, live, &segments));
        writers.max_by_key(|manager| (manager.party != Party::Us, manager.time))
    }

    pub(super) fn is_known(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn fields(&self, party: Party) -> Fields {
        let mut all = Fields::new();
        self.0
            .iter()
            .filter(|manager| manager.party == party)
            .for_each(|manager| unite(&mut all, &manager.fields_v1));
        all
    }

    /// All that anyone is credited with, if that is recorded in the terms of this version of the type.
    pub(super) fn credited(&self, api_version: &str) -> Option<Fields> {
        let mut all = Fields::new();
        for manager in self
            .0
            .iter()
            .filter(|manager| manager.subresource != "status")
        {
            if manager.api_version != api_version {
                return None;
            }
            unite(&mut all, &manager.fields_v1);
        }
        Some(all)
    }

    /// Whether another has written a map or list of `wanted` that is owned as a whole, and so may have added to it.
    pub(super) fn shares_an_atomic_value(&self, wanted: &Value) -> bool {
        self.0
            .iter()
            .any(|manager| manager.party != Party::Us && has_atomic(&manager.fields_v1, wanted))
    }

    /// The `managedFields` that credit us with all that `wanted` sets, if they do not already.
    ///
    /// A server credits a writer only with what it changes. A program that applies the same value shares it, and
    /// would take it back for ever, so it loses its share only on adoption.
    pub(super) fn taken_over(mut self, wanted: &Value, adopting: bool) -> Option<Vec<Manager>> {
        let mut taken = Fields::new();
        for manager in &mut self.0 {
            if manager.party != Party::Us
                && manager.subresource != "status"
                && (adopting || manager.operation == "Update")
            {
                unite(&mut taken, &take(&mut manager.fields_v1, wanted));
            }
        }
        if taken.is_empty() {
            return None;
        }
        let api_version = wanted["apiVersion"].as_str().unwrap_or_default().to_owned();
        let mut ours = Manager {
            name: names::FIELD_MANAGER.into(),
            operation: "Update".into(),
            api_version,
            fields_type: "FieldsV1".into(),
            ..Manager::default()
        };
        let same = |old: &Manager| {
            (
                &old.name,
                &old.operation,
                &old.api_version,
                &old.subresource,
            ) == (
                &ours.name,
                &ours.operation,
                &ours.api_version,
                &ours.subresource,
            )
        };
        if let Some(index) = self.0.iter().position(same) {
            ours = self.0.remove(index);
        }
        unite(&mut ours.fields_v1, &taken);
        self.0.retain(|manager| !manager.fields_v1.is_empty());
        self.0.push(ours);
        Some(self.0)
    }
}

fn unite(all: &mut Fields, more: &Fields) {
    for (key, fields) in more {
        match (all.get_mut(key), fields) {
            (Some(Value::Object(all)), Value::Object(more)) => unite(all, more),
            _ => drop(all.insert(key.clone(), fields.clone())),
        }
    }
}

/// Moves out of `fields` whatever `wanted` sets.
fn take(fields: &mut Fields, wanted: &Value) -> Fields {
    let mut taken = Fields::new();
    fields.retain(|key, below| {
        let value = if key == "." {
            Some(wanted)
        } else {
            child(wanted, key)
        };
        let (Some(value), Some(below)) = (
            value.filter(|value| !value.is_null()),
            below.as_object_mut(),
        ) else {
            return true;
        };
        let is_leaf = below.is_empty();
        let part = take(below, value);
        if is_leaf || !part.is_empty() {
            taken.insert(key.clone(), part.into());
        }
        !below.is_empty()
    });
    taken
}

fn has_atomic(fields: &Fields, wanted: &Value) -> bool {
    fields.iter().any(
        |(key, below)| match (below.as_object(), child(wanted, key)) {
            (Some(below), Some(value @ (Value::Object(_) | Value::Array(_)))) => {
                below.is_empty() || has_atomic(below, value)
            }
            _ => false,
        },
    )
}

fn owns(fields: &Fields, value: &Value, segments: &[String]) -> bool {
    let Some((segment, rest)) = segments.split_first() else {
        return true;
    };
    let step = match value {
        Value::Array(items) => segment
            .parse()
            .ok()
            .and_then(|index: usize| items.get(index))
            .and_then(|item| Some((item_in(fields, item)?.1, item))),
        _ => field_in(fields, segment).map(|below| (below, &value[segment])),
    };
    step.is_some_and(|(below, value)| below.is_empty() || owns(below, value, rest))
}

pub(super) fn field_in<'a>(fields: &'a Fields, name: &str) -> Option<&'a Fields> {
    fields.get(&format!("f:{name}"))?.as_object()
}

/// The key that names this item of a list, and the fields under it.
pub(super) fn item_in<'a>(fields: &'a Fields, item: &Value) -> Option<(&'a str, &'a Fields)> {
    let (key, below) = fields
        .iter()
        .find(|(key, _)| position(std::slice::from_ref(item), key).is_some())?;
    Some((key, below.as_object()?))
}

/// The value of an item of a set, or the key fields of an item of a keyed list.
pub(super) fn identity(key: &str) -> Option<Value> {
    serde_json::from_str(key.strip_prefix("k:").or(key.strip_prefix("v:"))?).ok()
}

pub(super) fn position(items: &[Value], key: &str) -> Option<usize> {
    let identity = identity(key)?;
    items.iter().position(|item| match &identity {
        // A template may leave a port's protocol, which is part of its key, to the default.
        Value::Object(keys) if key.starts_with("k:") => keys
            .iter()
            .all(|(name, value)| item[name] == *value || (item[name].is_null() && value == "TCP")),
        value => item == value,
    })
}

fn child<'a>(parent: &'a Value, key: &str) -> Option<&'a Value> {
    match key.strip_prefix("f:") {
        Some(name) => parent.get(name),
        None => parent.get(position(parent.as_array()?, key)?),
    }
}
