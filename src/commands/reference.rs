//! Keeps `completions/`, `man/` and `docs/reference/commands.md` in step with the commands.
//!
//! `UPDATE_REFERENCE=1 cargo test --lib reference` writes them anew.

use std::{collections::BTreeMap, env, fmt::Write, fs, path::Path};

use clap::{Arg, Command};

use super::{PROGRAM, arguments::Arguments, completion::Shell};

const INTRODUCTION: &str = r#"# Commands

This page, `man/` and `completions/` are generated from the program: `UPDATE_REFERENCE=1 cargo test --lib reference`.

## Syntax

| Rule | Examples |
|---|---|
| A value follows its flag or is attached to it | `--output yaml`, `--output=yaml`, `-o yaml`, `-oyaml` |
| A boolean's value must be attached | `--dry-run`, `--dry-run=false`; `--dry-run false` is refused |
| Flags go anywhere, even before the command; `--` ends them | `kubefedctl --context hub join eu-west` |
| The last repeat wins, and lists add up | `--labels a=1,b=2 --labels c=3` |
| `_` in a flag is read as `-`, with a warning | `--dry_run` |

Results go to stdout; progress, warnings, errors and the log go to stderr. Nothing prompts without a terminal.

| Exit code | `diff` and `audit` | Other commands |
|---|---|---|
| 0 | Nothing differs | Success |
| 1 | Something differs | Any failure |
| 2 | Any failure, a mistyped flag included | |

The kubeconfig is `--kubeconfig`, else the merged files of `$KUBECONFIG`, else `~/.kube/config`. With none, the pod's
service account is used.

A link to the program changes what it is:

| Link | Effect |
|---|---|
| `kubectl-kubefed` | `kubectl kubefed COMMAND` works |
| `kubectl_complete-kubefed` | kubectl completes that plugin's arguments |
| `controller-manager` | It runs `kubefedctl controller` |

KubeFed's logging flags are accepted too. With `--logtostderr=false`, the log goes to `--log-file`, or to `kubefedctl.log` in
`--log-dir`, and stderr gets only lines at `--stderrthreshold` or above, or all with `--alsologtostderr`. `--skip-headers`
leaves out each line's prefix. These have no effect: `--vmodule`, `--log-backtrace-at`, `--log-file-max-size`,
`--log-flush-frequency`, `--add-dir-header`, `--one-output`, `--skip-log-headers`.

## Options of every command

`version` and `completion` take only the logging options.
"#;

fn built() -> Command {
    let mut root = super::tree().disable_help_subcommand(true);
    root.build();
    root
}

/// The command and all below it.
fn family(command: &Command) -> Vec<&Command> {
    let inner = command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set())
        .flat_map(family);
    [command].into_iter().chain(inner).collect()
}

fn examples(command: &Command) -> String {
    command
        .get_after_help()
        .or(command.get_after_long_help())
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn prose(text: impl ToString) -> String {
    text.to_string().replace('<', "&lt;")
}

fn table<'a>(page: &mut String, arguments: impl Iterator<Item = &'a Arg>) {
    let arguments: Vec<_> = arguments
        .filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
        .collect();
    if !arguments.is_empty() {
        page.push_str("\n| Argument | Meaning |\n|---|---|\n");
    }
    for argument in arguments {
        let short = argument
            .get_short()
            .map(|short| format!("-{short}, "))
            .unwrap_or_default();
        let help = argument.get_long_help().or(argument.get_help());
        let mut meaning = help
            .map(prose)
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let mut add = |label: &str, values: Vec<String>| {
            if !values.is_empty() {
                write!(meaning, " [{label}: {}]", values.join(", ")).unwrap();
            }
        };
        if argument
            .get_num_args()
            .is_some_and(|count| count.min_values() > 0)
        {
            add(
                "one of",
                argument
                    .get_possible_values()
                    .iter()
                    .map(|value| value.get_name().to_owned())
                    .collect(),
            );
            add(
                "default",
                argument
                    .get_default_values()
                    .iter()
                    .map(|value| value.display().to_string())
                    .collect(),
            );
        }
        add(
            "also",
            argument
                .get_visible_aliases()
                .iter()
                .flatten()
                .map(|alias| format!("--{alias}"))
                .collect(),
        );
        let cells = [format!("`{short}{argument}`"), meaning].map(|cell| cell.replace('|', "\\|"));
        writeln!(page, "| {} |", cells.join(" | ")).unwrap();
    }
}

