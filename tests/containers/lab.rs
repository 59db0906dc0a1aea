//! The federation that these tests share. Every cluster has a real node, and the controller runs as Pods in the host.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::{
    image,
    node::{self, Node},
    support::{Fleet, wait::show_on_failure},
};

/// Every node has this image.
pub const BUSYBOX: &str = "images.test/busybox:1";
const CONTROLLER: &str = "images.test/kubefedctl:1";
const CLUSTERS: [&str; 4] = ["host", "a", "b", "c"];

pub struct Lab {
    nodes: Vec<Node>,
    fleet: Fleet,
}

pub fn lab() -> &'static Lab {
    static LAB: LazyLock<Lab> = LazyLock::new(Lab::start);
    LAB.nodes
        .iter()
        .for_each(|node| show_on_failure(&node.log_path()));
    &LAB
}

impl Lab {
    /// A program that sees the mounts of a member's node.
    pub fn on_node(&self, member: &str, program: &str) -> Command {
        self.node(member).enter(program)
    }

    /// A path by which this process finds what the node has mounted there.
    pub fn as_seen_on_node(&self, member: &str, path: &Path) -> PathBuf {
        self.node(member)
            .root()
            .join(path.strip_prefix("/").unwrap())
    }

    /// As when a member loses power: its containers die, and its API server neither answers nor refuses.
    pub fn switch_off(&self, member: &str) {
        self.hang(member);
        self.node(member).kill();
    }

    pub fn switch_on(&self, member: &str) {
        self.resume(member);
        self.node(member).reboot(&self.fleet);
    }

    fn node(&self, member: &str) -> &Node {
        let index = CLUSTERS.iter().position(|name| *name == member).unwrap();
        &self.nodes[index]
    }

    pub fn import(&self, members: &[&str], archive: &Path) {
        let nodes = CLUSTERS
            .iter()
            .zip(&self.nodes)
            .filter(|(name, _)| members.contains(name));
        nodes.for_each(|(_, node)| node.import(archive));
    }

    fn start() -> Self {
        node::make_network();
        let fleet = Fleet::for_real_nodes(node::GATEWAY, &CLUSTERS);
        let nodes: Vec<_> = (0..)
            .zip(CLUSTERS)
            .map(|(number, name)| Node::start(&fleet, name, number))
            .collect();
        let busybox = image::archive(fleet.folder(), BUSYBOX, |_| ());
        nodes.iter().for_each(|node| node.import(&busybox));
        let program = image::of_the_program(fleet.folder(), CONTROLLER);
        nodes.iter().for_each(|node| node.import(&program));
        for (name, node) in CLUSTERS.into_iter().zip(&nodes) {
            show_on_failure(&node.log_path());
            fleet
                .cluster(name)
                .api("Node", "")
                .wait_condition(name, "Ready", "True");
        }

        fleet.kubefedctl(&format!("init --image {CONTROLLER}")).ok();
        for member in &CLUSTERS[1..] {
            fleet.kubefedctl(&format!("join {member}")).ok();
            fleet.wait_ready(member, true);
        }
        Self { nodes, fleet }
    }
}

impl Deref for Lab {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}
