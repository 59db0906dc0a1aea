use std::{borrow::Cow, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{MemberFacts, Observer, Planner, Presence, Purpose, Step};
use crate::{
    api::{
        Resource, change::Change, decode, federated::FederatedObject, kinds, member::Member, names,
        type_config::FederatedType,
    },
    plan::{
        host::{Host, Stored, Terms, Touched},
        key::Key,
        removal::replacements::Running,
        rollout::Rollouts,
        scheduling::{Answer, Policies},
    },
};

/// Members that are ready and run nothing.
struct Idle;

impl Observer for Idle {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn sight(
        &self,
        _: Stored,
        _: &Member,
        _: &crate::api::data::ClaimNames,
    ) -> crate::plan::data::sight::Sight {
        Default::default()
    }

    fn facts(&self, _: Stored, _: &Member) -> MemberFacts<'_> {
        MemberFacts {
            is_ready: true,
            ..MemberFacts::default()
        }
    }

    fn running(&self, _: Stored, _: &str) -> Running {
        Running::Nothing
    }

    fn presence(&self, _: Stored, _: &str) -> Presence {
        Presence::Absent
    }

    fn is_listing(&self, _: &str) -> bool {
        false
    }

    fn answer(&self, _: Stored) -> Option<&Answer> {
        None
    }
}

/// Members `a` and `b`, and a policy that sends Deployments and Services to `a` with their dependencies.
struct Scene {
    host: Host<'static>,
    planner: Planner,
    version: u64,
}

fn member(name: &str) -> Arc<Member> {
    Arc::new(decode(json!({"metadata": {"name": name}})).unwrap())
}

fn workload(app: &str) -> Value {
    let volumes = json!([{"name": "settings", "configMap": {"name": app}}]);
    let pods = json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [], "volumes": volumes}});
    json!({"spec": {"template": {"spec": {"template": pods}}}})
}

impl Scene {
    fn new() -> Self {
        let mut host = Host::new(Terms {
            config: Arc::default(),
            system_namespace: names::DEFAULT_SYSTEM_NAMESPACE.into(),
            failover: true,
            is_partial: true,
        });
        host.replace_members(vec![member("a"), member("b")]);
        let spec = json!({
            "resourceSelectors": [{"kind": "FederatedDeployment"}, {"kind": "FederatedService"}],
            "placement": {"clusters": [{"name": "a"}]},
            "propagateDependencies": true,
        });
        let policies = Policies {
            propagation: vec![decode(json!({"metadata": {"name": "all"}, "spec": spec})).unwrap()],
            ..Policies::default()
        };
        host.replace_rules(policies, Rollouts::default(), Vec::new());
        let types = [
            kinds::AUTOSCALER,
            kinds::CONFIG_MAP,
            kinds::DEPLOYMENT,
            kinds::SERVICE,
        ]
        .map(|target| FederatedType::wrapping(&target, "types.kubefed.io", "v1beta1"));
        host.switch_types(
            types
                .iter()
                .map(|kind| (kind.name(), kind.clone()))
                .collect(),
        );
        for kind in types.map(|kind| kind.name()) {
            let nothing = Change::Listed {
                objects: Vec::new(),
                unreadable: Vec::new(),
            };
            host.observe_objects(&kind.as_str().into(), nothing);
            host.records_listed([kind.as_str()].into_iter());
        }
        Self {
            host,
            planner: Planner::new(Purpose::Act),
            version: 0,
        }
    }

    fn follow(&mut self, touched: impl IntoIterator<Item = Touched>) {
        for touched in touched {
            self.planner.follow(&self.host, &touched);
        }
    }

    fn apply(&mut self, target: &Resource, name: &str, mut object: Value) {
        self.version += 1;
        object["kind"] = format!("Federated{}", target.kind).into();
        let annotations = object["metadata"]["annotations"].take();
        object["metadata"] = json!({
            "annotations": annotations,
            "namespace": "shop", "name": name, "generation": self.version, "resourceVersion": self.version.to_string(),
        });
        let object: FederatedObject = serde_json::from_str(&object.to_string()).unwrap();
        let change = Change::Applied(Cow::Owned(object));
        let touched = self
            .host
            .observe_objects(&target.to_string().into(), change);
        self.follow(touched);
    }

    fn stored(&self, target: &Resource, name: &str) -> Stored<'_> {
        let key = Key::new(&target.to_string().into(), "shop", name);
        self.host.find(&key).unwrap()
    }

    /// What had to be planned, in order.
    fn plan(&mut self) -> Vec<String> {
        let mut planned = Vec::new();
        while let Some(Step::Planned { id, .. }) = self.planner.plan_next(&self.host, &Idle) {
            assert!(planned.len() < 100, "planning does not end: {planned:?}");
            let stored = self.host.get(id).unwrap();
            planned.push(format!("{}/{}", stored.kind.target.kind, stored.key.name));
        }
        planned
    }
}

#[test]
fn each_object_is_planned_once_and_after_what_it_follows() {
    let mut scene = Scene::new();
    for app in ["web", "api"] {
        let service = json!({"spec": {"template": {"spec": {"selector": {"app": app}}}}});
        scene.apply(&kinds::SERVICE, app, service);
        scene.apply(&kinds::CONFIG_MAP, app, json!({"spec": {}}));
        scene.apply(&kinds::DEPLOYMENT, app, workload(app));
    }
    assert_eq!(
        scene.plan().join(" "),
        "Deployment/api Deployment/web ConfigMap/api ConfigMap/web Service/api Service/web"
    );

    let mut moved = workload("web");
    moved["spec"]["placement"] = json!({"clusters": [{"name": "b"}]});
    scene.apply(&kinds::DEPLOYMENT, "web", moved);
    assert_eq!(
        scene.plan(),
        ["Deployment/web", "ConfigMap/web", "Service/web"]
    );
    let settings = scene
        .planner
        .plan(scene.stored(&kinds::CONFIG_MAP, "web").id);
    assert!(settings.unwrap().selects("b"));
}

#[test]
fn a_member_that_a_policy_passes_over_costs_no_plan() {
    let mut scene = Scene::new();
    scene.apply(&kinds::DEPLOYMENT, "web", workload("web"));
    scene.plan();
    let plan = scene
        .planner
        .plan(scene.stored(&kinds::DEPLOYMENT, "web").id);
    let mut decided = workload("web");
    decided["status"] = json!({"scheduling": plan.unwrap().ruling.decision});
    scene.apply(&kinds::DEPLOYMENT, "web", decided);
    scene.plan();

    for (name, plans) in [("b", 0), ("a", 1)] {
        let touched = scene.host.update_member(member(name));
        scene.follow(touched);
        assert_eq!(scene.plan().len(), plans, "{name}");
    }
}

#[test]
fn objects_that_follow_each_other_are_not_planned_for_ever() {
    let mut scene = Scene::new();
    for (name, other) in [("one", "two"), ("two", "one")] {
        let target = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": other});
        let autoscaler = json!({
            "metadata": {"annotations": {names::FOLLOW_WORKLOAD: "true"}},
            "spec": {"template": {"spec": {"scaleTargetRef": target}}},
        });
        scene.apply(&kinds::AUTOSCALER, name, autoscaler);
    }
    let mut settings = workload("own");
    settings["metadata"] = json!({"annotations": {names::RESTART_ON_CHANGE: "true"}});
    settings["spec"]["placement"] = json!({"clusterSelector": {}});
    scene.apply(&kinds::CONFIG_MAP, "own", settings);
    assert_eq!(scene.plan().len(), 3);
}
