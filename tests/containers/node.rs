//! Real nodes, each in namespaces of its own, on a bridge in the test program's private network.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard},
};

use kubefedctl::sandbox::Process;
use serde_json::json;

use crate::{
    lab::BUSYBOX,
    support::{Fleet, eventually, fleet::programs},
};

/// The bridge's own address, where the API servers listen.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);

fn ip(words: &str) -> String {
    run(Command::new("ip").args(words.split(' ')))
}

pub fn make_network() {
    assert_eq!(
        ip("-oneline link show up"),
        "",
        "this network is in use; run these tests with .ci/containers"
    );
    ip("link set lo up");
    ip("link add nodes up type bridge");
    ip(&format!("address add {GATEWAY}/24 dev nodes"));
    fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap();
    // `ip netns` keeps its names there.
    run(Command::new("mount").args(["-t", "tmpfs", "tmpfs", "/run"]));
}

pub struct Node {
    name: String,
    address: String,
    socket: PathBuf,
    process: Mutex<Process>,
}

impl Node {
    /// Starts the one node of the cluster with this name, and gives it that name too.
    pub fn start(fleet: &Fleet, name: &str, number: u8) -> Self {
        let (address, pods) = (
            format!("10.99.0.{}", 10 + number),
            format!("10.99.{}.0/24", 10 + number),
        );
        let socket = fleet.folder().join(format!("{name}-containerd.sock"));
        write_settings(fleet, name, &socket, &pods);
        ip(&format!("netns add {name}"));
        ip(&format!(
            "link add to-{name} master nodes up type veth peer eth0 netns {name}"
        ));
        ip(&format!("route add {pods} via {address}"));

        Self {
            process: Mutex::new(boot(fleet, name, &address)),
            name: name.to_owned(),
            address,
            socket,
        }
    }

    /// Ends it with all its containers at once. What they wrote stays.
    pub fn kill(&self) {
        self.process().kill();
    }

    /// Starts it again after `kill`, as after a loss of power.
    pub fn reboot(&self, fleet: &Fleet) {
        *self.process() = boot(fleet, &self.name, &self.address);
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap()
    }

    pub fn import(&self, archive: &Path) {
        eventually("containerd", || {
            self.socket
                .exists()
                .then_some(())
                .ok_or_else(|| self.process().tail())
        });
        run(Command::new("ctr")
            .arg("--address")
            .arg(&self.socket)
            .args(["--namespace=k8s.io", "images", "import"])
            .arg(archive));
    }

    pub fn enter(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "--mount",
            "--target",
            &self.process().id().to_string(),
            program,
        ]);
        command
    }

    pub fn root(&self) -> PathBuf {
        format!("/proc/{}/root", self.process().id()).into()
    }

    pub fn log_path(&self) -> PathBuf {
        self.process().log_path().to_owned()
    }
}

fn boot(fleet: &Fleet, name: &str, address: &str) -> Process {
    let mut command = Command::new("nsenter");
    command
        .arg(format!("--net=/run/netns/{name}"))
        .args("unshare --mount --pid --uts --fork --mount-proc --kill-child sh -c".split(' '))
        .args([
            include_str!("node.sh"),
            "node",
            name,
            address,
            &GATEWAY.to_string(),
        ])
        .arg(programs(0).path(""));
    fleet
        .sandbox
        .keeper
        .spawn(&format!("{name}-node"), &mut command)
        .unwrap()
}

fn write_settings(fleet: &Fleet, name: &str, socket: &Path, pods: &str) {
    let [store, networks] =
        ["store", "networks"].map(|what| fleet.folder().join(format!("{name}-{what}")));
    fleet.file(
        &format!("{name}-containerd.toml"),
        format!(
            "version = 2
        root = {store:?}
        [grpc]
        address = {socket:?}
        [plugins.'io.containerd.grpc.v1.cri']
        sandbox_image = {BUSYBOX:?}
        disable_apparmor = true
        restrict_oom_score_adj = true
        [plugins.'io.containerd.grpc.v1.cri'.cni]
        bin_dir = '/usr/lib/cni'
        conf_dir = {networks:?}"
        ),
    );

    let addresses = json!({"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]});
    let network = json!({"name": name, "cniVersion": "0.4.0", "plugins": [{"type": "ptp", "ipam": addresses}]});
    fs::create_dir(&networks).unwrap();
    fs::write(networks.join("pods.conflist"), network.to_string()).unwrap();

    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", socket.display()),
        // Only this private network reaches it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        // The machine's cgroups, swap, DNS and disk are not its to manage.
        // With no cgroup for each Pod, the kubelet can crash as it resizes one.
        "featureGates": {"KubeletInUserNamespace": true, "InPlacePodVerticalScaling": false},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "resolvConf": "",
        "evictionHard": {"memory.available": "64Mi"},
        "imageGCHighThresholdPercent": 100,
    });
    fleet.file(&format!("{name}-kubelet.json"), kubelet.to_string());
}

/// Runs a program to its end, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
