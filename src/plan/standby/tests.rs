//! One policy, with the host and the members as plain values, and a clock in seconds.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Action, FenceAnswer, Presence, Side, Situation, StandbyState, Workload, decide, governing,
    pass_name, selects,
};
use crate::{
    api::{
        Meta, ObjectKey,
        application::Application,
        code::Reason,
        condition::{Condition, READY, STALLED},
        decode,
        federated::FederatedObject,
        mark::Mark,
        moves::{DataChoice, Failure, Move, MovePlan, MoveStatus, ObjectName, Phase},
        standby::{AUTOMATIC_FAILOVER, StandbyPolicy, StandbyStatus},
    },
    plan::{Pause, data::sight::SeenClaim, providers::Outcome},
};

const SYSTEM: &str = "system";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn policy(namespace: &str, spec: Value) -> StandbyPolicy {
    let metadata = json!({"namespace": namespace, "name": "shop", "uid": "p", "generation": 1});
    decode(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// A database in `us`, under a policy that copies it to `eu` every 100 seconds.
struct Scene {
    policy: StandbyPolicy,
    known: Situation<'static>,
    pass: Option<Move>,
    failover: Option<Move>,
    other: Option<Move>,
    fence: Option<FenceAnswer>,
    now: i64,
    made: u32,
    look_again: Option<Timestamp>,
}

impl Scene {
    fn new(more: Value) -> Self {
        let mut spec = json!({"app": "shop", "cluster": "eu", "interval": "100s"});
        json_patch::merge(&mut spec, &more);
        let side = Side {
            has_the_namespace: true,
            claims: Some(Vec::new()),
        };
        let ready = Presence {
            is_ready: true,
            ..Presence::default()
        };
        let members = ["us", "eu"].map(String::from);
        let workload = Workload {
            name: ObjectName {
                kind: "statefulsets.apps".into(),
                namespace: "shop".into(),
                name: "db".into(),
            },
            federated_kind: "FederatedStatefulSet".into(),
            homes: ["us".to_owned()].into(),
            generations: [("data".to_owned(), 1)].into(),
            sides: members.clone().map(|name| (name, side.clone())).into(),
            ..Workload::default()
        };
        Self {
            policy: policy("shop", spec),
            known: Situation {
                system_namespace: SYSTEM,
                objects: vec![workload.name.clone()],
                workloads: vec![workload],
                members: members.map(|name| (name, ready.clone())).into(),
                ..Situation::default()
            },
            pass: None,
            failover: None,
            other: None,
            fence: None,
            now: 0,
            made: 0,
            look_again: None,
        }
    }

    /// At second 10, with a copy as of second 0.
    fn protected(more: Value) -> Self {
        let mut scene = Self::new(more);
        assert_eq!(scene.act(0), "pass");
        scene.commit(0);
        assert_eq!(scene.act(10), "delete");
        scene
    }

    /// The same, and the source is silent since second 50, and lost since 80.
    fn lost(failover: Value) -> Self {
        let mut terms = json!({"tolerationSeconds": 60});
        json_patch::merge(&mut terms, &failover);
        let mut scene = Self::protected(json!({"failover": terms}));
        *scene.member("us") = Presence {
            lost_since: Some(at(80)),
            silent_since: Some(at(50)),
            ..Presence::default()
        };
        scene
    }

    fn db(&mut self) -> &mut Workload {
        &mut self.known.workloads[0]
    }

    fn member(&mut self, name: &str) -> &mut Presence {
        self.known.members.get_mut(name).unwrap()
    }

    fn side(&mut self, member: &str) -> &mut Side {
        self.db().sides.get_mut(member).unwrap()
    }

    fn put_claim(&mut self, member: &str, uid: &str, mark: Mark) {
        self.side(member).claims = Some(vec![Arc::new(SeenClaim {
            mark: Some(mark),
            uid: uid.to_owned(),
            ..SeenClaim::of(&Meta::named("shop", "data-db-0"))
        })]);
    }

    /// Stores the status, and does what is decided, as the engine does. Says what that was.
    fn act(&mut self, second: i64) -> &'static str {
        self.now = second;
        let mut situation: Situation = self.known.clone();
        situation.pass = self.pass.as_ref();
        situation.failover = self.failover.as_ref();
        situation.fence = self.fence.as_ref();
        let mut others = self.other.iter().chain(&self.failover);
        situation.under_way = others.find(|other| other.phase().is_under_way());
        let mut decision = decide(&self.policy, &situation, at(second));
        for _ in 0..2 {
            self.policy.status = Some(decision.status);
            decision = decide(&self.policy, &situation, at(second));
        }
        assert_eq!(self.policy.status, Some(decision.status), "it must rest");
        self.look_again = decision.look_again;
        decision.action.map_or("", |action| self.carry_out(action))
    }

    fn carry_out(&mut self, action: Action) -> &'static str {
        match action {
            Action::Create(mut new) => {
                self.made += 1;
                new.metadata.uid = self.made.to_string();
                new.metadata.creation_timestamp = Some(at(self.now));
                let (slot, word) = match new.spec.data {
                    DataChoice::KeepStandby => (&mut self.pass, "pass"),
                    _ => (&mut self.failover, "failover"),
                };
                assert_eq!(slot.replace(*new), None);
                word
            }
            Action::Delete(doomed) => {
                for slot in [&mut self.pass, &mut self.failover] {
                    slot.take_if(|stored| stored.metadata.uid == doomed.uid);
                }
                "delete"
            }
            Action::Consent(_, consent) => {
                self.failover.as_mut().unwrap().spec.consent = Some(consent);
                "consent"
            }
            Action::Fence(..) => "fence",
        }
    }

    fn commit(&mut self, as_of: i64) {
        let standby = self.pass.as_ref().unwrap().spec.to.clone();
        self.put_claim(&standby, "reserved", Mark::default());
        self.pass.as_mut().unwrap().status = Some(MoveStatus {
            phase: Phase::Moved,
            workloads: self.known.objects.clone(),
            copy_as_of: Some(at(as_of)),
            ..MoveStatus::default()
        });
    }

    fn fail_pass(&mut self, reason: Reason) {
        self.pass.as_mut().unwrap().status = Some(MoveStatus {
            phase: Phase::Failed,
            failure: Some(Failure::new(reason, "the disk is full")),
            ..MoveStatus::default()
        });
    }

    fn plan_failover(&mut self, as_of: i64) {
        self.failover.as_mut().unwrap().status = Some(MoveStatus {
            phase: Phase::WaitingForConsent,
            plan: Some(MovePlan {
                copy_as_of: Some(at(as_of)),
                ..MovePlan::default()
            }),
            ..MoveStatus::default()
        });
    }

    fn answer(&mut self, outcome: Outcome) {
        let move_uid = self.failover.as_ref().unwrap().metadata.uid.clone();
        self.fence = Some(FenceAnswer { move_uid, outcome });
    }

    fn status(&self) -> &StandbyStatus {
        self.policy.status.as_ref().unwrap()
    }

    fn condition(&self, kind: &str) -> &Condition {
        Condition::find(&self.status().conditions, kind).unwrap()
    }

    #[track_caller]
    fn says(&self, kind: &str, reason: Reason, words: &str) {
        let found = self.condition(kind);
        assert!(
            found.reason == reason && found.message.contains(words),
            "{found:?}"
        );
    }
}

