use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::{
    api::{
        Meta,
        hook::{Attempt, Event, Hook, Nature, Run},
        installation::Installation,
    },
    plan::health::State,
};

use Event::{PostInstall, PreInstall, PreUpgrade};

/// A member, in which every hook that starts also ends.
struct Member(Installation);

fn part(name: &str) -> Part {
    Part {
        name: name.into(),
        member: "a".into(),
        weight: Weight::Main,
        ..Part::default()
    }
}

fn task(events: &[Event], run: Run) -> HookCopy {
    HookCopy {
        spec: Hook {
            events: events.iter().copied().collect(),
            nature: Nature::Task,
            since: 1,
            ..Hook::default()
        },
        attempt: Attempt {
            run,
            retries: 0,
            mark: format!("mark-{run}"),
        },
        is_called: false,
        is_retired: false,
    }
}

impl Member {
    fn new(runs_it: bool) -> Self {
        Self(part("").new_installation(runs_it))
    }

    fn visit(&mut self, part: &Part, hook: &HookCopy, live: Option<&LiveHook>) -> Turn {
        part.enter(&mut self.0, Some(hook.attempt.run), true);
        part.turn(&mut self.0, hook, live, false)
    }

    /// Whether it has run.
    fn offer(&mut self, name: &str, hook: &HookCopy, outcome: Outcome) -> bool {
        let starts = self.visit(&part(name), hook, None) == Turn::Start;
        if starts {
            part(name).note_end(&mut self.0, hook, &outcome);
        }
        starts
    }

    /// The hooks that run, of one for installs, one for upgrades and one for both.
    fn release(&mut self, run: Run) -> String {
        let hooks = [
            ("install", task(&[PreInstall], run)),
            ("upgrade", task(&[PreUpgrade], run)),
            ("both", task(&[PreInstall, PreUpgrade], run)),
        ];
        let ran = (hooks.iter()).filter(|(name, hook)| self.offer(name, hook, Outcome::Succeeded));
        let ran = Vec::from_iter(ran.map(|(name, _)| *name));
        part("web").enter(&mut self.0, None, false);
        ran.join(" ")
    }
}

#[test]
fn a_member_has_one_install_whenever_it_joins_and_then_upgrades() {
    for first in [1, 7] {
        let mut member = Member::new(false);
        assert_eq!(member.release(first), "install both");
        assert_eq!(member.release(first), "");
        assert_eq!(member.release(first + 1), "upgrade both");
        assert_eq!(member.release(first + 5), "upgrade both");
        for restored in [first, first + 1, first + 3] {
            assert_eq!(member.release(restored), "", "run {restored}");
        }
    }
}

#[test]
fn a_member_that_runs_the_application_already_has_no_install() {
    assert_eq!(Member::new(true).release(1), "upgrade both");
}

#[test]
fn hooks_that_a_later_run_adds_find_the_member_installed() {
    let mut member = Member::new(false);
    let web = Part {
        untold_run: Some(1),
        ..part("web")
    };
    web.enter(&mut member.0, None, false);
    for (name, event, runs) in [
        ("install", PreInstall, false),
        ("upgrade", PreUpgrade, true),
    ] {
        let mut added = task(&[event], 2);
        added.spec.since = 2;
        assert_eq!(member.offer(name, &added, Outcome::Succeeded), runs);
    }
}

#[test]
fn a_restore_runs_no_hook_that_the_member_never_had() {
    let mut member = Member::new(false);
    member.release(5);
    let former = task(&[PreInstall, PreUpgrade], 3);
    assert!(!member.offer("former", &former, Outcome::Succeeded));

    member.release(6);
    assert!(member.offer("owed", &task(&[PostInstall], 5), Outcome::Succeeded));
}

#[test]
fn only_a_young_task_whose_pods_run_may_finish_first() {
    let job = Meta {
        creation_timestamp: Some(Timestamp::UNIX_EPOCH),
        ..Meta::default()
    };
    for (status, age, may_finish) in [
        (json!({"active": 1, "ready": 1}), 299, true),
        (json!({"phase": "Running"}), 299, true),
        (json!({"active": 1, "ready": 1}), 300, false),
        (json!({"active": 1, "ready": 0}), 0, false),
        (json!({"phase": "Pending"}), 0, false),
    ] {
        let now = Timestamp::from_second(age).unwrap();
        assert_eq!(may_finish_first(&job, &status, now), may_finish, "{status}");
    }
}

