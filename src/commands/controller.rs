//! `controller`: the control plane's process.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::ui::Ui;
use crate::{
    api::config::{Config, ConfigSpec},
    client::Session,
    controller::{self, Options, Summary},
    system,
};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const HOST_DEADLINE: Duration = Duration::from_secs(20);
const ONCE_LIMIT: Duration = Duration::from_secs(300);

/// Run the control plane: check members' health, propagate, schedule and publish DNS records
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubefedctl controller
  kubefedctl controller --log-format json --metrics-addr :9090
  kubefedctl controller --once --timeout 2m

Any number may run; one leads. As KubeFed's does, it exits 1 when it is told to stop or loses the lock.
With --once it exits 0 if every object was propagated or is held on purpose, and 1 otherwise.")]
pub struct Args {
    /// Work until every object is settled or --timeout (5m) passes, print a summary, and exit
    #[arg(long)]
    once: bool,
    /// Where to serve /healthz and /readyz [default: :8080 in a pod, else 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    healthz_addr: Option<SocketAddr>,
    /// Where to serve /metrics [default: :9090 in a pod, else 127.0.0.1:9090]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    metrics_addr: Option<SocketAddr>,
    /// The host's address, in place of the kubeconfig's
    #[arg(long, value_name = "URL")]
    master: Option<String>,
    /// A KubeFedConfig to use in place of the stored one
    #[arg(long, value_name = "FILE")]
    kubefed_config: Option<PathBuf>,
    /// Print the version and exit
    #[arg(long)]
    version: bool,
    /// Accepted as KubeFed's; requests are limited by how many run at once, not by their rate
    #[arg(long, hide = true)]
    rest_config_qps: Option<f32>,
    /// Accepted as KubeFed's
    #[arg(long, hide = true)]
    rest_config_burst: Option<i64>,
}

/// Go's form, in which no host means every interface.
fn address(text: &str) -> Result<SocketAddr> {
    let text = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.to_owned()
    };
    text.to_socket_addrs()?
        .next()
        .context("it names no address")
}

pub async fn run(args: Args, session: &Session, ui: &Ui) -> Result<ExitCode> {
    ui.result(format_args!(
        "KubeFed controller-manager version: kubefedctl v{}",
        env!("CARGO_PKG_VERSION")
    ))?;
    if args.version {
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        !session.options.dry_run,
        "the controller has no dry run; `kubefedctl diff` shows what it would do"
    );
    let flags = &session.options;
    let pod_namespace = std::fs::read_to_string(POD_NAMESPACE).ok();
    let is_for_own_cluster = flags.kubeconfig.is_none() && args.master.is_none();
    let system_namespace = match &pod_namespace {
        Some(own) if is_for_own_cluster && flags.system_namespace.is_none() => own.trim(),
        _ => session.system_namespace(),
    };
    let kubeconfig = session.kubeconfig()?;
    let connect = || {
        kubeconfig.connect(
            flags.host_context.as_deref(),
            args.master.as_deref(),
            HOST_DEADLINE,
        )
    };
    let options = Options {
        config: args
            .kubefed_config
            .as_deref()
            .map(read_config)
            .transpose()?,
        host: connect().await?.keeping_time(),
        host_for_the_lock: connect().await?,
        system_namespace: system_namespace.to_owned(),
        shutdown: on_signal()?,
    };
    if args.once {
        return report(
            ui,
            controller::once(options, session.timeout_or(ONCE_LIMIT)).await?,
        );
    }
    let interface = if pod_namespace.is_some() {
        Ipv4Addr::UNSPECIFIED
    } else {
        Ipv4Addr::LOCALHOST
    };
    let or_port = |given: Option<SocketAddr>, port| given.unwrap_or((interface, port).into());
    controller::run(
        options,
        or_port(args.healthz_addr, 8080),
        or_port(args.metrics_addr, 9090),
    )
    .await?;
    tracing::info!("stopped on a signal");
    Ok(ExitCode::FAILURE)
}

fn read_config(path: &Path) -> Result<ConfigSpec> {
    let read = || -> Result<Config> { Ok(serde_yaml::from_slice(&std::fs::read(path)?)?) };
    Ok(read()
        .with_context(|| format!("cannot read the KubeFedConfig in {}", path.display()))?
        .spec)
}

fn on_signal() -> Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    let interruption = system::interruption()?;
    let stop = shutdown.clone();
    tokio::spawn(async move {
        interruption.await;
        stop.cancel();
    });
    Ok(shutdown)
}

fn report(
    ui: &Ui,
    Summary {
        copies,
        propagated,
        held,
        failed,
    }: Summary,
) -> Result<ExitCode> {
    for (label, lines) in [("held", &held), ("failed", &failed)] {
        lines
            .iter()
            .try_for_each(|line| ui.result(format_args!("{label}: {line}")))?;
    }
    ui.result(format_args!(
        "objects: {propagated} propagated, {} held, {} failed; copies: {} created, {} updated, {} deleted",
        held.len(),
        failed.len(),
        copies.created,
        copies.updated,
        copies.deleted
    ))?;
    if !failed.is_empty() {
        bail!("not everything was propagated; `kubefedctl status` shows what needs attention");
    }
    Ok(ExitCode::SUCCESS)
}