type Mishap = fn(&mut Scene);

fn under_way(data: DataChoice) -> Move {
    let mut other = Move::default();
    other.spec.data = data;
    other.status.get_or_insert_default().phase = Phase::Starting;
    other
}

#[test]
fn a_pass_begins_once_in_each_interval_and_its_copy_ages() {
    let mut scene = Scene::protected(json!({}));
    scene.says(READY, Reason::Protected, "eu has a copy of the data in us");
    assert_eq!(scene.act(99), "");
    assert_eq!(scene.look_again, Some(at(100)));
    assert_eq!(scene.act(100), "pass");
    let pass = scene.pass.clone().unwrap();
    assert_eq!([&*pass.spec.from, &*pass.spec.to], ["us", "eu"]);
    assert_eq!(pass.metadata.owner_references[0].uid, "p");

    assert_eq!(scene.act(200), "");
    assert!(scene.condition(READY).holds());
    assert_eq!(scene.look_again, Some(at(200)));
    assert_eq!(scene.act(201), "");
    scene.says(READY, Reason::CopyOutdated, "two intervals");
    scene.commit(100);
    assert_eq!([scene.act(210), scene.act(210)], ["delete", "pass"]);
    assert_eq!(scene.status().copy_as_of(), Some(at(100)));
}

#[test]
fn a_failed_pass_keeps_the_last_copy_and_is_tried_again_ever_more_slowly() {
    let mut scene = Scene::protected(json!({}));
    let mut now = 100;
    assert_eq!(scene.act(now), "pass");
    for wait in [5, 10, 20, 40, 80, 100, 100] {
        scene.fail_pass(Reason::MoveFailed);
        assert_eq!([scene.act(now), scene.act(now + wait - 1)], ["delete", ""]);
        now += wait;
        assert_eq!(scene.act(now), "pass");
    }
    scene.says(READY, Reason::CopyOutdated, "the disk is full");
    assert_eq!(scene.status().copy_as_of(), Some(at(0)));
}

