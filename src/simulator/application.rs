//! The application that users ship with `apply`: plain manifests with hooks and waves, an autoscaler and policies.

use serde_json::{Value, json};

use super::{
    scene::{self, API_REPLICAS, BAD_IMAGE, SHOP},
    server::Id,
};
use crate::api::{Resource, kinds, names};

pub const NAME: &str = "shop";
/// Of the Deployment `worker`, which a preference divides.
pub const WORKER_REPLICAS: i64 = 6;
/// The least and the most of the Deployment `web`, which has an autoscaler.
pub const WEB_REPLICAS: [i64; 2] = [2, 5];
/// A label of every manifest.
const PART: &str = "part-of";
/// A label of the manifests that change with each release.
const RELEASE: &str = "release";

/// The objects that change with each release, by plural and name, from the lowest wave up.
pub const WAVES: [&[(&str, &str)]; 4] = [
    &[("jobs", "migrate")],
    &[("configmaps", "pages")],
    &[("deployments", "web"), ("deployments", "api")],
    &[("jobs", "smoke")],
];

/// One state of the manifests in git.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub number: u64,
    /// The Job or the Deployment whose image is bad.
    pub broken: Option<&'static str>,
    pub has_notes: bool,
    pub has_claim: bool,
    pub has_rollout_policy: bool,
}

/// Of a copy or a template.
pub fn release_of(object: &Value) -> Option<u64> {
    object["metadata"]["labels"][RELEASE].as_str()?.parse().ok()
}

/// Of a copy, or of an object in the host.
pub fn is_of_application(object: &Value) -> bool {
    object["metadata"]["labels"][PART] == NAME
}

/// An object of the input, with its type.
pub struct Manifest {
    pub kind: Resource,
    pub object: Value,
}

impl Manifest {
    pub fn new(kind: Resource, name: &str, mut object: Value) -> Self {
        let head = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.kind,
            "metadata": {"name": name, "labels": {PART: NAME}},
        });
        json_patch::merge(&mut object, &head);
        Self { kind, object }
    }

    fn of_release(mut self, number: u64) -> Self {
        self.object["metadata"]["labels"][RELEASE] = json!(number.to_string());
        self
    }

    pub fn annotated(mut self, name: &str, value: &str) -> Self {
        self.object["metadata"]["annotations"][name] = json!(value);
        self
    }

    /// What `apply` makes of it in the host.
    pub fn stored_as(&self) -> Id {
        let name = self.object["metadata"]["name"].as_str().unwrap();
        if self.kind.group.ends_with(".kubefed.io") {
            Id::new(&self.kind.plural, SHOP, name)
        } else {
            scene::federated(&self.kind.plural, name)
        }
    }
}

impl Release {
    pub fn manifests(&self) -> Vec<Manifest> {
        // As Kustomize names it, so that each release leaves one to prune.
        let settings = format!("settings-{}", self.number);
        let data = json!({"data": {"key": self.number.to_string()}});
        let service = json!({"spec": {"selector": {"app": "web"}}});
        let worker = scene::deployment("worker", 1, "worker:1", "pages");
        let mut manifests = vec![
            self.hook("migrate", "pre-install,pre-upgrade"),
            Manifest::new(kinds::CONFIG_MAP, "pages", data.clone())
                .of_release(self.number)
                .annotated(names::WAVE, "-1"),
            Manifest::new(kinds::CONFIG_MAP, &settings, data.clone()),
            self.deployment("web", WEB_REPLICAS[0], &settings),
            self.deployment("api", API_REPLICAS, "pages"),
            Manifest::new(kinds::DEPLOYMENT, "worker", worker),
            Manifest::new(kinds::SERVICE, "web", service),
            self.hook("smoke", "post-install,post-upgrade"),
        ];
        manifests.extend(scaling());
        if self.has_notes {
            manifests.push(Manifest::new(kinds::CONFIG_MAP, "notes", data));
        }
        if self.has_claim {
            let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"]}});
            manifests.push(Manifest::new(kinds::PERSISTENT_VOLUME_CLAIM, "data", claim));
        }
        if self.has_rollout_policy {
            manifests.push(rollout_policy());
        }
        manifests
    }

    fn image(&self, name: &str) -> String {
        if self.broken == Some(name) {
            format!("{name}:{}-{BAD_IMAGE}", self.number)
        } else {
            format!("{name}:{}", self.number)
        }
    }

    fn deployment(&self, name: &str, replicas: i64, settings: &str) -> Manifest {
        let deployment = scene::deployment(name, replicas, &self.image(name), settings);
        Manifest::new(kinds::DEPLOYMENT, name, deployment).of_release(self.number)
    }

    fn hook(&self, name: &str, occasions: &str) -> Manifest {
        let container = json!({"name": name, "image": self.image(name)});
        let pods = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
        Manifest::new(kinds::JOB, name, json!({"spec": {"template": pods}}))
            .of_release(self.number)
            .annotated("helm.sh/hook", occasions)
    }
}

/// Each Deployment gets its replicas in another way.
fn scaling() -> [Manifest; 3] {
    let autoscaler = json!({"spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "minReplicas": WEB_REPLICAS[0],
        "maxReplicas": WEB_REPLICAS[1],
    }});
    let policy = json!({"spec": {
        "resourceSelectors": [{"kind": "FederatedDeployment", "name": "api"}],
        "distribution": {"strategy": "WeightedDistribution", "rebalance": true},
        "failover": {"tolerationSeconds": 10},
    }});
    let preference = json!({"spec": {
        "targetKind": "FederatedDeployment",
        "totalReplicas": WORKER_REPLICAS,
        "rebalance": true,
    }});
    [
        Manifest::new(kinds::AUTOSCALER, "web", autoscaler),
        Manifest::new(kinds::PROPAGATED_POLICY, &scene::policy().name, policy),
        Manifest::new(kinds::PREFERENCE, "worker", preference),
    ]
}

pub fn rollout_policy() -> Manifest {
    let policy = json!({"spec": {
        "app": NAME,
        "stages": [
            {"name": "canary", "clusters": [{"name": "a"}], "soakSeconds": 2},
            {"name": "rest", "approval": true},
        ],
        "progressDeadlineSeconds": 30,
        "onFailure": "Rollback",
    }});
    Manifest::new(kinds::ROLLOUT_POLICY, &scene::rollout_policy().name, policy)
}
