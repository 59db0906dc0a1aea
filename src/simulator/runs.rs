//! Playing many seeds of a story, and adding up what happened.

use std::{
    any::Any,
    ops::RangeInclusive,
    panic,
    sync::Mutex,
    thread::{self, available_parallelism},
};

use super::{clock::Clock, server::Clusters, tally::Tally, world::World};

/// What a test plays.
pub struct Story {
    /// How the test's name starts.
    pub test: &'static str,
    pub scene: fn() -> Clusters,
    pub play: fn(&mut World, u64),
}

/// What has come of some seeds.
#[derive(Default)]
pub struct Run {
    /// Of those that passed.
    pub total: Tally,
    passed: u64,
    pub failed: Vec<u64>,
}

impl Story {
    /// Returns what happened, and its fingerprint.
    pub fn play_one(&self, seed: u64, is_verbose: bool) -> (Tally, u64) {
        Clock::with(|clock| {
            let mut world = World::new(clock, (self.scene)(), seed, is_verbose);
            (self.play)(&mut world, seed);
            (world.tally.clone(), world.fingerprint())
        })
    }

    /// Plays seeds on this many threads, for as long as `next` gives one. It is told what has happened so far.
    pub fn play_while(&self, threads: usize, next: impl FnMut(&Run) -> Option<u64> + Send) -> Run {
        let is_verbose = chosen_seeds().is_some_and(|seeds| seeds.start() == seeds.end());
        let shared = Mutex::new((Run::default(), next));
        let next_seed = || {
            let (run, next) = &mut *shared.lock().unwrap();
            next(run)
        };
        let work = || {
            while let Some(seed) = next_seed() {
                let outcome = panic::catch_unwind(|| self.play_one(seed, is_verbose));
                let (run, _) = &mut *shared.lock().unwrap();
                match outcome {
                    Ok((tally, _)) => {
                        run.passed += 1;
                        run.total.add(tally);
                    }
                    Err(cause) => {
                        self.report_failure(seed, &*cause);
                        run.failed.push(seed);
                    }
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(work);
            }
        });
        let (run, _) = shared.into_inner().unwrap();
        run.report();
        run
    }

    fn report_failure(&self, seed: u64, cause: &dyn Any) {
        let text = cause.downcast_ref::<String>().map(String::as_str);
        let text = text.or(cause.downcast_ref().copied()).unwrap_or_default();
        println!("seed {seed} failed: {}", text.replace('\n', " "));
        println!(
            "replay it with SEEDS={seed} cargo test --lib simulator::{}",
            self.test
        );
    }

    /// Plays the seeds that `SEEDS` names, if it is set.
    pub fn play_chosen(&self) -> Option<Run> {
        let mut seeds = chosen_seeds()?;
        Some(self.play_while(cores(), |_| seeds.next()))
    }

    /// With the usual seeds, each of these actions must succeed at least once, or its checks would be hollow.
    pub fn play_all(&self, mut usual_seeds: impl Iterator<Item = u64> + Send, actions: &[&str]) {
        if self.play_chosen().is_none() {
            let run = self.play_while(1, |_| usual_seeds.next());
            run.check_successes(actions);
        }
    }
}

impl Run {
    fn report(&self) {
        let Self {
            total,
            passed,
            failed,
        } = self;
        println!(
            "{passed} seeds and {} operations passed, {} of them users' actions and faults; commands that succeeded: {:?}",
            total.operations, total.actions, total.successes
        );
        if let Some(fewest) = total.pairs.values().min() {
            let pairs = total.pairs.len();
            println!("{pairs} pairs occurred, the rarest {fewest} times");
        }
        assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    }

    pub fn check_successes(&self, actions: &[&str]) {
        for action in actions {
            let has_succeeded = self.total.successes.contains_key(action);
            assert!(has_succeeded, "{action} never succeeded");
        }
    }
}

pub fn cores() -> usize {
    available_parallelism().map_or(1, usize::from)
}

pub fn chosen_seeds() -> Option<RangeInclusive<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let number = |text: &str| {
        text.parse()
            .expect("SEEDS is a number, or a range such as 1-500")
    };
    Some(number(first)..=number(last))
}
