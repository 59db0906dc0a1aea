//! A fleet with a control plane: `init`, `join` of each member, and a running controller.

use std::{ops::Deref, sync::LazyLock};

use serde_json::{Value, json};

use super::{Controller, Controllers, Fleet};

/// The control plane's namespace.
pub const SYSTEM: &str = "kube-federation-system";

/// It has all the methods of its `Fleet`.
pub struct Federation {
    pub controller: Controller,
    fleet: Fleet,
    flags: String,
}

/// How to start a `Federation`. The host is called `host`.
#[must_use]
pub struct Setup {
    members: Vec<String>,
    controllers: Controllers,
    scope: &'static str,
    config: Value,
    flags: String,
}

/// The one federation that all tests may use and none may disrupt. Its members run no workload controllers, and have
/// these labels:
///
/// | | `region` | `environment` |
/// |---|---|---|
/// | `a` | `us` | `production` |
/// | `b` | `eu` | `production` |
/// | `c` | `cn` | `staging` |
pub fn shared() -> &'static Federation {
    static SHARED: LazyLock<Federation> = LazyLock::new(|| {
        let federation = Federation::of(&["a", "b", "c"]).patient().start_lasting();
        for (member, region, environment) in [
            ("a", "us", "production"),
            ("b", "eu", "production"),
            ("c", "cn", "staging"),
        ] {
            federation.label(
                member,
                json!({"region": region, "environment": environment}),
            );
        }
        federation
    });
    SHARED.controller.show_log_on_failure();
    assert_eq!(
        SHARED.controller.exit_code(),
        None,
        "the shared controller ended:\n{}",
        SHARED.controller.log()
    );
    &SHARED
}

/// The same for tests that need Pods: its members `a` and `b` have stand-in nodes.
pub fn shared_with_nodes() -> &'static Federation {
    static SHARED: LazyLock<Federation> = LazyLock::new(|| {
        let federation = Federation::of(&["a", "b"])
            .nodes()
            .patient()
            .start_lasting();
        for kind in [
            "statefulsets",
            "daemonsets",
            "pods",
            "persistentvolumeclaims",
        ] {
            federation.kubefedctl(&format!("enable {kind}")).ok();
        }
        federation
    });
    SHARED.controller.show_log_on_failure();
    &SHARED
}

impl Federation {
    /// A private federation with these members, all ready.
    pub fn new(members: &[&str]) -> Self {
        Self::of(members).start()
    }

    /// The same, with options to set before `start`.
    pub fn of(members: &[&str]) -> Setup {
        Setup {
            members: members.iter().map(|name| name.to_string()).collect(),
            controllers: Controllers::Basic,
            scope: "Cluster",
            config: json!({
                "controllerDuration": {"availableDelay": "1s", "unavailableDelay": "1s"},
                "deletionGuard": {"delay": "1s"},
                "clusterHealthCheck": {"period": "500ms", "timeout": "3s", "failureThreshold": 2},
                "leaderElect": {"leaseDuration": "10s", "renewDeadline": "9s", "retryPeriod": "500ms"},
            }),
            flags: String::new(),
        }
    }

    /// Stops the controller if it runs, and starts a new one. After a `kill`, that one must wait out the lease.
    #[track_caller]
    pub fn restart_controller(&mut self) {
        if self.controller.exit_code().is_none() {
            self.controller.stop();
        }
        self.controller = self.another_controller();
    }

    /// Starts one more controller, to compete with the first.
    #[track_caller]
    pub fn another_controller(&self) -> Controller {
        Controller::start(&self.fleet, &self.flags)
    }
}

/// What needs a running controller, wherever that runs.
impl Fleet {
    /// Makes a new namespace, federates it to all members, and waits until they have it.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> String {
        let name = self.host().namespace(prefix);
        let federated = json!({
            "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedNamespace",
            "metadata": {"name": name}, "spec": {"placement": {"clusterSelector": {}}},
        });
        self.host().create(&name, &federated);
        for member in self.members() {
            member.api("Namespace", "").wait_for(&name);
        }
        name
    }

    /// Merges labels into a member's KubeFedCluster; null removes one.
    #[track_caller]
    pub fn label(&self, member: &str, labels: Value) {
        self.host()
            .api("KubeFedCluster", SYSTEM)
            .merge(member, json!({"metadata": {"labels": labels}}));
    }

    /// Waits until the controller reports the member ready, or not ready.
    #[track_caller]
    pub fn wait_ready(&self, member: &str, ready: bool) {
        self.host().api("KubeFedCluster", SYSTEM).wait_until(
            member,
            &format!("ready={ready}"),
            |member| {
                let mut conditions = member["status"]["conditions"]
                    .as_array()
                    .into_iter()
                    .flatten();
                conditions
                    .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
                    == ready
            },
        );
    }
}

impl Deref for Federation {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl Setup {
    /// Confines the control plane to its own namespace, `SYSTEM`.
    pub fn namespaced(self) -> Self {
        Self {
            scope: "Namespaced",
            ..self
        }
    }

    /// Has the members make Pods and write the status of workloads.
    pub fn workloads(self) -> Self {
        Self {
            controllers: Controllers::Workloads,
            ..self
        }
    }

    /// Gives each member a stand-in node, on which Pods become ready, Jobs finish and claims bind.
    pub fn nodes(self) -> Self {
        Self {
            controllers: Controllers::Nodes,
            ..self
        }
    }

    /// Merges into the spec of the KubeFedConfig, before the controller starts.
    pub fn config(mut self, spec: Value) -> Self {
        json_patch::merge(&mut self.config, &spec);
        self
    }

    /// For a federation in which nothing fails on purpose, so that a slow machine does not look like a failure.
    pub fn patient(self) -> Self {
        self.config(json!({
            "clusterHealthCheck": {"period": "2s", "timeout": "30s", "failureThreshold": 5},
            "leaderElect": {"leaseDuration": "120s", "renewDeadline": "100s", "retryPeriod": "5s"},
        }))
    }

    /// More flags for the controller, such as `-v 9`.
    pub fn flags(self, flags: &str) -> Self {
        Self {
            flags: flags.to_owned(),
            ..self
        }
    }

    pub fn start(self) -> Federation {
        self.start_on(Fleet::with)
    }

    /// Starts one that many tests will use, so that it takes no test's turn.
    pub fn start_lasting(self) -> Federation {
        self.start_on(Fleet::lasting)
    }

    fn start_on(self, fleet: impl FnOnce(&[(&str, Controllers)]) -> Fleet) -> Federation {
        let mut clusters = vec![("host", Controllers::Basic)];
        clusters.extend(
            self.members
                .iter()
                .map(|name| (name.as_str(), self.controllers)),
        );
        let fleet = fleet(&clusters);
        fleet
            .kubefedctl(&format!("init --scope {}", self.scope))
            .ok();
        fleet
            .host()
            .api("KubeFedConfig", SYSTEM)
            .merge("kubefed", json!({"spec": self.config}));
        for member in &self.members {
            fleet.kubefedctl(&format!("join {member}")).ok();
        }
        let federation = Federation {
            controller: Controller::start(&fleet, &self.flags),
            fleet,
            flags: self.flags,
        };
        for member in &self.members {
            federation.wait_ready(member, true);
        }
        federation
    }
}
