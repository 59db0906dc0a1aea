use jiff::Timestamp;

use super::*;
use crate::api::{config::ControllerDuration, names::UNSCHEDULABLE, preference::Preference};

const NOW: i64 = 1000;

struct Scene {
    preference: Preference,
    target: Value,
    members: BTreeMap<&'static str, (Member, Option<Usage>)>,
}

impl Scene {
    fn new(total: i64, clusters: Value) -> Self {
        let metadata = json!({"namespace": "shop", "name": "web", "generation": 1});
        let spec = json!({"targetKind": "FederatedDeployment", "totalReplicas": total, "clusters": clusters});
        let preference = parse(json!({"metadata": metadata, "spec": spec}));
        let target = json!({"kind": "FederatedDeployment", "metadata": metadata, "spec": {}});
        let mut scene = Self {
            preference,
            target,
            members: BTreeMap::new(),
        };
        ["a", "b"]
            .into_iter()
            .for_each(|name| scene.set_ready(name, true, NOW));
        scene
    }

    fn one_to_two() -> Self {
        let mut scene = Self::new(9, json!({"a": {"weight": 1}, "b": {"weight": 2}}));
        assert_eq!(scene.step(), "a=3 b=6");
        scene.run("a", 3, 3, 0);
        scene.run("b", 6, 6, 0);
        scene
    }

    fn set_ready(&mut self, name: &'static str, ready: bool, for_seconds: i64) {
        let since = Timestamp::from_second(NOW - for_seconds).unwrap();
        let condition = json!({"type": if ready { "Ready" } else { "Offline" }, "status": "True", "lastTransitionTime": since});
        let member = parse(
            json!({"metadata": {"name": name, "labels": {"name": name}}, "status": {"conditions": [condition], "lostSince": (!ready).then_some(since)}}),
        );
        self.members
            .insert(name, (member, ready.then(Usage::default)));
    }

    fn run(&mut self, name: &str, asked: i64, ready: i64, unschedulable: i64) {
        self.members.get_mut(name).unwrap().1 = Some(Usage {
            asked,
            ready,
            unschedulable,
        });
    }

    fn edit(&mut self, change: impl FnOnce(&mut Preference)) {
        change(&mut self.preference);
        self.preference.metadata.generation += 1;
    }

    fn evaluate(&self) -> Evaluation {
        let members: Vec<_> = self
            .members
            .values()
            .map(|(member, usage)| (member, *usage))
            .collect();
        evaluate_preference(&Situation {
            preference: &self.preference,
            preferences: &[],
            objects: Some(&[&parse(self.target.clone())]),
            namespace: Some(&parse(json!({"clusterSelector": {}}))),
            members: &members,
            absences: &Absences::default(),
            delays: Some(&ControllerDuration::default()),
            now: Timestamp::from_second(NOW).unwrap(),
        })
    }

    /// Evaluates and stores the result, and checks that a second pass would not write the target again.
    #[track_caller]
    fn step(&mut self) -> String {
        let Evaluation { spec, status, .. } = self.evaluate();
        self.target["spec"] = spec.unwrap_or(self.target["spec"].clone());
        let shown = format!("{} {}", show(&status.clusters), status.conditions[0].reason);
        self.preference.status = Some(status);
        assert_eq!(self.evaluate().spec, None);
        shown.trim_end_matches("Scheduled").trim().to_owned()
    }

    #[track_caller]
    fn warns(&self, text: &str) {
        let warnings = self.evaluate().status.warnings;
        assert!(
            warnings.iter().any(|warning| warning.contains(text)),
            "no {text:?} in {warnings:?}"
        );
    }
}

#[test]
fn minimums_come_first_and_then_weights_rounded_up() {
    let a = json!({"minReplicas": 2, "maxReplicas": 6, "weight": 2});
    let b = json!({"minReplicas": 4, "maxReplicas": 8, "weight": 3});
    assert_eq!(
        Scene::new(10, json!({"a": a, "b": b}))
            .evaluate()
            .explanation,
        [
            "10 replicas: minimums first, then by weight",
            "a: 3 = 2 as its minimum + 1 by weight (weight 2, at least 2, at most 6)",
            "b: 7 = 4 as its minimum + 3 by weight (weight 3, at least 4, at most 8)",
        ]
    );
}

