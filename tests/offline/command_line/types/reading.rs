use std::{fs, os::unix::fs::symlink};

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
        format!("\u{feff}{}", clean.replace("---\n", "---\n\u{feff}")),
        clean.replace("---", "\u{feff}---"),
        clean.replace("---", "...\n%YAML 1.1\n# a comment\n--- # another"),
        format!("\u{feff}{a}\n\u{feff}{b}"),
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

#[test]
fn a_slip_of_the_editor_is_named_with_its_line() {
    let first = format!("{}# \u{fffd}\n---\n", config_map("a"));
    let second = config_map("b");
    let latin_1 = [format!("{first}{second}# caf").as_bytes(), b"\xe9\n"].concat();
    federate("-f -", latin_1).refuses("stdin:11: this line is not valid UTF-8");

    let json = "{\n\"apiVersion\": \"v1\",\n\"kind\": \"ConfigMap\"\n}";
    let no_break = "a no-break space (U+00A0)";
    let comment = "neither JSON nor YAML has `//`";
    for (text, line, cause) in [
        (format!("// settings\n{json}"), 1, comment),
        (format!("/* settings */\n{json}"), 1, comment),
        (json.replace("\",", "\", // the core group"), 2, comment),
        (json.replace("\"kind\": ", "\"kind\":\u{a0}"), 3, no_break),
        (second.replace("kind: ", "kind:\u{a0}"), 2, no_break),
        (second.replace("name: ", "name:\u{a0}"), 4, no_break),
        (second.replace(' ', "\u{a0}"), 1, no_break),
        (
            format!("{second}data:\n  a: 'b'\n\u{a0} c: d\n"),
            7,
            no_break,
        ),
        (format!("{second}list:\n-\u{a0}a\n"), 6, no_break),
        (
            second.replace("  ", "\u{3000}"),
            4,
            "a typographic space (U+3000)",
        ),
    ] {
        federate("-f -", &text).refuses(&format!("stdin:{line}: {cause}"));
        federate("-f -", format!("{first}{text}")).refuses(&format!("stdin:{}: {cause}", line + 6));
    }
}

#[test]
fn slashes_and_no_break_spaces_inside_text_are_text() {
    let data = "data:\n  # note:\u{a0}a\n  a: |\n    \u{a0}b:\u{a0}c\n    // d\n  e: 'f\n    g:\u{a0}h'\n  i: j:\u{a0}k\n";
    let objects = federate("-f -", config_map("a") + data).objects();
    assert_eq!(
        objects[0]["spec"]["template"]["data"],
        json!({"a": "\u{a0}b:\u{a0}c\n// d\n", "e": "f g:\u{a0}h", "i": "j:\u{a0}k"})
    );
}

#[test]
fn linked_folders_are_read_once_and_links_upwards_not_at_all() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    for name in ["app", "common", "neighbour"] {
        fs::create_dir(path(name)).unwrap();
        fs::write(path(name).join("a.yaml"), config_map(name)).unwrap();
    }
    for (link, target) in [
        ("app/common", "../common"),
        ("app/common.yaml", "../common"),
        ("app/up", ".."),
        ("common/back", "../app"),
    ] {
        symlink(target, path(link)).unwrap();
    }
    assert_eq!(
        federate(&format!("-f {}", path("app").display()), "").names(),
        ["FederatedConfigMap /app", "FederatedConfigMap /common"]
    );
}

#[test]
fn a_kustomization_is_refused_with_the_command_that_builds_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("kustomization.yaml");
    let run = |path: &std::path::Path| federate(&format!("-f {}", path.display()), "");
    let typed = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
    fs::write(
        folder.path().join("a-patch.yaml"),
        "- {op: remove, path: /a}",
    )
    .unwrap();
    for text in ["resources: [a.yaml]", typed] {
        fs::write(&file, text).unwrap();
        let hint = format!("pipe `kubectl kustomize {}` into", folder.path().display());
        run(folder.path()).refuses(&hint);
        run(&file).refuses(&hint);
    }
    federate("-f -", typed).refuses("stdin:1: a kustomization must be built first");

    let of_flux =
        "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}}";
    fs::write(&file, of_flux).unwrap();
    assert_eq!(run(&file).names(), ["FederatedKustomization /a"]);
}

#[test]
fn an_oversized_object_is_refused_before_its_end_is_read() {
    let values = "0,".repeat(410_000);
    let input = format!("{}data: [{values}\"never closed", config_map("a"));
    federate("-f -", input).refuses("stdin:5: the object has more than 400000 keys and values");
}

#[test]
fn a_right_to_left_override_is_never_printed() {
    let input = config_map("a") + "data:\n  file: invoice\u{202e}fdp.exe\n";
    let outcome = federate("-f -", &input);
    assert!(
        outcome.stdout.contains(r#"file: "invoice\u202Efdp.exe""#),
        "{}",
        outcome.stdout
    );
    assert_eq!(federate("-f -", &outcome.stdout).stdout, outcome.stdout);
    federate("-f -", "{apiVersion: v1, kind: \"A\u{202e}\"}").refuses(r"a A\u{202e} needs");
}
