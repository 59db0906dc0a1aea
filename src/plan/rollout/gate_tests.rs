//! Checks and windows, with members and Providers whose answers are given.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    content::ObjectRef,
    latecomers,
    ledger::{Given, Ledger, State},
    rollback,
    samples::{self, Answer, SampleRequest},
    situation::{MemberCondition, MemberView},
    stages,
};
use crate::{
    api::{
        Labels, Meta, decode,
        gates::{Sample, SampleResult},
        rollout::{MemberState, Phase, RolloutSpec},
    },
    plan::{
        health::State as Health,
        providers::{Outcome, Series},
    },
};

const READY: MemberCondition = MemberCondition::Copies(Health::Ready);

/// Revision 2 on its way to the canary `a`, and then to `b` and `c`. It begins at midnight.
struct Scene {
    ledger: Ledger,
    spec: RolloutSpec,
    members: [Meta; 3],
    conditions: [MemberCondition; 3],
    now: Timestamp,
    /// The second of each sample.
    asked_at: Vec<i64>,
}

fn errors() -> Value {
    let query = r#"errors{cluster="${kubefed.member}"}"#;
    json!({"name": "errors", "intervalSeconds": 10, "prometheus": {"provider": "metrics", "query": query, "min": 0, "max": 0.01}})
}

fn smoke() -> Value {
    json!({"name": "smoke", "intervalSeconds": 10, "webhook": {"provider": "tests"}})
}

fn series(values: &[f64]) -> Outcome {
    let one = |(index, value): (usize, &f64)| Series {
        labels: match values.len() {
            1 => Labels::new(),
            _ => Labels::from([("pod".to_owned(), index.to_string())]),
        },
        value: *value,
    };
    Outcome::Series(values.iter().enumerate().map(one).collect())
}

fn good() -> Outcome {
    series(&[0.0])
}

impl Scene {
    fn new(soak_seconds: i64, checks: Value) -> Self {
        let canary = json!({"name": "canary", "clusters": [{"name": "a"}], "soakSeconds": soak_seconds, "checks": checks});
        let stages = json!([canary, {"name": "rest", "maxConcurrent": 1}]);
        let spec =
            json!({"stages": stages, "progressDeadlineSeconds": 60, "onFailure": "Rollback"});
        let mut ledger = Ledger::default();
        ledger.state.stable = 1;
        ledger.state.latest = 2;
        Self {
            ledger,
            spec: decode(spec).unwrap(),
            members: ["a", "b", "c"].map(|name| Meta::named("", name)),
            conditions: [READY; 3],
            now: Timestamp::UNIX_EPOCH,
            asked_at: Vec::new(),
        }
    }

    /// From this minute after midnight on, for an hour.
    fn frozen_from(minute: u8, soak_seconds: i64) -> Self {
        let mut scene = Self::new(soak_seconds, json!([]));
        let window =
            json!({"kind": "deny", "schedule": format!("{minute} 0 * * *"), "duration": "1h"});
        scene.spec.windows = vec![decode(window).unwrap()];
        scene
    }

    fn views<'a>(members: &'a [Meta], conditions: &[MemberCondition]) -> Vec<MemberView<'a>> {
        let view = |(metadata, condition): (&'a Meta, &MemberCondition)| MemberView {
            metadata,
            condition: condition.clone(),
        };
        members.iter().zip(conditions).map(view).collect()
    }

    fn requests(&self) -> Vec<SampleRequest> {
        let members = Self::views(&self.members, &self.conditions);
        let mut requests = samples::requests(&self.ledger.state, &self.spec, &members);
        requests.retain(|request| request.may_be_sent(&members, self.now));
        requests
    }

    /// One second. The state is then read back from JSON, as a new leader would find it.
    fn step(&mut self, answers: &[Answer]) {
        let members = Self::views(&self.members, &self.conditions);
        if self.phase().is_under_way() {
            samples::take_in(&mut self.ledger.state, &self.spec, &members, answers);
            stages::advance(&mut self.ledger, &self.spec, &members, self.now);
        }
        if !self.phase().is_under_way() {
            latecomers::follow(&mut self.ledger.state, &self.spec, &members, self.now);
        }
        self.ledger.state = decode::<State>(json!(self.ledger.state)).unwrap();
        self.now += SignedDuration::from_secs(1);
    }

    fn answer(&self, request: SampleRequest, outcome: Outcome) -> Answer {
        Answer {
            request,
            asked_at: self.now,
            outcome,
        }
    }

    /// Through this second, with the same answer to all. Returns the revision of each member.
    fn until(&mut self, second: i64, outcome: &Outcome) -> String {
        while self.now.as_second() <= second {
            let requests = self.requests().into_iter();
            let answers: Vec<_> = requests
                .map(|request| self.answer(request, outcome.clone()))
                .collect();
            self.asked_at
                .extend(answers.iter().map(|answer| answer.asked_at.as_second()));
            self.step(&answers);
        }
        let revision = |member: &Meta| self.ledger.state.position(&member.name).revision;
        (self.members.iter())
            .map(|member| revision(member).to_string())
            .collect()
    }

    fn phase(&self) -> Phase {
        self.ledger.state.phase
    }

    fn last(&self) -> &Sample {
        &self.ledger.state.checks["a"]["errors"].status.last
    }
}

