//! A pass over two claims is cut off, and a failover follows at once. Both claims must then hold the same whole copy.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rustix::process::{Pid, Signal};
use serde_json::json;

use super::{
    cases::{self, Events, case},
    files::{self, LARGE_BYTES, LARGE_FILE},
    policy::Policy,
};
use crate::{
    counter::{ONCE, USER},
    lab::{BUSYBOX, lab},
    node::run,
    processes::{does_job, leader, movers_on, signal},
    support::wait::PATIENCE,
    volumes::{claim, folder_of, install, offer, workload},
};

const CLAIMS: [&str; 2] = ["data-db-0", "logs-db-0"];
const STAGED_BLOCKS: &str = ".kubefed-standby/blocks.kubefed";
/// A pass may get past a point before it is frozen. Then the next one is tried.
const TRIES: usize = 5;

/// How far a pass has come with one of the `CLAIMS`.
#[derive(Clone, Copy, Debug)]
enum Point {
    /// It has staged that much of what has changed.
    Staging { claim: usize, percent: u64 },
    /// It is committed, and has begun to overwrite the last copy.
    Applying { claim: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    SourceMover,
    StandbyMover,
    Controller,
    FullDisk,
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn disruptive_a_failover_finds_a_whole_copy_wherever_a_pass_was_cut() {
    let staging = |claim, percent| Point::Staging { claim, percent };
    let cuts = [
        (Cut::SourceMover, staging(0, 20)),
        (Cut::SourceMover, staging(1, 60)),
        (Cut::StandbyMover, staging(0, 60)),
        (Cut::StandbyMover, staging(1, 20)),
        (Cut::StandbyMover, Point::Applying { claim: 0 }),
        (Cut::StandbyMover, Point::Applying { claim: 1 }),
        (Cut::FullDisk, staging(0, 10)),
        (Cut::FullDisk, staging(1, 40)),
        (Cut::Controller, staging(1, 40)),
        (Cut::Controller, Point::Applying { claim: 0 }),
    ];
    let as_case = |(cut, point)| {
        case(format!("{cut:?} at {point:?}"), move |events| {
            cut_and_fail_over(cut, point, events)
        })
    };
    // The cases that lose the controller let the others end first.
    let events: [fn(); 2] = [|| (), || signal(&[leader()], Signal::KILL)];
    cases::run(cuts.map(as_case).into(), &events);
}

fn cut_and_fail_over(cut: Cut, point: Point, events: &Events) {
    let mut app = App::start(cut == Cut::FullDisk);
    if cut == Cut::Controller {
        events.wait_for_next();
    }
    let frozen = (0..TRIES).find_map(|_| app.freeze_next_pass(point));
    let frozen = frozen.expect("every pass was too quick");
    match cut {
        Cut::SourceMover => signal(&frozen.in_source, Signal::KILL),
        Cut::StandbyMover => signal(&frozen.in_standby, Signal::KILL),
        Cut::Controller => events.wait_for_next(),
        Cut::FullDisk => app.fill_the_disk(),
    }
    drop(frozen);
    if cut == Cut::FullDisk {
        app.policy.wait_for("Protected", "No space left on device");
    }

    // The controller may have mended the pass before the failover came.
    let is_new = app.policy.fail_over() > app.copy_as_of;
    println!("{cut:?} at {point:?}: the copy is of the pass that was cut: {is_new}");
    assert!(
        is_new || matches!(point, Point::Staging { .. }),
        "a commit was lost"
    );
    let version = if is_new { app.version } else { app.version - 1 };
    for folder in &app.standby {
        files::expect(folder, version);
    }
    app.policy.expect(0, "delete --app db --yes");
}

/// An idle workload, whose files the test writes between two passes.
struct App {
    policy: Policy,
    source: [PathBuf; 2],
    standby: [PathBuf; 2],
    /// Holds both of the standby's volumes, if they are on a small one.
    disk: PathBuf,
    /// What the source holds.
    version: u64,
    /// The date of the last copy before that.
    copy_as_of: Timestamp,
}

impl App {
    fn start(has_small_disk: bool) -> Self {
        let ns = &lab().namespace("cut");
        offer("a", ns, 2, ONCE);
        let offered = offer("b", ns, 2, ONCE);
        let disk = lab().folder().join(format!("{ns}-disk"));
        if has_small_disk {
            put_on_small_disk(&disk, &offered);
        }
        let idle =
            json!({"image": BUSYBOX, "volumeMounts": [{"name": "logs", "mountPath": "/logs"}]});
        let claims = ["data", "logs"].map(|name| claim(name, ns, ONCE));
        install(
            ns,
            &[workload(
                "StatefulSet",
                USER,
                idle,
                json!({"volumeClaimTemplates": claims}),
            )],
        );
        let source = CLAIMS.map(|claim| folder_of("a", ns, claim));
        for folder in &source {
            files::write(folder, 1);
        }
        let policy = Policy::create(ns, json!({}));
        Self {
            copy_as_of: policy.wait_for_copy(),
            standby: CLAIMS.map(|claim| lab().as_seen_on_node("b", &folder_of("b", ns, claim))),
            version: 1,
            policy,
            source,
            disk,
        }
    }

    /// Writes the next version, and freezes the pass that copies it. `None` if that got too far.
    fn freeze_next_pass(&mut self, point: Point) -> Option<Frozen> {
        self.copy_as_of = self.policy.wait_for_copy();
        self.version += 1;
        for folder in &self.source {
            files::write(folder, self.version);
        }
        let (Point::Staging { claim, .. } | Point::Applying { claim }) = point;
        let folder = &self.standby[claim];
        let old_bytes = first_bytes(folder);
        let staged_percent = || {
            let staged = fs::metadata(folder.join(STAGED_BLOCKS));
            staged.map_or(0, |staged| staged.len() * 100 / LARGE_BYTES)
        };
        let is_there = || match point {
            Point::Staging { percent, .. } => staged_percent() >= percent,
            Point::Applying { .. } => first_bytes(folder) != old_bytes,
        };

        self.policy.begin_pass();
        // `eventually` looks too seldom for this.
        let mut last_look = Instant::now();
        let began = Instant::now();
        while !is_there() {
            thread::sleep(Duration::from_millis(2));
            if last_look.elapsed() > Duration::from_secs(2) {
                last_look = Instant::now();
                assert!(began.elapsed() < PATIENCE, "the pass does not get there");
                if !self.policy.has_pass() {
                    return None;
                }
            }
        }
        let frozen = Frozen::movers_on(&self.source[claim], folder);
        let is_at = |job| {
            let mut movers = frozen.in_standby.iter();
            movers.any(|mover| does_job(*mover, job, CLAIMS[claim]))
        };
        let is_in_time = match point {
            Point::Staging { .. } => is_at("stage") && staged_percent() < 95,
            Point::Applying { .. } => is_at("settle"),
        };
        is_in_time.then_some(frozen)
    }

    /// It stays full.
    fn fill_the_disk(&self) {
        let path = lab().as_seen_on_node("b", &self.disk).join("filler");
        let filled = io::copy(&mut io::repeat(1), &mut File::create(path).unwrap());
        assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
}

fn put_on_small_disk(disk: &Path, volumes: &[PathBuf]) {
    let script = r#"
        mkdir "$0"
        mount -t tmpfs -o size=80m tmpfs "$0"
        for volume; do
            mkdir -m 777 "$0/${volume##*/}"
            mount --bind "$0/${volume##*/}" "$volume"
        done"#;
    run(lab()
        .on_node("b", "sh")
        .args(["-ec", script])
        .arg(disk)
        .args(volumes));
}

fn first_bytes(folder: &Path) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    let mut file = File::open(folder.join(LARGE_FILE)).ok()?;
    file.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

/// The processes of a pass's movers. Those that live go on when it is dropped.
struct Frozen {
    in_source: Vec<Pid>,
    in_standby: Vec<Pid>,
}

impl Frozen {
    fn movers_on(source: &Path, standby: &Path) -> Self {
        let freeze = |folder| {
            let movers = movers_on(folder);
            signal(&movers, Signal::STOP);
            movers
        };
        Self {
            in_standby: freeze(standby),
            in_source: freeze(source),
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        signal(&self.in_source, Signal::CONT);
        signal(&self.in_standby, Signal::CONT);
    }
}
