//! The application with data that users ship with `apply`, and the ways in which they place it.

use serde_json::{Value, json};

use super::{
    application::{self, Manifest, rollout_policy},
    scene::{self, BAD_IMAGE, CLASSES, SHOP},
    server::Id,
};
use crate::api::kinds;

/// A StatefulSet with one home.
pub const DB: Workload = Workload {
    plural: "statefulsets",
    name: "db",
};
/// A Deployment on the federated claim [`UPLOADS`].
pub const FILES: Workload = Workload {
    plural: "deployments",
    name: "files",
};
/// A StatefulSet whose replicas are divided, so that it has data in each member.
pub const QUEUE: Workload = Workload {
    plural: "statefulsets",
    name: "queue",
};
pub const UPLOADS: &str = "uploads";
/// The hook that fills [`UPLOADS`] after the install.
pub const SEED: &str = "seed";
/// The hook that runs before each install and upgrade.
pub const MIGRATE: &str = "migrate";
/// The CronJob that mounts [`UPLOADS`], and is never due.
pub const REPORT: &str = "report";
pub const QUEUE_REPLICAS: usize = 2;

/// One that writes to claims.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    pub plural: &'static str,
    pub name: &'static str,
}

impl Workload {
    pub fn owner(self) -> Id {
        scene::federated(self.plural, self.name)
    }

    pub fn copy(self) -> Id {
        Id::new(self.plural, SHOP, self.name)
    }

    pub fn has_claim(self, claim: &str) -> bool {
        match self {
            FILES => claim == UPLOADS,
            _ => claim.split('-').nth(1) == Some(self.name),
        }
    }
}

/// The federated objects that name a claim.
pub fn users_of(claim: &str) -> Vec<Id> {
    let workloads = [DB, FILES, QUEUE].into_iter();
    let naming = workloads.filter(|workload| workload.has_claim(claim));
    let mut users: Vec<_> = naming.map(Workload::owner).collect();
    if claim == UPLOADS {
        users.push(scene::federated("jobs", SEED));
        users.push(scene::federated("cronjobs", REPORT));
    }
    users
}

/// What says where the application runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placing {
    /// `--clusters`, with one member.
    Listed,
    /// `--cluster-selector`, which matches one member.
    Selected,
    /// A policy with `maxClusters: 1` and `failover`.
    Policy,
    /// A policy with `failover` that divides [`QUEUE`].
    Divided,
}

/// How a pass gets the files of one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consistency {
    /// `Auto`, in members that offer snapshots.
    Snapshot,
    /// `Auto`, in members that offer none.
    Rest,
    Stop,
    Hold,
}

impl Consistency {
    pub const ALL: [Self; 4] = [Self::Snapshot, Self::Rest, Self::Stop, Self::Hold];
}

/// The StandbyPolicy for the application, whose standby is in `b`.
#[derive(Clone, Copy, Debug)]
pub struct Standby {
    pub consistency: Consistency,
    /// Whether it has `failover`, with `acceptTwoWriters`.
    pub is_automatic: bool,
    /// Whether each Pod of [`DB`] has a claim for its log, which must be of the same moment as that for its data.
    pub has_a_log: bool,
}

impl Standby {
    /// No snapshot is of two claims.
    pub fn needs_rest(&self) -> bool {
        match self.consistency {
            Consistency::Snapshot => self.has_a_log,
            Consistency::Rest => true,
            Consistency::Stop | Consistency::Hold => false,
        }
    }

    fn policy(&self) -> Manifest {
        let mut spec = json!({
            "app": application::NAME,
            "cluster": "b",
            "interval": "30s",
            "timeoutSeconds": 40,
        });
        match self.consistency {
            Consistency::Snapshot | Consistency::Rest => {}
            Consistency::Stop => spec["consistency"] = json!("Stop"),
            Consistency::Hold => {
                spec["consistency"] = json!("Hold");
                spec["command"] = json!(["hold"]);
            }
        }
        if self.is_automatic {
            spec["failover"] =
                json!({"tolerationSeconds": 10, "maxDataLoss": "2m", "acceptTwoWriters": true});
        }
        let name = scene::standby_policy().name;
        Manifest::new(kinds::STANDBY_POLICY, &name, json!({"spec": spec}))
    }
}