// The canary gets its turn at second 0, and is seen to be ready at second 1.

#[test]
fn a_member_is_sampled_through_its_soak_and_passes_with_the_sample_at_its_end() {
    let mut scene = Scene::new(25, json!([errors()]));
    assert_eq!(scene.until(25, &good()), "211");
    assert_eq!(scene.until(26, &good()), "221");
    assert_eq!(scene.until(99, &good()), "222");
    assert_eq!(scene.asked_at, [11, 21, 26]);
    assert_eq!(scene.last().query, r#"errors{cluster="a"}"#);
}

#[test]
fn without_a_soak_a_webhook_is_asked_at_once_and_a_query_after_one_interval() {
    let mut scene = Scene::new(0, json!([smoke()]));
    assert_eq!(scene.until(2, &Outcome::Accepted), "221");
    let mut scene = Scene::new(0, json!([errors()]));
    assert_eq!(scene.until(10, &good()), "211");
    assert_eq!(scene.until(11, &good()), "221");
}

#[test]
fn each_answer_has_its_result_and_only_a_bad_one_rolls_back() {
    let halted = "a: check errors has no good sample by its deadline:";
    let failed = "a: check errors failed:";
    let dead = Outcome::NoAnswer("it is dead".into());
    for (outcome, revisions, opening, cause) in [
        (series(&[0.01]), "222", "", ""),
        (series(&[0.0, 0.005]), "222", "", ""),
        (series(&[0.1]), "111", failed, "0.1 is above 0.01"),
        (series(&[-1.0]), "111", failed, "-1 is below 0"),
        (series(&[f64::INFINITY]), "111", failed, "inf is above 0.01"),
        (
            series(&[0.0, f64::NAN, 0.5]),
            "111",
            failed,
            r#"0.5 of {pod="2"} is above 0.01"#,
        ),
        (series(&[]), "211", halted, "the query gave no data"),
        (series(&[f64::NAN]), "211", halted, "NaN is no number"),
        (
            series(&[0.0, f64::NAN]),
            "211",
            halted,
            r#"NaN of {pod="1"} is no number"#,
        ),
        (dead, "211", halted, "it is dead"),
    ] {
        let mut scene = Scene::new(25, json!([errors()]));
        if opening == halted {
            scene.until(84, &outcome);
            let waits = format!("stage canary is under way; a: check errors waits: {cause}");
            assert_eq!(scene.ledger.state.message, waits);
        }
        assert_eq!(scene.until(85, &outcome), revisions, "{outcome:?}");
        let expected = format!("{opening} {cause}");
        assert_eq!(scene.ledger.state.message, expected.trim());
        assert_eq!(scene.phase() == Phase::Halted, opening == halted);
        assert_eq!(scene.last().message, cause);
    }
}

#[test]
fn every_check_must_be_good_and_a_webhook_that_says_no_fails() {
    let mut scene = Scene::new(5, json!([errors(), smoke()]));
    assert_eq!(scene.until(50, &good()), "211");
    let mut scene = Scene::new(5, json!([smoke()]));
    assert_eq!(scene.until(2, &Outcome::Rejected("500".into())), "111");
    assert_eq!(scene.ledger.state.message, "a: check smoke failed: 500");
}

#[test]
fn failures_add_up_across_good_samples_and_outages_until_a_retry() {
    let mut scene = Scene::new(40, json!([errors()]));
    scene.spec.stages[0].checks[0].failure_limit = 1;
    scene.until(11, &series(&[1.0]));
    scene.until(21, &good());
    scene.conditions[0] = MemberCondition::Unavailable("it is down".into());
    scene.until(25, &good());
    scene.conditions[0] = READY;
    assert_eq!(scene.until(36, &series(&[1.0])), "211");
    assert_eq!(scene.until(37, &series(&[1.0])), "111");

    stages::begin(&mut scene.ledger.state);
    assert_eq!(scene.until(99, &good()), "222");
}

#[test]
fn a_tolerated_bad_sample_at_the_end_does_not_pass() {
    let mut scene = Scene::new(10, json!([errors()]));
    scene.spec.stages[0].checks[0].failure_limit = 1;
    assert_eq!(scene.until(20, &series(&[1.0])), "211");
    assert_eq!(scene.until(21, &good()), "221");
}

#[test]
fn a_controller_that_was_away_past_the_deadline_asks_before_it_decides() {
    let mut scene = Scene::new(25, json!([errors()]));
    scene.until(30, &series(&[]));
    scene.now += SignedDuration::from_hours(1);
    scene.step(&[]);
    assert_eq!(scene.phase(), Phase::Progressing);
    assert_eq!(scene.until(4000, &good()), "222");
}

#[test]
fn a_late_answer_counts_for_no_other_revision_soak_or_query() {
    let changes: [fn(&mut Scene); 3] = [
        |scene| {
            scene.ledger.state.latest = 3;
            stages::begin(&mut scene.ledger.state);
        },
        |scene| {
            scene.conditions[0] = MemberCondition::Copies(Health::Progressing("0 of 1".into()));
            scene.step(&[]);
            scene.conditions[0] = READY;
        },
        |scene| {
            let prometheus = scene.spec.stages[0].checks[0].prometheus.as_mut();
            prometheus.unwrap().query = "other".into();
        },
    ];
    for change in changes {
        let mut scene = Scene::new(5, json!([errors()]));
        scene.until(5, &good());
        let old = scene.requests().remove(0);
        change(&mut scene);
        for _ in 0..20 {
            let late = scene.answer(old.clone(), good());
            scene.step(&[late]);
        }
        assert_eq!(scene.ledger.state.position("a").state, MemberState::Soaking);
        assert!(scene.ledger.state.checks.is_empty());
    }
}

#[test]
fn an_answer_counts_once_and_a_sample_keeps_few_values() {
    let mut scene = Scene::new(5, json!([errors()]));
    scene.spec.stages[0].checks[0].failure_limit = 1;
    scene.until(5, &good());
    let mut values = vec![0.0; 999];
    values.push(2.0);
    let answers = [scene.answer(scene.requests().remove(0), series(&values))];
    scene.step(&answers);
    scene.step(&answers);
    assert_eq!(scene.ledger.state.checks["a"]["errors"].status.failures, 1);
    let last = scene.last();
    assert_eq!(last.result, SampleResult::Bad);
    assert_eq!(last.values[0], r#"2 of {pod="999"}"#);
    assert_eq!(last.values[5..], ["and 995 more"]);
}

#[test]
fn a_window_holds_the_start_of_a_turn_and_no_turn_that_has_begun() {
    let mut scene = Scene::frozen_from(1, 90);
    assert_eq!(scene.until(90, &good()), "211");
    assert_eq!(scene.phase(), Phase::Progressing);
    assert_eq!(scene.until(3659, &good()), "211");
    let state = &scene.ledger.state;
    assert_eq!(state.position("a").state, MemberState::Ready);
    assert_eq!(state.phase, Phase::WaitingForWindow);
    assert_eq!(state.opens_at, Timestamp::from_second(3660).ok());
    assert_eq!(scene.until(3660, &good()), "221");

    // The freeze comes between two members of one stage.
    let mut scene = Scene::frozen_from(1, 58);
    assert_eq!(scene.until(99, &good()), "221");
    assert_eq!(scene.phase(), Phase::WaitingForWindow);
}

#[test]
fn in_a_freeze_no_member_gets_the_revision_by_being_skipped() {
    let down = MemberCondition::Unavailable("it is down".into());
    let mut scene = Scene::frozen_from(0, 0);
    scene.conditions[0] = MemberCondition::Absent;
    assert_eq!(scene.until(9, &good()), "111");

    let mut scene = Scene::frozen_from(1, 58);
    scene.conditions[2] = down;
    assert_eq!(scene.until(99, &good()), "221");
    assert_eq!(scene.until(3660, &good()), "221");
    assert_eq!(scene.phase(), Phase::Complete);

    // But a rollout is not kept open for members that have nothing of it.
    let mut scene = Scene::frozen_from(1, 90);
    scene.conditions = [READY, MemberCondition::Absent, MemberCondition::Absent];
    scene.until(99, &good());
    assert_eq!(scene.phase(), Phase::Complete);
}

#[test]
fn a_failure_goes_back_through_a_freeze() {
    let mut scene = Scene::frozen_from(1, 90);
    scene.until(99, &good());
    scene.conditions[0] = MemberCondition::Copies(Health::Failed("it crashed".into()));
    assert_eq!(scene.until(103, &good()), "111");
    let members = Scene::views(&scene.members, &[READY; 3]);
    rollback::verify(&mut scene.ledger.state, &scene.spec, &members, scene.now);
    assert_eq!(scene.phase(), Phase::RolledBack);
}

#[test]
fn only_one_revision_is_let_through_a_window() {
    let mut scene = Scene::frozen_from(0, 0);
    assert_eq!(scene.until(9, &good()), "111");
    scene.ledger.state.ignores_windows = true;
    assert_eq!(scene.until(19, &good()), "222");
    let state = &mut scene.ledger.state;
    state.latest = 3;
    stages::begin(state);
    assert_eq!(scene.until(29, &good()), "222");
}

#[test]
fn a_window_that_makes_no_sense_holds_the_release_as_a_fault() {
    let mut scene = Scene::frozen_from(99, 0);
    assert_eq!(scene.until(9, &good()), "111");
    assert_eq!(scene.phase(), Phase::Progressing);
    let message = &scene.ledger.state.message;
    assert!(message.ends_with("correct the policy"), "{message}");
}

/// The rollout is complete without `c`, before the freeze begins at second 60.
fn complete_without_c() -> Scene {
    let mut scene = Scene::frozen_from(1, 0);
    scene.conditions[2] = MemberCondition::Unavailable("it is down".into());
    assert_eq!(scene.until(99, &good()), "221");
    assert_eq!(scene.ledger.state.shown_phase(), Phase::Complete);
    scene
}

#[test]
fn a_skipped_member_that_is_back_in_a_freeze_waits_for_the_window() {
    for back in [READY, MemberCondition::Idle] {
        let mut scene = complete_without_c();
        scene.conditions[2] = back;
        assert_eq!(scene.until(3659, &good()), "221");
        let state = &scene.ledger.state;
        assert_eq!(state.shown_phase(), Phase::WaitingForWindow);
        assert_eq!(state.opens_at, Timestamp::from_second(3660).ok());
        assert_eq!(scene.until(3660, &good()), "222");
        let state = &scene.ledger.state;
        assert_eq!(state.shown_phase(), Phase::Complete);
        assert_eq!(state.position("c").state, MemberState::Skipped);
        assert_eq!(state.message, "");
    }
}

#[test]
fn a_skipped_member_waits_for_no_window_that_is_gone_or_overruled() {
    let changes: [fn(&mut Scene); 3] = [
        |scene| scene.spec.windows.clear(),
        |scene| scene.ledger.state.ignores_windows = true,
        |scene| latecomers::release(&mut scene.ledger.state),
    ];
    for change in changes {
        let mut scene = complete_without_c();
        change(&mut scene);
        assert_eq!(scene.until(100, &good()), "222");
    }
}

#[test]
fn a_rollback_releases_nothing_to_a_skipped_member() {
    let mut scene = complete_without_c();
    scene.ledger.state.latest = 3;
    rollback::go_back(&mut scene.ledger, 2, "it has failed".to_owned());
    scene.conditions[2] = READY;
    assert_eq!(scene.until(3659, &good()), "221");
    assert_eq!(scene.until(3660, &good()), "222");
    assert!(!scene.ledger.state.position("c").went_back);
    assert_eq!(scene.ledger.state.message, "it has failed");
}

#[test]
fn what_has_moved_out_of_a_skipped_member_catches_up_too() {
    let mut scene = complete_without_c();
    let object = ObjectRef::new("deployments.apps", "shop", "web");
    let old = Given {
        revision: 1,
        went_back: false,
    };
    let carried = scene.ledger.state.carried.entry("b".to_owned());
    carried.or_default().insert(object.clone(), old);
    scene.until(3659, &good());
    assert_eq!(scene.ledger.state.given("b", &object).revision, 1);
    scene.until(3660, &good());
    assert_eq!(scene.ledger.state.given("b", &object).revision, 2);
}

#[test]
fn a_halt_ends_the_judging_that_keeps_a_standby_from_being_copied() {
    let mut scene = Scene::new(25, json!([errors()]));
    scene.until(84, &series(&[]));
    assert!(scene.ledger.state.is_judging("a"));
    scene.until(85, &series(&[]));
    assert!(!scene.ledger.state.is_judging("a"));
}

#[test]
fn only_a_sample_that_changes_something_calls_for_new_plans() {
    let mut scene = Scene::new(35, json!([errors()]));
    scene.until(10, &good());
    let before = scene.ledger.clone();
    scene.until(11, &good());
    assert!(before.state != scene.ledger.state && before.plans_like(&scene.ledger));
    scene.until(21, &series(&[]));
    assert!(!before.plans_like(&scene.ledger));
}
