//! The harness of the cluster tests. Everything blocks, and panics on what a test does not expect.
//!
//! ```ignore
//! let fed = shared(); // a host and the members a, b and c, with the controller running
//! let ns = fed.namespace("orphans"); // fresh, federated to all members, and present in them
//! fed.host().apply(&ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}");
//! fed.kubefedctl(&format!("federate configmap web -n {ns}")).ok();
//! let copy = fed.cluster("a").api("ConfigMap", &ns).wait_for("web");
//! ```
//!
//! A test that stops, hangs, joins or unjoins a cluster, or changes a setting, makes its own `Federation` or `Fleet`.

mod client;
mod controller;
mod federation;
pub mod fleet;
mod receiver;
mod run;
pub mod wait;

use std::sync::LazyLock;

pub use client::{Api, Cluster};
pub use controller::Controller;
pub use federation::{Federation, SYSTEM, shared, shared_with_nodes};
pub use fleet::{Fleet, with_own_clusters};
pub use kubefedctl::sandbox::{Controllers, Image, free_port};
pub use receiver::Receiver;
pub use run::{Output, Run, Running, kubefedctl, shell};
pub use wait::{eventually, eventually_eq};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap()
    });
    RUNTIME.block_on(future)
}
