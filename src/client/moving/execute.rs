//! Beginning the move that is asked for, or taking up the one that has begun.

use anyhow::{Context, Result, bail, ensure};

use super::{
    context::Move,
    lock::LockedRecord,
    objects::Objects,
    record::Record,
    report::{MovePlan, MoveReport},
    request::{Mode, MoveOptions, Request},
};
use crate::{
    client::{
        Session, host,
        members::require_member,
        selection::{Selection, find},
        steps::OnStep,
    },
    cluster::{Cluster, installed::require_current_crds},
    plan::{
        data::{object_name::ObjectName, relocation::Relocation},
        preview::{Planned, Snapshot, Usages},
    },
};

/// Moves the objects that a user has named.
pub async fn move_objects(
    session: &Session,
    options: &MoveOptions,
    show: &mut OnStep<'_, MovePlan>,
) -> Result<MoveReport> {
    let host = session.for_a_long_wait().host().await?;
    let selection = options.objects.clone().resolve(session, &host).await?;
    let snapshot = host::load_to_act(session, &host, selection.namespace.as_deref()).await?;
    let objects = selected(&selection, &snapshot)?;
    let request = Request {
        objects: &objects,
        from: options.from.as_deref(),
        to: options.to.as_deref(),
        app: selection
            .app
            .map(|record| (record.app.namespace, record.app.name)),
        mode: options.mode,
        carrying: &options.carrying,
    };
    execute(session, &host, &snapshot, request, show).await
}

fn selected(selection: &Selection, snapshot: &Snapshot) -> Result<Vec<ObjectName>> {
    let plans = snapshot.plans(&Usages::default());
    if let Some((kind, key)) = selection.object() {
        find(snapshot, &plans, kind, &key)?;
    }
    let chosen = plans.iter().filter(|planned| {
        selection.has_kind(planned.kind) && selection.has(planned.kind, &planned.object.metadata)
    });
    Ok(chosen.map(ObjectName::of).collect())
}

/// Moves objects of a snapshot. `show` gets the plan of a new move before its question is asked.
pub async fn execute(
    session: &Session,
    host: &Cluster,
    snapshot: &Snapshot,
    request: Request<'_>,
    show: &mut OnStep<'_, MovePlan>,
) -> Result<MoveReport> {
    let plans = snapshot.plans(&Usages::default());
    let chosen = request.objects.iter().map(|name| name.find(&plans));
    let chosen: Vec<_> = chosen.collect::<Result<_>>()?;
    let objects = Objects::of(host, snapshot);
    let (record, snapshot) = match Record::find(&objects, &chosen).await? {
        Some(record) => {
            record.check_that_it_is(&request)?;
            (record, &host::load_to_act(session, host, None).await?)
        }
        None => {
            let Some(mut relocation) = relocation(&request, &chosen, snapshot)? else {
                return Ok(match request.to {
                    Some(to) => MoveReport::AlreadyThere { to: to.to_owned() },
                    None => MoveReport::NothingWaits,
                });
            };
            require_current_crds(host).await?;
            relocation.map_classes(&plans, &request.carrying.classes)?;
            (Record::new(relocation, &request), snapshot)
        }
    };
    let options = request.carrying;
    let members = options
        .members
        .connect(&session.for_a_long_wait(), host, snapshot)
        .await?;
    let record = LockedRecord::new(record, objects.clone());
    let mut work = Move {
        session,
        options,
        objects,
        members,
        record,
    };
    match request.mode {
        Mode::Abort => Box::pin(work.abort(snapshot)).await,
        Mode::WithData | Mode::WithoutData => Box::pin(work.run(snapshot, show)).await,
    }
}

/// Of a new move. `None` if there is nothing to do.
fn relocation(
    request: &Request,
    chosen: &[&Planned],
    snapshot: &Snapshot,
) -> Result<Option<Relocation>> {
    if request.mode == Mode::Abort {
        bail!(
            "no move has begun, so there is nothing to abort; to stop a workload from waiting for its data, undo the change of its placement"
        );
    }
    let Some(to) = request.to else {
        return Relocation::pending(chosen, request.from);
    };
    require_member(snapshot, to).context("--to")?;
    ensure!(
        request.from != Some(to),
        "--from and --to name the same member"
    );
    Relocation::to(chosen, request.from, to)
}
