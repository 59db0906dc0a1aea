//! The KubeFedConfig in force, kept current.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio::sync::watch;

use super::Options;

use crate::{
    api::{
        Meta,
        cache::Update,
        config::{Config, ConfigSpec},
        kinds, names,
    },
    cluster::{Api, Ignored, Task, Watched, installed},
};

const SCOPE_VARIABLE: &str = "DEFAULT_KUBEFED_SCOPE";

/// The settings in force, and the watch that follows their edits.
pub struct Settings {
    published: watch::Sender<Arc<ConfigSpec>>,
    _watch: Option<Task>,
}

impl Settings {
    /// Fails if they are invalid, or if the host needs `init`.
    pub async fn load(options: &Options) -> Result<Self> {
        let namespace = &options.system_namespace;
        let api = options.host.api(&kinds::CONFIG, namespace.as_str());
        let spec = match &options.config {
            Some(spec) => spec.clone(),
            None => stored_or_default(options, &api).await?,
        };
        spec.validate().with_context(|| {
            format!("KubeFedConfig \"{namespace}/{}\" is invalid", names::CONFIG)
        })?;
        installed::require_fit_for_controller(&options.host, namespace, spec.scope).await?;
        tracing::info!(
            "Using valid KubeFedConfig \"{namespace}/{}\"",
            names::CONFIG
        );
        let published = watch::Sender::new(Arc::new(spec));
        let _watch = options
            .config
            .is_none()
            .then(|| Task::spawn(follow(api, published.clone())));
        Ok(Self { published, _watch })
    }

    /// The settings, and a future that ends when they change.
    pub fn current(&self) -> (Arc<ConfigSpec>, impl Future<Output = ()> + use<>) {
        let mut changes = self.subscribe();
        let spec = changes.borrow_and_update().clone();
        (spec, async move { drop(changes.changed().await) })
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<ConfigSpec>> {
        self.published.subscribe()
    }
}

async fn stored_or_default(options: &Options, api: &Api) -> Result<ConfigSpec> {
    if let Some(config) = api.get::<Config>(names::CONFIG).await? {
        return Ok(config.spec);
    }
    if !options.host.serves(&kinds::CONFIG).await? {
        bail!(
            "cluster {:?} has no control plane; run `kubefedctl init`, or check --host-cluster-context",
            options.host.name()
        );
    }
    let Ok(scope) = std::env::var(SCOPE_VARIABLE) else {
        tracing::warn!(
            "there is no KubeFedConfig in {:?}; using the defaults until `kubefedctl init` makes one",
            options.system_namespace
        );
        return Ok(ConfigSpec::default());
    };
    let scope = serde_json::from_value(json!(scope))
        .ok()
        .with_context(|| format!("{SCOPE_VARIABLE} must be Cluster or Namespaced"))?;
    let spec = ConfigSpec {
        scope,
        ..ConfigSpec::default()
    };
    let config = Config::new(
        &kinds::CONFIG,
        Meta::named(&options.system_namespace, names::CONFIG),
        spec,
    );
    if let Err(error) = api.create::<Ignored>(&config).await {
        tracing::warn!("cannot store a default KubeFedConfig: {error}");
    }
    Ok(config.spec)
}

/// Settings that are deleted or invalid leave the last good ones in force.
async fn follow(api: Api, published: watch::Sender<Arc<ConfigSpec>>) {
    let by_name = format!("metadata.name={}", names::CONFIG);
    let mut configs = Watched::<Config>::start(api.with_fields(&by_name));
    loop {
        let update = configs.changed().await;
        let Some(Config { spec, .. }) = configs.objects.values().next() else {
            continue;
        };
        if matches!(update, Update::Failed) || *spec == **published.borrow() {
            continue;
        }
        match spec.validate() {
            Ok(()) => drop(published.send_replace(Arc::new(spec.clone()))),
            Err(error) => tracing::warn!("ignoring the edit of the KubeFedConfig: {error}"),
        }
    }
}
