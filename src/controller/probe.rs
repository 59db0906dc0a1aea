//! One member's health check.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc, watch},
    time::Instant,
};

use super::{
    context::{Connection, Joined, Roster},
    events,
    member_client::MemberClient,
    metrics,
    readiness::{ProbeResult, Readiness},
    shared_probes::SharedProbes,
    topology::{Topology, topology},
};
use crate::{
    api::{
        Meta, Partial, clock,
        code::Reason,
        condition::Condition,
        config::{ConfigSpec, HealthCheck},
        kinds,
        member::{Member, MemberStatus},
        token::lock_out,
    },
    cluster::{Cluster, Error, Ignored, credentials, retry_on_conflict},
    engine::event::Event,
    plan::outage::Probe,
};

const SECRET_RETRY: Duration = Duration::from_secs(1);
/// Listing Nodes is dear in a large cluster, and they seldom move: once a region is known, look every so many probes.
const PROBES_PER_NODE_LIST: u64 = 6;

/// Probes one member, and publishes what it finds in the roster and in the host.
pub struct Prober {
    host: Cluster,
    check: HealthCheck,
    roster: watch::Sender<Arc<Roster>>,
    probes: SharedProbes,
    /// Whether it is known yet if this client leads to the host itself.
    is_placed: bool,
    identity: Meta,
    client: MemberClient,
    connection_id: u64,
    readiness: Readiness,
    version: String,
    topology: Option<Topology>,
}

impl Prober {
    pub fn new(
        host: &Cluster,
        config: &ConfigSpec,
        roster: &watch::Sender<Arc<Roster>>,
        probes: &SharedProbes,
        member: &Member,
    ) -> Self {
        let conditions = member
            .status
            .as_ref()
            .map(|status| status.conditions.clone())
            .unwrap_or_default();
        Self {
            host: host.clone(),
            check: config.cluster_health_check.clone(),
            roster: roster.clone(),
            probes: probes.clone(),
            is_placed: false,
            identity: member.metadata.clone(),
            client: MemberClient::default(),
            connection_id: new_connection_id(),
            readiness: Readiness::new(conditions),
            version: String::new(),
            topology: None,
        }
    }