#[test]
fn a_failure_does_not_stop_the_workload_more_often_unless_the_policy_is_mended() {
    let mut scene = Scene::protected(json!({"consistency": "Stop"}));
    scene.act(100);
    scene.fail_pass(Reason::MoveFailed);
    let result = scene.pass.as_mut().unwrap().status.as_mut().unwrap();
    result.memory.stopped_at = Some(at(105));
    assert_eq!([scene.act(110), scene.act(190)], ["delete", ""]);
    scene.policy.spec.mover.no_owners = true;
    assert_eq!(scene.act(191), "pass");
}

#[test]
fn only_an_edit_that_bears_on_a_pass_ends_it() {
    let mut scene = Scene::new(json!({}));
    scene.act(0);
    scene.policy.spec.interval.0 *= 2;
    assert_eq!(scene.act(1), "");
    scene.commit(0);
    scene.policy.metadata.uid = "another of that name".into();
    assert_eq!([scene.act(2), scene.act(2)], ["delete", "pass"]);
    assert_eq!(scene.status().copy_as_of(), None);
    scene.policy.spec.mover.no_owners = true;
    assert_eq!([scene.act(3), scene.act(3)], ["delete", "pass"]);
}

#[test]
fn the_marks_say_where_the_standby_is_if_no_claims_are_current_and_the_status_is_old() {
    let mut scene = Scene::protected(json!({}));
    let superseded = Mark {
        superseded: true,
        ..Mark::default()
    };
    let standby = Mark {
        standby: true,
        replaceable: true,
        ..superseded.clone()
    };
    let stopped = Mark {
        generation: 2,
        ..superseded
    };
    scene.db().homes.clear();
    scene.put_claim("us", "standby", standby);
    scene.put_claim("eu", "stopped", stopped);
    assert_eq!(scene.act(100), "");
    assert_eq!(scene.status().standby, "us");
    assert_ne!(scene.condition(READY).reason, Reason::Unprotected);
}

#[test]
fn the_copy_outlasts_whatever_keeps_passes_from_being_made() {
    let mishaps: [(Mishap, &str); 7] = [
        (|scene| scene.member("us").is_ready = false, "us is not"),
        (|scene| scene.member("eu").is_ready = false, "eu is not"),
        (|scene| scene.db().homes.clear(), "us no longer has"),
        (|scene| scene.side("eu").claims = None, "have not been read"),
        (
            |scene| scene.db().pause = Some(Pause::Object(String::new())),
            "shop/db is paused",
        ),
        (
            |scene| scene.member("eu").pause = Some(Pause::Member(String::new())),
            "eu is paused",
        ),
        (
            |scene| {
                scene.other = Some(under_way(DataChoice::Carry));
                scene.db().homes = ["eu".to_owned()].into();
            },
            "is under way",
        ),
    ];
    for (mishap, words) in mishaps {
        let mut scene = Scene::protected(json!({}));
        mishap(&mut scene);
        assert_eq!(scene.act(150), "", "{words}");
        scene.says(READY, Reason::Protected, words);
    }
}

#[test]
fn a_copy_is_forgotten_with_its_claims_or_once_the_data_is_another() {
    let mishaps: [Mishap; 4] = [
        |scene| scene.side("eu").claims = Some(Vec::new()),
        |scene| {
            // The result of a pass is taken in while the claims are unread.
            scene.policy.spec.mover.no_owners = true;
            scene.act(11);
            scene.commit(11);
            scene.side("eu").claims = None;
            scene.act(12);
            scene.side("eu").claims = Some(Vec::new());
        },
        |scene| scene.put_claim("eu", "made anew", Mark::default()),
        |scene| scene.db().generations = [("data".to_owned(), 3)].into(),
    ];
    for mishap in mishaps {
        let mut scene = Scene::protected(json!({}));
        mishap(&mut scene);
        assert_eq!(scene.act(20), "pass");
        scene.says(READY, Reason::WaitingForCopy, "no whole copy");
    }
}

