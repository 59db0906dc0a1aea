//! Which writes a workload must never be without, and who may make the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    history::{History, check_consistency},
    sight::{Sight, has_ended, is_a_failover, is_under_way, moves},
};
use crate::{
    api::names,
    simulator::{
        node::{CLAIMS, Mount, Writes},
        scene::{self, HOST, MEMBERS},
        server::{Clusters, Server, annotation, flag, is_terminating, items, uid},
        stateful::{UPLOADS, Workload, users_of},
        workloads::image,
    },
};

/// What the controller may take to stop a copy, once nothing is in its way: to list, to retain the claims, to scale
/// down, and for the Pods to end.
const TIME_TO_STOP: Duration = Duration::from_secs(30);

/// A failover to a standby that has got its consent.
#[derive(Clone, Copy)]
pub struct StandbyFailover {
    pub to: &'static str,
    /// As its plan has said.
    pub copy_as_of: Timestamp,
    pub began: Instant,
    /// Not so for a workload that is pruned, and whose claim goes along with another that names it.
    starts_the_workload: bool,
}

/// The data of a workload with one home.
pub struct Lineage {
    pub workload: Workload,
    /// Whether its policy says `failover.withoutData`.
    fails_over: bool,
    /// By claim: every write that was acknowledged, since the user last left some behind.
    truth: BTreeMap<String, Writes>,
    /// The member that has acknowledged the last of them, and the image that it ran.
    pub holder: Option<&'static str>,
    last_image: String,
    /// The members that `--without-data` or `--use-data-in` has named.
    named: BTreeSet<&'static str>,
    /// When the holder was lost, if that lets the workload start anywhere.
    pub lost_at: Option<Instant>,
    /// The members whose copies were replaced and have not been stopped, each with the last time that they could not be.
    replaced: BTreeMap<&'static str, Instant>,
    /// The holder whose writes were last left behind, with the generation of its claims.
    former: Option<(&'static str, u64)>,
    /// The last time that it might have been on its way to another member.
    unsettled_at: Instant,
    /// When each member last acknowledged a write.
    pub written_at: BTreeMap<&'static str, Instant>,
    /// When each failover that was not counted yet began.
    pub failovers: Vec<Instant>,
    pub history: History,
    /// Since when a Move that fails over to a standby has been stored.
    asked_at: Option<Instant>,
    /// The one whose copy may yet start.
    pub failing_over: Option<StandbyFailover>,
    /// The date of the last copy that has started.
    pub last_copy_as_of: Option<Timestamp>,
    /// Those that were not counted yet, each with the time at which its copy started.
    pub standby_failovers: Vec<(StandbyFailover, Instant)>,
}

impl Lineage {
    pub fn new(workload: Workload, fails_over: bool, now: Instant) -> Self {
        Self {
            workload,
            fails_over,
            truth: BTreeMap::new(),
            holder: None,
            last_image: String::new(),
            named: BTreeSet::new(),
            lost_at: None,
            replaced: BTreeMap::new(),
            former: None,
            unsettled_at: now,
            written_at: BTreeMap::new(),
            failovers: Vec::new(),
            history: History::default(),
            asked_at: None,
            failing_over: None,
            last_copy_as_of: None,
            standby_failovers: Vec::new(),
        }
    }

    /// The user has said that it may start on whatever this member has.
    pub fn allow(&mut self, member: &'static str, now: Instant) {
        self.named.insert(member);
        self.unsettled_at = now;
    }

    /// The two limits of a host whose records are older than the last move. Says whether one has been reached.
    pub fn allow_for_old_records(&mut self, clusters: &Clusters, now: Instant) -> bool {
        let Some(holder) = self.holder else {
            return false;
        };
        let mut allowed = Vec::new();
        if let Some((former, its_generation)) = self.former {
            let generation = self.generation_in(&clusters[holder]);
            // The highest generation wins, also over one that was raised while it could not be read.
            let is_outranked = match generation {
                0 => !self.is_recorded_in(holder, clusters),
                _ => its_generation > generation,
            };
            allowed.extend(is_outranked.then_some(former));
            self.former.take_if(|_| generation > 0 || is_outranked);
        }
        if self.has_left_no_trace(holder, clusters) {
            allowed.extend(MEMBERS);
        }
        for member in &allowed {
            self.allow(member, now);
        }
        !allowed.is_empty()
    }

