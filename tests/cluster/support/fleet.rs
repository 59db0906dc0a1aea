//! Bare clusters that belong to one test.

use std::{
    cell::RefCell,
    env, fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, Weak},
};

use kubefedctl::sandbox::{ControlPlane, Controllers, Programs, Sandbox, Spec};
use serde_json::Value;

use super::{Cluster, Run, block_on, kubefedctl};

/// How many tests may have clusters of their own at once, however many cores there are: each cluster takes 350 MB.
const PRIVATE_FLEETS: usize = 3;

pub struct Fleet {
    pub sandbox: Sandbox,
    clients: Vec<Cluster>,
    _turn: Option<Arc<Turn>>,
}

impl Fleet {
    /// A cluster and a context for each name. The first is the host, and the current context.
    pub fn new(names: &[&str]) -> Self {
        Self::with(
            &names
                .iter()
                .map(|name| (*name, Controllers::Basic))
                .collect::<Vec<_>>(),
        )
    }

    /// The same, with a choice of Kubernetes' own controllers for each cluster.
    pub fn with(clusters: &[(&str, Controllers)]) -> Self {
        Self::start(Ipv4Addr::LOCALHOST, clusters, programs, Some(Turn::take()))
    }

    /// The same for a fleet that many tests will use, so that it takes no test's turn.
    pub fn lasting(clusters: &[(&str, Controllers)]) -> Self {
        Self::start(Ipv4Addr::LOCALHOST, clusters, programs, None)
    }

    /// A lasting fleet whose API servers are at an address of a private network, where real nodes can reach them.
    #[allow(dead_code, reason = "only the tests on real containers use it")]
    pub fn for_real_nodes(address: Ipv4Addr, names: &[&str]) -> Self {
        let clusters: Vec<_> = names
            .iter()
            .map(|name| (*name, Controllers::RealNodes))
            .collect();
        Self::start(address, &clusters, |_| programs(0), None)
    }

    /// As `new`, where every cluster has the host's version.
    pub fn of_hosts(names: &[&str]) -> Self {
        let clusters: Vec<_> = names
            .iter()
            .map(|name| (*name, Controllers::Basic))
            .collect();
        Self::start(
            Ipv4Addr::LOCALHOST,
            &clusters,
            |_| programs(0),
            Some(Turn::take()),
        )
    }

    fn start(
        address: Ipv4Addr,
        clusters: &[(&str, Controllers)],
        programs: fn(usize) -> Programs,
        turn: Option<Arc<Turn>>,
    ) -> Self {
        let specs = clusters
            .iter()
            .enumerate()
            .map(|(index, &(name, controllers))| Spec {
                name: name.to_owned(),
                programs: programs(index),
                controllers,
            });
        let specs = specs.collect();
        let sandbox = block_on(Sandbox::start_at(address, specs)).unwrap();
        let clients = sandbox.clusters.iter().map(Cluster::new).collect();
        Self {
            sandbox,
            clients,
            _turn: turn,
        }
    }

    pub fn host(&self) -> &Cluster {
        &self.clients[0]
    }

    /// Every cluster but the host.
    pub fn members(&self) -> &[Cluster] {
        &self.clients[1..]
    }

    #[track_caller]
    pub fn cluster(&self, name: &str) -> &Cluster {
        self.clients
            .iter()
            .find(|cluster| cluster.name == name)
            .expect("a cluster of the fleet")
    }

    /// The server itself: its address, CA and administrator's token.
    #[track_caller]
    pub fn server(&self, name: &str) -> &ControlPlane {
        self.sandbox.cluster(name).unwrap()
    }

    /// The binary with this fleet's kubeconfig. `words` is split at white space.
    pub fn kubefedctl(&self, words: &str) -> Run {
        kubefedctl(words).env("KUBECONFIG", self.kubeconfig())
    }

    /// A command in a namespace as a terminal shows it, with its exit code. The namespace is called `shop` there.
    pub fn transcript(&self, line: &str, namespace: &str) -> String {
        let output = self.kubefedctl(&format!("-n {namespace} {line}")).output();
        format!(
            "$ kubefedctl {line}\n{}{}[{}]\n\n",
            output.stdout, output.stderr, output.code
        )
        .replace(namespace, "shop")
    }

