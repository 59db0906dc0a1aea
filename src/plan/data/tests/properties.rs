//! What holds after any sequence of edits, moves, outages and restores.

use super::model::*;
use crate::{
    api::{data::DataRecordSpec, moves::DataChoice},
    plan::data::{sight::Reading, wait::Wait},
};

const SEEDS: u64 = 100;

/// A database with one home, and what is done to it.
struct Story {
    model: Model,
    random: fastrand::Rng,
    backups: Vec<Option<DataRecordSpec>>,
    acknowledged: u32,
    log: Vec<String>,
}

impl Story {
    fn new(seed: u64) -> Self {
        let model = Model::placed(&["a"]);
        Self {
            backups: vec![model.record.clone()],
            model,
            random: fastrand::Rng::with_seed(seed),
            acknowledged: 0,
            log: vec![format!("seed {seed}")],
        }
    }

    /// Nothing here says that a write may be lost.
    fn disturb(&mut self) {
        let member = MEMBERS[self.random.usize(..3)];
        let model = &mut self.model;
        let action = self.random.u8(..8);
        self.log.push(format!("{action} {member}"));
        match action {
            0 => model.placement = vec![member],
            1 => model.placement = vec![member, MEMBERS[self.random.usize(..3)]],
            2 => model.prune(),
            3 => model.member(member).reading = Some(Reading::Down),
            4 => model.member(member).reading = None,
            5 => self.backups.push(model.record.clone()),
            6 => model.record = self.backups[self.random.usize(..self.backups.len())].clone(),
            _ => {
                if let [source] = model.running()[..]
                    && source != member
                    && model.is_up(member)
                {
                    let steps = self.random.usize(..=ALL_STEPS);
                    self.log.push(format!("{steps} steps"));
                    model.carry(source, member, steps).unwrap();
                }
            }
        }
        model.placement.dedup();
    }

    /// Checks each step of the controller, and lets whatever runs take a write.
    fn run(&mut self) {
        for _ in 0..4 {
            self.model.step();
            let running = self.model.running();
            assert!(running.len() <= 1, "{running:?} {:?}", self.log);
            for name in running {
                let member = self.model.member(name);
                assert_eq!(member.writes, self.acknowledged, "{name} {:?}", self.log);
                self.acknowledged += 1;
                member.writes += 1;
            }
        }
    }
}

#[test]
fn it_runs_only_on_claims_with_every_write_and_runs_again_in_the_end() {
    for seed in 0..SEEDS {
        let mut story = Story::new(seed);
        for _ in 0..40 {
            story.disturb();
            story.run();
        }
        let model = &mut story.model;
        for member in MEMBERS {
            model.member(member).reading = None;
        }
        if model.place(&["a"]).is_empty() {
            let Some(Wait::NoneCurrent { best }) = model.wait("a").cloned() else {
                panic!("{:?} {:?}", model.last, story.log);
            };
            model.overrule("", &best, DataChoice::UseDestination);
        }
        story.run();
        assert_eq!(story.model.running().len(), 1, "{:?}", story.log);
    }
}

#[test]
fn no_two_members_that_can_be_read_go_on_writing_after_failovers() {
    for seed in 0..SEEDS {
        let mut model = Model::placed(&["a"]);
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..30 {
            let member = MEMBERS[random.usize(..3)];
            match random.u8(..3) {
                0 => model.placement = vec![member],
                1 => model.member(member).reading = Some(Reading::Down),
                _ => model.member(member).reading = None,
            }
            let lost = MEMBERS.into_iter().filter(|name| !model.is_up(name));
            model.failed_over = lost.map(str::to_owned).collect();
            let running = model.settle();
            assert!(running.len() <= 1, "seed {seed}: {running:?}");
            let could_run = model.is_up(model.placement[0]);
            assert!(
                !could_run
                    || running.len() == 1
                    || model
                        .last
                        .waits
                        .values()
                        .any(|wait| matches!(wait, Wait::Unread(_))),
                "seed {seed}: {:?}",
                model.last
            );
        }
    }
}
