//! Whether `Ready` and `status --wait` tell the truth.

mod causes;
mod kubectl;
mod members;

use serde_json::{Value, json};

use crate::{
    controller::{Objects, federated, placed_in, with},
    support::{Federation, Image, Run, shared_with_nodes},
};

/// One federated object called `web`, in member `a` of a namespace of its own.
struct App {
    fed: &'static Federation,
    kind: &'static str,
    ns: String,
}

impl App {
    fn new(kind: &'static str) -> Self {
        Self::inside(shared_with_nodes(), kind)
    }

    fn inside(fed: &'static Federation, kind: &'static str) -> Self {
        Self {
            fed,
            kind,
            ns: fed.namespace("ready"),
        }
    }

    fn objects(&self) -> Objects<'_> {
        Objects {
            fed: self.fed,
            kind: self.kind,
            namespace: &self.ns,
        }
    }

    /// A Pod template whose image is this namespace's own.
    fn pods(&self, tag: &str) -> Value {
        let container = json!({"name": "app", "image": format!("{}:{tag}", self.ns)});
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
    }

    fn set_image(&self, tag: &str, image: Image) {
        self.fed
            .cluster("a")
            .set_image(&format!("{}:{tag}", self.ns), image);
    }

    fn create(&self, spec: Value) {
        let object = federated(self.kind, "web", json!({"template": {"spec": spec}}));
        self.objects()
            .create(&with(object, placed_in(&["a"])), "True a");
    }

    fn create_workload(&self, spec: Value) {
        self.create(with(
            json!({"selector": {"matchLabels": {"app": "web"}}, "template": self.pods("1")}),
            spec,
        ));
    }

    fn edit(&self, spec: Value) {
        self.objects().edit(
            "web",
            json!({"spec": {"template": {"spec": spec}}}),
            "True a",
        );
    }

    fn status(&self, flags: &str) -> Run {
        self.fed
            .kubefedctl(&format!("status {} web -n {} {flags}", self.kind, self.ns))
    }

    /// Waits until the controller gives this cause for not being ready.
    #[track_caller]
    fn expect_cause(&self, cause: &str) {
        self.objects().on_host().wait_until("web", cause, |object| {
            let ready = &object["status"]["conditions"][1];
            ready["status"] == "False" && ready["message"].as_str().unwrap().contains(cause)
        });
    }
}
