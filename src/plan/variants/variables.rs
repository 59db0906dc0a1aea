//! `${kubefed.member}` and `${kubefed.labels.KEY}` in the string values of a copy.

use serde_json::Value;

use super::choice::Profile;
use crate::{api::federated::FederatedObject, plan::patch::escape};

/// With one more `$` before it, it stands for itself.
const OPENING: &str = "${kubefed.";

/// One part of a string value.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    Member,
    Label(&'a str),
    /// The opening of something that is no variable.
    Unknown,
}

pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once(OPENING) {
        text = after;
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text(OPENING)]);
            continue;
        }
        pieces.push(Piece::Text(before));
        let variable = after.split_once('}').and_then(|(name, rest)| match name {
            "member" => Some((Piece::Member, rest)),
            _ => Some((Piece::Label(name.strip_prefix("labels.")?), rest)),
        });
        let (piece, rest) = variable.unwrap_or((Piece::Unknown, after));
        pieces.push(piece);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// Whether filling in may change the text.
pub fn has_variable(text: &str) -> bool {
    text.contains(OPENING)
}

/// The same for the object's own spec, without parsing that.
pub fn has_variables(object: &FederatedObject) -> bool {
    let spec = object.spec.as_ref();
    spec.is_some_and(|spec| has_variable(spec.get()))
}

/// Fills in the variables, and returns the paths of the values that this has changed. Keys stay as they are.
pub fn fill_in(copy: &mut Value, profile: &Profile) -> Result<Vec<String>, String> {
    let mut changed = Vec::new();
    if !texts_with_variables(copy).is_empty() {
        fill_below(copy, "", profile, &mut changed)?;
    }
    Ok(changed)
}

fn fill_below(
    value: &mut Value,
    path: &str,
    profile: &Profile,
    changed: &mut Vec<String>,
) -> Result<(), String> {
    match value {
        Value::String(text) if has_variable(text) => {
            let filled = filled(text, profile).map_err(|cause| format!("{path}: {cause}"))?;
            if filled != *text {
                *text = filled;
                changed.push(path.to_owned());
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                fill_below(item, &format!("{path}/{index}"), profile, changed)?;
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                fill_below(field, &format!("{path}/{}", escape(key)), profile, changed)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn filled(text: &str, profile: &Profile) -> Result<String, String> {
    let value_of = |piece| match piece {
        Piece::Text(text) => Ok(text),
        Piece::Unknown => Ok(OPENING),
        Piece::Member => Ok(profile.name),
        Piece::Label(key) => profile.labels.get(key).map(String::as_str).ok_or_else(|| {
            format!(
                "member {:?} has no label {key:?}; add it to its KubeFedCluster",
                profile.name
            )
        }),
    };
    pieces(text).into_iter().map(value_of).collect()
}

/// The keys of the labels that its variables name.
pub(super) fn labels_in(value: &Value) -> impl Iterator<Item = &str> {
    let all = texts_with_variables(value).into_iter().flat_map(pieces);
    all.filter_map(|piece| match piece {
        Piece::Label(key) => Some(key),
        _ => None,
    })
}

/// That something looks like a mistyped variable, if it does. It quotes nothing, since the spec may be a Secret's.
pub fn doubt_variables(spec: &Value) -> Option<&'static str> {
    let mut all = texts_with_variables(spec).into_iter().flat_map(pieces);
    all.any(|piece| piece == Piece::Unknown).then_some(
        "it has a ${kubefed.…} that is neither ${kubefed.member} nor ${kubefed.labels.KEY}, and stays as it is",
    )
}

fn texts_with_variables(value: &Value) -> Vec<&str> {
    fn collect<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        match value {
            Value::String(text) if has_variable(text) => found.push(text),
            Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
            Value::Object(fields) => fields.values().for_each(|field| collect(field, found)),
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(value, &mut found);
    found
}
