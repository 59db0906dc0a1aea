//! Prometheus metrics, under KubeFed's names where it had them.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex, PoisonError, atomic::AtomicU64},
    time::Duration,
};

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use super::standby_metrics::StandbyMetrics;
use crate::{
    api::{ObjectKey, clock, code::Reason, token::Validity},
    engine::RolloutFigures,
    plan::providers::Outcome,
};

type By<M> = Family<Vec<(&'static str, String)>, M>;
type Timings = Family<Vec<(&'static str, String)>, Histogram, fn() -> Histogram>;

const MEMBER_STATES: [&str; 3] = ["ready", "notready", "offline"];

/// Every series of this process.
pub struct Metrics {
    registry: Registry,
    pub leading: Gauge,
    members: By<Gauge>,
    pub probe_time: Histogram,
    pub connection_time: Histogram,
    operation_time: Timings,
    reconciles: By<Counter>,
    errors: By<Counter>,
    reconcile_time: Timings,
    workers: By<Gauge>,
    most_workers: By<Gauge>,
    queued: By<Gauge>,
    delayed: By<Gauge>,
    expiry: By<Gauge>,
    running_out: By<Gauge>,
    moves: By<Counter>,
    pub moved_bytes: Counter,
    rollout_phase: By<Gauge>,
    /// The phase that each rollout has its series for.
    phases: Mutex<BTreeMap<ObjectKey, String>>,
    unsent: By<Gauge>,
    provider_calls: By<Counter>,
    pub standbys: StandbyMetrics,
    cpu: Counter<f64, AtomicU64>,
    memory: Gauge,
}

pub fn get() -> &'static Metrics {
    static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);
    &METRICS
}

