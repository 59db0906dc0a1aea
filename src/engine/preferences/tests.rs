//! Preferences in a whole engine, whose tasks the test answers.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    once::Unapplied,
    request::{PassError, PreferenceWrite, Request, Response},
};
use crate::{
    api::{
        ObjectKey,
        change::Change,
        error::{Cause, Error},
        kinds, names,
        type_config::FederatedType,
    },
    engine::{
        agenda::Effect,
        input::{Input, Roster},
        router::Engine,
        settings::{Mode, Settings},
        task::{Reply, Task, TaskId},
        time::Now,
    },
    plan::{
        host::{PolicyChange, Reach},
        scheduling::Usage,
    },
};

/// Four replicas of `shop/web`, to be divided evenly between the members `a` and `b`.
struct Scene {
    engine: Engine,
    now: Now,
    /// The watch of FederatedDeployments.
    targets: Option<TaskId>,
    /// Those of the copy in `a`, which asks for two.
    ready_in_a: i64,
    requests: Vec<(TaskId, Request)>,
    has_propagated: bool,
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn listed<T>(objects: Vec<T>) -> Change<T> {
    Change::Listed {
        objects,
        unreadable: Vec::new(),
    }
}

fn refusal(code: u16) -> Error {
    Error {
        cluster: "host".into(),
        cause: Cause::refused(code, b"no"),
    }
}

fn target(generation: i64, spec: &Value) -> Value {
    let metadata = json!({
        "namespace": "shop", "name": "web", "uid": "web", "generation": generation, "resourceVersion": generation.to_string(),
    });
    json!({"kind": "FederatedDeployment", "metadata": metadata, "spec": spec})
}

fn counts(write: &PreferenceWrite) -> Vec<i64> {
    let shares = &write.status.as_ref().unwrap().clusters;
    shares.iter().filter_map(|share| share.replicas).collect()
}

impl Scene {
    fn new(mode: Mode, gates: Value, ready_in_a: i64) -> Self {
        let now = Now {
            instant: Instant::now(),
            date: jiff::Timestamp::UNIX_EPOCH,
        };
        let settings = Settings {
            config: Arc::new(parse(json!({"scope": "Cluster", "featureGates": gates}))),
            system_namespace: names::DEFAULT_SYSTEM_NAMESPACE.into(),
            mode,
        };
        let mut scene = Self {
            engine: Engine::new(settings, now),
            now,
            targets: None,
            ready_in_a,
            requests: Vec::new(),
            has_propagated: false,
        };
        let member = |name| {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let record = json!({"metadata": {"name": name, "uid": name}, "status": status});
            (Arc::new(parse(record)), Some(1))
        };
        scene.handle(Input::Members(Roster {
            members: ["a", "b"].map(member).into(),
            ..Roster::default()
        }));
        scene.hear(PolicyChange::Schedulers(listed(Vec::new())));
        scene.hear(PolicyChange::Moves(listed(Vec::new())));
        for reach in Reach::BOTH {
            scene.hear(PolicyChange::Propagation(reach, listed(Vec::new())));
            scene.hear(PolicyChange::Overrides(reach, listed(Vec::new())));
            scene.hear(PolicyChange::Rollouts(reach, listed(Vec::new())));
        }
        let types = [kinds::NAMESPACE, kinds::DEPLOYMENT].map(|target| {
            let kind = FederatedType::wrapping(&target, names::DEFAULT_FEDERATED_GROUP, "v1beta1");
            (kind.name(), kind)
        });
        scene.handle(Input::Types(types.into()));
        let preference = json!({
            "metadata": {"namespace": "shop", "name": "web", "generation": 1},
            "spec": {"targetKind": "FederatedDeployment", "totalReplicas": 4, "rebalance": true},
        });
        scene.hear(PolicyChange::Preferences(listed(vec![parse(preference)])));
        scene
    }

    fn hear(&mut self, change: PolicyChange) {
        self.handle(Input::Policies(Box::new(change)));
    }

    fn reply(&mut self, task: TaskId, reply: Reply) {
        self.handle(Input::Reply(task, Box::new(reply)));
    }

    fn respond(&mut self, task: TaskId, response: Response) {
        self.reply(
            task,
            Reply::Preference(ObjectKey::new("shop", "web"), response),
        );
    }

    fn wait(&mut self, time: Duration) {
        self.now.instant += time;
        self.handle(Input::Tick);
    }

    fn handle(&mut self, input: Input) {
        for effect in self.engine.handle(input, self.now) {
            if let Effect::Start(id, task) = effect {
                self.perform(id, *task);
            }
        }
    }

