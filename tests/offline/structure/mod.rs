//! The shape of `src/`, as `docs/architecture.md` states it.

mod imports;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use imports::Source;

/// Each layer, and those that it may use. It may also use whatever they may.
const LAYERS: [(&str, &[&str]); 14] = [
    ("api", &[]),
    ("manifest", &[]),
    ("mover", &[]),
    ("system", &[]),
    ("plan", &["api"]),
    ("engine", &["plan"]),
    ("cluster", &["api"]),
    ("copies", &["plan", "cluster", "mover"]),
    ("client", &["manifest", "copies"]),
    ("controller", &["engine", "copies", "system"]),
    ("sandbox", &["cluster"]),
    ("synthetic", &["engine"]),
    ("commands", &["client", "controller", "sandbox"]),
    ("simulator", &["client", "controller"]),
];

/// Crates for a terminal, which only `commands` has.
const TERMINAL: [&str; 8] = [
    "anstream",
    "anstyle",
    "clap",
    "clap_complete",
    "comfy_table",
    "crossterm",
    "dialoguer",
    "indicatif",
];

/// The layers that have no task, socket or timer.
const PURE: [&str; 3] = ["api", "plan", "engine"];

fn our_source() -> Source {
    Source::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

fn may_use(user: &str, used: &str) -> bool {
    let (_, direct) = LAYERS
        .iter()
        .find(|(layer, _)| *layer == user)
        .unwrap_or_else(|| panic!("{user} is not in the table of layers"));
    user == used || direct.iter().any(|layer| may_use(layer, used))
}

fn layer_of(module: &str) -> &str {
    module.split("::").next().unwrap()
}

fn breaches(source: &Source) -> Vec<String> {
    let mut found = Vec::new();
    for (module, imports) in source.imports() {
        let layer = layer_of(&module);
        if layer.is_empty() {
            continue;
        }
        for used in &imports.modules {
            if !may_use(layer, layer_of(used)) {
                found.push(format!("{module} uses {used}"));
            }
        }
        for used in &imports.crates {
            let needs_a_terminal = TERMINAL.contains(&used.as_str()) && layer != "commands";
            let needs_a_runtime = used == "tokio" && PURE.contains(&layer);
            if needs_a_terminal || needs_a_runtime {
                found.push(format!("{module} uses the crate {used}"));
            }
        }
    }
    found
}

/// Each set of modules that all reach each other, with the imports among them.
fn circles(source: &Source) -> BTreeSet<Vec<String>> {
    let imports = source.imports();
    let reach = |start: &String| {
        let mut reached = BTreeSet::new();
        let mut next = Vec::from_iter(&imports[start].modules);
        while let Some(module) = next.pop() {
            if reached.insert(module) {
                next.extend(&imports[module].modules);
            }
        }
        reached
    };
    let reaches: BTreeMap<_, _> = imports
        .keys()
        .map(|module| (module, reach(module)))
        .collect();

    let mut found = BTreeSet::new();
    for (module, reached) in &reaches {
        let is_inside =
            |other: &&String| reached.contains(other) && reaches[other].contains(module);
        let mut circle = Vec::new();
        for user in imports.keys().filter(is_inside) {
            let used = imports[user].modules.iter().filter(is_inside);
            circle.extend(used.map(|used| format!("{user} -> {used}")));
        }
        if !circle.is_empty() {
            found.insert(circle);
        }
    }
    found
}

#[test]
fn a_layer_uses_only_those_below_it() {
    let breaches = breaches(&our_source());
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = circles(&our_source());
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_commands_are_at_most_a_fifth_of_the_source() {
    let source = our_source();
    let commands = source.lines(|module| layer_of(module) == "commands");
    let all = source.lines(|_| true);
    assert!(commands * 5 <= all, "{commands} of {all} lines");
}

#[test]
fn a_breach_and_a_circle_are_found_behind_exports_and_in_macros() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("lib.rs", "mod api; mod plan;"),
        ("api/mod.rs", "mod kind; pub use kind::Kind;"),
        (
            "api/kind.rs",
            "pub struct Kind; fn f() { println!(\"{}\", crate::plan::rule()); tokio::spawn(1); }",
        ),
        (
            "plan.rs",
            "use crate::api::{self as wire}; pub fn rule() -> wire::Kind {}",
        ),
    ];
    fs::create_dir(folder.path().join("api")).unwrap();
    for (file, text) in files {
        fs::write(folder.path().join(file), text).unwrap();
    }
    let source = Source::read(folder.path());
    assert_eq!(
        breaches(&source),
        ["api::kind uses plan", "api::kind uses the crate tokio"]
    );
    assert_eq!(
        Vec::from_iter(circles(&source)),
        [["api::kind -> plan", "plan -> api::kind"]]
    );
}
