//! Runs the commands of `docs/tutorial.md` in a shell, as its reader would.

use std::path::Path;

use crate::support::{eventually, shell};

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");

/// A command, and the output that the page shows below it.
struct Example {
    command: String,
    shown: Vec<&'static str>,
}

/// A `sh` block is one script with no output. In a `console` block, each `$` starts a command.
fn examples() -> Vec<Example> {
    let mut examples = Vec::new();
    for block in TUTORIAL.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => examples.push(Example {
                command: script.to_owned(),
                shown: Vec::new(),
            }),
            ("console", transcript) => {
                for line in transcript.lines() {
                    match line.strip_prefix("$ ") {
                        Some(command) => examples.push(Example {
                            command: command.to_owned(),
                            shown: Vec::new(),
                        }),
                        None => examples.last_mut().unwrap().shown.push(line),
                    }
                }
            }
            ("text", _) => {}
            (language, _) => panic!("the tutorial has a block of {language:?}"),
        }
    }
    examples
}

/// Whether each word of `shown` is in `line`, in that order. `...` stands for what differs from run to run.
fn matches(shown: &str, line: &str) -> bool {
    let mut words = line.split_whitespace();
    let mut wanted = shown
        .split_whitespace()
        .filter(|word| !word.contains("..."));
    wanted.all(|word| words.any(|it| it == word))
}

pub fn follow(programs: &Path, kubeconfig: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let examples = examples();
    assert!(
        examples.len() > 10,
        "the tutorial's commands were not found"
    );
    for Example { command, shown } in examples {
        let is_error = shown.iter().any(|line| line.starts_with("Error:"));
        let is_diff = command.starts_with("kubefedctl diff");
        let works = || {
            let run = shell(&command, folder.path(), programs).env("KUBECONFIG", kubeconfig);
            let output = run.output();
            let printed = format!("{}{}", output.stdout, output.stderr);
            println!("$ {command}\n{printed}");
            output.code == i32::from(is_error || is_diff)
                && shown
                    .iter()
                    .all(|it| printed.lines().any(|line| matches(it, line)))
        };
        // The page tells its reader to repeat `get` until the controller has caught up.
        if command.starts_with("kubefedctl get") {
            eventually(&command, works);
        } else {
            assert!(works(), "`{command}` did not print {shown:#?}");
        }
    }
}