    pub fn kubectl(&self, words: &str) -> Run {
        Run::new(&programs(0).path("kubectl"), words).env("KUBECONFIG", self.kubeconfig())
    }

    /// The path of a kubeconfig in JSON, in which a cluster, its user and its context all have the cluster's name.
    pub fn kubeconfig(&self) -> PathBuf {
        self.sandbox.kubeconfig()
    }

    /// Writes a changed copy of the kubeconfig.
    pub fn kubeconfig_with(&self, change: impl FnOnce(&mut Value)) -> PathBuf {
        let mut config = serde_json::from_slice(&fs::read(self.kubeconfig()).unwrap()).unwrap();
        change(&mut config);
        self.file(
            &format!("kubeconfig-{}", fastrand::u64(..)),
            config.to_string(),
        )
    }

    /// A folder that goes with the fleet. It holds `ca.crt` and `ca.key`, which every cluster trusts for clients too.
    pub fn folder(&self) -> &Path {
        self.sandbox.keeper.folder()
    }

    /// Writes a file into that folder.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// The API server keeps its connections and answers nothing.
    pub fn hang(&self, name: &str) {
        self.server(name).hang().unwrap();
    }

    pub fn resume(&self, name: &str) {
        self.server(name).resume().unwrap();
    }

    /// Kills the API server, so that connections are refused.
    pub fn stop(&self, name: &str) {
        self.server(name).stop();
    }

    /// Kills the API server if it runs, and waits for a new one on the same address and data.
    pub fn restart(&self, name: &str) {
        block_on(self.server(name).restart(&self.sandbox.keeper)).unwrap();
    }

    /// Breaks every watch so that it cannot resume: its client is told 410 Gone, and must list again.
    pub fn lose_watch_history(&self, name: &str) {
        // Watches are served from memory, which a new server fills from now on; the write leaves every client behind.
        let marker = serde_json::json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"generateName": "marker-"},
            "template": {"spec": {"containers": [{"name": "none", "image": "none"}]}}});
        self.cluster(name).create("kube-system", &marker);
        self.restart(name);
    }
}

/// Runs something that starts clusters by itself: in its turn, and given the folder of the host's programs.
pub fn with_own_clusters(run: impl FnOnce(&Path)) {
    let _turn = Turn::take();
    run(programs(0).path("kubectl").parent().unwrap());
}

/// The programs of a fleet's `index`th cluster. Members take the versions in `KUBE_MEMBER_VERSIONS` in turn.
pub fn programs(index: usize) -> Programs {
    let versions = env::var(if index == 0 {
        "KUBE_HOST_VERSION"
    } else {
        "KUBE_MEMBER_VERSIONS"
    })
    .unwrap_or_default();
    let version = versions
        .split(',')
        .filter(|version| !version.is_empty())
        .cycle()
        .nth(index.saturating_sub(1));
    Programs::find(version, |version, cache| {
        eprintln!("installing Kubernetes {version} in {}", cache.display())
    })
    .unwrap()
}

/// A test's right to run private fleets. One serves all the fleets of a test, so that none waits for itself.
struct Turn;

static TURNS_TAKEN: Mutex<usize> = Mutex::new(0);
static TURN_ENDED: Condvar = Condvar::new();

impl Turn {
    fn take() -> Arc<Self> {
        thread_local!(static HELD: RefCell<Weak<Turn>> = RefCell::default());
        HELD.with_borrow_mut(|held| {
            held.upgrade().unwrap_or_else(|| {
                *TURN_ENDED
                    .wait_while(TURNS_TAKEN.lock().unwrap(), |taken| {
                        *taken >= PRIVATE_FLEETS
                    })
                    .unwrap() += 1;
                let turn = Arc::new(Self);
                *held = Arc::downgrade(&turn);
                turn
            })
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TURNS_TAKEN.lock().unwrap() -= 1;
        TURN_ENDED.notify_one();
    }
}