#[test]
fn a_copy_that_a_pass_finds_damaged_is_forgotten() {
    let mut scene = Scene::protected(json!({}));
    scene.act(100);
    scene.fail_pass(Reason::NoCopy);
    assert_eq!([scene.act(101), scene.act(106)], ["delete", "pass"]);
    scene.says(READY, Reason::WaitingForCopy, "no whole copy");
}

#[test]
fn a_failover_overrules_a_move_only_once_that_is_stuck_with_the_data_in_the_source() {
    let busy = Condition::new(READY, false, Reason::Moving, "");
    let without_source = Condition::new(READY, false, Reason::ClusterNotReady, "");
    let stalled = Condition::new(STALLED, true, Reason::WaitingForMembers, "");
    for (condition, home, expected) in [
        (&busy, "us", ""),
        (&stalled, "asia", ""),
        (&stalled, "us", "failover"),
        (&without_source, "us", "failover"),
    ] {
        let mut scene = Scene::lost(json!({"acceptTwoWriters": true}));
        let mut other = under_way(DataChoice::Carry);
        other.status.as_mut().unwrap().conditions = vec![condition.clone()];
        scene.other = Some(other);
        scene.db().homes = [home.to_owned()].into();
        assert_eq!(scene.act(150), expected);
    }
}

#[test]
fn what_a_policy_may_not_have_is_refused_and_starts_nothing() {
    let mishaps: [(Mishap, &str); 8] = [
        (|scene| scene.policy.spec.mover.as_root = true, "as root"),
        (|scene| scene.policy.spec.mover.image = "x".into(), "image"),
        (
            |scene| scene.policy.spec.app = "other/shop".into(),
            "another namespace",
        ),
        (
            |scene| scene.policy.spec.cluster = "asia".into(),
            "asia is not a member",
        ),
        (
            |scene| scene.policy.spec.cluster = "us".into(),
            "in us itself",
        ),
        (
            |scene| scene.side("eu").has_the_namespace = false,
            "shop is not placed in eu",
        ),
        (
            |scene| scene.db().homes.extend(["asia".to_owned()]),
            "data in asia and us",
        ),
        (
            |scene| scene.db().taken_by = Some(ObjectKey::new("shop", "older")),
            "shop/older",
        ),
    ];
    for (mishap, words) in mishaps {
        let mut scene = Scene::new(json!({"failover": {"acceptTwoWriters": true}}));
        mishap(&mut scene);
        assert_eq!(scene.act(0), "", "{words}");
        for kind in [READY, STALLED, AUTOMATIC_FAILOVER] {
            scene.says(kind, Reason::Refused, words);
        }
    }
}

#[test]
fn after_a_failover_nothing_is_copied_until_the_old_claims_are_given_up() {
    let mut scene = Scene::protected(json!({}));
    scene.other = Some(under_way(DataChoice::UseStandby));
    scene.act(20);
    scene.says(READY, Reason::FailingOver, "under way");

    scene.other = None;
    scene.db().homes = ["eu".to_owned()].into();
    scene.db().generations = [("data".to_owned(), 2)].into();
    scene.db().failed_over_from = ["us".to_owned()].into();
    scene.side("us").claims = None;
    let command = "`kubefedctl failover --app shop -n shop --give-up-claims-in us`";
    assert_eq!(scene.act(30), "");
    scene.says(READY, Reason::Unprotected, command);
    assert_eq!(scene.status().copy_as_of(), None);

    let mut old = Mark {
        generation: 1,
        ..Mark::default()
    };
    scene.put_claim("us", "old", old.clone());
    assert_eq!(scene.act(500), "");
    scene.says(READY, Reason::Unprotected, command);
    old.replaceable = true;
    scene.put_claim("us", "old", old);
    assert_eq!(scene.act(501), "pass");
    let back = scene.pass.unwrap().spec;
    assert_eq!([&*back.from, &*back.to], ["eu", "us"]);
}

