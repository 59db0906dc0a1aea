//! The figures of `docs/performance.md`. `cargo bench` measures all, and `cargo bench -- NAME...` some.
//! Each is the median of `RUNS` runs, three by default.

mod apply;
mod backup;
mod carry;
mod convert;
mod engine;
mod get;
#[allow(dead_code, reason = "the tests on real containers use the rest")]
#[path = "../../tests/containers/image.rs"]
mod image;
#[allow(dead_code, reason = "the tests on real containers use the rest")]
#[path = "../../tests/containers/lab.rs"]
mod lab;
mod mirror;
#[allow(dead_code, reason = "the tests on real containers use the rest")]
#[path = "../../tests/containers/node.rs"]
mod node;
mod propagate;
mod reads;
mod standby;
#[allow(dead_code, unused_imports, reason = "the cluster tests use the rest")]
#[path = "../../tests/cluster/support/mod.rs"]
mod support;
#[allow(dead_code, reason = "the tests on real containers use the rest")]
#[path = "../../tests/containers/volumes.rs"]
mod volumes;

use std::{env, fs, time::Instant};

use serde_json::{Value, json};

/// What one run measured, by name.
type Figures = Vec<(&'static str, f64)>;
type Benchmark = (&'static str, fn() -> Figures);

/// The engine comes first, since its memory is this process's peak.
const BENCHMARKS: [Benchmark; 10] = [
    ("engine", engine::measure),
    ("federate", convert::measure),
    ("apply", apply::measure),
    ("get", get::measure),
    ("backup", backup::measure),
    ("move", carry::measure),
    ("standby", standby::measure),
    ("1000x3", || propagate::measure(1_000, 3)),
    ("100x30", || propagate::measure(100, 30)),
    ("10000x2", || propagate::measure(10_000, 2)),
];

fn main() {
    let asked: Vec<_> = env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    assert!(
        asked.iter().all(|name| names.contains(&&**name)),
        "the benchmarks are {names:?}"
    );
    let runs = env::var("RUNS").map_or(3, |runs| runs.parse().expect("RUNS is a number"));
    for (name, measure) in BENCHMARKS {
        // Those need root: `.ci/containers --bench` runs them.
        let is_default = asked.is_empty() && !["move", "standby"].contains(&name);
        if !is_default && !asked.iter().any(|it| it == name) {
            continue;
        }
        println!("{name}");
        let all: Vec<_> = (0..runs).map(|_| measure()).collect();
        for (index, (what, _)) in all[0].iter().enumerate() {
            let values: Vec<_> = all.iter().map(|figures| figures[index].1).collect();
            println!(
                "  {what:<62} {:>9.3}   {values:.2?}",
                median(values.clone())
            );
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn peak_megabytes(process: u32) -> f64 {
    try_peak_megabytes(&process.to_string()).unwrap()
}

fn try_peak_megabytes(process: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let peak = status.lines().find(|line| line.starts_with("VmHWM"))?;
    Some(peak.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// Runs a command to its end, however long that takes, and returns its stdout and its peak memory.
fn watched(run: support::Run, mut meanwhile: impl FnMut()) -> (String, f64) {
    let (mut running, mut peak) = (run.spawn(), 0.0);
    while !running.has_ended() {
        peak = try_peak_megabytes(&running.id().to_string()).unwrap_or(peak);
        meanwhile();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let output = running.wait();
    assert_eq!(output.code, 0, "{}", output.stderr);
    (output.stdout, peak)
}

/// Does something for each number, on several connections.
fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..16 {
            let work = &work;
            scope.spawn(move || (first..count).step_by(16).for_each(work));
        }
    });
}

/// A Deployment without its name: one container with five variables.
fn deployment(name: &str) -> Value {
    let variables: Value = (0..5)
        .map(|number| json!({"name": format!("SETTING_{number}"), "value": "x".repeat(24)}))
        .collect();
    let container = json!({"name": "web", "image": "nginx:1.25", "env": variables, "ports": [{"containerPort": 80}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
    json!({"metadata": {"labels": {"revision": "0"}}, "spec": {"replicas": 2, "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}}})
}

fn plain_deployment(name: &str) -> Value {
    let mut object = deployment(name);
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}}),
    );
    object
}
