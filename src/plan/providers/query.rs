//! A member's name and labels in a PromQL query. Each is written so that it is a value there, and nothing more.

use crate::{
    api::Labels,
    plan::variants::{Piece, pieces},
};

/// Where in a query the next character is.
#[derive(Clone, Copy)]
enum Place {
    Expression,
    Comment,
    Text {
        quote: char,
        /// Whether it follows `=~` or `!~`.
        is_pattern: bool,
        /// Whether a backslash comes right before.
        is_escaped: bool,
    },
}

/// Fills in `${kubefed.member}` and `${kubefed.labels.KEY}`.
pub fn fill_query(template: &str, member: &str, labels: &Labels) -> Result<String, String> {
    let mut query = String::new();
    for piece in pieces(template) {
        let written = match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Member => as_value(member, place_after(&query))?,
            Piece::Label(key) => {
                let value = labels.get(key).ok_or_else(|| {
                    format!("member {member:?} has no label {key:?}; add it to its KubeFedCluster")
                })?;
                as_value(value, place_after(&query))?
            }
            Piece::Unknown => {
                return Err("the query has a ${kubefed.…} that is neither ${kubefed.member} nor ${kubefed.labels.KEY}".to_owned());
            }
        };
        query.push_str(&written);
    }
    Ok(query)
}

fn place_after(beginning: &str) -> Place {
    let mut place = Place::Expression;
    let mut follows_a_tilde = false;
    for character in beginning.chars() {
        match (&mut place, character) {
            (Place::Expression, '"' | '\'' | '`') => {
                place = Place::Text {
                    quote: character,
                    is_pattern: follows_a_tilde,
                    is_escaped: false,
                };
            }
            (Place::Expression, '#') => place = Place::Comment,
            (Place::Expression, _) if character.is_whitespace() => {}
            (Place::Expression, _) => follows_a_tilde = character == '~',
            (Place::Comment, '\n' | '\r') => place = Place::Expression,
            (Place::Comment, _) => {}
            (
                Place::Text {
                    quote, is_escaped, ..
                },
                _,
            ) => {
                if character == *quote && !*is_escaped {
                    place = Place::Expression;
                } else {
                    *is_escaped = character == '\\' && *quote != '`' && !*is_escaped;
                }
            }
        }
    }
    place
}

fn as_value(value: &str, place: Place) -> Result<String, String> {
    match place {
        Place::Comment => Ok(value.replace(['\n', '\r'], " ")),
        Place::Expression if is_a_number(value) => Ok(value.to_owned()),
        Place::Expression => Err(format!(
            "{value:?} is no number or duration, so its variable must stand between quotes in the query"
        )),
        Place::Text {
            is_escaped: true, ..
        } => Err("a variable in the query follows a backslash; remove that".to_owned()),
        Place::Text {
            quote, is_pattern, ..
        } if is_pattern => between(quote, &as_pattern(value)),
        Place::Text { quote, .. } => between(quote, value),
    }
}

/// Such as `3`, `0.25` or `5m`.
fn is_a_number(value: &str) -> bool {
    let is_allowed = |character: char| character.is_ascii_digit() || ".smhdwy".contains(character);
    value.starts_with(|first: char| first.is_ascii_digit()) && value.chars().all(is_allowed)
}

/// The regular expression that matches only this text.
fn as_pattern(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

fn between(quote: char, text: &str) -> Result<String, String> {
    match quote {
        '`' if text.contains('`') => Err(format!("{text:?} cannot stand between backticks")),
        '`' => Ok(text.to_owned()),
        _ => Ok(text
            .replace('\\', r"\\")
            .replace(quote, &format!("\\{quote}"))
            .replace('\n', r"\n")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `@` stands for the variable of a label with this value.
    fn filled(template: &str, value: &str) -> Result<String, String> {
        let labels = Labels::from([("zone".to_owned(), value.to_owned())]);
        let template = template.replace('@', "${kubefed.labels.zone}");
        fill_query(&template, "eu.1", &labels)
    }

    #[test]
    fn a_value_is_written_for_its_place() {
        for (template, value, query) in [
            (r#"up{a="${kubefed.member}"}"#, "", r#"up{a="eu.1"}"#),
            (r#"up{a=~"${kubefed.member}"}"#, "", r#"up{a=~"eu\\.1"}"#),
            (r#"up{a!~ 'x|@.*'}"#, "b.c", r#"up{a!~ 'x|b\\.c.*'}"#),
            ("up{a=~`@`}", "b.c", r"up{a=~`b\.c`}"),
            (r#"up{a=~"x",b="@"}"#, "b.c", r#"up{a=~"x",b="b.c"}"#),
            (r#"up{a="@"}"#, r#"b"\"#, r#"up{a="b\"\\"}"#),
            (r#"up{a="\"@"}"#, "b", r#"up{a="\"b"}"#),
            (r#"up{a="\\@"}"#, "b", r#"up{a="\\b"}"#),
            ("# it's @\nup{a='@'}", "b\n", "# it's b \nup{a='b\\n'}"),
            ("rate(errors[@])", "5m", "rate(errors[5m])"),
            ("errors / @", "0.25", "errors / 0.25"),
            ("'$${kubefed.member} $1'", "", "'${kubefed.member} $1'"),
        ] {
            assert_eq!(filled(template, value).as_deref(), Ok(query), "{template}");
        }
    }

    #[test]
    fn what_would_be_more_than_a_value_is_refused() {
        for (template, value, cause) in [
            ("errors / @", "1-1", "between quotes"),
            ("errors / @", "up", "between quotes"),
            ("errors / @", "", "between quotes"),
            ("# \"\nerrors / @", "up", "between quotes"),
            ("up{a=`@`}", "`", "backticks"),
            (r#"up{a="\@"}"#, "n", "backslash"),
            ("up{a='${kubefed.labels.ring}'}", "", "no label \"ring\""),
            ("up{a='${kubefed.membre}'}", "", "neither"),
        ] {
            let error = filled(template, value).unwrap_err();
            assert!(error.contains(cause), "{template}: {error}");
        }
    }

    proptest! {
        /// Go's strings, which PromQL has, read these characters as JSON's do.
        #[test]
        fn any_value_reads_back_from_its_quotes(value in r#"[a-c"'`\\\n{}#~$]{0,12}"#) {
            let query = filled(r#""@""#, &value).unwrap();
            prop_assert_eq!(serde_json::from_str::<String>(&query).unwrap(), value);
        }
    }
}
