//! What every workflow is given: its options, its audience, and the way to the clusters.

use std::{
    collections::HashSet,
    fmt::Display,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Secret;

use super::{Audience, Connector, Progress};
use crate::{
    api::{
        config::Config,
        kinds,
        member::Member,
        names,
        type_config::{FederatedType, TypeConfig},
    },
    cluster::{self, Cluster, kubeconfig::Kubeconfig},
    copies::epoch,
};

const REQUEST_DEADLINE: Duration = Duration::from_secs(15);

/// What holds for every workflow of a session.
#[derive(Clone, Default)]
pub struct Options {
    /// In place of `$KUBECONFIG` or `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The host's context, in place of the current one.
    pub host_context: Option<String>,
    /// The control plane's namespace, in place of the default.
    pub system_namespace: Option<String>,
    /// Say what would be done, and change nothing.
    pub dry_run: bool,
    /// How long to wait for a server or a result.
    pub timeout: Option<Duration>,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Session {
    pub options: Options,
    pub connector: Arc<dyn Connector>,
    pub audience: Arc<dyn Audience>,
    warnings_shown: Arc<Mutex<HashSet<String>>>,
}

impl Session {
    pub fn new(
        options: Options,
        connector: Arc<dyn Connector>,
        audience: Arc<dyn Audience>,
    ) -> Self {
        Self {
            options,
            connector,
            audience,
            warnings_shown: Arc::default(),
        }
    }

    pub fn note(&self, text: impl Display) {
        self.audience.note(&text.to_string());
    }

    pub fn warn(&self, text: impl Display) {
        self.audience.warn(&text.to_string());
    }

    /// For what a workflow that reads again and again would otherwise repeat.
    pub fn warn_once(&self, text: String) {
        let shown = self.warnings_shown.lock();
        if shown.is_ok_and(|mut shown| shown.insert(text.clone())) {
            self.warn(text);
        }
    }

    pub fn progress(&self, doing: &str, total: Option<u64>) -> Box<dyn Progress> {
        self.audience.progress(doing, total)
    }

    /// Goes on only with the user's consent, which `yes` gives beforehand.
    pub fn confirm(&self, question: &str, yes: bool) -> Result<()> {
        if yes {
            return Ok(());
        }
        self.audience.confirm(question)
    }

    /// Connects to a member with the credentials that the host stores for it.
    pub async fn connect_member(
        &self,
        member: &Member,
        secret: &Secret,
        deadline: Duration,
    ) -> Result<Cluster> {
        self.connector.member(member, secret, deadline).await
    }

    /// For a command that waits for a result: `--timeout` is then for the whole wait, and a server that hangs must not
    /// use it up again afterwards.
    pub fn for_a_long_wait(&self) -> Self {
        let mut session = self.clone();
        session
            .options
            .timeout
            .take_if(|timeout| *timeout >= REQUEST_DEADLINE);
        session
    }

    pub fn system_namespace(&self) -> &str {
        self.options
            .system_namespace
            .as_deref()
            .unwrap_or(names::DEFAULT_SYSTEM_NAMESPACE)
    }

    /// How long to wait for a result: `--timeout`, else the command's own default.
    pub fn timeout_or(&self, default: Duration) -> Duration {
        self.options.timeout.unwrap_or(default)
    }

    /// How long to wait for one request.
    pub fn deadline(&self) -> Duration {
        self.timeout_or(REQUEST_DEADLINE)
    }

    /// A word for what became of an object, such as `paused`; in a dry run, for what would.
    pub fn outcome(&self, word: &str) -> String {
        let mood = if self.options.dry_run {
            "would be "
        } else {
            ""
        };
        format!("{mood}{word}{}", self.dry_run_mark())
    }

    /// What ends a line about something that was only rehearsed.
    pub fn dry_run_mark(&self) -> &'static str {
        if self.options.dry_run {
            " (dry run)"
        } else {
            ""
        }
    }

    pub fn kubeconfig(&self) -> Result<Kubeconfig> {
        self.connector.kubeconfig()
    }

    /// Connects to a context of the user's kubeconfig, or to the current one.
    pub async fn connect(&self, context: Option<&str>) -> Result<Cluster> {
        tracing::debug!("connect to context {}", context.unwrap_or("(current)"));
        let cluster = self.connector.context(context, self.deadline()).await?;
        Ok(self.watched(cluster))
    }

    /// Has the cluster's warnings shown, each text once.
    pub fn watched(&self, cluster: Cluster) -> Cluster {
        let audience = self.audience.clone();
        let shown = self.warnings_shown.clone();
        cluster.on_warning(move |text| {
            if shown
                .lock()
                .is_ok_and(|mut shown| shown.insert(text.to_owned()))
            {
                audience.warn(text);
            }
        })
    }

    pub async fn host(&self) -> Result<Cluster> {
        Ok(self
            .connect(self.options.host_context.as_deref())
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
