//! The figures of `docs/performance.md`. `cargo bench` measures all, and `cargo bench -- NAME...` some.
//! Each is the median of `RUNS` runs, three by default.

mod apply;
mod convert;
mod engine;
mod mirror;
mod propagate;
#[allow(dead_code, unused_imports, reason = "the cluster tests use the rest")]
#[path = "../../tests/cluster/support/mod.rs"]
mod support;

use std::{env, fs, time::Instant};

use serde_json::{Value, json};

/// What one run measured, by name.
type Figures = Vec<(&'static str, f64)>;
type Benchmark = (&'static str, fn() -> Figures);

/// The engine comes first, since its memory is this process's peak.
const BENCHMARKS: [Benchmark; 6] = [
    ("engine", engine::measure),
    ("federate", convert::measure),
    ("apply", apply::measure),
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
        if !asked.is_empty() && !asked.iter().any(|it| it == name) {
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
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let peak = status
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .unwrap();
    peak.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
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
