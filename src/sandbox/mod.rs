//! Real Kubernetes control planes on loopback, for `demo` and the tests. It needs Unix.
//!
//! One etcd holds them all. A cluster can have a stand-in node, on which Pods are simulated.

mod addresses;
mod control_plane;
mod keeper;
mod mirror;
mod node;
mod pki;
mod programs;
mod provisioner;

use std::{fs, net::Ipv4Addr, path::PathBuf};

pub use addresses::free_port;
use addresses::{ETCD, ETCD_PEER};
use anyhow::{Context, Result};
use control_plane::kubeconfig;
pub use control_plane::{ControlPlane, Controllers, Spec};
use futures::future::try_join_all;
pub use keeper::{Keeper, Process};
pub use node::{Image, Images};
pub use programs::Programs;
pub use provisioner::SNAPSHOTTING_CLASS;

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
