//! One member's client and health check.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use tokio::{
    sync::{Notify, mpsc, watch},
    time::Instant,
};

use super::{
    context::{Connection, Joined, Roster},
    events, metrics,
    readiness::{ProbeResult, Readiness},
    shared_probes::SharedProbes,
};
use crate::{
    api::{
        Meta, Partial,
        condition::Condition,
        config::{ConfigSpec, HealthCheck},
        kinds,
        member::{Member, MemberSpec, MemberStatus},
    },
    cluster::{Cluster, Error, Ignored, credentials},
    engine::event::Event,
    plan::outage::Probe,
};

const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
const SECRET_RETRY: Duration = Duration::from_secs(1);
/// Listing Nodes is dear in a large cluster, and they seldom move: once a region is known, look every so many probes.
const PROBES_PER_NODE_LIST: u64 = 6;

pub struct Prober {
    host: Cluster,
    check: HealthCheck,
    roster: watch::Sender<Arc<Roster>>,
    probes: SharedProbes,
    /// Whether it is known yet if this client leads to the host itself.
    is_placed: bool,
    identity: Meta,
    /// What the client was made from, and the client or why there is none.
    client: Option<(Source, Result<Cluster, String>)>,
    connection_id: u64,
    readiness: Readiness,
    version: String,
    topology: Option<Topology>,
}

type Source = (MemberSpec, Option<String>);

#[derive(Clone, Default)]
struct Topology {
    region: String,
    zones: BTreeSet<String>,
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
            client: None,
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
            (self.check.failure_threshold, self.check.success_threshold) = (1, 1);
        }
        let mut round = 0;
        loop {
            if let Err(error) = self.connect().await {
                tracing::warn!(
                    "cannot read the Secret of member {:?}: {error}",
                    self.identity.name
                );
                if self.client.is_none() && error.code() == Some(403) {
                    self.client = Some((Source::default(), Err(error.cause.to_string())));
                }
            }
            if let Some((_, client)) = self.client.clone() {
                if !probe_first {
                    self.publish();
                    drop(starting.take());
                }
                self.probe(client, round).await;
                drop(starting.take());
                round += 1;
            }
            let pause = if self.client.is_some() {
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

    /// Makes a new client if the member's settings or Secret changed.
    async fn connect(&mut self) -> Result<(), Error> {
        let Some(member) = self
            .roster
            .borrow()
            .members
            .get(&self.identity.name)
            .map(|joined| joined.member.clone())
        else {
            return Ok(());
        };
        let name = &member.spec.secret_ref.name;
        let secrets = self
            .host
            .api(&kinds::SECRET, self.identity.namespace.as_str());
        let secret: Option<Secret> = if name.is_empty() {
            None
        } else {
            secrets.get(name).await?
        };
        let source = (
            member.spec.clone(),
            secret
                .as_ref()
                .and_then(|secret| secret.metadata.resource_version.clone()),
        );
        if self.client.as_ref().is_some_and(|(old, _)| *old == source) {
            return Ok(());
        }
        let began = Instant::now();
        let client = match &secret {
            Some(secret) => credentials::connect(&member, secret, REQUEST_DEADLINE)
                .await
                .map(|cluster| cluster.guarded_like(&self.host))
                .map_err(|error| format!("{error:#}")),
            None => Err(format!("its Secret {name:?} does not exist")),
        };
        metrics::get()
            .connection_time
            .observe(began.elapsed().as_secs_f64());
        (self.client, self.connection_id) = (Some((source, client)), new_connection_id());
        self.is_placed = false;
        Ok(())
    }

    async fn probe(&mut self, client: Result<Cluster, String>, round: u64) {
        let (began, client) = (
            Instant::now(),
            client.map(|client| client.within(self.check.timeout.0)),
        );
        let began_at = Timestamp::now();
        let outcome = match &client {
            Err(cause) => ProbeResult::Malformed(cause.clone()),
            Ok(client) => match client.read("/healthz", "*/*").await {
                Ok(body) if body.eq_ignore_ascii_case(b"ok") => ProbeResult::Ready,
                Ok(_) => ProbeResult::NotOk,
                Err(error) => ProbeResult::Unreachable(error.cause.to_string()),
            },
        };
        metrics::get()
            .probe_time
            .observe(began.elapsed().as_secs_f64());
        metrics::get().probed(&self.identity.name, Some(outcome.state()));
        let is_news = self.readiness.take(&outcome, &self.check);
        let probe = Probe {
            began: began_at,
            ended: Timestamp::now(),
            passed: matches!(outcome, ProbeResult::Ready),
            is_ready: self.readiness.is_ready(),
        };
        self.probes.lock().take(&self.identity.name, probe);
        if is_news {
            self.connection_id = new_connection_id();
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
        let mut stored = self.store_status().await;
        if stored.as_ref().is_err_and(Error::is_conflict) {
            stored = self.store_status().await;
        }
        if let Err(error) = stored {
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
            Ok(found) => found.is_some_and(|it| it.metadata.uid == self.identity.uid),
            Err(error) if error.code() == Some(403) => false,
            Err(_) => return,
        };
        self.probes.lock().set_host(&self.identity.name, is_host);
        self.is_placed = true;
    }

    fn publish(&self) {
        let cluster = self
            .client
            .as_ref()
            .and_then(|(_, client)| client.clone().ok())
            .filter(|_| self.readiness.is_ready());
        let connection = cluster.map(|cluster| Connection {
            cluster,
            id: self.connection_id,
        });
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
        let is_current =
            |name: &str, joined: &Joined| joined.member.lost_since() == probes.lost_since(name);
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
            }
        }
        true
    }

    async fn announce(&self, outcome: &ProbeResult) {
        let (name, message) = (
            &self.identity.name,
            self.readiness
                .ready()
                .map(|ready| ready.message.as_str())
                .unwrap_or_default(),
        );
        let reason = match outcome {
            ProbeResult::Ready => return tracing::info!("member {name:?} is ready"),
            ProbeResult::NotOk | ProbeResult::Unreachable(_) => "RetrievingClusterHealthFailed",
            ProbeResult::Malformed(_) => "MalformedClusterConfig",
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
        let mut status = MemberStatus {
            conditions: self.readiness.conditions.clone(),
            kubernetes_version: self.version.clone(),
            lost_since: self.probes.lock().lost_since(&self.identity.name),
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
    }
}

fn new_connection_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

async fn topology(member: &Cluster) -> Option<Topology> {
    let mut found = Topology::default();
    let note = |nodes: Vec<Partial>| {
        for node in nodes {
            let label = |name| {
                [
                    "topology.kubernetes.io",
                    "failure-domain.beta.kubernetes.io",
                ]
                .iter()
                .find_map(|prefix| {
                    node.metadata
                        .labels
                        .get(&format!("{prefix}/{name}"))
                        .filter(|value| !value.is_empty())
                        .cloned()
                })
            };
            found.zones.extend(label("zone"));
            if found.region.is_empty() {
                found.region = label("region").unwrap_or_default();
            }
        }
    };
    member
        .api(&kinds::NODE, None)
        .metadata_only()
        .list_pages(note)
        .await
        .ok()?;
    (!found.region.is_empty() || !found.zones.is_empty()).then_some(found)
}
