//! The command line: a file per command, grouped by what they act on.

mod advice;
mod applications;
mod apply_flags;
mod arguments;
mod backup;
mod candidates;
mod cluster_flags;
mod common_flags;
mod completion;
mod controller;
mod demo;
mod failover;
mod init;
mod input_flags;
mod inspect;
mod jobs;
mod join;
mod logging;
mod look;
mod member_flags;
mod migrate;
mod mover;
mod moving;
mod operate;
#[cfg(test)]
mod reference;
mod restore;
mod rollout;
mod runtime;
mod selection_flags;
mod table;
mod types;
mod ui;
mod uninstall;
mod unjoin;
mod usage;
mod values;
mod version;

use std::{
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use arguments::{Arguments, PROGRAM};
use clap::{CommandFactory, FromArgMatches, Parser};
use common_flags::CommonFlags;
use runtime::block_on;
use ui::Ui;

/// Run one application across many Kubernetes clusters
#[derive(Parser)]
#[command(name = PROGRAM, bin_name = PROGRAM, args_override_self = true)]
#[command(after_help = "\
Examples:
  # See it work, on clusters that it starts on this machine
  kubefedctl demo

  # Make the current context the host, add a member, and ship an application to it
  kubefedctl init
  kubefedctl join eu-west
  kubefedctl apply -f manifests/ --app shop -n shop --wait")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: CommonFlags,
    #[command(flatten)]
    logging: logging::Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(init::Args),
    Uninstall(uninstall::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Join(join::Args),
    Unjoin(unjoin::Args),
    #[command(flatten)]
    Applications(applications::Command),
    /// Follow and steer staged rollouts, and restart Pods
    #[command(
        subcommand,
        after_help = "\
Examples:
  # Watch a release go through its stages, and let it into the one that waits
  kubefedctl rollout status shop -n shop
  kubefedctl rollout approve shop -n shop"
    )]
    Rollout(rollout::Command),
    Move(moving::Args),
    Failover(failover::Args),
    Mover(mover::Args),
    #[command(flatten)]
    Types(types::Command),
    #[command(flatten)]
    Inspect(Box<inspect::Command>),
    #[command(flatten)]
    Look(look::Command),
    Controller(controller::Args),
    #[command(flatten)]
    Operate(operate::Command),
    Migrate(migrate::Args),
    #[command(flatten)]
    Demo(demo::Command),
    Version(version::Version),
    Completion(completion::Completion),
}

/// Runs the program on the process's arguments.
pub fn run() -> ExitCode {
    let ui = Ui::default();
    let mut words: Vec<OsString> = env::args_os().collect();
    let program = PathBuf::from_iter(words.drain(..words.len().min(1)));
    let mut root = tree();
    match program.file_stem().and_then(OsStr::to_str) {
        Some("kubectl-kubefed") => root = root.bin_name("kubectl kubefed"),
        Some("kubectl_complete-kubefed") => {
            return completion::answer_kubectl(&tree(), words, &ui)
                .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        Some("controller-manager") => words.insert(0, "controller".into()),
        _ => {}
    }
    root.build();
    let arguments = Arguments::read(&root, words);
    execute(root, &arguments, &ui).unwrap_or_else(|error| {
        ui.error(&advice::with_next_step(error));
        // For these, 1 means that something differs.
        let compares = matches!(
            arguments.path.first().map(String::as_str),
            Some("diff" | "audit")
        );
        ExitCode::from(if compares { 2 } else { 1 })
    })
}

/// Every command and flag.
fn tree() -> clap::Command {
    jobs::group_in_help(Cli::command())
        .args(logging::without_effect())
        .mut_subcommand("version", usage::hide_common_flags)
        .mut_subcommand("completion", usage::hide_common_flags)
}

fn execute(root: clap::Command, arguments: &Arguments, ui: &Ui) -> Result<ExitCode> {
    if completion::answer_script(tree)? {
        return Ok(ExitCode::SUCCESS);
    }
    let Some(matches) = usage::parse(root, arguments, ui)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let cli = Cli::from_arg_matches(&matches)?;
    cli.logging.install(ui)?;
    crate::system::allow_many_connections();
    let session = cli.common.session(ui);
    block_on(async {
        let printed = match cli.command {
            Command::Init(args) => init::run(args, &session, ui).await,
            Command::Uninstall(args) => uninstall::run(args, &session, ui).await,
            Command::Backup(args) => backup::run(args, &session, ui).await,
            Command::Restore(args) => restore::run(args, &session, ui).await,
            Command::Join(args) => join::run(args, &session, ui).await,
            Command::Unjoin(args) => unjoin::run(args, &session, ui).await,
            Command::Applications(command) => command.run(&session, ui).await,
            Command::Rollout(command) => command.run(&session, ui).await,
            Command::Move(args) => moving::run(args, &session, ui).await,
            Command::Failover(args) => failover::run(args, &session, ui).await,
            Command::Mover(args) => return Ok(mover::run(args, ui).await),
            Command::Types(command) => command.run(&session, ui).await,
            Command::Inspect(command) => return command.run(&session, ui).await,
            Command::Look(command) => return command.run(&session, ui).await,
            Command::Controller(args) => return controller::run(args, &session, ui).await,
            Command::Operate(command) => command.run(&session, ui).await,
            Command::Migrate(args) => migrate::run(args, &session, ui).await,
            Command::Demo(command) => return command.run(&session, ui).await,
            Command::Version(_) => {
                ui.result(format_args!("{PROGRAM} version: {}", version::info()))
            }
            Command::Completion(completion) => ui.document(completion.shell.script()?),
        };
        printed.map(|()| ExitCode::SUCCESS)
    })
}
