//! What the stories that are written out step by step have in common.

use super::team::Team;
use crate::simulator::{
    actions::data::Move,
    clock::Clock,
    scene,
    stateful::{Consistency, Layout, Placing, Standby},
    trace::Trace,
    world::World,
};

/// The application runs in `a`, by `--clusters`.
pub const PLAIN: Layout = Layout {
    placing: Placing::Listed,
    fails_over_without_data: false,
    rebalances: false,
    when_deleted: "Retain",
    when_scaled: "Retain",
    overrides_retention: false,
    is_scaled: false,
    has_rollout_policy: false,
    standby: None,
};

/// The same with a standby in `b`, to which only a person fails over.
pub fn protected_by(consistency: Consistency) -> Layout {
    let standby = Standby {
        consistency,
        is_automatic: false,
        has_a_log: consistency != Consistency::Snapshot,
    };
    Layout {
        standby: Some(standby),
        ..PLAIN
    }
}

pub fn play(story: impl FnOnce(&mut Team)) {
    play_with(PLAIN, story);
}

pub fn play_with(layout: Layout, story: impl FnOnce(&mut Team)) {
    Clock::with(|clock| {
        let mut world = World::new(clock, scene::with_storage(), 1, Trace::Printed);
        story(&mut Team::set_up(&mut world, layout));
    });
}

pub fn move_to(member: &'static str) -> Move {
    Move {
        to: Some(member),
        ..Move::default()
    }
}

impl Team<'_> {
    pub fn begin_a_move_and_wait_for(&mut self, phase: &str) {
        self.start_move(move_to("b"));
        let is_there = |world: &World| world.has_a_move_in(phase);
        assert!(self.wait(60.0, is_there), "it never is in {phase}");
    }

    /// Returns what the command says.
    pub fn fail(&mut self, command: Move) -> String {
        self.start_move(command);
        self.failure()
    }

    /// What the command that runs says when it has failed.
    pub fn failure(&mut self) -> String {
        self.finish_commands();
        let failure = self.world.last_failure.as_ref();
        format!("{:#}", failure.expect("the command has succeeded"))
    }
}
