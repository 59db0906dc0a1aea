//! KubeFedConfig: the control plane's settings. A field that is absent takes its default.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Object, duration::GoDuration, or_default};

pub type Config = Object<ConfigSpec, serde_json::Value>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[default]
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    #[default]
    Enabled,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigSpec {
    pub scope: Scope,
    pub controller_duration: ControllerDuration,
    pub leader_elect: LeaderElect,
    #[serde(deserialize_with = "or_default")]
    pub feature_gates: Vec<FeatureGate>,
    pub cluster_health_check: HealthCheck,
    pub sync_controller: SyncController,
    pub status_controller: StatusController,
    pub deletion_guard: DeletionGuard,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ControllerDuration {
    pub available_delay: GoDuration,
    pub unavailable_delay: GoDuration,
    pub cache_sync_timeout: GoDuration,
}

impl Default for ControllerDuration {
    fn default() -> Self {
        Self {
            available_delay: GoDuration::seconds(20),
            unavailable_delay: GoDuration::seconds(60),
            cache_sync_timeout: GoDuration::seconds(300),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LeaderElect {
    pub lease_duration: GoDuration,
    pub renew_deadline: GoDuration,
    pub retry_period: GoDuration,
    pub resource_lock: ResourceLock,
}

impl Default for LeaderElect {
    fn default() -> Self {
        Self {
            lease_duration: GoDuration::seconds(15),
            renew_deadline: GoDuration::seconds(10),
            retry_period: GoDuration::seconds(5),
            resource_lock: ResourceLock::ConfigMaps,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResourceLock {
    ConfigMaps,
    Endpoints,
}

/// The name is free text, since forks have gates of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeatureGate {
    pub name: String,
    pub configuration: Switch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    PushReconciler,
    RawResourceStatusCollection,
    SchedulerPreferences,
    CrossClusterServiceDiscovery,
    FederatedIngress,
}

impl Gate {
    /// The gates that KubeFed v0.10 accepts.
    pub const KUBEFED: [Gate; 3] = [
        Self::PushReconciler,
        Self::RawResourceStatusCollection,
        Self::SchedulerPreferences,
    ];
    pub const DNS: [Gate; 2] = [Self::CrossClusterServiceDiscovery, Self::FederatedIngress];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn by_default(self) -> Switch {
        match self {
            Self::PushReconciler | Self::SchedulerPreferences => Switch::Enabled,
            _ => Switch::Disabled,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HealthCheck {
    pub period: GoDuration,
    pub timeout: GoDuration,
    pub failure_threshold: i64,
    pub success_threshold: i64,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self {
            period: GoDuration::seconds(10),
            timeout: GoDuration::seconds(3),
            failure_threshold: 3,
            success_threshold: 1,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SyncController {
    pub max_concurrent_reconciles: i64,
    pub adopt_resources: Switch,
}

impl Default for SyncController {
    fn default() -> Self {
        Self {
            max_concurrent_reconciles: 1,
            adopt_resources: Switch::Enabled,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StatusController {
    pub max_concurrent_reconciles: i64,
}

impl Default for StatusController {
    fn default() -> Self {
        Self {
            max_concurrent_reconciles: 1,
        }
    }
}

/// The brake on deletions that nobody may have meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DeletionGuard {
    /// How many copies one change may delete at once.
    pub threshold: usize,
    /// Zero turns the brake off.
    pub delay: GoDuration,
    /// Whether only `kubefedctl confirm` ends the wait.
    pub confirm: bool,
}

impl Default for DeletionGuard {
    fn default() -> Self {
        Self {
            threshold: 10,
            delay: GoDuration::seconds(60),
            confirm: false,
        }
    }
}

impl ConfigSpec {
    pub fn enabled(&self, gate: Gate) -> bool {
        let name = gate.name();
        let set = self.feature_gates.iter().find(|set| set.name == name);
        set.map_or(gate.by_default(), |set| set.configuration) == Switch::Enabled
    }

    /// The namespace that every read and write is confined to, if any.
    pub fn confinement<'a>(&self, system_namespace: &'a str) -> Option<&'a str> {
        (self.scope == Scope::Namespaced).then_some(system_namespace)
    }

    /// The CRD's rules again, for a host with an older CRD and for a file.
    pub fn validate(&self) -> Result<()> {
        let (delays, lock, health) = (
            &self.controller_duration,
            &self.leader_elect,
            &self.cluster_health_check,
        );
        for (field, duration) in [
            ("controllerDuration.availableDelay", delays.available_delay),
            (
                "controllerDuration.unavailableDelay",
                delays.unavailable_delay,
            ),
            (
                "controllerDuration.cacheSyncTimeout",
                delays.cache_sync_timeout,
            ),
            ("leaderElect.retryPeriod", lock.retry_period),
            ("clusterHealthCheck.period", health.period),
            ("clusterHealthCheck.timeout", health.timeout),
        ] {
            ensure!(!duration.0.is_zero(), "spec.{field} must be above 0");
        }
        for (field, count) in [
            (
                "clusterHealthCheck.failureThreshold",
                health.failure_threshold,
            ),
            (
                "clusterHealthCheck.successThreshold",
                health.success_threshold,
            ),
            (
                "syncController.maxConcurrentReconciles",
                self.sync_controller.max_concurrent_reconciles,
            ),
            (
                "statusController.maxConcurrentReconciles",
                self.status_controller.max_concurrent_reconciles,
            ),
        ] {
            ensure!(count > 0, "spec.{field} must be above 0");
        }
        ensure!(
            lock.lease_duration > lock.renew_deadline,
            "spec.leaderElect.leaseDuration must be above renewDeadline"
        );
        ensure!(
            lock.renew_deadline.0 > lock.retry_period.0.mul_f64(1.2),
            "spec.leaderElect.renewDeadline must be above 1.2 times retryPeriod"
        );
        Ok(())
    }
}

/// The record on the leader lock, in client-go's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LeaderRecord {
    /// Empty once the lock is released.
    pub holder_identity: String,
    pub lease_duration_seconds: i64,
    pub acquire_time: Option<jiff::Timestamp>,
    pub renew_time: Option<jiff::Timestamp>,
    pub leader_transitions: i64,
}

impl LeaderRecord {
    pub fn on(lock: &super::Meta) -> Option<Self> {
        serde_json::from_str(lock.annotation(super::names::LEADER_RECORD)?).ok()
    }

    /// Whether somebody holds the lock, as far as clocks agree.
    pub fn is_held_at(&self, now: jiff::Timestamp) -> bool {
        let is_fresh =
            |renewed| now.duration_since(renewed).as_secs() <= self.lease_duration_seconds;
        !self.holder_identity.is_empty() && self.renew_time.is_some_and(is_fresh)
    }
}

impl ResourceLock {
    pub fn resource(self) -> super::Resource {
        match self {
            Self::ConfigMaps => super::kinds::CONFIG_MAP,
            Self::Endpoints => super::kinds::ENDPOINTS,
        }
    }
}
