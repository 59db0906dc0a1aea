//! Beginning the move that is asked for, or taking up the one that has begun.

use anyhow::{Context, Result, bail, ensure};

use super::{
    follow::Follower,
    leader::require_leader,
    moves::Moves,
    report::MoveReport,
    request::{CarryOptions, Mode, MoveOptions, Request},
    subject::Subject,
    unfinished::Unfinished,
};
use crate::{
    api::moves::{Move, MovePlan, MoveSpec},
    client::{
        Advice, Session, host, members::require_member, selection::Selection,
        session::is_forbidden, steps::OnStep,
    },
    cluster::{Cluster, installed::require_current_crds},
    copies::survey,
    plan::data::mover_pod,
};

/// Moves the objects that a user has named.
pub async fn move_objects(
    session: &Session,
    options: &MoveOptions,
    show: &mut OnStep<'_, MovePlan>,
) -> Result<MoveReport> {
    let request = Request {
        from: options.from.as_deref(),
        to: options.to.as_deref(),
        mode: options.mode,
        carrying: &options.carrying,
    };
    ensure!(
        request.to.is_none() || request.from != request.to,
        "--from and --to name the same member"
    );
    let host = session.for_a_long_wait().host().await?;
    check_that_it_can_begin(session, &host, &options.carrying).await?;
    let selection = options.objects.clone().resolve(session, &host).await?;
    let to = request.to.filter(|_| request.mode != Mode::Abort);
    let subject = find_subject(session, &host, &selection, to).await?;
    execute(session, &host, &subject, request, show).await
}

/// It fails if `to` is known to be no member.
pub(super) async fn find_subject(
    session: &Session,
    host: &Cluster,
    selection: &Selection,
    to: Option<&str>,
) -> Result<Subject> {
    let namespace = selection.namespace.as_deref();
    let visible = host::visible_control_plane(session, host, namespace).await?;
    if visible.is_hidden {
        return Subject::reported(session, host, selection, &visible).await;
    }
    if let Some(to) = to {
        require_member(&visible, to)?;
    }
    let snapshot = host::load_to_act(session, host, namespace).await?;
    Subject::planned(selection, &snapshot)
}

/// Fails on options that no controller would take, and if there is no controller.
pub async fn check_that_it_can_begin(
    session: &Session,
    host: &Cluster,
    carrying: &CarryOptions,
) -> Result<()> {
    mover_pod::check_spec(&carrying.mover, true)?;
    require_current_crds(host).await?;
    if !session.options.dry_run {
        require_leader(session, host).await?;
    }
    Ok(())
}

/// `show` gets the plan of a new move before its question is asked.
pub async fn execute(
    session: &Session,
    host: &Cluster,
    subject: &Subject,
    request: Request<'_>,
    show: &mut OnStep<'_, MovePlan>,
) -> Result<MoveReport> {
    let job = Job {
        session,
        host,
        subject,
        request,
    };
    match Unfinished::of(session, host, subject, request.carrying).await? {
        Some(unfinished) => Box::pin(job.end(&unfinished, show)).await,
        None => Box::pin(job.run(show)).await,
    }
}

/// One run of the command.
#[derive(Clone, Copy)]
struct Job<'a> {
    session: &'a Session,
    host: &'a Cluster,
    subject: &'a Subject,
    request: Request<'a>,
}

