//! What a server is asked, and what it answers.

use std::{collections::BTreeMap, fmt};

use http::{Method, header};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::object::Id;

/// An HTTP request, taken apart.
pub struct Request {
    pub method: Method,
    pub path: String,
    /// Its name is empty for a list, and its plural for a path that names no type.
    pub id: Id,
    pub is_status: bool,
    /// It is to a mover, and stands for an exec.
    pub is_for_files: bool,
    pub is_dry_run: bool,
    pub wants_only_metadata: bool,
    /// Absent for an administrator.
    pub token: Option<String>,
    pub body: Value,
    query: BTreeMap<String, String>,
    label_selector: String,
    field_selector: String,
}

/// An HTTP response.
pub struct Answer {
    pub code: u16,
    pub body: String,
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

impl Request {
    pub fn parse(request: &http::Request<bytes::Bytes>, token: Option<String>) -> Self {
        let path = request.uri().path();
        let prefix = if path.starts_with("/api/") { 3 } else { 4 };
        let segments: Vec<_> = path.split('/').skip(prefix).collect();
        let (namespace, rest) = match &segments[..] {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let plural = rest.first().copied().unwrap_or_default();
        let metadata = &body["metadata"];
        let given = rest.get(1).copied().or(metadata["name"].as_str());
        let name = match (given.unwrap_or_default(), metadata["generateName"].as_str()) {
            ("", Some(prefix)) => format!("{prefix}{:05x}", fastrand::u32(..1 << 20)),
            (name, _) => unescape(name),
        };
        let subresource = rest.get(2).copied();
        let pairs = request.uri().query().unwrap_or_default().split('&');
        let query: BTreeMap<_, _> = pairs
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.to_owned(), unescape(value)))
            .collect();
        assert!(
            subresource.is_none_or(|name| ["status", "files"].contains(&name))
                && !query.contains_key("watch"),
            "the model does not serve {}",
            request.uri()
        );
        let parameter = |name: &str| query.get(name).cloned().unwrap_or_default();
        let accepted = request.headers()[header::ACCEPT].to_str().unwrap();
        Self {
            method: request.method().clone(),
            path: path.to_owned(),
            id: Id::new(plural, namespace, &name),
            is_status: subresource == Some("status"),
            is_for_files: subresource == Some("files"),
            is_dry_run: query.contains_key("dryRun") || body["dryRun"].is_array(),
            wants_only_metadata: accepted.contains("PartialObjectMetadata"),
            token,
            label_selector: parameter("labelSelector"),
            field_selector: parameter("fieldSelector"),
            query,
            body,
        }
    }

    /// Empty if it is absent.
    pub fn parameter(&self, name: &str) -> String {
        self.query.get(name).cloned().unwrap_or_default()
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.is_dry_run
    }

    /// Whether a list is to have this object.
    pub fn selects(&self, id: &Id, object: &Value) -> bool {
        let label = |key: &str| object["metadata"]["labels"][key].as_str();
        let field = |path: &str| {
            let value = path.split('.').fold(object, |parent, name| &parent[name]);
            value.as_str()
        };
        (self.id.namespace.is_empty() || id.namespace == self.id.namespace)
            && matches(&self.label_selector, label)
            && matches(&self.field_selector, field)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.path)?;
        let mut values = self.query.values();
        values.try_for_each(|value| write!(formatter, " {value}"))
    }
}

fn matches<'a>(selector: &str, look_up: impl Fn(&str) -> Option<&'a str>) -> bool {
    assert!(
        !selector.contains(['(', '!']),
        "the model does not know the selector {selector}"
    );
    let mut terms = selector.split(',').filter(|term| !term.is_empty());
    terms.all(|term| match term.split_once('=') {
        Some((key, value)) => look_up(key) == Some(value),
        None => look_up(term).is_some(),
    })
}

impl Answer {
    pub fn new(code: u16, body: &Value) -> Self {
        Self {
            code,
            body: serde_json::to_string(body).unwrap(),
        }
    }

    pub fn refusal(code: u16, reason: &str) -> Self {
        Self::new(code, &failure(code, reason))
    }

    pub fn no_such_namespace() -> Self {
        let mut status = failure(404, "NotFound");
        status["details"] = json!({"kind": "namespaces"});
        Self::new(404, &status)
    }

    pub fn is_success(&self) -> bool {
        self.code < 300
    }
}

fn failure(code: u16, reason: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}