#[test]
fn a_move_runs_nothing_and_the_next_change_is_an_upgrade() {
    let mut member = Member::new(false);
    let arriving = Part {
        is_arriving: true,
        ..part("both")
    };
    let turn = member.visit(&arriving, &task(&[PreInstall, PreUpgrade], 3), None);
    assert!(matches!(turn, Turn::End(Outcome::Passed(_))), "{turn:?}");
    assert!(!member.offer(
        "both",
        &task(&[PreInstall, PreUpgrade], 3),
        Outcome::Succeeded
    ));
    assert_eq!(member.release(4), "upgrade both");
}

#[test]
fn an_install_that_wrote_nothing_is_still_an_install_at_the_next_change() {
    let mut member = Member::new(false);
    let failure = Outcome::Failed("exit 1".into());
    assert!(member.offer("install", &task(&[PreInstall], 1), Outcome::Succeeded));
    assert!(member.offer("both", &task(&[PreInstall, PreUpgrade], 1), failure));
    assert_eq!(member.release(2), "both");
}

#[test]
fn a_later_run_finishes_the_install_and_adds_nothing_to_it() {
    let mut member = Member::new(false);
    member.release(1);
    let failure = Outcome::Failed("exit 1".into());
    assert!(member.offer("seed", &task(&[PostInstall], 1), failure.clone()));
    assert!(!member.offer("seed", &task(&[PostInstall], 1), failure));
    assert!(member.offer("seed", &task(&[PostInstall], 2), Outcome::Succeeded));
    assert!(!member.offer("seed", &task(&[PostInstall], 3), Outcome::Succeeded));

    let mut added = task(&[PostInstall], 3);
    added.spec.since = 3;
    assert!(!member.offer("added", &added, Outcome::Succeeded));
}

#[test]
fn a_retry_runs_only_where_the_hook_has_failed() {
    let first = task(&[PreUpgrade], 2);
    let mut retry = first.clone();
    retry.attempt.retries = 1;
    let live = |state| LiveHook {
        attempt: Some(first.attempt.clone()),
        state,
    };
    for (state, turn) in [
        (State::Failed("exit 1".into()), Turn::Start),
        (State::Progressing("running".into()), Turn::Follow),
        (State::Ready, Turn::End(Outcome::Succeeded)),
    ] {
        let found = Member::new(true).visit(&part("migrate"), &retry, Some(&live(state)));
        assert_eq!(found, turn);
    }
}

#[test]
fn an_installs_secret_is_written_once_and_again_only_if_it_is_lost() {
    let secret = |run| {
        let mut hook = task(&[PreInstall], run);
        hook.spec.nature = Nature::Lasting;
        hook
    };
    let live = LiveHook {
        attempt: None,
        state: State::Ready,
    };
    let mut member = Member::new(false);
    assert_eq!(member.visit(&part("key"), &secret(1), None), Turn::Write);
    member.release(1);
    assert_ne!(
        member.visit(&part("key"), &secret(2), Some(&live)),
        Turn::Write
    );
    assert_eq!(member.visit(&part("key"), &secret(2), None), Turn::Write);
    for live in [None, Some(&live)] {
        assert_ne!(
            Member::new(true).visit(&part("key"), &secret(1), live),
            Turn::Write
        );
    }
}

#[test]
fn the_installation_goes_with_its_last_part() {
    let mut member = Member::new(false);
    member.release(1);
    let left =
        ["never", "web", "install", "upgrade", "both"].map(|name| part(name).leave(&mut member.0));
    assert_eq!(left, [false, false, false, false, true]);
}

#[test]
fn no_earlier_hook_follows_a_workload_that_came_without_its_hooks() {
    let mut member = Member::new(false);
    let database = Part {
        run_on_data: Some(3),
        ..part("db")
    };
    database.enter(&mut member.0, None, false);
    let migration = |run| task(&[PreInstall, PreUpgrade], run);
    assert!(!member.offer("migrate", &migration(1), Outcome::Succeeded));
    assert!(member.offer("migrate", &migration(3), Outcome::Succeeded));
}
