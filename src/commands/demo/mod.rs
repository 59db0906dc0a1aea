//! `demo`: a federation on this machine.

mod script;
mod stage;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use stage::Stage;
use tokio::signal::unix::{SignalKind, signal};

use super::{Session, Ui};
use crate::sandbox::{Controllers, Programs, Sandbox, Spec};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start three clusters on this machine, and federate an application across them
    ///
    /// The clusters are real Kubernetes control planes on loopback. Their Pods are simulated: no container runs.
    /// Kubernetes' programs come from the folder in KUBE_BIN; without it, the first run installs them in the cache
    /// with micromamba or python3. Your kubeconfig is neither read nor changed, and the clusters go when
    /// the demo ends.
    #[command(after_help = "Examples:
  # Watch a federation being built, and survive the loss of a member
  kubefedctl demo

  # Then try commands of your own on it
  kubefedctl demo --keep")]
    Demo(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Leave the clusters and the controller running until Ctrl-C
    #[arg(long)]
    keep: bool,
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<ExitCode> {
        let Self::Demo(args) = self;
        let Session { flags, ui, .. } = session;
        ensure!(
            flags.kubeconfig.is_none()
                && flags.host_cluster_context.is_none()
                && flags.kubefed_namespace.is_none(),
            "the demo runs only on clusters of its own; leave out --kubeconfig, --context and --kubefed-namespace"
        );
        if flags.dry_run {
            script::STEPS
                .iter()
                .try_for_each(|step| step.announce(ui))?;
            return Ok(ExitCode::SUCCESS);
        }

        let programs = find_programs(ui)?;
        let sandbox = start_clusters(ui, &programs).await?;
        let mut stage = Stage::new(&sandbox, &programs, ui, session.timeout_or(PATIENCE))?;
        play(ui, &mut stage, script::STEPS).await?;
        if args.keep {
            sandbox
                .cluster(script::LOST)?
                .restart(&sandbox.keeper)
                .await?;
            play(ui, &mut stage, script::RECOVERY).await?;
            keep_running(ui, &sandbox, &programs).await?;
        } else {
            ui.note(
                "\nDone; removing the clusters. Add --keep to try commands of your own on them.",
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn play(ui: &Ui, stage: &mut Stage<'_>, steps: &[script::Step]) -> Result<()> {
    for step in steps {
        step.announce(ui)?;
        stage.perform(step).await?;
    }
    Ok(())
}

fn find_programs(ui: &Ui) -> Result<Programs> {
    let mut progress = None;
    Programs::find(None, |version, cache| {
        ui.note(format_args!(
            "Installing Kubernetes {version} from conda-forge in {}, once.",
            cache.display()
        ));
        progress = Some(ui.progress("Downloading", None));
    })
}

async fn start_clusters(ui: &Ui, programs: &Programs) -> Result<Sandbox> {
    ui.note(format_args!(
        "Starting the clusters {}. Their Pods are simulated: no container runs.",
        script::CLUSTERS.join(", ")
    ));
    let _progress = ui.progress("Starting", None);
    let spec = |name: &str| Spec {
        name: name.to_owned(),
        programs: programs.clone(),
        controllers: if name == script::HOST {
            Controllers::Basic
        } else {
            Controllers::Nodes
        },
    };
    Sandbox::start(script::CLUSTERS.map(spec).into()).await
}

async fn keep_running(ui: &Ui, sandbox: &Sandbox, programs: &Programs) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    ui.note("\nEverything runs until Ctrl-C. In another terminal:\n");
    ui.result(format_args!(
        "export KUBECONFIG={}",
        quoted(&sandbox.kubeconfig().to_string_lossy())
    ))?;
    ui.note(format_args!(
        "\nIf you have no kubectl, there is one at {}. The controller's log lies beside the kubeconfig.",
        programs.path("kubectl").display()
    ));
    interrupt.recv().await;
    Ok(())
}

/// The text as one word for a shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
