//! Reads a command line by KubeFed's rules, and rewrites it in the one spelling that clap reads the same way.
//!
//! The rules come from the clap tree, so they hold for every flag of every command: a boolean takes `=false`, a value
//! may start with `-`, `_` stands for `-`, and a command's flags may come before its name.

use std::{collections::VecDeque, ffi::OsString};

use clap::{Arg, ArgAction, Command};

pub const PROGRAM: &str = "kubefedctl";

#[derive(Debug, Default)]
pub struct Arguments {
    /// The command's name, then its subcommand's.
    pub path: Vec<String>,
    /// Flags and positional arguments, each flag with its value attached, and a switch with its ID.
    rest: Vec<(OsString, Option<clap::Id>)>,
    pub warnings: Vec<String>,
    /// The first mistake that clap could not explain.
    pub mistake: Option<String>,
}

/// A flag as typed: its long or short name, and the value attached to it.
struct Typed<'a> {
    flag: &'a Arg,
    spelling: String,
    attached: Option<&'a str>,
}

impl Arguments {
    /// `root` must be built, so that each command has the global flags.
    pub fn read(root: &Command, words: impl IntoIterator<Item = OsString>) -> Self {
        let mut read = Self::default();
        let (command, mut words) = read.take_path(root, words.into_iter().collect());
        while let Some(word) = words.pop_front() {
            if word == "--" {
                read.rest.extend(
                    [word]
                        .into_iter()
                        .chain(words.drain(..))
                        .map(|word| (word, None)),
                );
                break;
            }
            let Some(flags) = flags_in(&word, command) else {
                read.rest.push((word, None));
                continue;
            };
            if let Some(typed) = word.to_str().and_then(|word| word.split('=').next())
                && let [only] = flags.as_slice()
                && typed.starts_with("--")
                && typed != only.spelling
                && typed.contains('_')
            {
                read.warnings
                    .push(format!("{typed} is read as {}", only.spelling));
            }
            flags
                .into_iter()
                .for_each(|typed| read.add(typed, &mut words));
        }
        read
    }

    /// What to give clap, after the program's name.
    pub fn words(&self) -> impl Iterator<Item = OsString> {
        self.path
            .iter()
            .map(OsString::from)
            .chain(self.rest.iter().map(|(word, _)| word.clone()))
    }

    /// Takes out the names of the command, wherever they stand among the flags.
    fn take_path<'a>(
        &mut self,
        root: &'a Command,
        mut words: VecDeque<OsString>,
    ) -> (&'a Command, VecDeque<OsString>) {
        let mut command = root;
        let mut index = 0;
        while let Some(word) = words
            .get(index)
            .filter(|word| command.has_subcommands() && *word != "--")
        {
            if word.as_encoded_bytes().starts_with(b"-") {
                index += if wants_next_word(word, command) { 2 } else { 1 };
            } else if word == "help" {
                words.remove(index);
                words.push_front("--help".into());
                index += 1;
            } else if let Some(inner) = command.find_subcommand(word) {
                self.path.push(inner.get_name().to_owned());
                words.remove(index);
                command = inner;
            } else {
                break;
            }
        }
        (command, words)
    }

    fn add(
        &mut self,
        Typed {
            flag,
            spelling,
            attached,
        }: Typed,
        words: &mut VecDeque<OsString>,
    ) {
        if !needs_value(flag) {
            return self.add_boolean(flag, spelling, attached, words.front());
        }
        let Some(value) = attached.map(OsString::from).or_else(|| words.pop_front()) else {
            return self.rest.push((spelling.into(), None));
        };
        let mut values = vec![value];
        if attached.is_none()
            && flag
                .get_num_args()
                .is_some_and(|count| count.max_values() > 1)
        {
            let is_value =
                |word: &mut OsString| word == "-" || !word.as_encoded_bytes().starts_with(b"-");
            values.extend(std::iter::from_fn(|| words.pop_front_if(is_value)));
        }
        self.rest.extend(values.into_iter().map(|value| {
            (
                OsString::from_iter([format!("{spelling}=").into(), value]),
                None,
            )
        }));
    }

    fn add_boolean(
        &mut self,
        flag: &Arg,
        spelling: String,
        attached: Option<&str>,
        next: Option<&OsString>,
    ) {
        let is_on = match attached {
            None if next.is_some_and(|next| next == "true" || next == "false") => {
                self.mistake.get_or_insert(format!(
                    "{spelling} takes no separate value; write {spelling}=false or {spelling}"
                ));
                true
            }
            None | Some("1" | "t" | "T" | "true" | "TRUE" | "True") => true,
            Some("0" | "f" | "F" | "false" | "FALSE" | "False") => false,
            Some(other) => {
                self.mistake.get_or_insert(format!(
                    "invalid value {other:?} for {spelling}; use true or false"
                ));
                true
            }
        };
        // A switch that is off is left out, so that it conflicts with nothing.
        self.rest
            .retain(|(_, switch)| switch.as_ref() != Some(flag.get_id()));
        if matches!(flag.get_action(), ArgAction::Set) {
            self.rest.push((format!("{spelling}={is_on}").into(), None));
        } else if is_on {
            self.rest
                .push((spelling.into(), Some(flag.get_id().clone())));
        }
    }
}

