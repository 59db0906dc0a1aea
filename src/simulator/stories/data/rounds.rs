//! The course of the story: three pairs, and a storm. After each, the team gets the application running again.

use super::{
    schedule::{layout_for, scheduled},
    team::Team,
};
use crate::simulator::{
    pairs::{Happening, Pair},
    world::World,
};

const STORM: usize = 5;
/// In seconds: how long a happening is given to begin, and to end.
const TO_BEGIN: f64 = 25.0;
const TO_END: f64 = 60.0;

pub fn play(world: &mut World, seed: u64) {
    play_pairs(world, scheduled(&Pair::without_standbys(), seed));
}

pub fn play_with_a_standby(world: &mut World, seed: u64) {
    play_pairs(world, scheduled(&Pair::with_standbys(), seed));
}

fn play_pairs(world: &mut World, pairs: Vec<Pair>) {
    let layout = layout_for(&pairs, world);
    let mut team = Team::set_up(world, layout);
    for pair in pairs {
        team.protect();
        team.play_pair(pair);
        team.recover();
        if team.world.one_in(4) {
            team.back_up();
            team.finish_commands();
        }
        if team.world.one_in(6) {
            team.delete_claims_left_behind();
        }
    }
    team.protect();
    team.storm();
    team.put_right();
    world.tally.count_pairs(world.observer.timeline.pairs());
}

impl Team<'_> {
    fn play_pair(&mut self, pair: Pair) {
        self.world.action(format!("{pair:?}"));
        let [mut first, mut second] = pair.happenings();
        // A new host is empty at first, so a command that is to do anything there must mostly have begun in the old one.
        let needs_a_host = matches!(
            pair,
            Pair::Overlapped(
                Happening::RestoreElsewhere,
                Happening::RestoreInPlace | Happening::Drain | Happening::Unjoin | Happening::Prune
            )
        );
        if needs_a_host && !self.world.one_in(4) {
            std::mem::swap(&mut first, &mut second);
        }
        self.prepare(first);
        self.prepare(second);
        if self.world.one_in(4) {
            self.world.mild_fault();
        }
        if matches!(pair, Pair::InOrder(..)) {
            self.see_through(first);
            let gap = self.world.pick(&[0.0, 0.0, 0.3, 3.0]);
            self.wait(gap, |_| false);
        } else {
            if first == Happening::Hook {
                self.world.hold_jobs();
            }
            self.begin(first);
            self.wait(TO_BEGIN, |world| world.is_under_way(first));
            let lead = match first {
                Happening::Pass
                | Happening::Move
                | Happening::Failover
                | Happening::FailoverToStandby => self.world.pick(&[0.0, 3.0, 10.0]),
                Happening::RestoreElsewhere if needs_a_host => 1.5,
                _ => 0.02,
            };
            let lead = lead * self.world.random.f64();
            self.world.run(lead);
        }
        self.see_through(second);
    }

    /// Begins it, and waits until it has ended or cannot happen.
    fn see_through(&mut self, happening: Happening) {
        let since = self.world.now.instant;
        let has_ended = |world: &World| world.observer.timeline.has_ended_since(happening, since);
        self.begin(happening);
        self.wait(TO_BEGIN, |world| {
            world.is_under_way(happening) || has_ended(world)
        });
        if happening == Happening::Pause {
            self.wait(3.0, |_| false);
            self.resume();
        }
        self.wait(TO_END, |world| {
            has_ended(world) || !world.is_under_way(happening)
        });
    }

    /// Anything, with faults, and mostly before the last thing has ended.
    fn storm(&mut self) {
        self.world.action("a storm");
        for _ in 0..STORM {
            let choices = if self.layout.standby.is_some() {
                64
            } else {
                40
            };
            match self.world.random.u8(..choices) {
                0..9 => self.begin_a_troubled_move(),
                9..12 => {
                    self.begin(Happening::Failover);
                    self.wait(25.0, |_| false);
                }
                12..17 => self.world.outage(),
                17 => self.back_up(),
                18 => self.world.kill_a_command_soon(),
                19 if self.world.one_in(2) => self.prune_with_data(),
                20..24 => self.replay_a_move(),
                40..50 => self.disturb_a_pass(),
                50..60 => self.begin_a_troubled_failover(),
                60.. => self.give_up_old_claims(),
                _ => {
                    let happening = self.world.pick(&Happening::WITHOUT_STANDBYS);
                    self.begin(happening);
                }
            }
            let pause = self.world.pick(&[0.0, 0.1, 1.0, 4.0, 12.0, 25.0]);
            self.wait(pause, |_| false);
        }
    }
}