/// What stays the same in all releases of one story.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub placing: Placing,
    pub fails_over_without_data: bool,
    pub rebalances: bool,
    /// The retention policies of the StatefulSet.
    pub when_deleted: &'static str,
    pub when_scaled: &'static str,
    /// Whether those come from an OverridePolicy, and not from the template.
    pub overrides_retention: bool,
    /// Whether releases change the replicas of [`DB`].
    pub is_scaled: bool,
    pub has_rollout_policy: bool,
    pub standby: Option<Standby>,
}

impl Layout {
    pub fn workloads(&self) -> &'static [Workload] {
        match self.placing {
            Placing::Divided => &[QUEUE],
            _ => &[DB, FILES],
        }
    }

    /// Whether one placement holds for all of the application.
    pub fn is_in_one_member(&self) -> bool {
        matches!(self.placing, Placing::Listed | Placing::Selected)
    }

    fn retention(&self) -> Value {
        json!({"whenDeleted": self.when_deleted, "whenScaled": self.when_scaled})
    }

    fn propagation_policy(&self) -> Manifest {
        let selector = |workload: &Workload| {
            let kind = match *workload {
                FILES => "FederatedDeployment",
                _ => "FederatedStatefulSet",
            };
            json!({"kind": kind, "name": workload.name})
        };
        let mut spec = json!({
            "resourceSelectors": self.workloads().iter().map(selector).collect::<Value>(),
            "distribution": {
                "clusters": {"a": {"weight": 3}, "b": {"weight": 2}, "c": {"weight": 1}},
                "rebalance": self.rebalances,
            },
            "failover": {"tolerationSeconds": 10, "withoutData": self.fails_over_without_data},
            "propagateDependencies": true,
        });
        if self.placing == Placing::Divided {
            spec["distribution"]["strategy"] = json!("WeightedDistribution");
        } else {
            spec["placement"] = json!({"maxClusters": 1});
        }
        let name = scene::policy().name;
        Manifest::new(kinds::PROPAGATED_POLICY, &name, json!({"spec": spec}))
    }

    /// A canary without a share of the replicas would hold every release back, so a division has only one stage.
    fn rollout_policy(&self) -> Manifest {
        let mut policy = rollout_policy();
        if self.placing == Placing::Divided {
            policy.object["spec"]["stages"] = json!([{"name": "all", "soakSeconds": 2}]);
        }
        policy
    }

    fn override_policy(&self) -> Manifest {
        let path = "/spec/persistentVolumeClaimRetentionPolicy";
        let policy = json!({"spec": {
            "resourceSelectors": [{"kind": "FederatedStatefulSet"}],
            "rules": [{"patches": [{"op": "add", "path": path, "value": self.retention()}]}],
        }});
        Manifest::new(kinds::OVERRIDE_POLICY, "retention", policy)
    }
}

/// One state of the manifests in git.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub number: u64,
    /// The version of the hook [`MIGRATE`].
    pub schema: u64,
    pub db_replicas: usize,
    /// Whether the image of the stateless Deployment `web` is bad.
    pub is_broken: bool,
    /// The names of the objects that a bad render has dropped.
    pub lacks: &'static [&'static str],
}

