//! Spelling out the characters that a reader would not see, in a way that reads back as the same value.

use std::borrow::Cow;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::typos::{false_space, is_false_space};

/// Whether a character is invisible, or changes how the text around it is shown.
pub fn steers_a_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
        || is_format_control(c)
}

/// The text with the characters that would steer a terminal spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_a_terminal) {
        return text.into();
    }
    text.chars()
        .map(|character| {
            if steers_a_terminal(character) {
                character.escape_default().to_string()
            } else {
                character.to_string()
            }
        })
        .collect()
}

/// Unicode's invisible controls of direction, joining and hyphenation, and its tags.
fn is_format_control(c: char) -> bool {
    matches!(
        c,
        '\u{ad}'
            | '\u{61c}'
            | '\u{180e}'
            | '\u{200b}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}'
    )
}

/// JSON itself escapes only the controls of ASCII.
pub fn json(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string_pretty(value)? + "\n";
    if !json.contains(steers_a_terminal) {
        return Ok(json);
    }
    let mut escaped = String::new();
    for c in json.chars() {
        if steers_a_terminal(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                escaped += &format!("\\u{unit:04x}");
            }
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped)
}

/// The YAML library leaves format controls as they are, even between quotes, and cannot be told to quote a key.
/// It does quote any key or value that holds this character, which it writes as [`WRITTEN_MARK`].
const MARK: char = '\u{ffff}';
const WRITTEN_MARK: &str = "\\uFFFF";

/// Each character to escape is written with a mark before it, and the pair is then replaced by the escape.
pub fn yaml(value: &impl Serialize) -> Result<String> {
    let yaml = unescaped_yaml(value)?;
    let would_be_refused = false_space(&yaml).is_some();
    let needs_escape =
        |character| is_format_control(character) || (would_be_refused && is_false_space(character));
    if !yaml.contains(needs_escape) {
        return Ok(yaml);
    }
    let marked = marked(serde_json::to_value(value)?, &needs_escape);
    let mut escaped = String::new();
    for c in unescaped_yaml(&marked)?.chars() {
        if !needs_escape(c) {
            escaped.push(c);
            continue;
        }
        escaped.truncate(escaped.len() - WRITTEN_MARK.len());
        escaped += &match u32::from(c) {
            code @ ..=0xffff => format!("\\u{code:04X}"),
            code => format!("\\U{code:08X}"),
        };
    }
    Ok(escaped)
}

fn unescaped_yaml(value: &impl Serialize) -> Result<String> {
    // A folded line is hard to search and to compare.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

fn marked(value: Value, needs_escape: &impl Fn(char) -> bool) -> Value {
    let mark = |text: String| -> String {
        let pairs = text
            .chars()
            .map(|character| [needs_escape(character).then_some(MARK), Some(character)]);
        pairs.flatten().flatten().collect()
    };
    match value {
        Value::String(text) => mark(text).into(),
        Value::Array(items) => items
            .into_iter()
            .map(|item| marked(item, needs_escape))
            .collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (mark(key), marked(value, needs_escape)))
            .collect(),
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::manifest::parse;

    #[test]
    fn escapes_become_text() {
        assert_eq!(super::printable("a\u{1b}[2J\r集\n"), "a\\u{1b}[2J\\r集\n");
    }

    #[test]
    fn only_what_is_invisible_is_spelled_out() {
        let text = "\u{1b}\u{9b}\u{202e}\u{e0041}集";
        assert_eq!(
            json(&text).unwrap(),
            "\"\\u001b\\u009b\\u202e\\udb40\\udc41集\"\n"
        );
        assert_eq!(
            yaml(&json!({"a\u{200b}": text, "b": "oui\u{a0}!"})).unwrap(),
            "\"a\\u200B\": \"\\e\\x9B\\u202E\\U000E0041集\"\nb: oui\u{a0}!\n"
        );
    }

    proptest! {
        #[test]
        fn any_text_reads_back_the_same(
            text in "(a|:|-|#| |\n|'|\"|\\\\|\\\\uFFFF|\u{ffff}|\u{202e}|\u{e0041}|\u{a0}|\u{feff}|\u{2028}){0,6}"
        ) {
            let object = json!({"apiVersion": "v1", "kind": "A", "data": {&text: text}, "list": [text]});
            for written in [yaml(&object).unwrap(), json(&object).unwrap()] {
                prop_assert!(!written.contains(steers_a_terminal), "{written}");
                let mut read = Vec::new();
                parse::objects(&"file".into(), written.as_bytes(), &mut |document| {
                    read.push(Value::from(document.object));
                    Ok(())
                }, &mut Err)
                .unwrap();
                prop_assert_eq!(&read, std::slice::from_ref(&object), "{}", written);
            }
        }
    }
}