#[test]
fn only_the_member_list_and_the_counts_are_rewritten() {
    let mut scene = Scene::new(2, json!({}));
    let image = json!({"path": "/image", "value": "x"});
    let count = |count| json!({"path": "/spec/replicas", "value": count});
    scene.target["spec"] = json!({
        "fork": 1,
        "placement": {"clusters": [{"name": "gone"}, {"name": "b", "fork": 2}], "clusterSelector": {}},
        "overrides": [{"clusterName": "gone", "clusterOverrides": [count(4)]}, {"clusterName": "b", "clusterOverrides": [count(5), image]}],
    });
    assert!(scene.evaluate().replaced.contains(r#""value":5"#));
    scene.step();
    let overrides = [
        ("gone", json!([])),
        ("b", json!([count(1), image])),
        ("a", json!([count(1)])),
    ];
    let expected = json!({
        "fork": 1,
        "placement": {"clusters": [{"name": "b", "fork": 2}, {"name": "a"}], "clusterSelector": {}},
        "overrides": overrides.map(|(name, patches)| json!({"clusterName": name, "clusterOverrides": patches})),
    });
    assert_eq!(scene.target["spec"], expected);
}

#[test]
fn the_delays_pass_before_replicas_leave_or_return() {
    let mut scene = Scene::one_to_two();
    scene.set_ready("a", false, 59);
    assert_eq!(
        (scene.step().as_str(), scene.evaluate().recheck_in),
        ("a=3 b=6", Some(Duration::from_secs(1)))
    );
    scene.edit(|preference| {
        (preference.spec.total_replicas, preference.spec.rebalance) = (12, true)
    });
    assert_eq!(scene.step(), "a=3 b=9");
    scene.set_ready("a", false, 60);
    assert_eq!(scene.step(), "b=12");
    scene.set_ready("a", true, 19);
    assert_eq!(scene.step(), "b=12");
    scene.set_ready("a", true, 20);
    scene.run("b", 12, 12, 0);
    assert_eq!(scene.step(), "a=4 b=12>8");
    scene.run("a", 4, 1, 0);
    assert_eq!(scene.step(), "a=4 b=11>8");
    scene.run("a", 4, 4, 0);
    assert_eq!(scene.step(), "a=4 b=8");
}

#[test]
fn unschedulable_replicas_move_away_and_come_back() {
    let mut scene = Scene::one_to_two();
    scene.edit(|preference| preference.spec.rebalance = true);
    scene.run("b", 6, 2, 4);
    assert_eq!(scene.step(), "a=7 b=6");
    scene.warns("b is asked for 4 more");
    scene.run("b", 6, 6, 0);
    assert_eq!(scene.step(), "a=3 b=6");
}

#[test]
fn pods_that_are_starting_move_nothing() {
    let mut scene = Scene::one_to_two();
    scene.run("b", 6, 2, 4);
    assert_eq!(scene.step(), "a=7 b=6>2");
    scene.run("a", 7, 3, 0);
    assert_eq!(scene.step(), "a=7 b=2");
    scene.run("b", 2, 2, 0);
    assert_eq!(scene.step(), "a=7 b=2");
}

#[test]
fn a_drain_waits_for_the_replacements() {
    let mut scene = Scene::one_to_two();
    scene
        .members
        .get_mut("b")
        .unwrap()
        .0
        .metadata
        .annotations
        .insert(UNSCHEDULABLE.into(), "true".into());
    assert_eq!(scene.step(), "a=9 b=6>x");
    scene.run("a", 9, 8, 0);
    assert_eq!(scene.step(), "a=9 b=1>x");
    scene.run("a", 9, 9, 0);
    assert_eq!(scene.step(), "a=9");
}

#[test]
fn surprising_results_are_kept_and_warned_of() {
    for (clusters, split, warning) in [
        (
            json!({"*": {"weight": 1}, "z": {}}),
            "a=2 b=2",
            "names \"z\"",
        ),
        (
            json!({"a": {"weight": 1, "minReplicas": 4}, "b": {"minReplicas": 1}}),
            "a=4 b=0",
            "minimums add up to 5",
        ),
        (
            json!({"a": {"minReplicas": 4, "maxReplicas": 1}}),
            "a=4 b=0",
            "above maxReplicas",
        ),
        (
            json!({"*": {"weight": 1, "maxReplicas": 1}}),
            "a=1 b=1 ReplicasUnplaced",
            "2 replicas have no place",
        ),
    ] {
        let mut scene = Scene::new(4, clusters);
        assert_eq!(scene.step(), split);
        scene.warns(warning);
    }
    let mut scene = Scene::one_to_two();
    scene.edit(|preference| preference.spec.total_replicas = 5);
    assert_eq!(scene.step(), "a=0 b=5");
    scene.warns("a gets no replicas");
}

#[test]
fn the_selector_counts_only_when_asked_for() {
    let mut scene = Scene::new(4, json!({}));
    scene.target["spec"] = json!({"retainReplicas": true, "placement": {"clusterSelector": {"matchLabels": {"name": "a"}}}});
    assert_eq!(scene.step(), "a=2 b=2");
    scene.warns("in b, outside the target's clusterSelector");
    scene.warns("retainReplicas");
    scene.edit(|preference| preference.spec.intersect_with_cluster_selector = true);
    assert_eq!(scene.step(), "a=4");
    scene.target["spec"]["placement"]["clusterSelector"]["matchLabels"]["name"] = "z".into();
    assert_eq!(scene.step(), "a=4 NoEligibleMember");
}

#[test]
fn nothing_is_written_to_a_paused_or_unsupported_target() {
    let mut scene = Scene::new(4, json!({}));
    scene.target["metadata"]["annotations"] = json!({"kubefed.io/paused": "true"});
    assert_eq!(scene.step(), "Paused");
    scene.edit(|preference| preference.spec.target_kind = "Deployment".into());
    assert_eq!(
        (scene.step().as_str(), &scene.target["spec"]),
        ("UnsupportedKind", &json!({}))
    );
}

#[test]
fn a_lost_or_drained_member_keeps_no_copy_for_the_sake_of_its_claims() {
    let losses: [fn(&mut Scene); 2] = [
        |scene| scene.set_ready("b", false, NOW),
        |scene| {
            _ = scene
                .members
                .get_mut("b")
                .unwrap()
                .0
                .metadata
                .annotations
                .insert(UNSCHEDULABLE.into(), "true".into())
        },
    ];
    for lose_b in losses {
        let mut scene = Scene::one_to_two();
        scene.target["spec"]["template"] =
            json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
        lose_b(&mut scene);
        scene.run("a", 9, 9, 0);
        assert_eq!(scene.step(), "a=9");
    }
}

#[test]
fn clusters_that_name_nobody_leave_the_last_split() {
    let mut scene = Scene::one_to_two();
    scene.edit(|preference| preference.spec.clusters = parse(json!({"z": {"weight": 1}})));
    assert_eq!(scene.step(), "a=3 b=6 NoEligibleMember");
}
