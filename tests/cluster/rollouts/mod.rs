//! Staged rollouts, restarts and scaling, on stand-in nodes.

mod gates;
mod guards;
mod history;
mod lost_state;
mod notifications;
mod restarts;
mod results;
mod rollbacks;
mod scaling;
mod stages;

use serde_json::{Value, json};

use crate::{
    applications::{App, IMAGE},
    support::{Run, shared_with_nodes},
};

/// An application in `a` and `b` under a RolloutPolicy of its own name. `a` is the canary, and `b` needs an approval.
pub struct Staged(pub App<'static>);

impl std::ops::Deref for Staged {
    type Target = App<'static>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub fn policy(name: &str, spec: Value) -> Value {
    let stages = json!([{"name": "canary", "clusters": [{"name": "a"}]}, {"name": "rest", "approval": true}]);
    let mut policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": name}, "spec": {"app": name, "stages": stages}});
    json_patch::merge(&mut policy["spec"], &spec);
    policy
}

impl Staged {
    /// Ships the manifests, and then makes the policy.
    pub fn new(name: &'static str, manifests: &[Value], spec: Value) -> Self {
        let staged = Self(App::new(shared_with_nodes(), name));
        staged.apply("--wait", manifests);
        staged
            .fleet
            .host()
            .create(&staged.namespace, &policy(name, spec));
        staged.expect("Complete", 1);
        staged
    }

    pub fn rollout(&self, words: &str) -> Run {
        self.fleet.kubefedctl(&format!(
            "rollout {words} {} -n {}",
            self.name, self.namespace
        ))
    }

    /// Waits for the policy's status, and returns it.
    #[track_caller]
    pub fn expect(&self, phase: &str, revision: u64) -> Value {
        let holds =
            |it: &Value| it["status"]["phase"] == phase && it["status"]["revision"] == revision;
        self.api("host", "RolloutPolicy").wait_until(
            self.name,
            &format!("be {phase} at {revision}"),
            holds,
        )["status"]
            .take()
    }

    #[track_caller]
    pub fn approve(&self, revision: u64) {
        self.expect("WaitingForApproval", revision);
        self.rollout("approve").ok();
        self.rollout("status").ok().says("Complete");
    }

    /// A field of a copy in `a` and in `b`.
    pub fn field(&self, kind: &str, name: &str, pointer: &str) -> [Value; 2] {
        ["a", "b"].map(|member| self.api(member, kind).field(name, pointer))
    }

    pub fn images(&self) -> [Value; 2] {
        self.field("Deployment", "web", IMAGE)
    }
}