fn page(root: &Command) -> String {
    let mut page = INTRODUCTION.to_owned();
    table(&mut page, root.get_arguments());
    for command in family(root).into_iter().skip(1) {
        let name = command
            .get_bin_name()
            .unwrap()
            .trim_start_matches(PROGRAM)
            .trim();
        let about = command
            .get_long_about()
            .or(command.get_about())
            .map(prose)
            .unwrap();
        let usage = command.clone().render_usage();
        write!(page, "\n## {name}\n\n{about}\n\n```text\n{usage}\n```\n").unwrap();
        let is_own = |argument: &&Arg| {
            root.get_arguments()
                .all(|common| common.get_id() != argument.get_id())
        };
        table(&mut page, command.get_arguments().filter(is_own));
        write!(page, "\n```text\n{}\n```\n", examples(command).trim_end()).unwrap();
    }
    page
}

fn generated() -> BTreeMap<String, Vec<u8>> {
    let root = built();
    let mut files = BTreeMap::from([(
        "docs/reference/commands.md".to_owned(),
        page(&root).into_bytes(),
    )]);
    for (shell, file) in [
        (Shell::Bash, "kubefedctl.bash"),
        (Shell::Zsh, "_kubefedctl"),
        (Shell::Fish, "kubefedctl.fish"),
        (Shell::Powershell, "kubefedctl.ps1"),
    ] {
        files.insert(format!("completions/{file}"), shell.script().unwrap());
    }
    for command in family(&root) {
        let manual = clap_mangen::Man::new(command.clone()).source(PROGRAM);
        let mut text = Vec::new();
        manual.render(&mut text).unwrap();
        // As they come, the examples would be reflowed into one paragraph.
        let text = String::from_utf8(text)
            .unwrap()
            .replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n.nf\n");
        files.insert(format!("man/{}", manual.get_filename()), text.into_bytes());
    }
    files
}

#[test]
fn the_generated_files_are_current() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let wanted = generated();
    let folders = ["completions", "man"];
    if env::var_os("UPDATE_REFERENCE").is_some() {
        for folder in folders.map(|folder| project.join(folder)) {
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir(folder).unwrap();
        }
        wanted
            .iter()
            .for_each(|(path, text)| fs::write(project.join(path), text).unwrap());
    }
    let present = folders.into_iter().flat_map(|folder| {
        let files = fs::read_dir(project.join(folder)).into_iter().flatten();
        files.map(move |file| format!("{folder}/{}", file.unwrap().file_name().display()))
    });
    let mut stale: Vec<String> = present.filter(|path| !wanted.contains_key(path)).collect();
    let differs =
        |(path, text): &(String, Vec<u8>)| fs::read(project.join(path)).ok().as_ref() != Some(text);
    stale.extend(wanted.into_iter().filter(differs).map(|(path, _)| path));
    assert!(
        stale.is_empty(),
        "run `UPDATE_REFERENCE=1 cargo test --lib reference`; stale: {stale:?}"
    );
}

#[test]
fn every_command_has_examples_and_every_argument_has_help() {
    let root = built();
    for command in family(&root) {
        let name = command.get_bin_name().unwrap_or(PROGRAM);
        let examples = examples(command);
        assert!(
            examples.contains("Examples:\n") && examples.contains(name),
            "`{name}` has no example of itself"
        );
        for argument in command
            .get_arguments()
            .filter(|argument| !argument.is_hide_set())
        {
            assert!(
                argument.get_help().is_some(),
                "`{name}` does not explain {argument}"
            );
        }
    }
}

#[test]
fn every_example_parses() {
    let root = built();
    let examples: String = family(&root)
        .into_iter()
        .map(|command| examples(command) + "\n")
        .collect();
    let examples = examples.replace("\\\n", " ");
    let lines = examples
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let calls: Vec<&str> = lines
        .flat_map(|line| line.split("kubefedctl ").skip(1))
        .collect();
    assert!(calls.len() >= family(&root).len());
    for call in calls {
        let words = shlex::split(
            call.split(['|', '>', '<', ';', '&'])
                .next()
                .unwrap()
                .trim_end_matches(')'),
        )
        .unwrap();
        let arguments = Arguments::read(&root, words.into_iter().map(Into::into));
        let parsed = super::tree()
            .try_get_matches_from([PROGRAM.into()].into_iter().chain(arguments.words()));
        let mistake = parsed
            .err()
            .filter(|error| error.use_stderr())
            .map(|error| error.to_string());
        assert_eq!(arguments.mistake.or(mistake), None, "kubefedctl {call}");
    }
}