fn needs_value(flag: &Arg) -> bool {
    flag.get_num_args()
        .is_some_and(|count| count.min_values() > 0)
}

/// Before the command is known, a flag means what it means to the first command that has it.
fn wants_next_word(word: &OsString, command: &Command) -> bool {
    match flags_in(word, command) {
        Some(flags) => flags
            .last()
            .is_some_and(|last| needs_value(last.flag) && last.attached.is_none()),
        None => command
            .get_subcommands()
            .any(|inner| wants_next_word(word, inner)),
    }
}

/// The flags in one word; `None` unless `command` has them all.
fn flags_in<'a>(word: &'a OsString, command: &'a Command) -> Option<Vec<Typed<'a>>> {
    let word = word.to_str()?;
    if let Some(long) = word.strip_prefix("--") {
        let (name, attached) = long
            .split_once('=')
            .map_or((long, None), |(name, value)| (name, Some(value)));
        let name = name.replace('_', "-");
        let is_named = |flag: &&Arg| {
            flag.get_long() == Some(&name)
                || flag
                    .get_all_aliases()
                    .is_some_and(|aliases| aliases.contains(&&*name))
        };
        let flag = command.get_arguments().find(is_named)?;
        return Some(vec![Typed {
            flag,
            spelling: format!("--{name}"),
            attached,
        }]);
    }
    let mut letters = word
        .strip_prefix('-')
        .filter(|letters| !letters.is_empty())?
        .chars();
    let mut flags = Vec::new();
    while let Some(letter) = letters.next() {
        let flag = command
            .get_arguments()
            .find(|flag| flag.get_short() == Some(letter))?;
        let tail = letters.as_str();
        let attached = tail
            .strip_prefix('=')
            .or((needs_value(flag) && !tail.is_empty()).then_some(tail));
        flags.push(Typed {
            flag,
            spelling: format!("-{letter}"),
            attached,
        });
        if attached.is_some() {
            break;
        }
    }
    Some(flags)
}

/// A script's unset variable makes an empty value, which means the default.
pub fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|value| !value.is_empty())
}

/// The same for a value that is not needed any more.
pub fn non_empty(flag: Option<String>) -> Option<String> {
    flag.filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use clap::arg;

    use super::*;

    fn read(line: &str) -> Arguments {
        let run = Command::new("run").args([
            arg!(-t - -toggle),
            arg!(-c - -check),
            arg!(-o --output <FORMAT>),
            arg!(-f --files <FILE>).num_args(1..),
            arg!(--on <BOOL>)
                .long("on-error")
                .num_args(0..=1)
                .require_equals(true),
            arg!([NAME]),
        ]);
        let mut root = Command::new("root")
            .arg(arg!(-v --v <LEVEL>).global(true))
            .subcommand(run);
        root.build();
        Arguments::read(&root, line.split(' ').map(OsString::from))
    }

    #[test]
    fn every_spelling_comes_to_one() {
        for (typed, meant) in [
            (
                "run -oyaml -o=json -o yaml --output yaml",
                "run -o=yaml -o=json -o=yaml --output=yaml",
            ),
            ("run -tc x", "run -t -c x"),
            ("run -tc=false -toyaml", "run -t -o=yaml"),
            ("run --toggle -t=F", "run"),
            ("run --toggle=0 --toggle=True", "run --toggle"),
            (
                "run --on-error x --on_error=f",
                "run --on-error=true x --on-error=false",
            ),
            ("-v2 -o run --toggle run x", "run -v=2 -o=run --toggle x"),
            ("run -o --toggle", "run -o=--toggle"),
            ("run -f a - b -t", "run -f=a -f=- -f=b -t"),
            ("run -- --toggle=0 true", "run -- --toggle=0 true"),
            ("run --unknown=x -tz -o", "run --unknown=x -tz -o"),
            ("help run", "run --help"),
            ("run help", "run help"),
        ] {
            let read = read(typed);
            assert_eq!(
                read.words().collect::<Vec<_>>().join(" ".as_ref()),
                meant,
                "{typed}"
            );
            assert_eq!(read.mistake, None, "{typed}");
        }
    }

    #[test]
    fn a_boolean_with_a_detached_or_unknown_value_is_a_mistake() {
        for typed in [
            "run --toggle false",
            "run --on-error false",
            "run -t=yes",
            "run --check=",
        ] {
            assert!(read(typed).mistake.is_some(), "{typed}");
        }
    }
}
