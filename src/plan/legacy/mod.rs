//! Conversion of the 2018 object forms, and in `way_back`, of today's to what KubeFed understands.
//!
//! Each converter takes the fields that it understands out of its input. What is left over is reported, so
//! nothing is dropped in silence.

mod clusters;
mod conversion;
mod federated;
mod fields;
mod ingress;
mod input;
mod others;
mod overrides;
mod placement;
pub mod way_back;

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub use self::input::is_legacy;
use self::{conversion::Conversion, input::Input};
use crate::api::ObjectKey;

/// Converts objects, each given with the place that it came from. Members go into `system_namespace`.
pub fn convert(objects: Vec<(String, Map<String, Value>)>, system_namespace: &str) -> Conversion {
    let mut conversion = Conversion::default();
    let mut legacy = BTreeMap::new();
    let mut current = Vec::new();
    for (origin, object) in objects {
        match Input::read(&origin, object) {
            Err(error) => conversion.errors.push(format!("{origin}: {error:#}")),
            Ok(input) if input.metadata.is_terminating() => {
                conversion.warn(&input, "it is being deleted, so it is left out")
            }
            Ok(input) if input.is_legacy() => add_once(&mut legacy, input, &mut conversion),
            Ok(input) => current.push(input),
        }
    }
    let legacy: Vec<_> = legacy.into_values().collect();
    let (parts, rest): (Vec<_>, Vec<_>) =
        legacy.iter().partition(|input| federated::is_part(input));
    let used_secrets = clusters::convert(&legacy, &current, system_namespace, &mut conversion);
    federated::convert(&parts, &legacy, &current, &mut conversion);
    for input in rest {
        others::convert(input, &mut conversion);
    }
    current
        .retain(|input| !(input.is("", "Secret") && used_secrets.contains(&input.metadata.key())));
    // The namespaces must exist before anything in them.
    current.sort_by_key(|input| !input.is("", "Namespace"));
    for input in &current {
        conversion.warn_of_owners(input);
    }
    conversion.passed_through = current.len();
    conversion
        .objects
        .splice(0..0, current.into_iter().map(Input::passed_through));
    conversion
}

/// The same object may be given twice, but not in two versions.
fn add_once(
    all: &mut BTreeMap<(String, ObjectKey), Input>,
    input: Input,
    conversion: &mut Conversion,
) {
    let key = (input.kind.clone(), input.metadata.key());
    match all.get(&key) {
        None => {
            all.insert(key, input);
        }
        Some(first) if first.object == input.object => {}
        Some(first) => {
            let error = format!(
                "{input}: it differs from the one at {}; keep one",
                first.origin
            );
            conversion.errors.push(error);
        }
    }
}
