//! One cluster: a kube-apiserver and a kube-controller-manager.

use std::{
    fs,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::{AuthInfo, Config};
use rustix::process::Signal;

use super::{ETCD, Keeper, Process, Programs, free_port, kubeconfig, pki};
use crate::cluster::Cluster;

const PORT_TRIES: usize = 5;
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

const BASIC_CONTROLLERS: &str = "serviceaccount,serviceaccount-token,namespace,garbagecollector,\
    root-ca-cert-publisher,clusterrole-aggregation,pvc-protection,pv-protection";
const WORKLOAD_CONTROLLERS: &str =
    "deployment,replicaset,statefulset,daemonset,job,ttl-after-finished";

#[derive(Clone)]
pub struct Spec {
    /// Also the name of its context. It goes into file names.
    pub name: String,
    pub programs: Programs,
    pub controllers: Controllers,
}

/// Which of Kubernetes' own controllers run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Controllers {
    /// No kube-controller-manager: no token is issued, and no namespace finishes deleting.
    None,
    /// Those for ServiceAccounts, namespaces, garbage, aggregated roles and volumes' finalizers.
    Basic,
    /// Also those that make Pods and write the status of workloads.
    Workloads,
}

pub struct ControlPlane {
    settings: Settings,
    api_server: Mutex<Process>,
    manager: Option<Process>,
}

/// What stays the same when the API server restarts.
struct Settings {
    spec: Spec,
    index: u8,
    port: u16,
    token: String,
    authority: String,
}

impl ControlPlane {
    pub(super) async fn start(
        keeper: &Keeper,
        authority: &str,
        spec: Spec,
        index: u8,
    ) -> Result<Self> {
        let token = uuid::Uuid::new_v4().simple().to_string();
        pki::write_token_keys(keeper.folder(), &spec.name)?;
        fs::write(
            keeper.folder().join(format!("{}-users.csv", spec.name)),
            format!("{token},admin,admin,system:masters\n"),
        )?;

        let mut settings = Settings {
            spec,
            index,
            port: free_port()?,
            token,
            authority: authority.to_owned(),
        };
        let mut tries = 1;
        let api_server = loop {
            match settings.start_api_server(keeper).await {
                Err(error)
                    if tries < PORT_TRIES
                        && error.to_string().contains("address already in use") =>
                {
                    settings.port = free_port()?;
                    tries += 1;
                }
                started => break started?,
            }
        };
        let mut cluster = Self {
            settings,
            api_server: Mutex::new(api_server),
            manager: None,
        };
        cluster.manager = cluster.start_manager(keeper).await?;
        Ok(cluster)
    }

    pub fn name(&self) -> &str {
        &self.settings.spec.name
    }

    pub fn url(&self) -> String {
        self.settings.url()
    }

    /// The administrator's bearer token.
    pub fn token(&self) -> &str {
        &self.settings.token
    }

    /// The CA's certificate, as a kubeconfig holds it.
    pub fn authority_data(&self) -> String {
        BASE64_STANDARD.encode(&self.settings.authority)
    }

    /// How the administrator connects.
    pub fn config(&self) -> Result<Config> {
        self.settings.config()
    }

    /// The API server keeps its connections and answers nothing.
    pub fn hang(&self) -> Result<()> {
        self.api_server().signal(Signal::STOP)
    }

    pub fn resume(&self) -> Result<()> {
        self.api_server().signal(Signal::CONT)
    }

    /// Kills the API server. What it stored stays.
    pub fn stop(&self) {
        self.api_server().kill();
    }

    /// Starts a new API server at the same address. It has no history for a watch to resume from.
    pub async fn restart(&self, keeper: &Keeper) -> Result<()> {
        self.stop();
        let started = self.settings.start_api_server(keeper).await?;
        *self.api_server() = started;
        Ok(())
    }

    fn api_server(&self) -> MutexGuard<'_, Process> {
        self.api_server
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn start_manager(&self, keeper: &Keeper) -> Result<Option<Process>> {
        let Spec {
            name,
            programs,
            controllers,
        } = &self.settings.spec;
        let controllers = match controllers {
            Controllers::None => return Ok(None),
            Controllers::Basic => BASIC_CONTROLLERS.to_owned(),
            Controllers::Workloads => format!("{BASIC_CONTROLLERS},{WORKLOAD_CONTROLLERS}"),
        };
        fs::write(
            keeper.folder().join(format!("{name}.kubeconfig")),
            kubeconfig([self]).to_string(),
        )?;
        let mut command = programs.command("kube-controller-manager");
        command
            .args([
                "--leader-elect=false",
                "--secure-port=0",
                "--root-ca-file=ca.crt",
            ])
            .args(["--kube-api-qps=500", "--kube-api-burst=1000"])
            .arg(format!("--controllers={controllers}"))
            .arg(format!("--kubeconfig={name}.kubeconfig"))
            .arg(format!(
                "--service-account-private-key-file={name}-tokens.key"
            ));
        // This version alone would also listen on a fixed port of every interface; later ones lack the flag.
        if self
            .settings
            .client()
            .await?
            .version()
            .await?
            .starts_with("v1.21.")
        {
            command.arg("--port=0");
        }
        let manager = keeper.spawn(&format!("{name}-controller-manager"), &mut command)?;
        self.settings
            .wait_for(
                &manager,
                "/api/v1/namespaces/default/serviceaccounts/default",
            )
            .await?;
        Ok(Some(manager))
    }
}

impl Settings {
    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    fn config(&self) -> Result<Config> {
        use rustls::pki_types::{CertificateDer, pem::PemObject};
        let mut config = Config::new(self.url().parse()?);
        config.root_cert = Some(vec![
            CertificateDer::from_pem_slice(self.authority.as_bytes())?.to_vec(),
        ]);
        config.auth_info = AuthInfo {
            token: Some(self.token.clone().into()),
            ..AuthInfo::default()
        };
        Ok(config)
    }

    async fn start_api_server(&self, keeper: &Keeper) -> Result<Process> {
        let name = &self.spec.name;
        let mut command = self.spec.programs.command("kube-apiserver");
        command
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            .args([
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--client-ca-file=ca.crt",
            ])
            .args([
                "--authorization-mode=RBAC",
                "--enable-priority-and-fairness=false",
                "--allow-privileged",
            ])
            // From this level on, the log names the checks that keep a server from being ready.
            .arg("--v=2")
            .arg(format!("--secure-port={}", self.port))
            .arg(format!("--etcd-servers={ETCD}"))
            .arg(format!("--etcd-prefix=/{name}"))
            .arg(format!("--token-auth-file={name}-users.csv"))
            // Ranges differ, so an address that one cluster allocated is refused by the others.
            .arg(format!(
                "--service-cluster-ip-range=10.{}.0.0/16",
                self.index.wrapping_add(101)
            ))
            .arg(format!("--service-account-issuer=https://{name}.test"))
            .arg(format!("--service-account-key-file={name}-tokens.pub"))
            .arg(format!(
                "--service-account-signing-key-file={name}-tokens.key"
            ));
        let server = keeper.spawn(&format!("{name}-apiserver"), &mut command)?;
        self.wait_for(&server, "/readyz").await?;
        self.wait_for(&server, "/api/v1/namespaces/default").await?;
        Ok(server)
    }

    async fn client(&self) -> Result<Cluster> {
        Cluster::new(&self.spec.name, self.config()?, &[], PROBE_DEADLINE).await
    }

    async fn wait_for(&self, process: &Process, path: &str) -> Result<()> {
        let client = self.client().await?;
        process
            .wait_until(async || client.read(path, "*/*").await.is_ok())
            .await
    }
}
