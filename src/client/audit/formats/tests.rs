use serde_json::{Value, json};

use super::{csv, html, markdown};
use crate::{
    client::audit::report::{Report, SAVED},
    manifest,
};

const HOSTILE: &str =
    "=MARK</td><script>alert(1)</script>\"' | \\| ``` [a](b)\n```\n# \u{1b}[2J\u{9b}\u{202e}\r;=1";

/// The saved report, with that text wherever a user's may be.
fn hostile_report() -> Report {
    fn spoil(value: &mut Value) {
        const OURS: [&str; 7] = [
            "health",
            "generatedAt",
            "generatedBy",
            "tokenIssued",
            "time",
            "state",
            "what",
        ];
        match value {
            Value::String(text) => *text = HOSTILE.to_owned(),
            Value::Array(items) => items.iter_mut().for_each(spoil),
            Value::Object(fields) => {
                fields
                    .iter_mut()
                    .filter(|(name, _)| !OURS.contains(&name.as_str()))
                    .for_each(|(_, field)| spoil(field));
            }
            _ => {}
        }
    }
    let mut report: Value = serde_json::from_str(SAVED).unwrap();
    let runs = json!({"health": "failed", "cause": "", "images": [""]});
    json_patch::merge(
        &mut report["objects"][3],
        &json!({"app": "", "placedBy": "", "placedNowhere": true, "copies": {"eu-west": {"runs": runs}}}),
    );
    report["unusedClaims"] =
        json!([{"namespace": "", "name": "", "member": "", "size": "", "leftBehindBy": ""}]);
    report["notLookedAt"] = "".into();
    spoil(&mut report);
    report["objects"][3]["copies"]["eu-west"]["diff"] = format!("@@\n+{HOSTILE}").into();
    serde_json::from_value(report).unwrap()
}

#[track_caller]
fn assert_steers_no_terminal(text: &str) {
    assert!(text.contains("MARK") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']));
}

#[test]
fn json_keeps_every_character() {
    let text = manifest::Format::Json.value(&hostile_report()).unwrap();
    assert_steers_no_terminal(&text);
    assert_eq!(Report::from_json(&text).unwrap().host.name, HOSTILE);
}

#[test]
fn html_gains_no_element_from_users_text() {
    let page = html::render(&hostile_report()).unwrap();
    assert_steers_no_terminal(&page);
    assert_eq!(
        page.matches("MARK").count(),
        page.matches("MARK&lt;").count()
    );
    assert!(!page.contains("<script>alert") && !page.contains("&gt;\""));
    assert!(!page.contains("http://") && !page.contains("https://"));
}

#[test]
fn no_cell_of_a_sheet_is_a_formula() {
    let sheet = String::from_utf8(csv::render(&hostile_report()).unwrap()).unwrap();
    assert_steers_no_terminal(&sheet);
    let rows: Vec<_> = ::csv::Reader::from_reader(sheet.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(rows.len() + 1, sheet.lines().count());
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with('=')));
}

#[test]
fn markdown_has_users_text_only_as_code() {
    let page = markdown::render(&hostile_report()).unwrap();
    assert_steers_no_terminal(&page);
    let outside_code: String = page.split("````").step_by(2).collect();
    assert!(
        !outside_code.contains("MARK") && !outside_code.contains("[a]"),
        "{outside_code}"
    );
    let lines: Vec<_> = page.lines().collect();
    let borders = |row: &str| {
        row.replace(r"\\", "")
            .replace(r"\|", "")
            .matches('|')
            .count()
    };
    for pair in lines
        .windows(2)
        .filter(|pair| pair.iter().all(|line| line.starts_with('|')))
    {
        assert_eq!(borders(pair[0]), borders(pair[1]), "{}", pair[1]);
    }
}

#[test]
fn the_sheet_and_the_markdown_keep_their_layout() {
    let report = Report::from_json(SAVED).unwrap();
    insta::with_settings!({ prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!("sheet", String::from_utf8(csv::render(&report).unwrap()).unwrap());
        insta::assert_snapshot!("markdown", markdown::render(&report).unwrap());
    });
}
