//! From the bytes of one file to its objects.

use std::{borrow::Cow, sync::Arc};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value, value::RawValue};
use serde_saphyr::{DuplicateKeyPolicy, Options, Spanned};

use super::{
    Document, Origin,
    read::MAX_INPUT,
    value::{Json, Packed, Root},
};

/// Deep enough for any CRD's schema, and for its federated form to be read back from a server.
const MAX_DEPTH: usize = 100;
/// In one document: a List of some 25,000 Deployments.
const MAX_NODES: usize = 3_000_000;
const MAX_ALIASED_NODES: usize = 200_000;

type Sink<'a> = dyn FnMut(Document) -> Result<()> + 'a;

pub fn objects(file: &Arc<str>, bytes: &[u8], each: &mut Sink) -> Result<()> {
    // JSON objects in a row, as jq prints them, are the one input that YAML does not cover.
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let row = || serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>();
    if !row().all(|piece| piece.is_ok_and(|piece| piece.get().starts_with('{'))) {
        return documents(file, 0, bytes, each);
    }
    let (mut lines, mut counted) = (0, 0);
    for piece in row().flatten() {
        let start = piece.get().as_ptr().addr() - text.as_ptr().addr();
        lines += text[counted..start]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count() as u64;
        counted = start;
        documents(file, lines, json_as_yaml(piece.get()).as_bytes(), each)?;
    }
    Ok(())
}

/// JSON allows a few control characters in strings that YAML wants escaped.
fn json_as_yaml(json: &str) -> Cow<'_, str> {
    let is_special = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(is_special) {
        return json.into();
    }
    json.chars()
        .map(|c| {
            if is_special(c) {
                format!("\\u{:04x}", c as u32)
            } else {
                c.to_string()
            }
        })
        .collect()
}

fn documents(file: &Arc<str>, lines_before: u64, mut bytes: &[u8], each: &mut Sink) -> Result<()> {
    let origin = |line: u64| Origin {
        file: file.clone(),
        line: lines_before + line,
    };
    let mut last_line = 1;
    for root in
        serde_saphyr::read_with_options::<_, Spanned<Root<Spanned<Packed>>>>(&mut bytes, options())
    {
        let root = root.map_err(|error| {
            anyhow!(
                "{}: {}",
                origin(error.location().map_or(last_line, |at| at.line())),
                cause_of(&error)
            )
        })?;
        last_line = root.referenced.line();
        let Root { fields, items } = root.value;
        let Some(items) = items else {
            emit(origin(last_line), fields.into(), &Map::new(), each)?;
            continue;
        };
        for item in items {
            let Json(object) = serde_json::from_str(&item.value.0)?;
            emit(origin(item.referenced.line()), object, &fields, each)?;
        }
    }
    Ok(())
}

fn emit(origin: Origin, object: Value, list: &Map<String, Value>, each: &mut Sink) -> Result<()> {
    let Value::Object(mut object) = object else {
        bail!("{origin}: expected a Kubernetes object")
    };
    if let Some(Value::Array(items)) = object.get_mut("items").map(Value::take) {
        return items
            .into_iter()
            .try_for_each(|item| emit(origin.clone(), item, &object, each));
    }
    // The items of a typed list, such as a DeploymentList, leave their type unsaid.
    let item_kind = list
        .get("kind")
        .and_then(Value::as_str)
        .and_then(|kind| kind.strip_suffix("List"));
    if let (Some(kind), Some(api_version)) = (
        item_kind.filter(|kind| !kind.is_empty()),
        list.get("apiVersion"),
    ) {
        object.entry("kind").or_insert(kind.into());
        object.entry("apiVersion").or_insert(api_version.clone());
    }
    let document = Document { origin, object };
    for (field, value) in [
        ("kind", document.kind()),
        ("apiVersion", document.api_version()),
    ] {
        ensure!(
            !value.is_empty(),
            "{}: not a Kubernetes object, since it has no `{field}`",
            document.origin
        );
    }
    each(document)
}

fn options() -> Options {
    let mut options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        emit_comments: false,
        // The lines around a fault may be a Secret's.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_INPUT / 4,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    options
}

fn cause_of(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::budget::BudgetBreach;
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => format!("nested more than {MAX_DEPTH} levels deep"),
        Some(_) => {
            "the document is too large, its aliases counted in full; split it with `---`".to_owned()
        }
        None if matches!(
            error.original_error(),
            serde_saphyr::Error::AliasReplayLimitExceeded { .. }
        ) =>
        {
            format!("its aliases expand to more than {MAX_ALIASED_NODES} values")
        }
        None => {
            let text = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            text.split_once(" at line ")
                .map_or(text.as_str(), |(cause, _)| cause)
                .to_owned()
        }
    }
}