    pub async fn run(
        mut self,
        wake: Arc<Notify>,
        mut starting: Option<mpsc::Sender<()>>,
        probe_first: bool,
    ) {
        if probe_first {
            // The stored result may be days old.
            self.check.failure_threshold = 1;
            self.check.success_threshold = 1;
        }
        let mut round = 0;
        loop {
            let member = self
                .roster
                .borrow()
                .members
                .get(&self.identity.name)
                .map(|joined| joined.member.clone());
            if let Some(member) = &member
                && self.client.follow(&self.host, member).await
            {
                self.connection_id = new_connection_id();
                self.is_placed = false;
                let proxy = credentials::proxy(&member.for_the_controller().spec);
                self.probes.lock().set_proxy(&self.identity.name, proxy);
            }
            if let Some(client) = self.client.cluster.clone() {
                if !probe_first {
                    self.publish();
                    drop(starting.take());
                }
                self.probe(client, round).await;
                drop(starting.take());
                round += 1;
                if let Some(member) = member
                    && self.readiness.is_ready()
                {
                    self.client.tend(&self.host, &member).await;
                }
            }
            let pause = if self.client.cluster.is_some() {
                self.check.period.0
            } else {
                SECRET_RETRY
            };
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = wake.notified() => {}
            }
        }
    }

    async fn probe(&mut self, client: Result<Cluster, String>, round: u64) {
        let began = Instant::now();
        let client = client.map(|client| client.within(self.check.timeout.0));
        let began_at = clock::now();
        let mut is_silent = false;
        let outcome = match &client {
            Err(cause) => ProbeResult::Malformed(cause.clone()),
            Ok(client) => match client.read("/healthz", "*/*").await {
                Ok(body) if body.eq_ignore_ascii_case(b"ok") => self
                    .client
                    .objection()
                    .map_or(ProbeResult::Ready, ProbeResult::Superseded),
                Err(error) if error.code() == Some(401) => ProbeResult::Unreachable(lock_out(
                    &self.identity.name,
                    self.client.validity(),
                    began_at,
                )),
                Ok(_) => ProbeResult::NotOk,
                Err(error) => {
                    is_silent = error.is_silence();
                    ProbeResult::Unreachable(error.cause.to_string())
                }
            },
        };
        metrics::get()
            .probe_time
            .observe(began.elapsed().as_secs_f64());
        metrics::get().probed(&self.identity.name, Some(outcome.state()));
        let is_news = self.readiness.take(&outcome, &self.check);
        let probe = Probe {
            began: began_at,
            ended: clock::now(),
            // It is not down, so nothing fails over to the members that the other host has yet to reach.
            passed: matches!(outcome, ProbeResult::Ready | ProbeResult::Superseded(_)),
            is_silent,
            is_ready: self.readiness.is_ready(),
        };
        self.probes.lock().take(&self.identity.name, probe);
        metrics::get().credentials(&self.identity.name, self.client.validity());
        if is_news {
            self.connection_id = new_connection_id();
            if self.readiness.is_ready() {
                self.client.look_for_another_host();
            }
        }
        self.publish();
        if is_news {
            self.announce(&outcome).await;
        }
        self.version.clear();
        if let (ProbeResult::Ready, Ok(client)) = (&outcome, &client) {
            self.find_out_if_host(client).await;
            self.version = client.version().await.unwrap_or_default();
            if self.topology.is_none() || round.is_multiple_of(PROBES_PER_NODE_LIST) {
                self.topology = topology(client).await.or(self.topology.take());
            }
        }
        if let Err(error) = retry_on_conflict(|| self.store_status()).await {
            tracing::warn!(
                "cannot store the status of member {:?}: {error}",
                self.identity.name
            );
        }
    }

    /// Only the host serves this very KubeFedCluster.
    async fn find_out_if_host(&mut self, client: &Cluster) {
        if self.is_placed {
            return;
        }
        let records = client
            .api(&kinds::MEMBER, self.identity.namespace.as_str())
            .metadata_only();
        let is_host = match records.get::<Partial>(&self.identity.name).await {
            Ok(found) => found.is_some_and(|record| record.metadata.uid == self.identity.uid),
            Err(error) if error.is_forbidden() => false,
            Err(_) => return,
        };
        self.probes.lock().set_host(&self.identity.name, is_host);
        self.is_placed = true;
    }

    fn publish(&self) {
        let connection = match &self.client.cluster {
            Some(Ok(cluster)) if self.readiness.is_ready() => Some(Connection {
                cluster: cluster.clone(),
                id: self.connection_id,
            }),
            _ => None,
        };
        self.roster.send_if_modified(|roster| {
            let is_news = self.publish_readiness(roster, connection);
            self.publish_losses(roster) || is_news
        });
    }

    fn publish_readiness(&self, roster: &mut Arc<Roster>, connection: Option<Connection>) -> bool {
        let Some(joined) = roster.members.get(&self.identity.name) else {
            return false;
        };
        let id =
            |connection: &Option<Connection>| connection.as_ref().map(|connection| connection.id);
        let reason =
            |condition: Option<&Condition>| condition.map(|condition| condition.reason.clone());
        if id(&joined.connection) == id(&connection)
            && reason(joined.member.readiness()) == reason(self.readiness.ready())
        {
            return false;
        }
        if let Some(joined) = Arc::make_mut(roster).members.get_mut(&self.identity.name) {
            let status = Arc::make_mut(&mut joined.member)
                .status
                .get_or_insert_default();
            status.conditions.clone_from(&self.readiness.conditions);
            joined.connection = connection;
        }
        true
    }

    /// One probe can change whose outage counts, for every member.
    fn publish_losses(&self, roster: &mut Arc<Roster>) -> bool {
        let probes = self.probes.lock();
        let is_current = |name: &str, joined: &Joined| {
            joined.member.lost_since() == probes.lost_since(name)
                && joined.member.silent_since() == probes.silent_since(name)
        };
        if roster
            .members
            .iter()
            .all(|(name, joined)| is_current(name, joined))
        {
            return false;
        }
        for (name, joined) in &mut Arc::make_mut(roster).members {
            if !is_current(name, joined) {
                let status = Arc::make_mut(&mut joined.member)
                    .status
                    .get_or_insert_default();
                status.lost_since = probes.lost_since(name);
                status.silent_since = probes.silent_since(name);
            }
        }
        true
    }

    async fn announce(&self, outcome: &ProbeResult) {
        let name = &self.identity.name;
        let message = self
            .readiness
            .ready()
            .map_or("", |ready| ready.message.as_str());
        let reason = match outcome {
            ProbeResult::Ready => return tracing::info!("member {name:?} is ready"),
            ProbeResult::NotOk | ProbeResult::Unreachable(_) => {
                Reason::RetrievingClusterHealthFailed
            }
            ProbeResult::Malformed(_) => Reason::MalformedClusterConfig,
            ProbeResult::Superseded(_) => Reason::HostSuperseded,
        };
        tracing::warn!("member {name:?} is not ready: {message}");
        events::record(
            Event::warning(reason, message),
            &self.host,
            &kinds::MEMBER,
            &self.identity,
        )
        .await;
    }

    async fn store_status(&self) -> Result<(), Error> {
        let api = self
            .host
            .api(&kinds::MEMBER, self.identity.namespace.as_str());
        let stored: Option<crate::api::Object<Ignored, MemberStatus>> =
            api.get(&self.identity.name).await?;
        let Some(stored) = stored.filter(|stored| stored.metadata.uid == self.identity.uid) else {
            return Ok(());
        };
        let name = &self.identity.name;
        let lost_since = self.probes.lock().lost_since(name);
        let silent_since = self.probes.lock().silent_since(name);
        let mut status = MemberStatus {
            conditions: self.readiness.conditions.clone(),
            kubernetes_version: self.version.clone(),
            credentials: self.client.validity(),
            lost_since,
            silent_since,
            ..stored.status.unwrap_or_default()
        };
        // What the Nodes do not say keeps its stored value, which may have been set by hand.
        let Topology { region, zones } = self.topology.clone().unwrap_or_default();
        if !region.is_empty() {
            status.region = region;
        }
        if !zones.is_empty() {
            status.zones = zones.into_iter().collect();
        }
        api.replace_status::<Ignored>(&kinds::MEMBER, &stored.metadata, &status)
            .await
            .map(drop)
    }
}

impl Drop for Prober {
    fn drop(&mut self) {
        metrics::get().probed(&self.identity.name, None);
        metrics::get().credentials(&self.identity.name, None);
    }
}

fn new_connection_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
