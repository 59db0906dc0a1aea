//! One cluster: a kube-apiserver, and what its `Controllers` add to it.

use std::{
    fs,
    net::Ipv4Addr,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::{AuthInfo, Config};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    Images, Keeper, Process, Programs,
    addresses::{ETCD, free_port},
    node::Node,
    pki,
    provisioner::Provisioner,
};
use crate::cluster::Cluster;

const PORT_TRIES: usize = 5;
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

const BASIC_CONTROLLERS: &str = "serviceaccount,serviceaccount-token,namespace,garbagecollector,\
    root-ca-cert-publisher,clusterrole-aggregation,pvc-protection,pv-protection";
const WORKLOAD_CONTROLLERS: &str =
    "deployment,replicaset,statefulset,daemonset,job,ttl-after-finished";
const NODE_CONTROLLERS: &str = "replicationcontroller,cronjob,endpoint,endpointslice,resourcequota,persistentvolume-binder,horizontalpodautoscaling";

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
    /// Also the scheduler, those for endpoints, quotas and claims, and a stand-in node on which Pods become ready.
    Nodes,
    /// The same, for real nodes that the caller adds in place of the stand-in. Their volumes have snapshots.
    RealNodes,
}

pub struct ControlPlane {
    settings: Settings,
    api_server: Mutex<Process>,
    /// The controller manager and the scheduler, if they run.
    components: Vec<Process>,
    node: Option<Node>,
    provisioner: Option<Provisioner>,
}

/// What stays the same when the API server restarts.
struct Settings {
    spec: Spec,
    index: u8,
    address: Ipv4Addr,
    port: u16,
    token: String,
    authority: String,
}

impl ControlPlane {
    pub(super) async fn start(
        keeper: &Keeper,
        authority: &str,
        address: Ipv4Addr,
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
            address,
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
            components: Vec::new(),
            node: None,
            provisioner: None,
        };
        cluster.start_components(keeper).await?;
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

    /// What the images do on the stand-in node, if the cluster has one.
    pub fn images(&self) -> Option<Images> {
        self.node.as_ref().map(Node::images)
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

    async fn start_components(&mut self, keeper: &Keeper) -> Result<()> {
        let settings = &self.settings;
        let controllers = settings.spec.controllers;
        let names: &[&str] = match controllers {
            Controllers::None => return Ok(()),
            Controllers::Basic => &[BASIC_CONTROLLERS],
            Controllers::Workloads => &[BASIC_CONTROLLERS, WORKLOAD_CONTROLLERS],
            Controllers::Nodes => &[BASIC_CONTROLLERS, WORKLOAD_CONTROLLERS, NODE_CONTROLLERS],
            Controllers::RealNodes => &[
                BASIC_CONTROLLERS,
                WORKLOAD_CONTROLLERS,
                NODE_CONTROLLERS,
                "nodelifecycle",
            ],
        };
        fs::write(
            keeper.folder().join(format!("{}.kubeconfig", self.name())),
            kubeconfig([&*self]).to_string(),
        )?;
        if matches!(controllers, Controllers::Nodes | Controllers::RealNodes) {
            self.components
                .push(settings.start_scheduler(keeper).await?);
        }
        self.components
            .push(settings.start_manager(keeper, &names.join(",")).await?);
        if controllers == Controllers::Nodes {
            let node = Node::start(settings.client().await?, settings.config()?.try_into()?);
            self.node = Some(node.await?);
            let provisioner = Provisioner::of_empty_volumes(settings.client().await?);
            self.provisioner = Some(provisioner.await?);
        }
        if controllers == Controllers::RealNodes {
            let root = keeper.folder().join(format!("{}-volumes", self.name()));
            let provisioner = Provisioner::of_folders(settings.client().await?, root);
            self.provisioner = Some(provisioner.await?);
        }
        Ok(())
    }
}

/// The address of the `kubernetes` Service in a sandbox's `index`th cluster, the first of its Service range.
/// Ranges differ, so an address that one cluster allocated is refused by the others.
pub(super) fn service_address(index: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, index.wrapping_add(101), 0, 1)
}

impl Settings {
    fn url(&self) -> String {
        format!("https://{}:{}", self.address, self.port)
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
        if self.address.is_loopback() {
            // The `kubernetes` Service cannot have such an endpoint.
            command.arg("--endpoint-reconciler-type=none");
        }
        let service_range = service_address(self.index) & Ipv4Addr::new(255, 255, 0, 0);
        command
            .arg(format!("--bind-address={}", self.address))
            .arg(format!("--advertise-address={}", self.address))
            .arg("--kubelet-preferred-address-types=InternalIP")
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
            .arg(format!("--service-cluster-ip-range={service_range}/16"))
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

    async fn start_manager(&self, keeper: &Keeper, controllers: &str) -> Result<Process> {
        let name = &self.spec.name;
        let mut command = self.component("kube-controller-manager").await?;
        command
            .arg("--root-ca-file=ca.crt")
            .arg(format!("--controllers={controllers}"))
            .arg(format!(
                "--service-account-private-key-file={name}-tokens.key"
            ));
        let manager = keeper.spawn(&format!("{name}-controller-manager"), &mut command)?;
        self.wait_for(
            &manager,
            "/api/v1/namespaces/default/serviceaccounts/default",
        )
        .await?;
        Ok(manager)
    }

    async fn start_scheduler(&self, keeper: &Keeper) -> Result<Process> {
        let mut command = self.component("kube-scheduler").await?;
        keeper.spawn(&format!("{}-scheduler", self.spec.name), &mut command)
    }

    /// The command line of a program that works for this cluster alone, and listens on no port.
    async fn component(&self, program: &str) -> Result<Command> {
        let mut command = self.spec.programs.command(program);
        command
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(["--kube-api-qps=500", "--kube-api-burst=1000"])
            .arg(format!("--kubeconfig={}.kubeconfig", self.spec.name));
        // These versions would also listen on a fixed port of every interface; later ones lack the flag.
        let version = self.client().await?.version().await?;
        if version.starts_with("v1.21.") || version.starts_with("v1.22.") {
            command.arg("--port=0");
        }
        Ok(command)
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

/// An administrator's context for each cluster, the first one current.
pub fn kubeconfig<'a>(clusters: impl IntoIterator<Item = &'a ControlPlane>) -> Value {
    let clusters: Vec<_> = clusters.into_iter().collect();
    let entries = |key: &str, entry: fn(&ControlPlane) -> Value| -> Vec<Value> {
        clusters
            .iter()
            .map(|cluster| json!({"name": cluster.name(), key: entry(cluster)}))
            .collect()
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": clusters.first().map(|cluster| cluster.name()),
        "clusters": entries("cluster", |cluster| json!({"server": cluster.url(), "certificate-authority-data": cluster.authority_data()})),
        "users": entries("user", |cluster| json!({"token": cluster.token()})),
        "contexts": entries("context", |cluster| json!({"cluster": cluster.name(), "user": cluster.name()})),
    })
}
