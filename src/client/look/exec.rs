//! `exec`: runs a command in a container of one member.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use tokio::{io::AsyncReadExt, time::interval};

use super::{
    fleet::{FleetFlags, type_and_name},
    pods::{Target, default_container, key_of, statuses},
};
use crate::{
    client::Session,
    cluster::exec::{Exec, Output, ProcessInput, ProcessOutput},
    commands::{arguments::given, ui::Ui},
};

/// Windows has no signal for a change of size.
const MEASURE_EVERY: Duration = Duration::from_millis(200);
const PING_EVERY: Duration = Duration::from_secs(20);

/// Run a command in a container of one member
///
/// The exit code is the command's. Its output is passed on as it is, as kubectl does.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # A shell in one of a workload's Pods
  kubefedctl exec deployment/web -n shop --cluster eu -it -- sh

  # One command in a Pod that only one member has
  kubefedctl exec db-0 -n shop -- df /data")]
pub struct Args {
    /// A workload or a Service, such as deployment/web, or the name of a Pod
    #[arg(value_name = "TYPE/NAME")]
    target: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
    /// This container [default: the Pod's first]
    #[arg(short, long)]
    container: Option<String>,
    /// Pass stdin on to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal; needs -i
    #[arg(short, long)]
    tty: bool,
    #[command(flatten)]
    fleet: FleetFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let (kind, name) = type_and_name(&args.target, "pod")?;
    let (ui, target) = (&session.ui, Target::Object { kind, name });
    let fleet = args.fleet.open(session).await?;
    let answers = fleet.ask(async |_, member| {
        let Some(api) = target.pods(member, &fleet.namespace).await? else {
            return Ok(None);
        };
        let pods: Vec<Pod> = api.list().await?;
        Ok(pods
            .into_iter()
            .filter_map(|pod| Some((args.fitness(&pod)?, pod)))
            .max_by_key(|(fitness, _)| *fitness)
            .map(|(_, pod)| (member, pod)))
    });
    let mut found: Vec<_> = answers
        .await
        .into_iter()
        .filter_map(|(name, found)| Some((name, found?)))
        .collect();
    ensure!(
        !fleet.has_failed(),
        "not every member answered, so nothing was run; name one with --cluster"
    );
    let names: Vec<_> = found.iter().map(|(name, _)| (*name).to_owned()).collect();
    let index = match names.len() {
        0 => bail!(
            "no such container of {target} runs in namespace {:?}; see `kubefedctl get pods`",
            fleet.namespace
        ),
        1 => 0,
        _ => ui.choose("In which member?", &names)?.with_context(|| {
            format!(
                "{target} runs in {}; name one with --cluster",
                names.join(", ")
            )
        })?,
    };
    let (name, (member, pod)) = found.swap_remove(index);
    if session.options.dry_run {
        ui.result(format_args!("It would run in {name}/{}", key_of(&pod).name))?;
        return Ok(ExitCode::SUCCESS);
    }

    let terminal = if args.tty && args.stdin {
        ui.raw_terminal()?
    } else {
        None
    };
    if args.tty && terminal.is_none() {
        ui.warn("-t is ignored, since it needs -i and a terminal");
    }
    let exec = Exec {
        pod: &key_of(&pod),
        container: args.container(&pod),
        command: &args.command,
        stdin: args.stdin,
        tty: terminal.is_some(),
    };
    let (input, output) = member.exec(&exec).await?;
    let mut code = std::pin::pin!(pass_output_on(ui, output));
    // The output tells whether a broken input was the end of the command or of the connection.
    let code = tokio::select! {
        code = &mut code => code,
        Err(_) = pass_input_on(ui, input, &exec) => code.await,
    };
    Ok(ExitCode::from(code?))
}

impl Args {
    fn container<'a>(&'a self, pod: &'a Pod) -> &'a str {
        given(&self.container).unwrap_or(default_container(pod))
    }

    /// Higher is better; `None` unless the container runs.
    fn fitness(&self, pod: &Pod) -> Option<(bool, bool)> {
        let status = statuses(pod).find(|it| it.name == self.container(pod))?;
        status.state.as_ref()?.running.as_ref()?;
        Some((pod.metadata.deletion_timestamp.is_none(), status.ready))
    }
}

async fn pass_output_on(ui: &Ui, mut output: ProcessOutput) -> Result<u8> {
    while ui.has_reader() {
        match output.next().await? {
            Output::Stdout(bytes) => ui.pass_on(&bytes)?,
            Output::Stderr(bytes) => ui.log(&bytes)?,
            Output::Exit(code) => return Ok(code),
        }
    }
    Ok(0)
}

/// Ends only with an error.
async fn pass_input_on(ui: &Ui, mut input: ProcessInput, exec: &Exec<'_>) -> Result<()> {
    let (mut stdin, mut buffer, mut is_open) = (tokio::io::stdin(), vec![0; 32 * 1024], exec.stdin);
    let (mut measure, mut ping, mut size) = (interval(MEASURE_EVERY), interval(PING_EVERY), None);
    loop {
        tokio::select! {
            read = stdin.read(&mut buffer), if is_open => match read? {
                0 => {
                    is_open = false;
                    input.close().await?;
                }
                length => input.write(&buffer[..length]).await?,
            },
            _ = measure.tick(), if exec.tty => {
                if let Some(now) = ui.size().filter(|now| size.replace(*now) != Some(*now)) {
                    input.resize(now).await?;
                }
            }
            _ = ping.tick() => input.ping().await?,
        }
    }
}
