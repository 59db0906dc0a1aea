//! `completion`, and the answers to the scripts that it prints.

use std::{env, ffi::OsString};

use anyhow::Result;
use clap_complete::{
    CompleteEnv,
    env::{self as shells, EnvCompleter},
};

use super::{PROGRAM, Ui, candidates::with_names};

/// Set by the scripts, to ask for completions.
const VARIABLE: &str = "KUBEFEDCTL_COMPLETE";

/// Print a script that completes commands, flags, and the names of contexts, members, types and objects
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # In ~/.bashrc
  source <(kubefedctl completion bash)

  # In ~/.zshrc, after compinit
  source <(kubefedctl completion zsh)

  # Once, for fish
  kubefedctl completion fish > ~/.config/fish/completions/kubefedctl.fish")]
pub struct Completion {
    /// The shell that is to run the script
    pub shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl Shell {
    pub fn script(self) -> Result<Vec<u8>> {
        let shell: &dyn EnvCompleter = match self {
            Self::Bash => &shells::Bash,
            Self::Zsh => &shells::Zsh,
            Self::Fish => &shells::Fish,
            Self::Powershell => &shells::Powershell,
        };
        let mut script = Vec::new();
        shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)?;
        Ok(script)
    }
}

/// Answers a script, if one is asking.
pub fn answer_script(tree: fn() -> clap::Command) -> Result<bool> {
    // After the program, `--`, and the program again.
    let line = || env::args_os().skip(3).collect();
    let asked = CompleteEnv::with_factory(|| with_names(&tree(), line())).var(VARIABLE);
    Ok(asked.try_complete(env::args_os(), env::current_dir().ok().as_deref())?)
}

/// Answers kubectl, which runs `kubectl_complete-kubefed` with the words so far.
pub fn answer_kubectl(tree: &clap::Command, line: Vec<OsString>, ui: &Ui) -> Result<()> {
    let index = line.len();
    let words = [vec![PROGRAM.into()], line.clone()].concat();
    let found = clap_complete::engine::complete(
        &mut with_names(tree, line),
        words,
        index,
        env::current_dir().ok().as_deref(),
    );
    found
        .unwrap_or_default()
        .iter()
        .try_for_each(|candidate| ui.result(candidate.get_value().display()))?;
    // The directive that keeps the shell from offering files as well.
    ui.result(":4")
}
