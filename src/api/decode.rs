//! From JSON to our types, with errors that are safe to show.
//!
//! Everything is read from bytes, also a `Value`. Each further source would have the compiler build every type's reader
//! again, and Kubernetes' types are so many that this lengthens the build by minutes.

use std::borrow::Cow;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// JSON, as text or as a tree.
pub trait Json {
    fn bytes(&self) -> Result<Cow<'_, [u8]>>;
}

impl Json for [u8] {
    fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        Ok(self.into())
    }
}

impl Json for str {
    fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        Ok(self.as_bytes().into())
    }
}

impl Json for Value {
    fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        Ok(serde_json::to_vec(self)?.into())
    }
}

impl Json for Map<String, Value> {
    fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        Ok(serde_json::to_vec(self)?.into())
    }
}

impl<T: Json + ?Sized> Json for &T {
    fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        T::bytes(self)
    }
}

/// Deserialises with an error that names the field and leaves out its value, which may be a Secret's.
pub fn decode<T: DeserializeOwned>(source: impl Json) -> Result<T> {
    decode_bytes(&source.bytes()?)
}

fn decode_bytes<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        // Tracking the path is slow, so it is done only for what has failed.
        let mut again = serde_json::Deserializer::from_slice(json);
        match serde_path_to_error::deserialize::<_, T>(&mut again) {
            Err(tracked) => anyhow!("{}: {}", tracked.path(), without_value(&error)),
            Ok(_) => anyhow!(without_value(&error)),
        }
    })
}

fn without_value(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text
        .rsplit_once(" at line ")
        .map_or(&*text, |(cause, _)| cause);
    match cause.rsplit_once(", expected ") {
        Some((_, expected)) => format!("expected {expected}"),
        None => cause.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Meta;

    #[test]
    fn a_decoding_error_names_the_field_but_not_its_value() {
        for value in ["hunter2", "hunter2 at line 3", "a, expected hunter2"] {
            let object = serde_json::json!({"generation": value});
            let from_text = decode::<Meta>(object.to_string().as_str());
            for error in [from_text, decode(object)].map(Result::unwrap_err) {
                assert_eq!(error.to_string(), "generation: expected i64");
            }
        }
    }
}
