//! Slips that a YAML parser takes for text, so that its error would point elsewhere, or there would be none.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// The line of a `//` or `/*` comment before or inside JSON, given the error of reading the text as JSON.
pub fn json_comment(text: &str, error: &serde_json::Error) -> Option<u64> {
    let line = text.lines().nth(error.line().checked_sub(1)?)?;
    let rest = line.get(error.column().checked_sub(1)?..)?;
    (rest.starts_with("//") || rest.starts_with("/*")).then_some(error.line() as u64)
}

/// A character that looks like a space, but is none to YAML. Web pages and word processors put them in.
pub fn is_false_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii() && !matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// The first false space that stands where YAML needs a true one, with its line.
pub fn false_space(text: &str) -> Option<(u64, char)> {
    if text.is_ascii() {
        return None;
    }
    let mut suspects = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let at = false_space_in(line)?;
        let column = line[..at].chars().count();
        Some(((number, column), line[at..].chars().next()?))
    });
    let mut suspect = suspects.next()?;
    // Between quotes and in a block of text, any character is meant. Only the parser knows where those are.
    for event in Parser::new_from_str(text) {
        let (event, span) = match event {
            Ok(parsed) => parsed,
            Err(error) if error.marker().line() < suspect.0.0 => return None,
            Err(_) => break,
        };
        if !matches!(event, Event::Scalar { style, .. } if !matches!(style, ScalarStyle::Plain { .. }))
        {
            continue;
        }
        if suspect.0 < (span.start.line(), span.start.col()) {
            break;
        }
        while suspect.0 < (span.end.line(), span.end.col()) {
            suspect = suspects.next()?;
        }
    }
    let ((line, _), space) = suspect;
    Some((line as u64, space))
}

/// The offset of a false space in a line's indentation, after a list's dash, or after a key's colon.
fn false_space_in(line: &str) -> Option<usize> {
    let indented = line.trim_start_matches([' ', '\t']);
    if indented.starts_with('#') {
        return None;
    }
    let after_dash = indented.strip_prefix('-');
    let after_key = indented
        .split_once(':')
        .filter(|(key, _)| !key.trim_start_matches(['-', ' ']).contains(' '))
        .map(|(_, rest)| rest);
    let mut places = [Some(indented), after_dash, after_key]
        .into_iter()
        .flatten();
    let rest = places.find(|rest| rest.starts_with(is_false_space))?;
    Some(line.len() - rest.len())
}
