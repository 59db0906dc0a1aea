use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::{
    api::federated::{ClusterEntry, Decision, Share},
    plan::ids::{MemberList, PerMember},
};

const MEMBERS: [&str; 3] = ["a", "b", "c"];

/// A workload, and a controller that has all that it may start in place at once.
struct Scene {
    object: FederatedObject,
    selected: BTreeSet<&'static str>,
    handing_over: Option<&'static str>,
    failed_over: BTreeSet<String>,
}

impl Scene {
    fn in_a() -> Self {
        let mut object = FederatedObject::default();
        object
            .metadata
            .annotations
            .insert(names::MOVE_DATA.into(), "true".into());
        let mut scene = Self {
            object,
            selected: BTreeSet::new(),
            handing_over: None,
            failed_over: BTreeSet::new(),
        };
        scene.place(&["a"]);
        scene
    }

    fn place(&mut self, members: &[&'static str]) -> Plan {
        self.selected = members.iter().copied().collect();
        self.settle()
    }

    fn mark(&mut self, from: &str, to: &str, without_data: bool) -> Plan {
        let id = format!("{}+", self.data().last_move);
        let moved = Moved {
            id,
            from: from.into(),
            to: to.into(),
            without_data,
            ..Moved::default()
        };
        self.object
            .metadata
            .annotations
            .insert(names::MOVED.into(), json!(moved).to_string());
        self.settle()
    }

    fn data(&self) -> &DataStatus {
        self.object.status.data.as_ref().unwrap()
    }

    fn settle(&mut self) -> Plan {
        let verdict =
            |name: &str| match self.selected.contains(name) || self.handing_over == Some(name) {
                true => Verdict::Selected {
                    why: Why::Listed,
                    replicas: None,
                },
                false => Verdict::Excluded(Why::NotListed),
            };
        let mut plan = Plan {
            mounts_claims: true,
            members: PerMember::new(&MemberList::named(&MEMBERS), |member| {
                verdict(&member.metadata.name)
            }),
            ..Plan::default()
        };
        plan.ruling.failed_over.clone_from(&self.failed_over);
        let leaving = self.handing_over.map(|name| Share {
            name: name.into(),
            leaving: true,
            ..Share::default()
        });
        plan.ruling.decision = Some(Decision {
            clusters: Vec::from_iter(leaving),
            ..Decision::default()
        });
        guard(&self.object, &mut plan);
        let standing = |name: &str| Standing {
            entry: ClusterEntry {
                name: name.into(),
                ..ClusterEntry::default()
            },
            state: None,
            replicas: None,
            is_down: false,
        };
        self.object.status.data = status(
            &plan,
            &running(&plan).into_iter().map(standing).collect::<Vec<_>>(),
        );
        plan
    }
}

/// The members whose copies the controller keeps running.
fn running(plan: &Plan) -> Vec<&str> {
    plan.selected()
        .filter(|member| !plan.waits_for_data(member))
        .collect()
}

#[test]
fn a_replacement_waits_and_an_addition_does_not() {
    let plan = Scene::in_a().place(&["b"]);
    assert_eq!(
        (running(&plan), &plan.members["a"]),
        (vec![], &Verdict::Kept(Why::HoldsData))
    );
    assert_eq!(running(&Scene::in_a().place(&["a", "b"])), ["a", "b"]);
}

#[test]
fn the_data_is_remembered_through_edits_that_place_it_nowhere_or_elsewhere() {
    let mut scene = Scene::in_a();
    for members in [&[][..], &["b"], &["c"]] {
        assert!(running(&scene.place(members)).is_empty());
    }
    assert_eq!(running(&scene.place(&["a"])), ["a"]);
}

#[test]
fn a_mark_counts_once() {
    let mut scene = Scene::in_a();
    scene.place(&["b"]);
    assert_eq!(running(&scene.mark("a", "b", false)), ["b"]);
    assert_eq!(Vec::from_iter(&scene.data().left_behind), ["a"]);
    scene.place(&["a", "b"]);
    scene.place(&["a"]);
    assert!(scene.place(&["b"]).waits_for_data("b"));
}

#[test]
fn a_policy_does_not_start_the_stopped_source_again() {
    for (without_data, expected) in [(false, &["b"][..]), (true, &["a", "b"])] {
        let mut scene = Scene::in_a();
        scene.handing_over = Some("a");
        assert!(running(&scene.place(&["b"])).is_empty());
        assert_eq!(running(&scene.mark("a", "b", without_data)), expected);
        assert_eq!(running(&scene.settle()), expected);
    }
}

#[test]
fn a_failover_ends_the_wait_unless_a_move_is_at_work() {
    for (is_moving, expected) in [(false, &["b"][..]), (true, &[])] {
        let mut scene = Scene::in_a();
        scene
            .object
            .metadata
            .annotations
            .extend(is_moving.then(|| (names::MOVING.into(), String::new())));
        scene.failed_over.insert("a".into());
        assert_eq!(running(&scene.place(&["b"])), expected);
    }
}

#[test]
fn a_workload_in_one_member_only_ever_runs_where_its_data_is() {
    for seed in 0..200 {
        let (mut scene, mut random, mut home) =
            (Scene::in_a(), fastrand::Rng::with_seed(seed), "a");
        for _ in 0..30 {
            let member = MEMBERS[random.usize(..3)];
            let plan = match random.u8(..4) {
                0 => scene.place(&[]),
                1 if scene.data().waiting.contains(member) => {
                    scene.mark(std::mem::replace(&mut home, member), member, false)
                }
                _ => scene.place(&[member]),
            };
            assert!(
                running(&plan).iter().all(|member| *member == home),
                "seed {seed}"
            );
        }
    }
}