    /// Whether the holder has been unjoined, and neither a record nor a claim in another member tells of it.
    fn has_left_no_trace(&self, holder: &str, clusters: &Clusters) -> bool {
        let has_marks =
            |member: &str| member != holder && self.generation_in(&clusters[member]) > 0;
        clusters[HOST].get(&scene::record(holder)).is_none()
            && !self.is_recorded_in(holder, clusters)
            && !MEMBERS.into_iter().any(has_marks)
    }

    fn is_recorded_in(&self, member: &str, clusters: &Clusters) -> bool {
        clusters[HOST].list("datarecords").any(|(_, record)| {
            record["spec"]["workload"]["name"] == self.workload.name
                && items(&record["spec"]["locations"]).any(|location| location["member"] == member)
        })
    }

    /// The highest in the marks of its claims, or 0.
    fn generation_in(&self, member: &Server) -> u64 {
        let claims = member.list(CLAIMS);
        let own = claims
            .filter(|(id, claim)| self.workload.has_claim(&id.name) && !is_terminating(claim));
        let generations = own.filter_map(|(_, claim)| {
            let mark: Value = serde_json::from_str(annotation(claim, names::DATA)?).ok()?;
            mark["generation"].as_u64()
        });
        generations.max().unwrap_or(0)
    }

    /// Whether the holder's writes may have been left behind already.
    pub fn is_in_doubt(&self) -> bool {
        self.lost_at.is_some() || !self.named.is_empty() || self.failing_over.is_some()
    }

    /// Whether the current data has these writes.
    pub fn needs(&self, claim: &str, writes: &Writes) -> bool {
        let truth = self.truth.get(claim);
        truth.is_some_and(|truth| truth.contains(writes))
    }

    pub fn has_replaced(&self, member: &str) -> bool {
        self.replaced.contains_key(member)
    }

    /// The user has had the claim deleted.
    pub fn forget(&mut self, claim: &str, deleted: &Writes) {
        let is_all = self
            .truth
            .get(claim)
            .is_some_and(|truth| deleted.contains(truth));
        if is_all {
            self.truth.remove(claim);
            self.history.note(claim, &Writes::default());
        }
    }

    /// Judges a container that has started, before its next write.
    pub fn check(
        &mut self,
        member: &'static str,
        mount: &Mount,
        clusters: &Clusters,
        now: Instant,
    ) {
        if self.has_replaced(member) {
            return;
        }
        if let Some(failover) = self.failing_over
            && failover.to == member
            && self.holder != Some(member)
        {
            return self.check_failover(failover, mount, clusters, now);
        }
        let disks = &clusters[member].disks;
        let volume = disks.volume(&mount.claim_uid);
        let truth = self.truth.get(&mount.claim);
        let is_whole = truth.is_none_or(|truth| volume.contains(truth));
        let is_new_here = self.holder != Some(member);
        if is_whole && !is_new_here {
            return;
        }
        let is_allowed = self.may_start_on_anything(member);
        assert!(
            is_whole || is_allowed,
            "{} runs in {member} on {}, which lacks writes that {:?} has acknowledged: it has {volume:?} of {truth:?}",
            mount.workload,
            mount.claim,
            self.holder,
        );
        assert!(
            is_allowed || !(volume.is_torn || disks.has_a_folder(&mount.claim_uid)),
            "{} runs in {member} on {}, with which a mover has not finished: {volume:?}",
            mount.workload,
            mount.claim,
        );
        if !mount.is_ready {
            return;
        }
        if is_allowed || self.holder.is_none() {
            self.start_anew(member, clusters, now);
        } else {
            self.check_revision(member, mount, clusters);
            self.holder = Some(member);
        }
    }

