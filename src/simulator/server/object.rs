//! An object in a server, and the questions that are often asked of one.

use std::{fmt, ops::Deref};

use serde_json::Value;

use crate::api::names;

/// Where an object is in its server. No two of the served types share a plural.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub plural: String,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(plural: &str, namespace: &str, name: &str) -> Self {
        Self {
            plural: plural.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.plural, self.name)
    }
}

/// One version of an object, with its text, since it is read far more often than it is written.
pub struct Stored {
    value: Value,
    pub json: String,
}

impl Stored {
    pub fn new(value: Value) -> Self {
        Self {
            json: serde_json::to_string(&value).unwrap(),
            value,
        }
    }
}

impl Deref for Stored {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

pub fn is_managed(object: &Value) -> bool {
    object["metadata"]["labels"][names::MANAGED] == "true"
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

pub fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

pub fn flag(object: &Value, name: &str) -> bool {
    annotation(object, name) == Some("true")
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
