//! Waiting on conditions.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it can allow for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);
const TAIL_LINES: usize = 30;

thread_local! {
    static LOGS: RefCell<BTreeSet<PathBuf>> = RefCell::default();
}

/// One look at a condition: `true`, `Some` and `Ok` end the wait.
pub trait Attempt {
    type Value;
    /// The value, or what was seen in its place.
    fn outcome(self) -> Result<Self::Value, String>;
}

impl Attempt for bool {
    type Value = ();
    fn outcome(self) -> Result<(), String> {
        self.then_some(()).outcome()
    }
}

impl<T> Attempt for Option<T> {
    type Value = T;
    fn outcome(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Attempt for Result<T, E> {
    type Value = T;
    fn outcome(self) -> Result<T, String> {
        self.map_err(|seen| format!("; last seen: {seen:?}"))
    }
}

/// Tries until the condition holds, and returns its value.
#[track_caller]
pub fn eventually<A: Attempt>(what: &str, mut attempt: impl FnMut() -> A) -> A::Value {
    let start = Instant::now();
    loop {
        match attempt().outcome() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > PATIENCE => {
                panic!("gave up waiting for: {what}{seen}\n{}", log_tails())
            }
            Err(_) => thread::sleep(
                (start.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_millis(400)),
            ),
        }
    }
}

/// Tries until `actual` gives `expected`. A failure shows both.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(
    what: &str,
    expected: E,
    mut actual: impl FnMut() -> T,
) {
    eventually(&format!("{what} to be {expected:?}"), || {
        let actual = actual();
        if actual == expected {
            Ok(())
        } else {
            Err(actual)
        }
    });
}

/// Has the end of this log shown when a wait of the current test fails.
pub fn show_on_failure(log: &Path) {
    LOGS.with_borrow_mut(|logs| logs.insert(log.to_owned()));
}

fn log_tails() -> String {
    let tail = |path: &PathBuf| {
        let log = fs::read_to_string(path).ok()?;
        let lines: Vec<_> = log.lines().collect();
        Some(format!(
            "--- {}\n{}\n",
            path.display(),
            lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
        ))
    };
    LOGS.with_borrow(|logs| logs.iter().filter_map(tail).collect())
}