    /// A failover leaves behind only the writes after the date of its copy, and starts the revision that wrote it.
    fn check_failover(
        &mut self,
        failover: StandbyFailover,
        mount: &Mount,
        clusters: &Clusters,
        now: Instant,
    ) {
        let member = failover.to;
        let server = &clusters[member];
        if !self.may_start_on_anything(member) {
            let what = format!("the copy on which {} starts in {member}", mount.workload);
            let volumes = self.volumes_in(server);
            check_consistency(&what, &volumes);
            self.history
                .check_copy(&what, failover.copy_as_of, &volumes);
            let has_a_folder = server.disks.has_a_folder(&mount.claim_uid);
            assert!(!has_a_folder, "{what} still has the mover's folder");
            let own = server.disks.volume(&mount.claim_uid);
            let written_by = self.history.image_of(own);
            assert!(
                !failover.starts_the_workload
                    || written_by.is_none_or(|image| image == mount.image),
                "{what} was written by {written_by:?}, and {} starts",
                mount.image
            );
        }
        if mount.is_ready {
            if failover.starts_the_workload {
                self.standby_failovers.push((failover, now));
            }
            self.last_copy_as_of = Some(failover.copy_as_of);
            self.lost_at = None;
            self.start_anew(member, clusters, now);
        }
    }

    /// By claim.
    fn volumes_in<'a>(&self, member: &'a Server) -> BTreeMap<&'a str, &'a Writes> {
        let claims = member.list(CLAIMS);
        let own = claims
            .filter(|(id, claim)| self.workload.has_claim(&id.name) && !is_terminating(claim));
        own.map(|(id, claim)| (id.name.as_str(), member.disks.volume(uid(claim))))
            .collect()
    }

    /// Learns of failovers from the Moves that take the workload's claims.
    pub fn follow_failovers(&mut self, clusters: &Clusters, now: Instant) {
        let asked_at = self.asked_at.take();
        for stored in moves(clusters).filter(|stored| !has_ended(stored)) {
            if is_a_failover(stored) {
                self.asked_at = asked_at.or(Some(now));
            }
            let status = &stored["status"];
            if !is_under_way(stored) {
                continue;
            }
            let takes = |name: &str| items(&status["workloads"]).any(|taken| taken["name"] == name);
            let takes_it = takes(self.workload.name);
            let takes_its_claim = self.workload.has_claim(UPLOADS)
                && users_of(UPLOADS).iter().any(|user| takes(&user.name));
            if !takes_it && !takes_its_claim {
                continue;
            }
            let to = scene::cluster_named(stored["spec"]["to"].as_str().unwrap());
            if is_a_failover(stored) && self.holder != Some(to) {
                // The copy of an earlier failover that never started is not in the history.
                if self
                    .failing_over
                    .is_some_and(|earlier| status["from"] == earlier.to)
                {
                    self.named.insert(to);
                }
                let date = status["plan"]["copyAsOf"].as_str();
                self.failing_over = Some(StandbyFailover {
                    to,
                    copy_as_of: date.expect("a failover gives its date").parse().unwrap(),
                    began: asked_at.unwrap_or(now),
                    starts_the_workload: takes_it,
                });
            } else if status["phase"] == "Verifying" {
                self.failing_over.take_if(|failover| failover.to == to);
            }
        }
    }

    pub fn acknowledge(&mut self, member: &'static str, mount: &Mount, all: &Writes, now: Instant) {
        self.written_at.insert(member, now);
        if self.holder == Some(member) {
            let truth = self.truth.entry(mount.claim.clone()).or_default();
            truth.clone_from(all);
            self.history.note(&mount.claim, all);
            self.history.note_writer(&mount.pod_uid, &mount.image);
            self.last_image.clone_from(&mount.image);
        }
    }

    fn may_start_on_anything(&self, member: &str) -> bool {
        self.named.contains(member) || (self.lost_at.is_some() && self.holder != Some(member))
    }

