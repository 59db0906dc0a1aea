//! The time of a simulation. It is tokio's paused clock, so that the sleeps and deadlines of real code follow it.

use std::{
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::Poll,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::runtime::Runtime;

use super::wire::Wire;
use crate::{api::clock, engine::Now};

const FIRST_DATE: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Stands still until it is told to go on.
pub struct Clock(Runtime);

impl Clock {
    /// Runs a simulation on this thread, in which `api::clock` follows the clock too.
    pub fn with<T>(simulate: impl FnOnce(Rc<Self>) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let paused = Rc::new(Self(runtime));
        let _context = paused.0.enter();
        let _simulation = clock::Simulation::starting_at(FIRST_DATE);
        simulate(paused.clone())
    }

    pub fn now(&self) -> Now {
        Now {
            instant: tokio::time::Instant::now().into_std(),
            date: clock::now(),
        }
    }

    pub fn advance(&self, by: Duration) {
        self.0.block_on(tokio::time::advance(by));
    }

    /// Jumps to `due`, or to an earlier timer of the work behind these wires.
    pub fn skip_to(&self, due: Instant, wires: &[&Wire]) {
        let mut sleep = pin!(tokio::time::sleep_until(due.into()));
        self.0.block_on(poll_fn(|context| {
            for wire in wires {
                if wire.poll_woken(context).is_ready() {
                    return Poll::Ready(());
                }
            }
            sleep.as_mut().poll(context)
        }));
    }
}
