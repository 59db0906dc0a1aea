//! What every command is given: the common flags, the terminal, and the way to the host.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, bail};
use clap::{
    ValueHint,
    builder::{NonEmptyStringValueParser, OsStringValueParser, TypedValueParser},
};

use super::Ui;
use crate::{
    api::{
        config::Config,
        duration::GoDuration,
        kinds,
        member::Member,
        names,
        type_config::{FederatedType, TypeConfig},
    },
    cluster::{self, Cluster, kubeconfig::Kubeconfig},
    controller::epoch,
};

const REQUEST_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct CommonFlags {
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    // Unlike clap's parser of paths, this takes the empty value of a script's unset variable.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The host's context, in place of the current one
    #[arg(long, visible_alias = "context", global = true, value_name = "CONTEXT")]
    pub host_cluster_context: Option<String>,
    /// The control plane's namespace [default: kube-federation-system]
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = NonEmptyStringValueParser::new())]
    pub kubefed_namespace: Option<String>,
    /// Say what would be done, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// How long to wait for a server or a result, such as 30s or 5m
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<GoDuration>,
}

fn timeout(text: &str) -> Result<GoDuration, String> {
    Some(text.parse::<GoDuration>()?)
        .filter(|timeout| !timeout.0.is_zero())
        .ok_or("it must be above 0".to_owned())
}

pub struct Session {
    pub flags: CommonFlags,
    pub ui: Ui,
    warnings_shown: Arc<Mutex<HashSet<String>>>,
}

impl Session {
    pub fn new(flags: CommonFlags, ui: Ui) -> Self {
        Self {
            flags,
            ui,
            warnings_shown: Arc::default(),
        }
    }

    /// For a command that waits for a result: `--timeout` is then for the whole wait, and a server that hangs must not
    /// use it up again afterwards.
    pub fn for_a_long_wait(&self) -> Self {
        let mut flags = self.flags.clone();
        flags.timeout = flags.timeout.filter(|timeout| timeout.0 < REQUEST_DEADLINE);
        Self::new(flags, self.ui.clone())
    }

    pub fn system_namespace(&self) -> &str {
        self.flags
            .kubefed_namespace
            .as_deref()
            .unwrap_or(names::DEFAULT_SYSTEM_NAMESPACE)
    }

    /// How long to wait for a result: `--timeout`, else the command's own default.
    pub fn timeout_or(&self, default: Duration) -> Duration {
        self.flags.timeout.map_or(default, |timeout| timeout.0)
    }

    /// How long to wait for one request.
    pub fn deadline(&self) -> Duration {
        self.timeout_or(REQUEST_DEADLINE)
    }

    /// A word for what became of an object, such as `paused`; in a dry run, for what would.
    pub fn outcome(&self, word: &str) -> String {
        let mood = if self.flags.dry_run { "would be " } else { "" };
        format!("{mood}{word}{}", self.dry_run_mark())
    }

    /// What ends a line about something that was only rehearsed.
    pub fn dry_run_mark(&self) -> &'static str {
        if self.flags.dry_run { " (dry run)" } else { "" }
    }

    pub fn kubeconfig(&self) -> Result<Kubeconfig> {
        Kubeconfig::load(self.flags.kubeconfig.as_deref())
    }

    /// Connects to a context of the user's kubeconfig, or to the current one.
    pub async fn connect(&self, context: Option<&str>) -> Result<Cluster> {
        tracing::debug!("connect to context {}", context.unwrap_or("(current)"));
        Ok(self.watched(
            self.kubeconfig()?
                .connect(context, None, self.deadline())
                .await?,
        ))
    }

    /// Has the cluster's warnings shown, each text once.
    pub fn watched(&self, cluster: Cluster) -> Cluster {
        let (ui, shown) = (self.ui.clone(), self.warnings_shown.clone());
        cluster.on_warning(move |text| {
            if shown
                .lock()
                .is_ok_and(|mut shown| shown.insert(text.to_owned()))
            {
                ui.warn(text);
            }
        })
    }

    pub async fn host(&self) -> Result<Cluster> {
        Ok(self
            .connect(self.flags.host_cluster_context.as_deref())
            .await?
            .keeping_time())
    }

    /// The host's KubeFedConfig. Without one, the host has no control plane.
    pub async fn config(&self, host: &Cluster) -> Result<Config> {
        self.installed(
            host,
            host.api(&kinds::CONFIG, self.system_namespace())
                .require(names::CONFIG)
                .await,
        )
    }

    pub async fn members(&self, host: &Cluster) -> Result<Vec<Member>> {
        self.installed(
            host,
            host.api(&kinds::MEMBER, self.system_namespace())
                .list()
                .await,
        )
    }

    /// For a command that writes to a member itself, and so must stop where the controller does.
    pub async fn ensure_not_superseded(&self, host: &Cluster, member: &Cluster) -> Result<()> {
        match epoch::objection(host, member, self.system_namespace()).await? {
            Some(objection) => bail!("cluster {:?}: {objection}", member.name()),
            None => Ok(()),
        }
    }

    /// Every type that has a FederatedTypeConfig, enabled or not.
    pub async fn federated_types(&self, host: &Cluster) -> Result<Vec<FederatedType>> {
        let configs: Vec<TypeConfig> = self.installed(
            host,
            host.api(&kinds::TYPE_CONFIG, self.system_namespace())
                .list()
                .await,
        )?;
        Ok(configs.iter().map(FederatedType::from).collect())
    }

    /// Where what `init` makes is not found, that is what the error says.
    fn installed<T>(&self, host: &Cluster, read: Result<T, cluster::Error>) -> Result<T> {
        match read {
            Err(error) if error.is_not_found() => bail!(
                "cluster {:?} has no control plane in namespace {:?}; run `kubefedctl init`, or check --host-cluster-context and --kubefed-namespace",
                host.name(),
                self.system_namespace()
            ),
            read => Ok(read?),
        }
    }
}

/// Whether a cluster has refused the user a right.
pub fn is_forbidden(error: &anyhow::Error) -> bool {
    error
        .downcast_ref()
        .is_some_and(cluster::Error::is_forbidden)
}
