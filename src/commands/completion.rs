//! `completion`, and the answers to the scripts that it prints.

use std::{env, ffi::OsString, time::Duration};

use anyhow::Result;
use clap::{Arg, Command, FromArgMatches};
use clap_complete::{
    CompleteEnv,
    engine::{ArgValueCandidates, CompletionCandidate},
    env::{self as shells, EnvCompleter},
};

use super::{CommonFlags, PROGRAM, Session, Ui, arguments::Arguments, ui::printable};

/// Set by the scripts, to ask for completions.
const VARIABLE: &str = "KUBEFEDCTL_COMPLETE";
/// A key press must not hang on a server.
const PATIENCE: Duration = Duration::from_secs(2);

/// Print a script that completes commands, flags, contexts, members and types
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
pub fn answer_script() -> Result<bool> {
    // After the program, `--`, and the program again.
    let line = || env::args_os().skip(3).collect();
    let asked = CompleteEnv::with_factory(|| tree(line())).var(VARIABLE);
    Ok(asked.try_complete(env::args_os(), env::current_dir().ok().as_deref())?)
}

/// Answers kubectl, which runs `kubectl_complete-kubefed` with the words so far.
pub fn answer_kubectl(line: Vec<OsString>, ui: &Ui) -> Result<()> {
    let (index, words) = (line.len(), [vec![PROGRAM.into()], line.clone()].concat());
    let found = clap_complete::engine::complete(
        &mut tree(line),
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

#[derive(Clone, Copy)]
enum Names {
    Contexts,
    Members,
    Types,
}

/// The commands, with names offered for each argument whose placeholder says what it takes.
fn tree(line: Vec<OsString>) -> Command {
    let mut root = super::tree();
    root.build();
    let words = [PROGRAM.into()]
        .into_iter()
        .chain(Arguments::read(&root, line).words())
        .collect::<Vec<_>>();
    let so_far = super::tree()
        .ignore_errors(true)
        .try_get_matches_from(words)
        .ok();
    offering_names(
        super::tree(),
        &so_far
            .and_then(|so_far| CommonFlags::from_arg_matches(&so_far).ok())
            .unwrap_or_default(),
    )
}

fn offering_names(command: Command, flags: &CommonFlags) -> Command {
    let is_join = command.get_name() == "join";
    let offering = |argument: Arg| {
        let names = match argument
            .get_value_names()
            .and_then(<[_]>::first)
            .map(|name| name.as_str())
        {
            Some("CONTEXT") => Names::Contexts,
            Some("CLUSTER_NAME") if is_join => Names::Contexts,
            Some("CLUSTER_NAME" | "MEMBER" | "MEMBERS") => Names::Members,
            Some("TYPE" | "TYPES") => Names::Types,
            _ => return argument,
        };
        let flags = flags.clone();
        argument.add(ArgValueCandidates::new(move || {
            names.candidates(flags.clone())
        }))
    };
    command
        .mut_args(offering)
        .mut_subcommands(|inner| offering_names(inner, flags))
}

impl Names {
    /// None, if they cannot be had at once.
    fn candidates(self, flags: CommonFlags) -> Vec<CompletionCandidate> {
        let session = Session::new(flags, Ui::default());
        let found =
            super::block_on(async { tokio::time::timeout(PATIENCE, self.list(&session)).await? });
        let mut names = found.unwrap_or_default();
        names.retain(|name| printable(name) == *name && !name.contains(['\n', '\t']));
        names.sort();
        names.dedup();
        names.into_iter().map(CompletionCandidate::new).collect()
    }

    async fn list(self, session: &Session) -> Result<Vec<String>> {
        Ok(match self {
            Self::Contexts => session
                .kubeconfig()?
                .contexts()
                .map(str::to_owned)
                .collect(),
            Self::Members => session
                .members(&session.host().await?)
                .await?
                .into_iter()
                .map(|member| member.metadata.name)
                .collect(),
            Self::Types => {
                let served = session.host().await?.discover().await?.types.into_iter();
                let qualified =
                    served.map(|kind| format!("{}.{}", kind.name, kind.group.unwrap_or_default()));
                qualified
                    .map(|name| name.trim_end_matches('.').to_owned())
                    .collect()
            }
        })
    }
}
