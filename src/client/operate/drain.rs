//! `drain`: empties a member. The controller moves the replicas, and `move` the data.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tokio::time::Instant;

use super::cordon::{self, Admission, admit};
use crate::{
    api::{Partial, application::Application, duration::GoDuration, kinds, names},
    client::{
        Session,
        applications::relocate::follow_move,
        host,
        members::require_member,
        moving::{self, CarryOptions, Mode, MovePlan, MoveReport, Objects, Request},
        steps::OnStep,
    },
    cluster::Cluster,
    plan::{
        data::{
            edit::Phase,
            object_name::ObjectName,
            relocation::{Relocation, guarding},
        },
        evacuation::{Evacuation, Progress},
        preview::{Snapshot, Usages},
    },
};

const PATIENCE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// The member to empty, and how.
#[derive(Default)]
pub struct Options {
    pub member: String,
    /// The member to put in its place, in each placement that lists it by name.
    pub to: Option<String>,
    /// How to carry the volumes of the workloads that leave, if they are to be.
    pub with_data: Option<CarryOptions>,
    /// Whether the workloads that go to every member by design may stay.
    pub ignore_add_ons: bool,
}

/// One thing that a drain has done.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Cordoned(cordon::Report),
    /// This many placements list the member `to`.
    Listed {
        placements: usize,
        to: String,
    },
    /// Data is about to be carried, if the user agrees.
    MovePlanned(MovePlan),
    DataMoved(MoveReport),
    /// This workload has left.
    Moved(String),
}

/// What is left in the member.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub member: String,
    /// By title, such as `FederatedDeployment shop/web`.
    pub workloads: BTreeMap<String, Outcome>,
    /// The titles of the objects whose data stays behind.
    pub volumes: Vec<String>,
    /// How many workloads cannot leave, not counting those that may stay.
    pub stuck: usize,
    /// How long the moves were given.
    pub patience: GoDuration,
}

/// Where a workload stands that has not left.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    WouldMove,
    WouldMoveWithData,
    /// With what it waits for.
    StillMoving(String),
    AwaitsData,
    /// With the reason.
    Stays(String),
}

/// Returns once nothing is moving, or the time is up. Whether the member is then empty is the report's verdict.
pub async fn drain(
    session: &Session,
    options: &Options,
    on_step: &mut OnStep<'_, Step>,
) -> Result<Report> {
    let member = &options.member;
    let host = session.host().await?;
    let snapshot = host::load_to_act(session, &host, None).await?;
    let relocation = relocation(options, &snapshot)?;
    let mut evacuation = Evacuation::of(relocation.applied_to(&snapshot)?, member)?;
    let volumes = match options.with_data {
        Some(_) => Vec::new(),
        None => std::mem::take(&mut evacuation.volumes),
    };
    let objects = Objects::of(&host, &snapshot);
    let dry_run = session.options.dry_run;
    if !dry_run {
        guard_data(session, &objects, &relocation).await?;
    }
    let cordoned = admit(session, &host, member, Admission::Drained).await?;
    on_step(&Step::Cordoned(cordoned))?;
    if !dry_run {
        if options.to.is_some() {
            rewrite_lists(session, &objects, &relocation, on_step).await?;
        }
        if let Some(carrying) = &options.with_data {
            carry_data(session, &host, member, carrying, on_step).await?;
            evacuation = survey(session, &host, member).await?;
        }
        evacuation = follow(session, &host, member, evacuation, on_step).await?;
    }
    Ok(Report::new(session, options, evacuation, volumes))
}

impl Report {
    fn new(session: &Session, options: &Options, left: Evacuation, volumes: Vec<String>) -> Self {
        let dry_run = session.options.dry_run;
        let would_carry = dry_run && options.with_data.is_some();
        let mut workloads = BTreeMap::new();
        let mut stuck = 0;
        for (title, progress) in left.workloads {
            let (outcome, is_stuck) = match progress {
                Progress::Moving(_) if dry_run => (Outcome::WouldMove, false),
                Progress::Moving(detail) => (Outcome::StillMoving(detail), false),
                Progress::AwaitsData if would_carry => (Outcome::WouldMoveWithData, false),
                Progress::AwaitsData => (Outcome::AwaitsData, true),
                Progress::AddOn(why) => (Outcome::Stays(why), !options.ignore_add_ons),
                Progress::Stays(why) => (Outcome::Stays(why), true),
            };
            stuck += usize::from(is_stuck);
            workloads.insert(title, outcome);
        }
        Self {
            member: options.member.clone(),
            workloads,
            volumes,
            stuck,
            patience: GoDuration(session.timeout_or(PATIENCE)),
        }
    }

    /// Fails while any workload remains that should not.
    pub fn verdict(&self) -> Result<()> {
        let Self {
            member,
            stuck,
            patience,
            ..
        } = self;
        let is_moving = |outcome: &&Outcome| matches!(outcome, Outcome::StillMoving(_));
        let unfinished = self.workloads.values().filter(is_moving).count();
        if unfinished > 0 {
            bail!(
                "{unfinished} workload(s) did not leave {member} within {patience}; the moves go on, so check the controller and the new copies with `kubefedctl status`, and run this again"
            );
        }
        if *stuck > 0 {
            bail!(
                "{stuck} workload(s) cannot leave {member}; change their placement, or divide them with a policy"
            );
        }
        Ok(())
    }
}

