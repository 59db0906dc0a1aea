//! From JSON to our types, with errors that are safe to show.
//!
//! Everything is read from bytes, also a `Value`, and by the plain reader. Each further source, or a wrapper that tracks
//! the path, would have the compiler build every type's reader again. Kubernetes' types are so many that one more
//! adds a quarter to the build.

use std::borrow::Cow;

use anyhow::{Result, anyhow};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Error, Map, Value};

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

/// A field that does not fit its type.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", self.field())]
pub struct Misfit {
    /// As in `.spec.ports[1].name`. Empty for the value as a whole.
    pub path: String,
    pub cause: String,
}

impl Misfit {
    fn field(&self) -> &str {
        match self.path.trim_matches('.') {
            "" => ".",
            field => field,
        }
    }
}

/// Deserialises with an error that names the field and leaves out its value, which may be a Secret's.
pub fn decode<T: DeserializeOwned>(source: impl Json) -> Result<T> {
    decode_bytes(&source.bytes()?)
}

fn decode_bytes<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let fault_in = |part: &[u8]| serde_json::from_slice::<T>(part).err();
    serde_json::from_slice(json).map_err(|error| explain(json, &error, &fault_in))
}

/// The shortest beginning of the text that has the same fault ends at the field to blame. The error's own position can
/// lie beyond it.
fn explain(json: &[u8], error: &Error, fault_in: &dyn Fn(&[u8]) -> Option<Error>) -> anyhow::Error {
    let cause = without_value(error);
    // The reader calls it a fault of syntax when an enum is given a number, a list or null.
    if !error.is_data() && serde_json::from_slice::<IgnoredAny>(json).is_err() {
        return anyhow!(cause);
    }
    let mut sound = 0;
    let mut faulty = json.len();
    while faulty - sound > 1 {
        let middle = sound.midpoint(faulty);
        match fault_in(&json[..middle]) {
            Some(fault) if without_value(&fault) == cause => faulty = middle,
            _ => sound = middle,
        }
    }
    let path = path_at_end(&json[..faulty]);
    Misfit { path, cause }.into()
}

/// The path of the value that the last byte belongs to.
fn path_at_end(json: &[u8]) -> String {
    enum Step<'a> {
        /// Absent between fields.
        Field(Option<&'a [u8]>),
        Item(usize),
    }
    let mut steps = Vec::new();
    let mut bytes = json.iter().enumerate();
    while let Some((start, byte)) = bytes.next() {
        let is_last = start + 1 == json.len();
        match (byte, steps.last_mut()) {
            (b'{', _) if !is_last => steps.push(Step::Field(None)),
            (b'[', _) if !is_last => steps.push(Step::Item(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b',', Some(Step::Item(index))) => *index += 1,
            (b',', Some(Step::Field(name))) => *name = None,
            (b'"', step) => {
                let end = loop {
                    match bytes.next() {
                        Some((_, b'\\')) => _ = bytes.next(),
                        Some((end, b'"')) => break end,
                        Some(_) => {}
                        None => break json.len(),
                    }
                };
                if let Some(Step::Field(name @ None)) = step {
                    *name = Some(&json[start + 1..end]);
                }
            }
            _ => {}
        }
    }
    let spelled = steps.iter().map(|step| match step {
        Step::Field(name) => format!(".{}", String::from_utf8_lossy(name.unwrap_or_default())),
        Step::Item(index) => format!("[{index}]"),
    });
    spelled.collect()
}

fn without_value(error: &Error) -> String {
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

    #[test]
    fn the_path_leads_to_the_fault_whatever_its_kind_and_place() {
        #[derive(Debug, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[expect(dead_code, reason = "only the faults matter")]
        struct Stage {
            name: String,
            soak: Option<crate::api::duration::GoDuration>,
            #[serde(default)]
            inner: Vec<Stage>,
            #[serde(default)]
            strategy: crate::api::policy::Strategy,
        }
        let cases = [
            (r#"{"name": 55}"#, "name"),
            (r#"{"name": {"a": 1}}"#, "name"),
            (r#"{"name": "a\"}, [", "soak": "soon" }"#, "soak"),
            (r#"{"name": "", "inner": [true]}"#, "inner[0]"),
            (r#"{"inner": [{"name": ""}, {"soak": null}]}"#, "inner[1]"),
            (
                r#"{"inner": [{"name": ""}, {"soak": "soon"}]}"#,
                "inner[1].soak",
            ),
            (r#"{"name": "", "typo": 1}"#, "typo"),
            (r#"{"name": "", "strategy": null}"#, "strategy"),
            (r#"{"name": "", "strategy": [1]}"#, "strategy"),
            ("{}", "."),
        ];
        for (json, path) in cases {
            let error = decode::<Stage>(json).unwrap_err().to_string();
            assert!(error.starts_with(&format!("{path}: ")), "{json}: {error}");
        }
    }
}
