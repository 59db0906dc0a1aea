//! A move that version 0.12 began, and left unfinished. Its record is an annotation on its first workload.
//!
//! The controller leaves its source as it is, and starts nothing on the claims in its destination. What only the
//! record knows is how the placements were, how they are to end, and how the source was before it was stopped.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    follow::{not_ready, source_is_lost},
    objects::Objects,
    report::MoveReport,
    request::CarryOptions,
    subject::{Chosen, Subject},
};
use crate::{
    api::{
        Partial,
        application::Application,
        data::Moved,
        kinds,
        moves::{DataChoice, Figures, ObjectName},
        names,
    },
    client::{Session, applications::relocate::follow_move, host, members::Members},
    cluster::{
        Cluster, Ignored,
        waiting::{Patience, until},
    },
    copies::marks,
    plan::{
        data::{
            claims::{Classes, uid_of},
            edit::{Edit, Phase},
        },
        digest,
        preview::{Snapshot, Usages},
    },
};

const PATIENCE: Duration = Duration::from_secs(600);

/// The annotation [`names::MOVE_RECORD`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    id: String,
    from: String,
    to: String,
    /// Those that have claims.
    workloads: Vec<ObjectName>,
    edits: Vec<Edit>,
    without_data: bool,
    /// The namespace and name of the application, if all of one moves.
    app: Option<(String, String)>,
    classes: Classes,
    /// The UIDs of the destination's claims that it may have written to.
    overwritten: BTreeSet<String>,
    /// The source's copies that may be stopped.
    stops: Vec<(ObjectName, Stopped)>,
}

#[derive(Deserialize)]
struct Stopped {
    /// The merge patch that starts the copy again.
    restore: Value,
}

/// Such a move, with the means to end it.
pub(super) struct Unfinished<'a> {
    session: &'a Session,
    snapshot: Snapshot,
    objects: Objects,
    members: Members,
    record: Record,
}

impl<'a> Unfinished<'a> {
    /// The one that any of the subject is part of.
    pub async fn of(
        session: &'a Session,
        host: &Cluster,
        subject: &Subject,
        carrying: &CarryOptions,
    ) -> Result<Option<Self>> {
        let Some(first) = subject.objects.iter().find_map(holder_of_the_record) else {
            return Ok(None);
        };
        let snapshot = host::load_to_act(session, host, None).await;
        let snapshot = snapshot.context("cannot take up the move that version 0.12 began")?;
        let objects = Objects::of(host, &snapshot);
        let holder = objects.get(&first).await?.unwrap_or_default();
        let Some(record) = holder.metadata.annotation(names::MOVE_RECORD) else {
            return Ok(None);
        };
        let record = serde_json::from_str(record).with_context(|| {
            format!(
                "the annotation {} of {first} is damaged",
                names::MOVE_RECORD
            )
        })?;
        let long_session = session.for_a_long_wait();
        let members = carrying.members.connect(&long_session, host, &snapshot);
        Ok(Some(Self {
            session,
            members: members.await?,
            snapshot,
            objects,
            record,
        }))
    }

    /// Its source and its destination.
    pub fn ends(&self) -> (&str, &str) {
        let Record { from, to, .. } = &self.record;
        (from, to)
    }

    pub fn data(&self) -> DataChoice {
        if self.record.without_data {
            DataChoice::LeaveBehind
        } else {
            DataChoice::Carry
        }
    }

    pub fn classes(&self) -> &Classes {
        &self.record.classes
    }

    /// As they are planned now.
    pub fn workloads(&self) -> Subject {
        self.workloads_in(&self.snapshot)
    }

    fn workloads_in(&self, snapshot: &Snapshot) -> Subject {
        let plans = snapshot.plans(&Usages::default());
        let names = self.record.workloads.iter();
        Subject::of(names.filter_map(|name| name.find(&plans).ok()))
    }

