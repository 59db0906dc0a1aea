//! What `federate -f` prints must mean to kubectl what its input does.

use serde_json::{Value, json};

use crate::support::{kubefedctl, shared};

/// Each is tried as a plain value, as a quoted one, and as a key.
const WORDS: &str = "yes No on OFF y N true ~ null Null 0 -0 +1 007 0644 0o17 0x1F 0X1f 0b101 -0b11 1_000 1. .5 -.5 3.0 \
    1.10 1e3 1E+3 1e-7 12e03 9007199254740993 18446744073709551615 100m 1Gi 1.2.3 12:30:45 1:30 2026-01-02 \
    2026-01-02T03:04:05Z = a#b a:b 集群 0x 1e _1 +";

const TEXTS: [&str; 20] = [
    "",
    " ",
    " lead",
    "trail ",
    "a\n",
    "a\n\n",
    "\n",
    "\na",
    " a\nb",
    "a \nb\t\n",
    "a\r\nb",
    "\ta\n",
    "---\n...\n",
    "# a",
    "- a: b",
    "\u{85}\u{2028}a\n\u{2029}",
    "\u{feff}a",
    "\0\u{1b}\u{7f}",
    "'\"\\😀",
    "<<",
];

fn as_kubectl_reads(manifest: &str) -> Value {
    shared()
        .kubectl("patch --local -f - --type merge -p {} -o json")
        .stdin(manifest)
        .ok()
        .json()
}

#[test]
fn values_and_keys_keep_their_meaning() {
    let mut source =
        "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\nspec:\n".to_owned();
    source += "- &base {a: 1, b: 1, b: 2}\n- {<<: *base, a: 3}\n- !!str 1\n- !!binary aGk=\n- >\n  folded\n  text\n";
    for word in WORDS.split_whitespace() {
        source += &format!("- {word}\n- '{word}': '{word}'\n");
    }
    for key in ["true", "80", "0x10", "1.5"] {
        source += &format!("- {key}: a\n");
    }
    let long = "word ".repeat(100) + "end";
    for text in TEXTS.into_iter().chain([long.as_str()]) {
        let escaped: String = text
            .chars()
            .map(|c| format!("\\U{:08x}", c as u32))
            .collect();
        source += &format!("- \"{escaped}\"\n- a: \"{escaped}\"\n");
    }
    let expected = as_kubectl_reads(&source)["spec"].clone();
    for format in ["yaml", "json"] {
        let printed = kubefedctl(&format!("federate -f - -o {format}"))
            .stdin(&source)
            .ok()
            .stdout;
        let template = as_kubectl_reads(&printed)["spec"]["template"]["spec"].clone();
        let pairs = expected
            .as_array()
            .unwrap()
            .iter()
            .zip(template.as_array().unwrap());
        assert_eq!(
            json!(
                pairs
                    .filter(|(one, other)| one != other)
                    .collect::<Vec<_>>()
            ),
            json!([]),
            "{format}"
        );
        assert_eq!(template, expected);
    }
}
