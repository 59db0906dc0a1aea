//! The command line: a file per command, grouped by what they act on.

mod demo;
mod inspect;
mod install;
mod logging;
mod membership;
mod migrate;
mod operate;
mod session;
mod types;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use session::{CommonFlags, Session};
use ui::Ui;

/// Run one application across many Kubernetes clusters
#[derive(Parser)]
#[command(name = "kubefedctl")]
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
    #[command(flatten)]
    Install(install::Command),
    #[command(flatten)]
    Membership(membership::Command),
    #[command(flatten)]
    Types(types::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(flatten)]
    Migrate(migrate::Command),
    #[command(flatten)]
    Demo(demo::Command),
}

/// Runs the program on the process's arguments.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let ui = Ui::default();
    execute(cli, ui.clone()).unwrap_or_else(|error| {
        ui.error(&error);
        ExitCode::FAILURE
    })
}

fn execute(cli: Cli, ui: Ui) -> Result<ExitCode> {
    cli.logging.install();
    let session = Session::new(cli.common, ui);
    // The work is waiting on servers; a second thread would only add wake-ups.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match cli.command {
            Command::Install(command) => command.run(&session).await,
            Command::Membership(command) => command.run(&session).await,
            Command::Types(command) => command.run(&session).await,
            Command::Inspect(command) => command.run(&session).await,
            Command::Operate(command) => command.run(&session).await,
            Command::Migrate(command) => command.run(&session).await,
            Command::Demo(command) => command.run(&session).await,
        }
    });
    runtime.shutdown_background();
    outcome
}
