//! The StandbyPolicy of the application `db`, whose passes begin when a test asks for them.

use std::thread;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    lab::lab,
    support::{Api, Output, eventually},
};

/// Longer than any wait of a test.
const INTERVAL: &str = "5m";

/// Deleted when dropped.
pub struct Policy {
    ns: String,
}

impl Policy {
    /// Its first pass begins at once. `more` is merged into its spec.
    pub fn create(ns: &str, more: Value) -> Self {
        let mut spec = json!({"app": "db", "cluster": "b", "interval": INTERVAL});
        json_patch::merge(&mut spec, &more);
        let policy = json!({
            "apiVersion": "policy.kubefed.io/v1alpha1",
            "kind": "StandbyPolicy",
            "metadata": {"name": "db"},
            "spec": spec,
        });
        lab().host().create(ns, &policy);
        Self { ns: ns.to_owned() }
    }

    fn api(&self) -> Api {
        lab().host().api("StandbyPolicy", &self.ns)
    }

    pub fn status(&self) -> Value {
        self.api().field("db", "/status")
    }

    pub fn has_pass(&self) -> bool {
        let moves = lab().host().api("Move", &self.ns).list();
        moves
            .iter()
            .any(|stored| stored["spec"]["data"] == "KeepStandby")
    }

    /// Waits for this reason of the condition `Ready`, with this in its message.
    #[track_caller]
    pub fn wait_for(&self, reason: &str, text: &str) {
        self.api().wait_until("db", reason, |policy| {
            let mut conditions = policy["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            let is_current =
                policy["status"]["observedGeneration"] == policy["metadata"]["generation"];
            is_current
                && conditions.any(|condition| {
                    let message = condition["message"].as_str().unwrap_or_default();
                    condition["type"] == "Ready"
                        && condition["reason"] == reason
                        && message.contains(text)
                })
        });
    }

    /// Waits until the last pass has made a copy and no other is under way, and returns the copy's date.
    #[track_caller]
    pub fn wait_for_copy(&self) -> Timestamp {
        self.wait_for("Protected", "");
        eventually("the pass to end", || {
            let is_over = !self.has_pass();
            let status = self.status();
            if is_over && status["lastPass"]["failure"].is_null() {
                Ok(date(&status["workloads"][0]["copyAsOf"]))
            } else {
                Err(status.to_string())
            }
        })
    }

    /// While this is on, one pass follows another.
    pub fn hurry(&self, is_on: bool) {
        let interval = if is_on { "1s" } else { INTERVAL };
        self.api()
            .merge("db", json!({"spec": {"interval": interval}}));
    }

    #[track_caller]
    pub fn begin_pass(&self) {
        self.hurry(true);
        eventually("a pass", || self.has_pass());
        self.hurry(false);
    }

    /// Runs a command in its namespace, prints it for the guide, and expects this exit code.
    #[track_caller]
    pub fn expect(&self, exit_code: i32, words: &str) -> Output {
        let words = format!("{words} -n {}", self.ns);
        let output = match words.strip_prefix("kubectl ") {
            Some(words) => lab().kubectl(words).output(),
            None => lab().kubefedctl(&words).output(),
        };
        let Output {
            stdout,
            stderr,
            code,
        } = &output;
        let time = Timestamp::now().strftime("%T");
        println!("{time} $ {words}\n{stderr}{stdout}[{code}]\n");
        assert_eq!(*code, exit_code, "{words}: {stderr}");
        output
    }

    /// Returns the date of the copy on which it has started.
    #[track_caller]
    pub fn fail_over(&self) -> Timestamp {
        let report = self.expect(0, "failover --app db --yes -o json").json();
        date(&report["copyAsOf"])
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        if thread::panicking() {
            let moves = lab().host().api("Move", &self.ns).list();
            let moves = Value::from_iter(moves.iter().map(|stored| stored["status"].clone()));
            let workload = lab()
                .host()
                .api("FederatedStatefulSet", &self.ns)
                .field("db", "/status");
            println!(
                "{}\npolicy: {}\nmoves: {moves}\nworkload: {workload}",
                self.ns,
                self.status()
            );
        }
        self.api().delete("db");
    }
}

#[track_caller]
fn date(text: &Value) -> Timestamp {
    serde_json::from_value(text.clone()).unwrap()
}