#[test]
fn it_fails_over_once_the_toleration_has_passed() {
    let mut scene = Scene::lost(json!({"acceptTwoWriters": true}));
    assert_eq!(scene.act(139), "");
    scene.says(AUTOMATIC_FAILOVER, Reason::Tolerating, "00:02:20Z");
    assert_eq!(scene.look_again, Some(at(140)));
    // The copy goes on ageing, and the loss does not grow.
    assert_eq!([scene.act(900), scene.act(901)], ["failover", ""]);
    scene.plan_failover(0);
    assert_eq!([scene.act(902), scene.act(903)], ["consent", ""]);

    let status = scene.failover.as_mut().unwrap().status.as_mut().unwrap();
    status.phase = Phase::Starting;
    scene.member("us").is_ready = true;
    assert_eq!(scene.act(904), "");
    scene.says(AUTOMATIC_FAILOVER, Reason::FailingOver, "under way");
}

#[test]
fn each_doubt_prevents_an_automatic_failover_or_takes_it_back() {
    let doubts: [(Mishap, Reason); 8] = [
        (|scene| scene.member("us").is_ready = true, Reason::Armed),
        (
            |scene| scene.member("us").silent_since = None,
            Reason::SourceNotLost,
        ),
        (
            |scene| scene.member("us").lost_since = None,
            Reason::SourceNotLost,
        ),
        (
            |scene| scene.member("us").silent_since = Some(at(100)),
            Reason::Tolerating,
        ),
        (
            |scene| scene.policy.spec.failover.as_mut().unwrap().max_data_loss = "49s".parse().ok(),
            Reason::CopyTooOld,
        ),
        (
            |scene| scene.side("eu").claims = Some(Vec::new()),
            Reason::NoCopy,
        ),
        (
            |scene| scene.member("eu").is_ready = false,
            Reason::ClusterNotReady,
        ),
        (
            |scene| scene.member("us").pause = Some(Pause::Member(String::new())),
            Reason::Paused,
        ),
    ];
    for (doubt, reason) in doubts {
        let mut before = Scene::lost(json!({"acceptTwoWriters": true}));
        doubt(&mut before);
        assert_ne!(before.act(150), "failover", "{reason}");
        before.says(AUTOMATIC_FAILOVER, reason.clone(), "");

        let mut meanwhile = Scene::lost(json!({"acceptTwoWriters": true}));
        assert_eq!(meanwhile.act(150), "failover");
        meanwhile.plan_failover(0);
        doubt(&mut meanwhile);
        assert_eq!(meanwhile.act(151), "delete", "{reason}");
        assert_eq!(meanwhile.failover, None);
    }
}

#[test]
fn without_being_asked_to_it_never_fails_over() {
    let mut scene = Scene::lost(json!({"acceptTwoWriters": true}));
    assert_eq!(scene.act(150), "failover");
    scene.policy.spec.failover = None;
    assert_eq!([scene.act(151), scene.act(9000)], ["delete", ""]);
}

#[test]
fn a_plan_with_an_older_copy_than_the_status_knows_gets_no_consent() {
    let mut scene = Scene::lost(json!({"acceptTwoWriters": true}));
    scene.act(150);
    scene.plan_failover(-151);
    assert_eq!(scene.act(151), "delete");
    scene.says(AUTOMATIC_FAILOVER, Reason::CopyTooOld, "3m20s");
}

#[test]
fn only_a_fences_yes_to_this_very_move_lets_it_go_on() {
    let mut scene = Scene::lost(json!({"fence": {"provider": "power"}}));
    let mut now = 150;
    for no in [Outcome::Rejected, Outcome::NoAnswer] {
        assert_eq!([scene.act(now), scene.act(now)], ["failover", ""]);
        scene.plan_failover(0);
        assert_eq!(scene.act(now), "fence");
        scene.answer(no("it is on".to_owned()));
        // A Move that waited would be in the way of a person's.
        assert_eq!([scene.act(now), scene.act(now + 1)], ["delete", ""]);
        scene.says(AUTOMATIC_FAILOVER, Reason::WaitingForFence, "it is on");
        scene.fence.as_mut().unwrap().outcome = Outcome::Accepted;
        now += 10;
    }
    scene.act(now);
    scene.plan_failover(0);
    assert_eq!(scene.act(now), "fence");
    scene.answer(Outcome::Accepted);
    assert_eq!(scene.act(now), "consent");

    let mut either = Scene::lost(json!({"fence": {"provider": "power"}, "acceptTwoWriters": true}));
    either.act(150);
    either.plan_failover(0);
    assert_eq!(either.act(150), "fence");
    either.answer(Outcome::NoAnswer("it is dead".to_owned()));
    assert_eq!(either.act(150), "consent");
}