impl Job<'_> {
    async fn run(self, show: &mut OnStep<'_, MovePlan>) -> Result<MoveReport> {
        let Self {
            session,
            host,
            subject,
            request,
        } = self;
        let moves = Moves::read(session, host, subject).await?;
        let moves = moves.overruled_by(request.data());
        match moves.running() {
            Some(running) if request.mode == Mode::Abort => {
                return Follower::new(session, host, running.clone()).abort().await;
            }
            Some(running) if running.spec.consent.is_some() => {
                return self.resume(&moves, running).await;
            }
            None if request.mode == Mode::Abort => bail!(
                "no move is under way, so there is nothing to abort; to stop a workload from waiting for its data, undo the change of its placement"
            ),
            _ => {}
        }
        let Some(spec) = self.spec(&moves)? else {
            return Ok(MoveReport::NothingWaits);
        };
        let draft = moves.draft(spec);
        if session.options.dry_run {
            return self.rehearse(&draft, show).await;
        }
        let follower = Follower::new(session, host, moves.create(&draft).await?);
        follower.begin(request.carrying.yes, show).await
    }

    async fn resume(self, moves: &Moves<'_>, running: &Move) -> Result<MoveReport> {
        let MoveSpec { to, data, .. } = &running.spec;
        let from = running.status.as_ref().map_or("", |status| &status.from);
        self.request.check_that_it_is(from, to, *data)?;
        ensure!(
            moves.is_all_in(running),
            "the Move {} is taking a part of it from {from} to {to}; let that end, or end it with --abort",
            running.metadata.key()
        );
        self.session
            .note(format_args!("Resuming the move from {from} to {to}"));
        if self.session.options.dry_run {
            return Ok(MoveReport::Rehearsed);
        }
        let follower = Follower::new(self.session, self.host, running.clone());
        follower.resume().await
    }

    /// Of a new Move. `None` if no destination is named, and nothing waits.
    fn spec(self, moves: &Moves) -> Result<Option<MoveSpec>> {
        let Request { from, carrying, .. } = self.request;
        let to = match self.request.to {
            Some(to) => to,
            None => match self.subject.awaited_in(from)?.or(moves.unready_in()) {
                Some(to) => to,
                None => return Ok(None),
            },
        };
        let timeout = self.session.options.timeout;
        let mut spec = MoveSpec {
            from: from.unwrap_or_default().to_owned(),
            to: to.to_owned(),
            keep_placement: self.request.to.is_none(),
            data: self.request.data(),
            storage_classes: carrying.classes.clone(),
            mover: carrying.mover.clone(),
            timeout_seconds: timeout.map(|timeout| timeout.as_secs_f64().ceil().max(1.0) as i64),
            ..MoveSpec::default()
        };
        spec.objects = self.subject.names().cloned().collect();
        if let Some(app) = &self.subject.app {
            spec.app = app.to_string();
            // The controller finds those by their label. Only the record, which it may not read, vouches for the others.
            spec.objects.retain(|name| name.namespace != app.namespace);
        }
        Ok(Some(spec))
    }

    /// Makes those of the controller's checks that need no mover.
    async fn rehearse(self, draft: &Move, show: &mut OnStep<'_, MovePlan>) -> Result<MoveReport> {
        let Self { session, host, .. } = self;
        let snapshot = match host::load_to_act(session, host, self.subject.namespace()).await {
            Err(error) if is_forbidden(&error) => {
                return Err(error.context(Advice::new(
                    "a dry run reads the members, which you may not",
                    "leave out --dry-run and --yes to see the controller's plan before anything changes",
                )));
            }
            loaded => loaded?,
        };
        let contexts = &self.request.carrying.members;
        let members = contexts
            .connect(&session.for_a_long_wait(), host, &snapshot)
            .await?;
        let member = |name: &str| members.link(name)?.cluster().cloned();
        let plan = survey::rehearse(host, &snapshot, draft, member).await?;
        let Some(plan) = plan else {
            let to = draft.spec.to.clone();
            return Ok(MoveReport::AlreadyThere { to });
        };
        show(&plan)?;
        Ok(MoveReport::Rehearsed)
    }

    /// Finishes or aborts a move of version 0.12. What is left to carry is carried by a Move.
    async fn end(
        self,
        unfinished: &Unfinished<'_>,
        show: &mut OnStep<'_, MovePlan>,
    ) -> Result<MoveReport> {
        let Self { session, host, .. } = self;
        let (from, to) = unfinished.ends();
        let mut workloads = unfinished.workloads();
        let moves = Moves::read(session, host, &workloads).await?;
        let running = moves.running().cloned();
        let running = running.filter(|stored| stored.spec.consent.is_some());
        if self.request.mode == Mode::Abort {
            if let Some(running) = running {
                Follower::new(session, host, running).abort().await?;
            }
            // That may have handed the data back, so the host is read again.
            let now = Unfinished::of(session, host, self.subject, self.request.carrying).await?;
            return now.as_ref().unwrap_or(unfinished).abort().await;
        }
        self.request.check_that_it_is(from, to, unfinished.data())?;
        if running.is_none() {
            session.note(format_args!("Resuming the move from {from} to {to}"));
            if session.options.dry_run {
                return Ok(MoveReport::Rehearsed);
            }
            if unfinished.has_arrived() {
                unfinished.finish().await?;
                return unfinished.wait_until_ready().await;
            }
            workloads = unfinished.prepare().await?;
        }
        let mut carrying = self.request.carrying.clone();
        carrying.classes.extend(unfinished.classes().clone());
        let rest = Job {
            subject: &workloads,
            request: Request {
                from: Some(from),
                to: None,
                carrying: &carrying,
                ..self.request
            },
            ..self
        };
        let report = rest.run(show).await?;
        if !session.options.dry_run {
            ensure!(
                matches!(report, MoveReport::Moved { .. }),
                "nothing waits for its data in {to} any more; end that move with --abort"
            );
            unfinished
                .finish()
                .await
                .context("the data has arrived; run this again to finish")?;
        }
        Ok(report)
    }
}