    /// For each workload, whether it may have run in the destination: 0.12 let it start there, or a Move has since.
    fn arrivals(&self) -> Vec<bool> {
        let (_, to) = self.ends();
        let workloads = self.workloads().objects.into_iter();
        workloads
            .map(|workload| {
                let moved = Moved::on(&workload.metadata);
                workload.data.members.contains(to)
                    || moved.is_some_and(|moved| moved.id == self.record.id)
            })
            .collect()
    }

    pub fn has_arrived(&self) -> bool {
        self.arrivals().into_iter().all(|has_arrived| has_arrived)
    }

    /// Leaves the workloads running in the source and waiting in the destination, which is where a Move begins.
    pub async fn prepare(&self) -> Result<Subject> {
        let (from, to) = self.ends();
        self.restart_source().await?;
        self.remove_movers(from).await?;
        self.remove_movers(to).await?;
        self.reserve_claims().await?;
        self.objects
            .bring_to(Phase::During, &self.record.edits)
            .await?;
        self.hand_the_source_back().await?;
        let snapshot = host::load_to_act(self.session, &self.objects.host, None).await?;
        Ok(self.workloads_in(&snapshot))
    }

    /// Lets the controller keep the source again. A Move begins only from a copy that is as it should be.
    async fn hand_the_source_back(&self) -> Result<()> {
        let (from, _) = self.ends();
        let patch = json!({"metadata": {"annotations": {names::MOVING: null}}});
        for name in &self.record.workloads {
            self.objects.edit(name, |_| Ok(patch.clone())).await?;
        }
        if self.record.without_data {
            return Ok(());
        }
        for name in &self.record.workloads {
            let is_in_place = || async {
                let object = self.objects.get(name).await?.unwrap_or_default();
                Ok(object.status.entry(from).is_some_and(|entry| entry.is_ok()))
            };
            ensure!(
                until(self.session.timeout_or(PATIENCE), is_in_place).await?,
                "{name} is not in place in {from}; see `kubefedctl status`"
            );
        }
        Ok(())
    }

    /// Gives each object its last placement.
    pub async fn finish(&self) -> Result<()> {
        let (from, to) = self.ends();
        self.objects
            .bring_to(Phase::After, &self.record.edits)
            .await?;
        if let Some((namespace, name)) = &self.record.app {
            let app = Application::new(namespace, name);
            follow_move(
                self.session,
                &self.objects.host,
                &app,
                from,
                to,
                &self.snapshot,
            )
            .await?;
        }
        self.forget().await
    }

    pub async fn abort(&self) -> Result<MoveReport> {
        let (from, to) = self.ends();
        ensure!(
            !self.arrivals().contains(&true),
            "it may already run in {to}, so it is too late to abort; run this again without --abort, and then move it back with --to {from}"
        );
        if !self.session.options.dry_run {
            // A member that is lost must not keep the move from ending, since nothing else can begin until then.
            for (member, done) in [
                (from, self.restart_source().await),
                (to, self.reserve_claims().await),
            ] {
                match done {
                    Err(error) if self.is_lost(member) => self.session.warn(format!("{error:#}")),
                    done => done?,
                }
            }
            self.objects
                .bring_to(Phase::Before, &self.record.edits)
                .await?;
            self.forget().await?;
            ensure!(!self.is_lost(from), source_is_lost(from));
        }
        Ok(MoveReport::Aborted {
            from: from.to_owned(),
            to: to.to_owned(),
        })
    }

    /// For a move whose data had arrived already.
    pub async fn wait_until_ready(&self) -> Result<MoveReport> {
        let (from, to) = self.ends();
        let _progress = self.session.progress("Waiting", None);
        let mut patience = Patience::new(self.session.timeout_or(PATIENCE));
        for name in &self.record.workloads {
            loop {
                let object = self.objects.get(name).await?.unwrap_or_default();
                let readiness = object.readiness().cloned().unwrap_or_default();
                if readiness.holds() && object.status.entry(to).is_some() {
                    break;
                }
                if !patience.allows_another_look().await {
                    return Err(not_ready(to, format!("{name}: {}", readiness.message)));
                }
            }
        }
        Ok(MoveReport::Moved {
            from: from.to_owned(),
            to: to.to_owned(),
            with_data: !self.record.without_data,
            figures: Figures {
                moved: true,
                ..Figures::default()
            },
        })
    }

