//! `demo`: a federation on this machine.

#[cfg(unix)]
mod performance;
#[cfg_attr(
    not(unix),
    expect(dead_code, reason = "only --dry-run reads the script")
)]
mod script;
#[cfg(unix)]
mod stage;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use self::script::Ending;
use super::Ui;
use crate::client::Session;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start three clusters on this machine, and ship an application to two of them
    ///
    /// The clusters are real Kubernetes control planes on loopback. Their Pods are simulated: no container runs.
    /// Kubernetes' programs come from the folder in KUBE_BIN; without it, the first run installs them in the cache
    /// with micromamba or python3. Your kubeconfig is neither read nor changed, and the clusters go when
    /// the demo ends. It does not run on Windows.
    #[command(after_help = "Examples:
  # Watch a federation being built, stop a bad release, and survive the loss of a member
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
    pub async fn run(self, session: &Session, ui: &Ui) -> Result<ExitCode> {
        let Self::Demo(args) = self;
        let flags = &session.options;
        ensure!(
            flags.kubeconfig.is_none()
                && flags.host_context.is_none()
                && flags.system_namespace.is_none(),
            "the demo runs only on clusters of its own; leave out --kubeconfig, --context and --kubefed-namespace"
        );
        if flags.dry_run {
            script::STEPS
                .iter()
                .try_for_each(|step| step.announce(ui))?;
            return Ok(ExitCode::SUCCESS);
        }

        let ending = if args.keep {
            Ending::Keep
        } else {
            Ending::Remove
        };
        performance::run(session, ui, ending).await?;
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(not(unix))]
mod performance {
    pub async fn run(
        _: &crate::client::Session,
        _: &crate::commands::Ui,
        _: crate::commands::demo::Ending,
    ) -> anyhow::Result<()> {
        anyhow::bail!(
            "the demo runs Kubernetes' own servers, which are not built for Windows; run it in WSL, or add --dry-run to read its steps"
        )
    }
}
