//! A digest that is short enough for names and for every status. It is stored, so it must never change.

use md5::{Digest, Md5};
use serde::Serialize;

pub fn short_digest(value: &impl Serialize) -> String {
    let sum = Md5::digest(serde_json::to_vec(value).unwrap_or_default());
    sum.iter()
        .take(8)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
