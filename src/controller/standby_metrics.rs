//! The ages of the standbys' copies. They grow with no news, so they are worked out for each scrape.

use std::sync::{Mutex, PoisonError};

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    api::{cache::Cache, change::Change, clock, standby::StandbyPolicy},
    plan::standby::StandbyState,
};

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

#[derive(Default)]
pub struct StandbyMetrics {
    policies: Mutex<Cache<StandbyPolicy>>,
    ages: Gauges,
    attention: Gauges,
}

impl StandbyMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "kubefed_standby_copy_age_seconds",
            "The time since the date of a workload's standby copy",
            metrics.ages.clone(),
        );
        registry.register(
            "kubefed_standby_needs_attention",
            "1 while a StandbyPolicy's copy is older than two intervals, or cannot be made",
            metrics.attention.clone(),
        );
        metrics
    }

    pub fn follow(&self, change: Change<StandbyPolicy>) {
        let mut policies = self.policies.lock().unwrap_or_else(PoisonError::into_inner);
        policies.apply(change);
    }

    /// Runs `scrape` on fresh values. Another scrape waits, or it could find them cleared.
    pub fn while_fresh(&self, scrape: impl FnOnce()) {
        let policies = self.policies.lock().unwrap_or_else(PoisonError::into_inner);
        self.ages.clear();
        self.attention.clear();
        let now = clock::now();
        for policy in policies.objects.values() {
            self.set(&StandbyState::of(policy, now));
        }
        scrape();
    }

    fn set(&self, state: &StandbyState) {
        let policy = ("policy", state.key().to_string());
        self.attention
            .get_or_create(&vec![policy.clone()])
            .set(state.needs_attention().into());
        for copy in &state.copies {
            if let Some(age) = copy.age_seconds {
                let labels = vec![
                    policy.clone(),
                    ("kind", copy.kind.clone()),
                    ("workload", copy.key().to_string()),
                    ("cluster", state.standby.clone()),
                ];
                let age = i64::try_from(age).unwrap_or(i64::MAX);
                self.ages.get_or_create(&labels).set(age);
            }
        }
    }
}