fn histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.005, 2.0, 13))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::default();
        let all = &mut registry;
        let timings = || Timings::new_with_constructor(histogram);
        Self {
            leading: add(
                all,
                "kubefed_leader",
                "1 while this process holds the lock",
                Gauge::default(),
            ),
            members: add(
                all,
                "kubefedcluster_total",
                "1 for the result of a member's latest probe",
                By::default(),
            ),
            probe_time: add(
                all,
                "cluster_health_status_duration_seconds",
                "Time to probe a member",
                histogram(),
            ),
            connection_time: add(
                all,
                "cluster_client_connection_duration_seconds",
                "Time to make a member's client",
                histogram(),
            ),
            operation_time: add(
                all,
                "dispatch_operation_duration_seconds",
                "Time to create, update or delete a copy",
                timings(),
            ),
            reconciles: add(
                all,
                "controller_runtime_reconcile",
                "Visits to a copy, by result",
                By::default(),
            ),
            errors: add(
                all,
                "controller_runtime_reconcile_errors",
                "Visits to a copy that failed",
                By::default(),
            ),
            reconcile_time: add(
                all,
                "controller_runtime_reconcile_time_seconds",
                "Time of a visit to a copy",
                timings(),
            ),
            workers: add(
                all,
                "controller_runtime_active_workers",
                "Visits in progress",
                By::default(),
            ),
            most_workers: add(
                all,
                "controller_runtime_max_concurrent_reconciles",
                "Visits allowed at once in each member",
                By::default(),
            ),
            queued: add(
                all,
                "kubefed_member_queue_length",
                "Visits that wait their turn in a member",
                By::default(),
            ),
            delayed: add(
                all,
                "kubefed_delayed_deletions",
                "Copies whose deletion the deletion guard holds back",
                By::default(),
            ),
            expiry: add(
                all,
                "kubefed_member_credentials_expiry_timestamp_seconds",
                "When a member's stored credentials run out",
                By::default(),
            ),
            running_out: add(
                all,
                "kubefed_member_credentials_running_out",
                "1 once a member's stored credentials should have been renewed",
                By::default(),
            ),
            moves: add(
                all,
                "kubefed_moves",
                "Moves that have ended, by reason",
                By::default(),
            ),
            moved_bytes: add(
                all,
                "kubefed_move_read_bytes",
                "What moves have read from volumes",
                Counter::default(),
            ),
            rollout_phase: add(
                all,
                "kubefed_rollout_phase",
                "1 for the phase that a rollout is in",
                By::default(),
            ),
            phases: Mutex::default(),
            unsent: add(
                all,
                "kubefed_rollout_unsent_notifications",
                "Notifications of a rollout that no receiver has taken yet",
                By::default(),
            ),
            provider_calls: add(
                all,
                "kubefed_provider_calls",
                "Calls to a Provider, by result",
                By::default(),
            ),
            standbys: StandbyMetrics::new(all),
            cpu: add(
                all,
                "process_cpu_seconds",
                "CPU time used",
                Counter::default(),
            ),
            memory: add(
                all,
                "process_resident_memory_bytes",
                "Memory in use",
                Gauge::default(),
            ),
            registry,
        }
    }

    /// Records a probe's result, or forgets a member that left.
    pub fn probed(&self, member: &str, result: Option<&str>) {
        for state in MEMBER_STATES {
            let labels = vec![("cluster", member.to_owned()), ("state", state.to_owned())];
            match result {
                Some(result) => drop(
                    self.members
                        .get_or_create(&labels)
                        .set((result == state).into()),
                ),
                None => drop(self.members.remove(&labels)),
            }
        }
    }

    pub fn credentials(&self, member: &str, validity: Option<Validity>) {
        let labels = vec![("cluster", member.to_owned())];
        let Some(validity) = validity else {
            self.expiry.remove(&labels);
            self.running_out.remove(&labels);
            return;
        };
        self.expiry
            .get_or_create(&labels)
            .set(validity.expires_at.as_second());
        self.running_out
            .get_or_create(&labels)
            .set(validity.is_running_out(clock::now()).into());
    }

    pub fn queued(&self, member: &str, length: usize) {
        self.queued
            .get_or_create(&vec![("cluster", member.to_owned())])
            .set(length as i64);
    }

    /// Takes the member of each delayed copy.
    pub fn delayed<'a>(&self, members: impl Iterator<Item = &'a str>) {
        self.delayed.clear();
        for member in members {
            self.delayed
                .get_or_create(&vec![("cluster", member.to_owned())])
                .inc();
        }
    }

    pub fn move_ended(&self, reason: &Reason) {
        self.moves
            .get_or_create(&vec![("reason", reason.to_string())])
            .inc();
    }

    /// Records how a rollout stands, or forgets one whose policy is gone.
    pub fn rollout(&self, unit: &ObjectKey, figures: Option<RolloutFigures>) {
        let policy = ("policy", unit.to_string());
        let in_phase = |phase: &str| vec![policy.clone(), ("phase", phase.to_owned())];
        let mut phases = self.phases.lock().unwrap_or_else(PoisonError::into_inner);
        let before = match figures {
            Some(figures) => {
                let phase = format!("{:?}", figures.phase);
                self.rollout_phase.get_or_create(&in_phase(&phase)).set(1);
                let unsent = figures.unsent_notifications as i64;
                self.unsent.get_or_create(&vec![policy.clone()]).set(unsent);
                phases.insert(unit.clone(), phase)
            }
            None => {
                self.unsent.remove(&vec![policy.clone()]);
                phases.remove(unit)
            }
        };
        if let Some(before) = before
            && phases.get(unit) != Some(&before)
        {
            self.rollout_phase.remove(&in_phase(&before));
        }
    }

    pub fn provider_called(&self, provider: &str, outcome: &Outcome) {
        let result = match outcome {
            Outcome::Series(_) | Outcome::Accepted => "answered",
            Outcome::Rejected(_) => "rejected",
            Outcome::NoAnswer(_) => "failed",
        };
        let labels = vec![
            ("provider", provider.to_owned()),
            ("result", result.to_owned()),
        ];
        self.provider_calls.get_or_create(&labels).inc();
    }

    pub fn operated(&self, action: &str, took: Duration) {
        self.operation_time
            .get_or_create(&vec![("action", action.to_owned())])
            .observe(took.as_secs_f64());
    }

    /// Counts a visit as in progress until the result is dropped.
    pub fn visit(&self, federated_kind: &str, most_at_once: usize) -> Visit {
        let labels = vec![("controller", federated_kind.to_lowercase())];
        self.most_workers
            .get_or_create(&labels)
            .set(most_at_once as i64);
        self.workers.get_or_create(&labels).inc();
        Visit(labels)
    }

    pub fn encode(&self) -> String {
        if let Some((seconds, bytes)) = crate::system::usage() {
            self.cpu.inc_by(seconds - self.cpu.get());
            self.memory.set(bytes);
        }
        let mut page = String::new();
        self.standbys.while_fresh(|| {
            // Writing to a string cannot fail.
            let _ = text::encode(&mut page, &self.registry);
        });
        page
    }
}

/// A visit to a copy that counts as in progress.
pub struct Visit(Vec<(&'static str, String)>);

impl Visit {
    pub fn end(self, succeeded: bool, took: Duration) {
        let metrics = get();
        metrics
            .reconcile_time
            .get_or_create(&self.0)
            .observe(took.as_secs_f64());
        metrics
            .errors
            .get_or_create(&self.0)
            .inc_by((!succeeded).into());
        let result = (
            "result",
            if succeeded { "success" } else { "error" }.to_owned(),
        );
        metrics
            .reconciles
            .get_or_create(&self.0.iter().cloned().chain([result]).collect())
            .inc();
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        get().workers.get_or_create(&self.0).dec();
    }
}