    /// Repair does not bring back a count that the template leaves to the member.
    async fn restart_source(&self) -> Result<()> {
        let (from, _) = self.ends();
        let workloads = self.workloads();
        for (name, stopped) in &self.record.stops {
            let mut all = workloads.objects.iter();
            if !all.any(|workload| workload.name == *name && workload.data.members.contains(from)) {
                continue;
            }
            let target = &self.objects.kind(name)?.target;
            let copies = self
                .member(from)
                .await?
                .api(target, name.namespace.as_str());
            if let Err(error) = copies.merge::<Ignored>(&name.name, &stopped.restore).await
                && !error.is_not_found()
            {
                return Err(error).with_context(|| format!("cannot start {name} again"));
            }
        }
        Ok(())
    }

    /// Marks the claims that it had begun to fill as unfinished copies, which a Move may overwrite.
    async fn reserve_claims(&self) -> Result<()> {
        let (from, to) = self.ends();
        if self.record.overwritten.is_empty() {
            return Ok(());
        }
        let destination = self.member(to).await?;
        for workload in &self.record.workloads {
            let host = &self.objects.host;
            let stored =
                marks::read_record(host, self.session.system_namespace(), workload).await?;
            let spec = stored.map(|stored| stored.spec).unwrap_or_default();
            let mut locations = spec.locations.iter();
            let data = locations.find(|location| location.member == from);
            let data = data.with_context(|| {
                format!("the controller has yet to record that {workload} has its data in {from}; run this again")
            })?;
            for claim in marks::read_claims(destination, &workload.namespace, &spec.claims).await? {
                if self.record.overwritten.contains(uid_of(&claim)) {
                    marks::reserve(destination, &claim, from, &data.id, false).await?;
                }
            }
        }
        Ok(())
    }

    fn is_lost(&self, member: &str) -> bool {
        let record = self.snapshot.member(member);
        record.is_none_or(|record| !record.is_ready())
    }

    async fn remove_movers(&self, member: &str) -> Result<()> {
        let workloads = &self.record.workloads;
        let selector = format!("{}={}", names::MOVER, digest::of(&workloads.first()));
        let cluster = self.member(member).await?;
        let are_gone = || async {
            let mut are_gone = true;
            for workload in workloads {
                let pods = cluster.api(&kinds::POD, workload.namespace.as_str());
                let pods = pods.labelled(&selector).metadata_only();
                for mover in pods.list::<Partial>().await? {
                    are_gone = false;
                    pods.delete(&mover.metadata).await?;
                }
            }
            Ok(are_gone)
        };
        ensure!(
            until(self.session.timeout_or(PATIENCE), are_gone).await?,
            "a mover in {member} does not end; check the Pods that are labelled {selector}"
        );
        Ok(())
    }

    /// The record goes last, so that a run that is cut short can be repeated.
    async fn forget(&self) -> Result<()> {
        let (from, to) = self.ends();
        for member in [from, to] {
            if let Err(error) = self.remove_movers(member).await {
                self.session.warn(format_args!("{error:#}"));
            }
        }
        let annotations = json!({names::MOVING: null, names::MOVE_RECORD: null});
        let patch = json!({"metadata": {"annotations": annotations}});
        for name in self.record.workloads.iter().rev() {
            self.objects.edit(name, |_| Ok(patch.clone())).await?;
        }
        Ok(())
    }

    async fn member(&self, name: &str) -> Result<&Cluster> {
        let member = self.members.link(name)?.cluster()?;
        let host = &self.objects.host;
        self.session.ensure_not_superseded(host, member).await?;
        Ok(member)
    }
}

/// The first workload has the record, and each names that one until its source is the controller's again.
fn holder_of_the_record(object: &Chosen) -> Option<ObjectName> {
    if object.metadata.annotation(names::MOVE_RECORD).is_some() {
        return Some(object.name.clone());
    }
    serde_json::from_str(object.metadata.annotation(names::MOVING)?).ok()
}
