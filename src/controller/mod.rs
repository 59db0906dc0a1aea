//! The long-running loops, and the process around them.

mod context;
mod dns;
mod election;
mod endpoints;
mod events;
mod member_client;
mod members;
mod metrics;
mod moves;
mod options;
mod probe;
pub mod propagation;
pub mod providers;
mod readiness;
mod settings;
mod shared_probes;
mod standby_metrics;
mod topology;
mod types;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};

use crate::{
    api::config::{ConfigSpec, Gate},
    cluster::Task,
    engine::{Mode, preferences::Unapplied},
};
use context::Context;
use election::{Election, Patience};
use settings::Settings;

pub use crate::engine::Summary;
pub use options::Options;

/// Stands by, then leads, until it is shut down or loses the lock.
pub async fn run(
    options: Options,
    health_address: SocketAddr,
    metrics_address: SocketAddr,
) -> Result<()> {
    let endpoints = endpoints::Endpoints::serve(health_address, metrics_address);
    let settings = Settings::load(&options).await?;
    endpoints.set_ready();
    let election = Election::new(
        &options.host_for_the_lock,
        &options.system_namespace,
        settings.subscribe(),
    )?;
    let winning = options
        .shutdown
        .run_until_cancelled(election.win(Patience::StandBy));
    let Some(election) = winning.await.transpose()? else {
        return Ok(());
    };
    let options = Options {
        host: election.guard(&options.host),
        ..options
    };
    election
        .lead(async {
            while !options.shutdown.is_cancelled() {
                lead(&options, &settings).await;
            }
            Ok(())
        })
        .await
}

/// Runs every loop until the shutdown, or until the settings change.
async fn lead(options: &Options, settings: &Settings) {
    let (config, changed) = settings.current();
    let stop = options.shutdown.child_token();
    let _restart = Task::spawn({
        let stop = stop.clone();
        async move {
            changed.await;
            tracing::info!("KubeFedConfig changed; starting again with the new settings");
            stop.cancel();
        }
    });
    let Some((context, _members)) = stop
        .run_until_cancelled(start_members(options, config, false))
        .await
    else {
        return;
    };
    let _dns = Task::spawn(dns::run(context.clone()));
    let gates = [Gate::PushReconciler, Gate::SchedulerPreferences];
    if gates.into_iter().any(|gate| context.config.enabled(gate)) {
        // Only a single run has a summary to give.
        drop(propagation::run(context, Mode::Continuous, stop).await);
    } else {
        stop.cancelled().await;
    }
}

/// Takes the lock, works until every object is settled or `limit` passes, and says how they stand.
pub async fn once(options: Options, limit: Duration) -> Result<Summary> {
    let stop = options.shutdown.child_token();
    let _timer = Task::spawn({
        let stop = stop.clone();
        async move {
            tokio::time::sleep(limit).await;
            stop.cancel();
        }
    });
    let unfinished = |step: &str| anyhow!("stopped while {step}; allow more time with --timeout");
    let settings = Settings::load(&options).await?;
    let (config, _) = settings.current();
    anyhow::ensure!(
        config.enabled(Gate::PushReconciler),
        "the feature gate PushReconciler is off; enable it in the KubeFedConfig"
    );
    let election = Election::new(
        &options.host_for_the_lock,
        &options.system_namespace,
        settings.subscribe(),
    )?;
    let election = stop
        .run_until_cancelled(election.win(Patience::FailIfLed))
        .await
        .ok_or_else(|| unfinished("waiting for the lock"))??;
    let options = Options {
        host: election.guard(&options.host),
        ..options
    };
    election
        .lead(async {
            let (context, _members) = stop
                .run_until_cancelled(start_members(&options, config, true))
                .await
                .ok_or_else(|| unfinished("probing the members"))?;
            let summary = match propagation::run(context.clone(), Mode::Once, stop.clone()).await {
                Err(Unapplied::Pending) => return Err(unfinished("dividing replicas")),
                ended => ended.context("cannot apply the ReplicaSchedulingPreferences")?,
            };
            if !stop.is_cancelled() {
                stop.run_until_cancelled(dns::settle(&context))
                    .await
                    .ok_or_else(|| unfinished("writing DNS records"))??;
            }
            Ok(summary)
        })
        .await
}

async fn start_members(
    options: &Options,
    config: Arc<ConfigSpec>,
    probe_first: bool,
) -> (Context, Task) {
    tracing::info!("Starting cluster controller");
    let (members, task) = members::start(
        &options.host,
        &options.system_namespace,
        &config,
        probe_first,
    )
    .await;
    (
        Context {
            host: options.host.clone(),
            system_namespace: options.system_namespace.clone(),
            config,
            members,
        },
        task,
    )
}
