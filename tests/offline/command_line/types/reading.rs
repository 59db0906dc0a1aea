use std::fs;

use serde_json::json;

use super::{config_map, federate};

#[test]
fn every_way_of_saving_two_objects_gives_the_same_result() {
    let clean = format!("{}---\n{}", config_map("a"), config_map("b"));
    let [a, b] = ["a", "b"]
        .map(|name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    let bare = [
        json!({"metadata": {"name": "a"}}),
        json!({"metadata": {"name": "b"}}),
    ];
    let list = |items| json!({"apiVersion": "v1", "kind": "List", "items": items});
    let texts = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("# only a comment\n---\n---\n{clean}---\n# and another\n"),
        format!("{a:#}\n{b:#}").replace("  ", "\t"),
        format!("{a}\n---\n{b}"),
        list(json!([a, list(json!([b]))])).to_string(),
        format!(
            "apiVersion: v1\nitems:\n- {a}\n- {b}\nkind: List\n---\n{}",
            list(json!(null))
        ),
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": bare}).to_string(),
    ];
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let expected = federate("-f -", &clean);
    assert_eq!(
        expected.names(),
        ["FederatedConfigMap /a", "FederatedConfigMap /b"]
    );
    for input in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let outcome = federate("-f -", &input);
        assert_eq!(
            outcome.stdout,
            expected.stdout,
            "{}\n{}",
            String::from_utf8_lossy(&input),
            outcome.stderr
        );
    }
    assert_eq!(
        federate("-f -", federate("-f - -o json", &clean).stdout).stdout,
        expected.stdout
    );
}

#[test]
fn a_folder_is_read_in_order_with_its_subfolders() {
    let folder = tempfile::tempdir().unwrap();
    for (file, name) in [
        ("b.yml", "b"),
        ("a.yaml", "a"),
        ("c/d.yaml", "d"),
        (".git/e.yaml", "e"),
        ("notes.md", "f"),
    ] {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, config_map(name)).unwrap();
    }
    let words = format!("-f {} -f -", folder.path().display());
    assert_eq!(
        federate(&words, config_map("z")).names(),
        ["a", "b", "d", "z"].map(|name| format!("FederatedConfigMap /{name}"))
    );
    fs::write(folder.path().join("c/d.yaml"), "a: 1\nb: 2\n c: 3\n").unwrap();
    federate(&words, "").refuses("c/d.yaml:3: ");
}

#[test]
fn bad_input_is_refused_by_line_and_never_quoted() {
    let head = config_map("a");
    let levels = (1..12).map(|level| {
        format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        )
    });
    let bomb = format!("{head}a0: &a0 hunter2\n{}", levels.collect::<String>());
    for (input, cause) in [
        (format!("{head}data:\n  key: \"hunter2\n"), "stdin:"),
        (format!("{head}data:\n\tkey: hunter2\n"), "stdin:6: "),
        (
            format!("{head}data:\n  key: {{{{ .Values.hunter2 }}}}\n"),
            "render the template",
        ),
        (format!("{head}{head}"), "put `---` between objects"),
        (
            format!("{head}---\nhunter2\n"),
            "stdin:6: not a Kubernetes object",
        ),
        (
            format!("{head}---\npassword: hunter2\n"),
            "stdin:6: not a Kubernetes object",
        ),
        (
            format!("{head}data: {}hunter2{}", "[".repeat(150), "]".repeat(150)),
            "nested more than 100 levels",
        ),
        (bomb, "aliases"),
        ("# nothing\n".to_owned(), "holds no objects"),
    ] {
        let outcome = federate("-f -", input);
        outcome.refuses(cause);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
    federate("-f /dev/zero", "").refuses("larger than 256 MiB");
    federate("-f absent.yaml", "").refuses("cannot read absent.yaml");
}

#[test]
fn json_may_hold_characters_that_yaml_may_not() {
    let data = json!({"text": "\u{7f}\u{85}\u{90}\u{2028}\u{feff}😀"});
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
    assert_eq!(
        federate("-f -", object.to_string()).objects()[0]["spec"]["template"]["data"],
        data
    );
}