/// The lists to rewrite, and the workloads that are to wait for their data.
fn relocation(options: &Options, snapshot: &Snapshot) -> Result<Relocation> {
    let plans = snapshot.plans(&Usages::default());
    let from = &options.member;
    let mut relocation = match &options.to {
        Some(to) => {
            require_member(snapshot, to).context("--to")?;
            ensure!(to != from, "--to names the member that is being drained");
            Relocation::of_lists(&plans, from, to)
        }
        None => Relocation {
            from: from.clone(),
            to: String::new(),
            workloads: Vec::new(),
            edits: Vec::new(),
        },
    };
    let is_rewritten = |name: &ObjectName| relocation.edits.iter().any(|edit| edit.object == *name);
    let with_claims = plans
        .iter()
        .filter(|planned| planned.plan.mounts_claims && planned.concerns(from))
        .map(ObjectName::of);
    relocation.workloads = with_claims
        .filter(|name| options.with_data.is_some() || is_rewritten(name))
        .collect();
    if !relocation.edits.is_empty() {
        let after = relocation.applied_to(snapshot)?;
        let rewritten = Relocation {
            workloads: Vec::new(),
            ..relocation.clone()
        };
        rewritten.check(&after.plans(&Usages::default()))?;
    }
    Ok(relocation)
}

/// The controller must know of these before it hears of the cordon, or it would start them on empty volumes.
async fn guard_data(session: &Session, objects: &Objects, relocation: &Relocation) -> Result<()> {
    for name in &relocation.workloads {
        objects.edit(name, |_| Ok(guarding())).await?;
    }
    objects
        .wait_for_controller(&relocation.workloads, session.timeout_or(PATIENCE), |_| {
            true
        })
        .await
}

async fn rewrite_lists(
    session: &Session,
    objects: &Objects,
    relocation: &Relocation,
    on_step: &mut OnStep<'_, Step>,
) -> Result<()> {
    let Relocation {
        from, to, edits, ..
    } = relocation;
    objects.bring_to(Phase::During, relocation).await?;
    on_step(&Step::Listed {
        placements: edits.len(),
        to: to.clone(),
    })?;
    let records = objects
        .host
        .api(&kinds::CONFIG_MAP, None)
        .labelled(names::APP)
        .metadata_only();
    for record in records.list::<Partial>().await? {
        if let Some(app) = Application::recorded_by(&record.metadata) {
            follow_move(session, &objects.host, &app, from, to).await?;
        }
    }
    Ok(())
}

async fn carry_data(
    session: &Session,
    host: &Cluster,
    member: &str,
    carrying: &CarryOptions,
    on_step: &mut OnStep<'_, Step>,
) -> Result<()> {
    let moves = moves_from(&host::load_to_act(session, host, None).await?, member);
    for objects in &moves {
        let request = Request {
            objects,
            from: Some(member),
            to: None,
            app: None,
            mode: Mode::WithData,
            carrying,
        };
        let snapshot = host::load_to_act(session, host, None).await?;
        let mut show = |plan: &MovePlan| on_step(&Step::MovePlanned(plan.clone()));
        let report = moving::execute(session, host, &snapshot, request, &mut show).await?;
        on_step(&Step::DataMoved(report))?;
    }
    Ok(())
}

/// The objects of each move that takes data out of a member.
fn moves_from(snapshot: &Snapshot, member: &str) -> Vec<Vec<ObjectName>> {
    /// What makes objects move together.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Together<'a> {
        /// The workloads of a namespace that go to the same members may share claims.
        Waiting {
            namespace: String,
            destinations: Vec<&'a String>,
        },
        Begun {
            record: &'a str,
        },
    }
    let plans = snapshot.plans(&Usages::default());
    let mut moves = BTreeMap::<_, Vec<_>>::new();
    for planned in &plans {
        let is_source = planned.plan.data_sources().any(|source| source == member);
        let together = match planned.object.metadata.annotation(names::MOVING) {
            Some(record) if is_source || planned.concerns(member) => Together::Begun { record },
            None if is_source => Together::Waiting {
                namespace: planned.key().namespace,
                destinations: planned
                    .plan
                    .data
                    .iter()
                    .flat_map(|data| &data.waiting)
                    .collect(),
            },
            _ => continue,
        };
        moves
            .entry(together)
            .or_default()
            .push(ObjectName::of(planned));
    }
    moves.into_values().collect()
}

async fn survey(session: &Session, host: &Cluster, member: &str) -> Result<Evacuation> {
    Evacuation::of(host::load_to_act(session, host, None).await?, member)
}

/// Tells of each workload as it leaves, until none is moving or the time is up.
async fn follow(
    session: &Session,
    host: &Cluster,
    member: &str,
    mut last: Evacuation,
    on_step: &mut OnStep<'_, Step>,
) -> Result<Evacuation> {
    let deadline = Instant::now() + session.timeout_or(PATIENCE);
    let total = last.moving().count() as u64;
    let progress = session.progress(&format!("Draining {member}"), Some(total));
    let mut announced = BTreeSet::new();
    let mut pause = SHORTEST_PAUSE;
    while last.moving().next().is_some() && Instant::now() < deadline {
        for (title, detail) in last.moving() {
            if announced.insert(title.clone()) {
                session.note(format_args!("{title}: {detail}"));
            }
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
        let started = Instant::now();
        let next = survey(session, host, member)
            .await
            .with_context(|| format!("{member} is cordoned, and the moves go on"))?;
        // A large host spends at most a fifth of its time answering this.
        pause = SHORTEST_PAUSE.max(started.elapsed() * 4);
        for title in last.workloads.into_keys() {
            if !next.workloads.contains_key(&title) {
                on_step(&Step::Moved(title))?;
                progress.advance(1);
            }
        }
        last = next;
    }
    Ok(last)
}
