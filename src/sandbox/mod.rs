//! Real Kubernetes control planes on loopback, for `demo` and the tests. It needs Unix.
//!
//! One etcd holds them all. A cluster can have a stand-in node, on which Pods are simulated.

mod control_plane;
mod keeper;
mod node;
mod pki;
mod programs;

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
};

use anyhow::{Context, Result};
pub use control_plane::{ControlPlane, Controllers, Spec};
use futures::future::try_join_all;
pub use keeper::{Keeper, Process};
pub use node::{Image, Images};
pub use programs::Programs;
use serde_json::{Value, json};

/// Sockets in the private folder: etcd has no authentication, so it gets no port. It insists on the `:0`.
const ETCD: &str = "unix://etcd.sock:0";
const ETCD_PEER: &str = "unix://etcd-peer.sock:0";

/// Everything in it ends when it is dropped, or when this process ends.
pub struct Sandbox {
    pub clusters: Vec<ControlPlane>,
    _etcd: Process,
    pub keeper: Keeper,
}

impl Sandbox {
    /// Starts the clusters side by side, and returns when all of them serve.
    pub async fn start(specs: Vec<Spec>) -> Result<Self> {
        Self::start_at(Ipv4Addr::LOCALHOST, specs).await
    }

    /// The same, with the API servers at an address that Pods can reach, in a private network namespace.
    pub async fn start_at(address: Ipv4Addr, specs: Vec<Spec>) -> Result<Self> {
        let keeper = Keeper::new()?;
        let services = (0..).take(specs.len()).map(control_plane::service_address);
        let authority = pki::write(keeper.folder(), services.chain([address]))?;
        let mut etcd = specs
            .first()
            .context("a sandbox needs a cluster")?
            .programs
            .command("etcd");
        etcd.args(["--data-dir=etcd", "--unsafe-no-fsync"])
            .args([
                "--listen-client-urls",
                ETCD,
                "--advertise-client-urls",
                ETCD,
            ])
            .args([
                "--listen-peer-urls",
                ETCD_PEER,
                "--initial-advertise-peer-urls",
                ETCD_PEER,
            ])
            .arg(format!("--initial-cluster=default={ETCD_PEER}"));
        let etcd = keeper.spawn("etcd", &mut etcd)?;
        // An API server that finds no etcd waits a second or more before it looks again.
        etcd.wait_until(async || {
            keeper
                .folder()
                .join(ETCD.trim_start_matches("unix://"))
                .exists()
        })
        .await?;

        let starts = specs
            .into_iter()
            .zip(0..)
            .map(|(spec, index)| ControlPlane::start(&keeper, &authority, address, spec, index));
        let sandbox = Self {
            clusters: try_join_all(starts).await?,
            _etcd: etcd,
            keeper,
        };
        fs::write(
            sandbox.kubeconfig(),
            kubeconfig(&sandbox.clusters).to_string(),
        )?;
        Ok(sandbox)
    }

    /// A file with an administrator's context for each cluster, the first one current.
    pub fn kubeconfig(&self) -> PathBuf {
        self.keeper.folder().join("kubeconfig")
    }

    pub fn cluster(&self, name: &str) -> Result<&ControlPlane> {
        self.clusters
            .iter()
            .find(|cluster| cluster.name() == name)
            .with_context(|| format!("no cluster {name:?}"))
    }
}

fn kubeconfig<'a>(clusters: impl IntoIterator<Item = &'a ControlPlane>) -> Value {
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
        "clusters": entries("cluster", |c| json!({"server": c.url(), "certificate-authority-data": c.authority_data()})),
        "users": entries("user", |c| json!({"token": c.token()})),
        "contexts": entries("context", |c| json!({"cluster": c.name(), "user": c.name()})),
    })
}

/// A loopback port that is free now. It lies below those that the system gives to outgoing connections,
/// so that a stopped server finds it free again.
pub fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .take(100)
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("cannot listen on 127.0.0.1")
}