impl Release {
    pub fn manifests(&self, layout: &Layout) -> Vec<Manifest> {
        let mut web_image = self.image("web");
        if self.is_broken {
            web_image = format!("{web_image}-{BAD_IMAGE}");
        }
        let web = scene::deployment("web", 1, &web_image, &self.settings());
        let migrate = job(&format!("{MIGRATE}:{}", self.schema), None);
        let mut manifests = vec![
            Manifest::new(kinds::JOB, MIGRATE, migrate)
                .annotated("helm.sh/hook", "pre-install,pre-upgrade"),
            Manifest::new(kinds::CONFIG_MAP, &self.settings(), json!({"data": {}})),
            Manifest::new(kinds::DEPLOYMENT, "web", web),
        ];
        if layout.placing == Placing::Divided {
            manifests.push(self.set(QUEUE, QUEUE_REPLICAS, layout));
        } else {
            manifests.push(self.set(DB, self.db_replicas, layout));
            manifests.extend(self.files());
        }
        if layout.is_in_one_member() {
            manifests.extend(other_users_of_uploads());
        } else {
            manifests.push(layout.propagation_policy());
        }
        if layout.overrides_retention {
            manifests.push(layout.override_policy());
        }
        if layout.has_rollout_policy {
            manifests.push(layout.rollout_policy());
        }
        manifests.extend(layout.standby.as_ref().map(Standby::policy));
        manifests.retain(|manifest| !self.lacks.contains(&&*manifest.stored_as().name));
        manifests
    }

    pub fn image(&self, name: &str) -> String {
        format!("{name}:{}", self.number)
    }

    /// Each release has a ConfigMap of its own, without which no Pod starts.
    fn settings(&self) -> String {
        format!("settings-{}", self.number)
    }

    fn workload(&self, workload: Workload, replicas: usize) -> Value {
        let name = workload.name;
        let mut object = scene::deployment(name, 1, &self.image(name), &self.settings());
        object["spec"]["replicas"] = json!(replicas);
        object
    }

    fn set(&self, workload: Workload, replicas: usize, layout: &Layout) -> Manifest {
        let mut set = self.workload(workload, replicas);
        let spec = &mut set["spec"];
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim()}]);
        spec["template"]["spec"]["containers"][0]["volumeMounts"] = mount();
        if layout.standby.is_some_and(|standby| standby.has_a_log) {
            let templates = spec["volumeClaimTemplates"].as_array_mut().unwrap();
            templates.push(json!({"metadata": {"name": "log"}, "spec": claim()}));
            let mounts = &mut spec["template"]["spec"]["containers"][0]["volumeMounts"];
            let mounts = mounts.as_array_mut().unwrap();
            mounts.push(json!({"name": "log", "mountPath": "/log"}));
        }
        if !layout.overrides_retention {
            spec["persistentVolumeClaimRetentionPolicy"] = layout.retention();
        }
        Manifest::new(kinds::STATEFUL_SET, workload.name, set)
    }

    fn files(&self) -> [Manifest; 2] {
        let mut files = self.workload(FILES, 1);
        files["spec"]["strategy"] = json!({"type": "Recreate"});
        let pod = &mut files["spec"]["template"]["spec"];
        pod["volumes"].as_array_mut().unwrap().push(volume(UPLOADS));
        pod["containers"][0]["volumeMounts"] = mount();
        let uploads = json!({"spec": claim()});
        [
            Manifest::new(kinds::DEPLOYMENT, FILES.name, files),
            Manifest::new(kinds::PERSISTENT_VOLUME_CLAIM, UPLOADS, uploads),
        ]
    }
}

fn other_users_of_uploads() -> [Manifest; 2] {
    let report = json!({"spec": {
        "schedule": "0 0 30 2 *",
        "jobTemplate": job("report:1", Some(UPLOADS)),
    }});
    [
        Manifest::new(kinds::JOB, SEED, job("seed:1", Some(UPLOADS)))
            .annotated("helm.sh/hook", "post-install"),
        Manifest::new(kinds::CRON_JOB, REPORT, report),
    ]
}

fn job(image: &str, claim: Option<&str>) -> Value {
    let container = json!({"name": "job", "image": image});
    let mut pod = json!({"restartPolicy": "Never", "containers": [container]});
    if let Some(claim) = claim {
        pod["volumes"] = json!([volume(claim)]);
        pod["containers"][0]["volumeMounts"] = mount();
    }
    json!({"spec": {"template": {"spec": pod}}})
}

fn claim() -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": CLASSES[0],
        "resources": {"requests": {"storage": "1Gi"}},
    })
}

fn volume(claim: &str) -> Value {
    json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}})
}

fn mount() -> Value {
    json!([{"name": "data", "mountPath": "/data"}])
}
