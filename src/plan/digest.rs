//! Digests as KubeFed takes them: the MD5 of JSON written as Go writes it, and a newline.

use std::io::{self, Write};

use md5::{Digest, Md5};
use serde::Serialize;
use serde_json::{
    Value,
    ser::{CharEscape, CompactFormatter, Formatter},
};

use crate::api::federated::MemberOverrides;

pub fn of(value: &(impl Serialize + ?Sized)) -> String {
    let mut json = Vec::with_capacity(1024);
    // Writing to memory fails only for a map whose keys are not text, which JSON cannot hold.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut json,
        GoFormatter,
    ));
    json.push(b'\n');
    format!("{:x}", Md5::digest(json))
}

pub fn of_overrides(overrides: Option<&[MemberOverrides]>) -> String {
    #[derive(Serialize)]
    struct Overrides {
        overrides: Option<Vec<MemberOverrides>>,
    }
    let mut overrides = overrides.map(<[_]>::to_vec);
    for patch in overrides
        .iter_mut()
        .flatten()
        .flat_map(|member| &mut member.cluster_overrides)
    {
        through_doubles(&mut patch.value);
    }
    of(&Overrides { overrides })
}

/// KubeFed reads every number of an override as a float.
fn through_doubles(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(through_doubles),
        Value::Object(fields) => fields.values_mut().for_each(through_doubles),
        _ => {}
    }
}

/// Writes numbers and escapes as Go's `encoding/json` does.
struct GoFormatter;

impl Formatter for GoFormatter {
    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        match number.abs() {
            size if size >= 1e21 => {
                out.write_all(format!("{number:e}").replace('e', "e+").as_bytes())
            }
            size if size != 0.0 && size < 1e-6 => write!(out, "{number:e}"),
            _ => write!(out, "{number}"),
        }
    }

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, special) in text
            .char_indices()
            .filter(|(_, symbol)| matches!(symbol, '<' | '>' | '&' | '\u{2028}' | '\u{2029}'))
        {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(special))?;
            written = at + special.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }

    fn write_char_escape<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            CharEscape::Backspace => out.write_all(b"\\u0008"),
            CharEscape::FormFeed => out.write_all(b"\\u000c"),
            other => CompactFormatter.write_char_escape(out, other),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn md5(json: &str) -> String {
        format!("{:x}", Md5::digest(format!("{json}\n")))
    }

    #[test]
    fn equals_kubefeds_digests() {
        assert_eq!(
            of(&json!({"spec": {"foo": null}})),
            "a5b8d4352d5aed51c51b93900258ccf3"
        );
        assert_eq!(of_overrides(None), "2979b7538b527abe06492021841caf47");
        let overrides = json!([{"clusterOverrides": [{"value": 2, "path": "/spec/replicas"}], "clusterName": "c1"}]);
        let overrides: Vec<MemberOverrides> = serde_json::from_value(overrides).unwrap();
        assert_eq!(
            of_overrides(Some(&overrides)),
            "248b0f684bb6dc3832325cfc8a8a3eca"
        );
    }

    #[test]
    fn strings_and_numbers_are_written_as_go_writes_them() {
        assert_eq!(
            of("<a&\u{2028}\u{8}\n集"),
            md5(r#""\u003ca\u0026\u2028\u0008\n集""#)
        );
        let numbers = json!([1.0, 0.5, 1e21, 1e20, 1e-7, 9007199254740993_i64]);
        assert_eq!(
            of(&numbers),
            md5("[1,0.5,1e+21,100000000000000000000,1e-7,9007199254740993]")
        );
        let overrides = json!([{"clusterName": "c", "clusterOverrides": [{"path": "/a", "value": 9007199254740993_i64}]}]);
        assert_eq!(
            of_overrides(Some(&serde_json::from_value::<Vec<_>>(overrides).unwrap())),
            md5(
                r#"{"overrides":[{"clusterName":"c","clusterOverrides":[{"path":"/a","value":9007199254740992}]}]}"#
            )
        );
    }
}