    fn perform(&mut self, id: TaskId, task: Task) {
        let reply = match task {
            Task::Preference(_, request) => return self.requests.push((id, request)),
            Task::ListRecords(_) => Reply::Records(Vec::new()),
            Task::ReadLedgers { unit, .. } => Reply::Ledgers(unit, Default::default()),
            Task::WatchObjects(kind) => {
                let mut objects = Vec::new();
                if !kind.spec.is_namespaces() {
                    self.targets = Some(id);
                    objects.push(parse(target(1, &json!({"template": {}}))));
                }
                Reply::Objects(kind.name.clone(), listed(objects))
            }
            Task::WatchCopies(member, kind) => {
                let mut copies = Vec::new();
                if &*member == "a" && !kind.spec.is_namespaces() {
                    copies.push(kind.reduce_with_key(parse(json!({
                        "metadata": {"namespace": "shop", "name": "web"},
                        "spec": {"replicas": 2},
                        "status": {"readyReplicas": self.ready_in_a},
                    }))));
                }
                Reply::Copies(member, kind.name.clone(), listed(copies))
            }
            _ => {
                self.has_propagated = true;
                return;
            }
        };
        self.reply(id, reply);
    }

    #[track_caller]
    fn next_write(&mut self) -> (TaskId, PreferenceWrite) {
        match self.requests.pop() {
            Some((task, Request::Write(write))) if self.requests.is_empty() => (task, *write),
            _ => panic!("one write should have been asked for"),
        }
    }

    /// The watch shows the target with the spec that a write gave it.
    fn echo(&mut self, write: PreferenceWrite) {
        let divided = parse(target(2, &write.division.unwrap().spec));
        let change = Reply::Objects("deployments.apps".into(), Change::Applied(divided));
        self.reply(self.targets.unwrap(), change);
    }
}

#[test]
fn a_single_run_propagates_only_once_it_has_read_the_divided_spec() {
    let mut scene = Scene::new(Mode::Once, json!([]), 2);
    let (task, write) = scene.next_write();
    assert_eq!(counts(&write), [2, 2]);
    scene.respond(task, Response::Written(Ok(())));
    assert!(!scene.has_propagated && !scene.engine.is_settled());
    assert!(matches!(scene.engine.summary(), Err(Unapplied::Pending)));
    scene.echo(write);
    assert!(scene.has_propagated);
    assert!(scene.requests.is_empty(), "a preference acts once");
}

#[test]
fn a_single_run_that_cannot_divide_fails_and_propagates_nothing() {
    let mut scene = Scene::new(Mode::Once, json!([]), 2);
    for _ in 0..5 {
        assert!(!scene.engine.is_settled());
        let (task, _) = scene.next_write();
        scene.respond(task, Response::Written(Err(PassError::TargetEdited)));
        scene.wait(Duration::from_millis(100));
    }
    assert!(scene.engine.is_settled() && !scene.has_propagated);
    assert!(matches!(scene.engine.summary(), Err(Unapplied::Failed(..))));
}

#[test]
fn preferences_act_while_propagation_is_switched_off() {
    let gates = json!([{"name": "PushReconciler", "configuration": "Disabled"}]);
    let mut scene = Scene::new(Mode::Continuous, gates, 2);
    let (task, write) = scene.next_write();
    scene.respond(task, Response::Written(Ok(())));
    scene.echo(write);
    assert!(scene.next_write().1.division.is_none());
    assert!(!scene.has_propagated);
}

#[test]
fn replicas_that_find_no_node_go_to_another_member() {
    let mut scene = Scene::new(Mode::Continuous, json!([]), 1);
    let Some((task, Request::CountPods(count))) = scene.requests.pop() else {
        panic!("the Pods should be counted first");
    };
    assert_eq!(&*count.member, "a");
    let usage = Usage {
        asked: 2,
        ready: 1,
        unschedulable: 1,
    };
    scene.respond(task, Response::Counted(Some(usage)));
    let (task, write) = scene.next_write();
    assert_eq!(counts(&write), [2, 3]);
    scene.respond(task, Response::Written(Ok(())));
    assert!(scene.requests.is_empty());
    scene.wait(Duration::from_secs(10));
    assert!(matches!(scene.requests[..], [(_, Request::CountPods(_))]));
}

#[test]
fn a_failed_write_is_tried_again_unless_the_preference_may_be_out_of_date() {
    let mut scene = Scene::new(Mode::Continuous, json!([]), 2);
    for is_watched in [true, false] {
        let (task, _) = scene.next_write();
        if !is_watched {
            scene.hear(PolicyChange::Preferences(Change::Failed(refusal(503))));
        }
        scene.respond(task, Response::Written(Err(refusal(500).into())));
        assert!(scene.requests.is_empty());
        scene.wait(Duration::from_secs(5));
        assert_eq!(scene.requests.len(), usize::from(is_watched));
    }
}
