//! Policies, preferences, failover and `drain`, from the host's objects to the members' copies.

mod capacity;
mod examples;
mod moves;
mod policies;
mod preferences;
mod scheduler;

use serde_json::{Value, json};

use crate::support::{Api, Federation, eventually_eq};

/// One workload, with its policy or preference of the same name.
struct App<'a> {
    fed: &'a Federation,
    ns: &'a str,
    name: &'a str,
    kind: &'a str,
}

impl<'a> App<'a> {
    fn new(fed: &'a Federation, ns: &'a str, name: &'a str) -> Self {
        Self {
            fed,
            ns,
            name,
            kind: "Deployment",
        }
    }

    fn manifest(&self, replicas: i64) -> Value {
        let labels = json!({"app": self.name});
        let container =
            json!({"name": "app", "image": "nginx:1.27", "resources": {"requests": {"cpu": "1"}}});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        json!({
            "apiVersion": "types.kubefed.io/v1beta1", "kind": format!("Federated{}", self.kind), "metadata": {"name": self.name},
            "spec": {"template": {"spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod}}},
        })
    }

    fn with_policy(self, replicas: i64, mut spec: Value) -> Self {
        spec["resourceSelectors"] =
            json!([{"kind": format!("Federated{}", self.kind), "name": self.name}]);
        self.create("policy.kubefed.io/v1alpha1", "PropagatedPolicy", spec);
        self.fed.host().create(self.ns, &self.manifest(replicas));
        self
    }

    fn with_preference(self, total: i64, mut spec: Value) -> Self {
        (spec["targetKind"], spec["totalReplicas"]) =
            (format!("Federated{}", self.kind).into(), total.into());
        self.fed.host().create(self.ns, &self.manifest(1));
        self.create(
            "scheduling.kubefed.io/v1alpha1",
            "ReplicaSchedulingPreference",
            spec,
        );
        self
    }

    fn create(&self, api_version: &str, kind: &str, spec: Value) {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.name}, "spec": spec});
        self.fed.host().create(self.ns, &object);
    }

    fn federated(&self) -> Api {
        self.fed
            .host()
            .api(&format!("Federated{}", self.kind), self.ns)
    }

    fn edit(&self, kind: &str, spec: Value) {
        self.fed
            .host()
            .api(kind, self.ns)
            .merge(self.name, json!({"spec": spec}));
    }

    fn scale(&self, replicas: i64) {
        self.federated().merge(
            self.name,
            json!({"spec": {"template": {"spec": {"replicas": replicas}}}}),
        );
    }

    fn copies(&self, member: &str) -> Api {
        self.fed.cluster(member).api(self.kind, self.ns)
    }

    /// What the members that answer are asked to run, as `a=3 b=6`.
    fn spread(&self) -> String {
        let members = self
            .fed
            .members()
            .iter()
            .filter(|member| member.read("/version").is_ok());
        let copies = members
            .filter_map(|member| Some((&member.name, self.copies(&member.name).get(self.name)?)));
        copies
            .map(|(member, copy)| format!("{member}={}", copy["spec"]["replicas"]))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    fn becomes(&self, spread: &str) {
        eventually_eq(self.name, spread, || self.spread());
    }

    /// Waits until the decision is flagged, and gives its message.
    #[track_caller]
    fn flagged(&self, reason: &str) -> String {
        let object = self.federated().wait_until(self.name, reason, |it| {
            it["status"]["scheduling"]["reason"] == reason
        });
        object["status"]["scheduling"]["message"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Does the work of a member's own controllers and Nodes.
    fn set_ready(&self, member: &str, ready: i64) {
        self.copies(member).set_ready(self.name, ready);
    }
}

fn weighted(clusters: Value) -> Value {
    json!({"distribution": {"strategy": "WeightedDistribution", "clusters": clusters}})
}

fn one_to_two() -> Value {
    json!({"a": {"weight": 1}, "b": {"weight": 2}})
}

fn four_to_six_each() -> Value {
    json!({"a": {"minReplicas": 4, "maxReplicas": 6}, "b": {"minReplicas": 4, "maxReplicas": 6}})
}

/// Only a stopped member may look lost, however slow the machine.
fn private(members: &[&str]) -> Federation {
    let leader_elect = json!({"leaseDuration": "120s", "renewDeadline": "100s"});
    Federation::of(members)
        .config(json!({"clusterHealthCheck": {"timeout": "30s"}, "leaderElect": leader_elect}))
        .start()
}