    /// What this member has is the data from now on.
    fn start_anew(&mut self, member: &'static str, clusters: &Clusters, now: Instant) {
        let was_named = self.named.remove(member);
        let lost_at = self.lost_at.take();
        if !was_named {
            self.failovers.extend(lost_at);
        }
        let former = self
            .holder
            .replace(member)
            .filter(|former| *former != member);
        self.former = former.map(|former| (former, self.generation_in(&clusters[former])));
        self.unsettled_at = now;
        self.failing_over.take_if(|failover| failover.to == member);
        let volumes = self.volumes_in(&clusters[member]);
        for claim in std::mem::take(&mut self.truth).into_keys() {
            if !volumes.contains_key(claim.as_str()) {
                self.history.note(&claim, &Writes::default());
            }
        }
        for (claim, writes) in volumes {
            self.history.note(claim, writes);
            self.truth.insert(claim.to_owned(), writes.clone());
        }
        self.replaced.remove(member);
        for other in MEMBERS {
            if other != member && self.may_run(&clusters[other]) {
                self.replaced.entry(other).or_insert(now);
            }
        }
    }

    fn may_run(&self, member: &Server) -> bool {
        let copy = member.get(&self.workload.copy());
        let mut pods = member.list("pods");
        copy.is_some_and(|copy| copy["spec"]["replicas"] != 0)
            || pods.any(|(_, pod)| pod["metadata"]["labels"]["app"] == self.workload.name)
    }

    /// A move changes only where it runs.
    fn check_revision(&self, member: &str, mount: &Mount, clusters: &Clusters) {
        let mut stored = clusters[HOST].list("moves");
        let is_moving = stored.any(|(_, stored)| {
            stored["status"]["phase"] == "Starting" && stored["spec"]["to"] == member
        });
        let source = self
            .holder
            .and_then(|holder| clusters[holder].get(&self.workload.copy()));
        let is_the_sources =
            mount.image == self.last_image || source.is_some_and(|copy| image(copy) == mount.image);
        assert!(
            is_the_sources || !is_moving,
            "a move starts {} in {member} on the data of {}",
            mount.image,
            self.last_image
        );
    }

    /// Follows what changes slowly: outages, Moves, and how long a replaced copy has gone on.
    pub fn review(&mut self, clusters: &Clusters, sight: &Sight) {
        let Some(holder) = self.holder else {
            return;
        };
        if self.fails_over && sight.lost.contains(holder) {
            self.lost_at.get_or_insert(sight.now);
        }
        // What the user has chosen in one member may be carried on before it has run there.
        for stored in moves(clusters).filter(|stored| is_under_way(stored)) {
            self.unsettled_at = sight.now;
            let from = stored["status"]["from"].as_str().unwrap_or_default();
            let has_failed_over = self
                .failing_over
                .is_some_and(|failover| failover.to == from);
            if self.may_start_on_anything(from) || has_failed_over {
                let to = MEMBERS
                    .into_iter()
                    .find(|name| stored["spec"]["to"] == *name);
                self.named.extend(to);
            }
        }
        // A pause holds every write back, and the copies of an object that the host lacks are nobody's.
        let owner = clusters[HOST].get(&self.workload.owner());
        let is_managed = owner.is_some_and(|owner| !flag(owner, names::PAUSED));
        let is_in_hand = |member: &str| is_managed && sight.in_hand.contains(member);

        // A copy that the controller leaves running is the one that it has chosen.
        let runs = clusters[holder].disks.mounts_of(self.workload.name).count() > 0;
        if !runs || !MEMBERS.into_iter().all(is_in_hand) || !self.replaced.is_empty() {
            self.unsettled_at = sight.now;
        } else if self.unsettled_at + TIME_TO_STOP < sight.now {
            self.named.clear();
            self.lost_at = None;
            self.failing_over = None;
        }

        for (member, since) in self.replaced.clone() {
            if !self.may_run(&clusters[member]) {
                self.replaced.remove(member);
            } else if !is_in_hand(member) || !is_in_hand(holder) {
                self.replaced.insert(member, sight.now);
            } else if since + TIME_TO_STOP < sight.now {
                assert!(
                    self.may_start_on_anything(member),
                    "{} is not stopped in {member}, though {holder} has replaced it and both answer",
                    self.workload.name
                );
                return self.start_anew(member, clusters, sight.now);
            }
        }
    }
}