#[test]
fn a_failover_that_someone_aborts_is_not_made_again_in_that_outage() {
    let mut scene = Scene::lost(json!({"acceptTwoWriters": true}));
    scene.act(150);
    scene.failover.as_mut().unwrap().metadata.deletion_timestamp = Some(at(151));
    assert_eq!(scene.act(151), "");
    scene.failover = None;
    assert_eq!(scene.act(9000), "");
    scene.says(AUTOMATIC_FAILOVER, Reason::Aborted, "kubefedctl failover");
    scene.member("us").lost_since = Some(at(90));
    assert_eq!(scene.act(9001), "failover");
}

#[test]
fn a_copy_needs_attention_past_two_intervals_with_no_controller_to_say_so() {
    let protected = Scene::protected(json!({})).policy;
    let mut waiting = Scene::new(json!({}));
    waiting.act(0);
    let mut unseen = Scene::new(json!({})).policy;
    unseen.metadata.creation_timestamp = Some(at(0));
    for (policy, reason) in [
        (&protected, Reason::CopyOutdated),
        (&waiting.policy, Reason::WaitingForCopy),
        (&unseen, Reason::Pending),
    ] {
        assert!(!StandbyState::of(policy, at(200)).needs_attention());
        assert_eq!(StandbyState::of(policy, at(201)).reason, reason);
    }
    let shown = StandbyState::of(&protected, at(190)).copies[0].to_string();
    assert_eq!(shown, "as of 1970-01-01T00:00:00Z, 3m10s ago");
}

#[test]
fn a_failed_pass_shows_at_once_and_needs_no_attention_yet() {
    for (reason, is_shown) in [(Reason::NeverAtRest, true), (Reason::PassVoid, false)] {
        let mut scene = Scene::protected(json!({}));
        scene.act(100);
        scene.fail_pass(reason);
        scene.act(101);
        let state = StandbyState::of(&scene.policy, at(101));
        assert!(!state.needs_attention());
        let mut remarks = state.remarks();
        assert_eq!(remarks.any(|remark| remark.contains("disk")), is_shown);
    }
}

#[test]
fn only_the_control_planes_policy_reaches_another_namespace_and_it_goes_first() {
    let object = |namespace: &str| -> FederatedObject {
        let mut metadata = Meta::named(namespace, "db");
        let selector = Application::new("shop", "shop").selector();
        let (label, id) = selector.split_once('=').unwrap();
        metadata.labels.insert(label.to_owned(), id.to_owned());
        decode(json!({"kind": "FederatedStatefulSet", "metadata": metadata})).unwrap()
    };
    let by_kind = json!({"resourceSelectors": [{"kind": "FederatedStatefulSet"}]});
    for (namespace, spec, expected) in [
        ("shop", json!({"app": "shop"}), [true, false]),
        ("shop", by_kind.clone(), [true, false]),
        ("other", json!({"app": "shop/shop"}), [false, false]),
        (SYSTEM, json!({"app": "shop/shop"}), [true, false]),
        (SYSTEM, by_kind.clone(), [true, true]),
    ] {
        let policy = policy(namespace, spec);
        let found = ["shop", "other"].map(|place| selects(&policy, SYSTEM, &object(place)));
        assert_eq!(found, expected, "{policy:?}");
    }
    let both = ["shop", SYSTEM].map(|namespace| policy(namespace, by_kind.clone()));
    assert_eq!(
        governing(both.iter(), SYSTEM, &object("shop")),
        Some(&both[1])
    );
}

#[test]
fn policies_with_long_names_get_moves_of_their_own() {
    let long = format!("{}.{}", "a".repeat(35), "b".repeat(200));
    let names = ["x", "y"].map(|end| pass_name(&Meta::named("shop", &format!("{long}{end}"))));
    assert_ne!(names[0], names[1]);
    assert!(names[0].len() < 64 && crate::api::selector::is_dns_subdomain(&names[0]));
}
