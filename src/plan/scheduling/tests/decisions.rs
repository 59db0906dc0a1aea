use super::*;
use crate::api::names::{PAUSED, UNSCHEDULABLE};

const BRIEFLY: Option<Duration> = Some(Duration::from_secs(10));
const LONG: Option<Duration> = Some(Duration::from_secs(30));

fn one_to_two() -> World {
    let mut world = World::new(
        &["a", "b"],
        9,
        weighted(json!({"a": {"weight": 1}, "b": {"weight": 2}})),
    );
    assert_eq!(world.step(), "a=3 b=6");
    world.converge();
    world
}

fn with_cpus(strategy: &str, replicas: i64, cpus: [&str; 3]) -> World {
    let mut world = World::new(
        &["a", "b", "c"],
        replicas,
        json!({"distribution": {"strategy": strategy}}),
    );
    world.spec["template"]["spec"]["template"] =
        json!({"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}});
    assert_eq!(world.step(), "WaitingForCapacity");
    for (seat, cpu) in world.seats.values_mut().zip(cpus) {
        seat.capacity
            .insert(Capacity::default())
            .add_node(node("n", cpu, json!({})));
    }
    world
}

#[test]
fn weights_and_bounds_divide_the_count() {
    let bounded = |weight| json!({"weight": weight, "minReplicas": 4, "maxReplicas": 6});
    for (replicas, clusters, expected) in [
        (9, json!({"a": bounded(1), "b": bounded(2)}), "a=4 b=5"),
        (
            13,
            json!({"a": bounded(1), "b": bounded(2)}),
            "a=6 b=6 ReplicasUnplaced",
        ),
        (6, json!({"a": {"weight": 4}, "*": {}}), "a=4 b=1 c=1"),
        (0, json!({"*": {"minReplicas": 1}}), "a=0 b=0 c=0"),
        (
            2_100_000_000,
            json!({}),
            "a=700000000 b=700000000 c=700000000",
        ),
        (3, json!({"nobody": {}}), "NoEligibleMember"),
    ] {
        assert_eq!(
            World::new(&["a", "b", "c"], replicas, weighted(clusters)).step(),
            expected
        );
    }
}

#[test]
fn placement_is_narrowed_before_the_count_is_divided() {
    let mut world = World::new(&["a", "b", "c", "d"], 4, weighted(json!({})));
    world.edit_policy(
        json!({"placement": {"clusters": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}}),
    );
    let not_b =
        json!({"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["b"]}]});
    world.spec["placement"] = json!({"clusterSelector": not_b});
    world.seat("c").outside_namespace = true;
    assert_eq!(world.step(), "a=4");
    assert_eq!(
        world.ruling(false).left_out["c"],
        "the namespace is not placed there"
    );

    world.decision = None;
    world.spec["placement"] = json!({"clusters": [{"name": "b"}, {"name": "d"}]});
    assert_eq!(world.step(), "b=2 d=2");
    world.spec["placement"] = json!({"clusters": []});
    assert_eq!(world.step(), "own placement");
}

#[test]
fn a_pinned_member_keeps_its_count_and_the_others_share_the_rest() {
    let mut world = World::new(&["a", "b", "c"], 10, weighted(json!({})));
    world.seat("c").pinned = Some(2);
    assert_eq!(world.step(), "a=4 b=4 c=2");
    world.seat("c").annotate(UNSCHEDULABLE);
    assert_eq!(world.step(), "a=4 b=4 c=2");
}

#[test]
fn a_member_keeps_its_share_until_the_toleration_ends() {
    let mut world = one_to_two();
    world.seat("a").down_for = BRIEFLY;
    assert_eq!(world.step(), "a=3 b=6");
    assert_eq!(
        world.ruling(false).recheck_in,
        Some(Duration::from_secs(20))
    );
    world.scale(12);
    assert_eq!(world.step(), "a=3 b=9");

    world.seat("a").down_for = LONG;
    world.failover = false;
    assert_eq!(world.step(), "a=3 b=9");
    world.failover = true;
    assert_eq!(world.step(), "a=3>x b=12");
    world.converge();
    assert_eq!(world.step(), "b=12");
    world.seat("a").down_for = None;
    assert_eq!(world.step(), "a=0 b=12");

    world.seat("a").ready = Some(0);
    world.edit_policy(json!({"distribution": {"rebalance": true}}));
    assert_eq!(world.step(), "a=4 b=12>8");
    world.seat("a").ready = Some(3);
    assert_eq!(world.step(), "a=4 b=9>8");
    world.converge();
    assert_eq!(world.step(), "a=4 b=8");
}

#[test]
fn a_scale_down_spares_the_members_that_still_answer() {
    let mut world = one_to_two();
    world.seat("b").down_for = BRIEFLY;
    world.scale(3);
    assert_eq!(world.step(), "a=1 b=2");
}

#[test]
fn a_drained_member_shrinks_only_as_its_replacements_become_ready() {
    let mut world = one_to_two();
    world.seat("b").annotate(UNSCHEDULABLE);
    assert_eq!(world.step(), "a=9 b=6>x");
    // After a restart, nothing is known of the copies at first.
    world.seats.values_mut().for_each(|seat| seat.ready = None);
    assert_eq!(world.step(), "a=9 b=6>x");
    world.seat("a").ready = Some(7);
    assert_eq!(world.step(), "a=9 b=2>x");
    world.seat("a").ready = Some(9);
    assert_eq!(world.step(), "a=9");
}

#[test]
fn replicas_with_nowhere_to_go_stay_in_a_drained_member() {
    let mut world = one_to_two();
    world.edit_policy(json!({"distribution": {"clusters": {"a": {"maxReplicas": 5}}}}));
    world.seat("b").annotate(UNSCHEDULABLE);
    world.step();
    world.converge();
    assert_eq!(world.step(), "a=5 b=4>x ReplicasUnplaced");
    world.seat("a").annotate(UNSCHEDULABLE);
    assert_eq!(world.step(), "a=5 b=4>x NoEligibleMember");
}

#[test]
fn a_drain_keeps_no_copy_for_the_sake_of_its_claims() {
    let mut world = one_to_two();
    world.target = kinds::STATEFUL_SET;
    world.spec["template"]["spec"]["persistentVolumeClaimRetentionPolicy"] =
        json!({"whenDeleted": "Delete"});
    world.seat("b").annotate(UNSCHEDULABLE);
    world.step();
    world.converge();
    assert_eq!(world.step(), "a=9");
}

#[test]
fn a_paused_member_neither_gains_nor_loses() {
    let mut world = one_to_two();
    world.seat("a").annotate(PAUSED);
    world.seat("a").annotate(UNSCHEDULABLE);
    world.scale(18);
    assert_eq!(world.step(), "a=3 b=15");
}

#[test]
fn the_last_decision_outlives_its_policy_until_the_placement_is_edited() {
    let mut world = one_to_two();
    world.edit_policy(json!({"placement": {"clusterSelector": {"matchLabels": {"a b": "c"}}}}));
    assert_eq!(world.step(), "a=3 b=6 InvalidPlacement");
    world.policy = None;
    assert_eq!(world.step(), "a=3 b=6 PolicyGone");
    world.spec["placement"] = json!({"clusterSelector": {}});
    assert_eq!(world.step(), "own placement");
}

#[test]
fn a_move_ends_safely_after_its_policy_is_deleted() {
    let mut world = one_to_two();
    world.seat("b").annotate(UNSCHEDULABLE);
    world.step();
    world.policy = None;
    assert_eq!(world.step(), "a=9 b=6>x PolicyGone");
    world.converge();
    assert_eq!(world.step(), "a=9 PolicyGone");
}

#[test]
fn a_whole_copy_fails_over_and_back_without_a_gap() {
    let mut world = World::new(
        &["a", "b"],
        2,
        weighted(json!({"a": {"weight": 2}, "b": {}})),
    );
    world.edit_policy(
        json!({"placement": {"maxClusters": 1}, "distribution": {"strategy": "Duplicated"}}),
    );
    assert_eq!(world.step(), "a");
    world.seat("a").down_for = BRIEFLY;
    assert_eq!(world.step(), "a");
    world.seat("a").down_for = LONG;
    assert_eq!(world.step(), "a>x b");
    world.converge();
    assert_eq!(world.step(), "b");
    world.seat("a").down_for = None;
    assert_eq!(world.step(), "b");
    world.edit_policy(json!({"distribution": {"rebalance": true}}));
    assert_eq!(world.step(), "a b>x");
    world.converge();
    assert_eq!(world.step(), "a");
}

#[test]
fn a_kind_without_replicas_is_duplicated_under_any_strategy() {
    let mut world = World::new(&["a", "b"], 0, weighted(json!({"a": {}})));
    (world.target, world.spec) = (kinds::CONFIG_MAP, json!({"template": {"data": {}}}));
    world.seat("a").annotate(UNSCHEDULABLE);
    assert_eq!(world.step(), "a b");
}

#[test]
fn dynamic_weights_follow_free_room_but_not_its_drift() {
    let mut world = with_cpus("DynamicWeight", 8, ["10", "30000m", "500m"]);
    assert_eq!(world.step(), "a=2 b=6 c=0");
    world.edit_policy(json!({"distribution": {"rebalance": true}}));
    world.step();
    world.seat("b").capacity = Some(Capacity::default());
    assert_eq!(world.step(), "a=2 b=6 c=0");
}

#[test]
fn aggregation_fills_holders_first_and_empties_the_last() {
    let mut world = with_cpus("Aggregated", 3, ["4", "4", "4"]);
    assert_eq!(world.step(), "a=3");
    for (replicas, expected) in [(6, "a=4 b=2"), (14, "a=6 b=4 c=4"), (5, "a=5"), (0, "a=0")] {
        world.scale(replicas);
        assert_eq!(world.step(), expected);
    }
}

#[test]
fn only_a_sound_answer_to_the_current_question_moves_replicas() {
    let mut world = one_to_two();
    world.edit_policy(json!({"distribution": {"scheduler": "mine"}}));
    assert_eq!(world.step(), "a=3 b=6 WaitingForScheduler");
    let question = world.ruling(false).ask.unwrap();
    let answer = |clusters: Value| {
        Some(Answer {
            question: question.clone(),
            reply: Ok(parse(clusters)),
        })
    };
    for nonsense in [
        json!([]),
        json!([{"name": "a", "replicas": 8}]),
        json!([{"name": "z", "replicas": 9}]),
        json!([{"name": "a", "replicas": 10}, {"name": "b", "replicas": -1}]),
        json!([{"name": "a", "replicas": 9}, {"name": "a", "replicas": 9}]),
        json!([{"name": "a", "replicas": 9}, {"name": "b"}]),
    ] {
        world.answer = answer(nonsense);
        assert_eq!(world.step(), "a=3 b=6 SchedulerFailed");
    }
    world.answer = answer(json!([{"name": "a", "replicas": 9}]));
    world.scale(10);
    assert_eq!(world.step(), "a=3 b=6 SchedulerFailed");
    world.scale(9);
    assert_eq!(world.step(), "a=9 b=6>x");
    assert_eq!(world.ruling(false).ask, None);
}

#[test]
fn thousands_of_equal_members_share_what_does_not_divide_evenly() {
    let names: Vec<_> = (0..3000).map(|number| format!("m{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut world = World::new(&names, 4500, weighted(json!({})));
    world.step();
    let decision = world.decision.unwrap();
    let given = |replicas| {
        let shares = names.iter().filter_map(|name| decision.share(name));
        shares
            .filter(|share| share.replicas == Some(replicas))
            .count()
    };
    assert_eq!([given(1), given(2)], [1500, 1500]);
}
