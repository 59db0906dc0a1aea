//! One object of the input, and where it stands.

use std::{fmt, sync::Arc};

use serde_json::{Map, Value};

pub const MAX_INPUT: usize = 256 << 20;

/// Shown as `file:line`.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub file: Arc<str>,
    pub line: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One object of the input. It has an `apiVersion` and a `kind`, and is not a List.
#[derive(Clone, Debug)]
pub struct Document {
    pub origin: Origin,
    pub object: Map<String, Value>,
}

impl Document {
    pub fn api_version(&self) -> &str {
        self.object
            .get("apiVersion")
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.object
            .get("kind")
            .and_then(Value::as_str)
            .unwrap_or_default()
    }
}
