//! The things that can be previewed: the host as it is, and what `kubectl apply`, `apply` or `federate` would make of it.

use anyhow::{Result, ensure};

use super::{
    host_changes::Edits,
    old_plans::OldPlans,
    report::{Basis, Diff},
};
use crate::{
    api::type_config::FederatedType,
    client::{
        Session,
        applications::{
            prepare::{Choices, Prepared},
            record::{application, find_record},
        },
        claims::LeftBehind,
        compare::{Extras, compare},
        control_plane::{self, ControlPlane},
        federate,
        files::{Documents, Files, put_types},
        host,
        members::{MemberContexts, Members, require_member},
        selection::{Query, Selection, find},
        standbys,
        storing::{Faults, Input, Store},
        usage,
    },
    cluster::Cluster,
    plan::{
        preview::{Planned, Snapshot, Usages},
        rollout::View,
    },
};

/// Which members to compare with, and how.
#[derive(Clone, Default)]
pub struct DiffOptions {
    /// Compare the old plans with the new ones, and contact no member.
    pub host_only: bool,
    /// Only these members, if any are named.
    pub clusters: Vec<String>,
    pub contexts: MemberContexts,
}

/// What has drifted or has yet to be propagated, in the whole fleet.
pub async fn of_everything(session: &Session, host: &Cluster, members: &Members) -> Result<Diff> {
    let snapshot = host::load_with_versions(session, host, None).await?;
    let plans = usage::plans(&snapshot, members).await;
    Ok(with_live_copies(session, &snapshot, &plans, members).await)
}

/// The same of some objects.
pub async fn of_host(session: &Session, query: Query, options: &DiffOptions) -> Result<Diff> {
    let host = session.host().await?;
    let selection = query.resolve(session, &host).await?;
    let snapshot = host::load_with_versions(session, &host, selection.namespace.as_deref()).await?;
    let members = options.contexts.connect(session, &host, &snapshot).await?;
    let mut plans = usage::plans(&snapshot, &members).await;
    keep_chosen(&host, &snapshot, &selection, &mut plans).await?;
    for planned in &plans {
        if let Some(problem) = &planned.plan.problem {
            session.warn(format!("{}: {}", planned.title(), problem.message));
        }
    }
    let members = members.only(&snapshot, &options.clusters)?;
    let mut diff = with_live_copies(session, &snapshot, &plans, &members).await;
    for planned in &plans {
        for link in &members.links {
            if planned.plan.mounts_claims
                && let Some(hold) = planned.failover_hold(&link.name)
            {
                session.note(format!("{}: {}: {hold}", link.name, planned.title()));
            }
            if let Some(claims) = LeftBehind::find(planned, link).await {
                session.note(format!("{}: {} has {claims}", link.name, planned.title()));
            }
        }
    }
    if plans.iter().any(|planned| planned.plan.mounts_claims) {
        let all = standbys::read(session, &host, snapshot.namespace.as_deref()).await?;
        for state in standbys::of_plans(all, &plans) {
            if state.needs_attention() {
                session.warn(format!("StandbyPolicy {}: {}", state.key(), state.message));
            }
        }
    }
    if let Some(chosen) = selection.kind {
        diff.gaps
            .retain(|gap| gap.kind.as_ref().is_none_or(|kind| *kind == chosen.name()));
    }
    Ok(diff)
}

/// What `kubectl apply` of the files would do. `namespace` is for the objects that name none.
pub async fn of_files(
    session: &Session,
    files: Files,
    namespace: Option<&str>,
    options: &DiffOptions,
) -> Result<Diff> {
    let host = session.host().await?;
    let plane = ControlPlane::as_far_as_allowed(session, &host).await?;
    let new_types = files.configured_types()?;
    let types = [plane.types, new_types.clone()].concat();
    let mut documents = files.sort(
        session,
        &types,
        namespace.unwrap_or(host.default_namespace()),
    )?;
    let merged = documents.merge_with_stored(&host).await?;
    if plane.members.is_none() {
        return for_a_tenant(session, &Edits::of_documents(merged), options);
    }
    in_members(session, &host, &documents, new_types, options).await
}

/// What `apply` of the input would do. `faults` are those that reading the input has found.
pub async fn of_apply(
    session: &Session,
    input: &Input,
    faults: Faults,
    namespace: Option<&str>,
    app: &str,
    choices: &Choices,
    options: &DiffOptions,
) -> Result<Diff> {
    let host = session.host().await?;
    let record = find_record(&host, &application(&host, namespace, app)?).await?;
    let mut store = Store::open(session, &host).await?;
    store.is_preview = true;
    let edits = Edits::of_apply(Prepared::new(&mut store, input, choices, &record, faults).await?);
    of_edits(session, &host, edits, store.members.is_some(), options).await
}

/// What `federate --apply` of the input would do.
pub async fn of_federate(
    session: &Session,
    input: &Input,
    federating: &federate::Options,
    options: &DiffOptions,
) -> Result<Diff> {
    let host = session.host().await?;
    let rehearsal = federate::from_files::preview(session, &host, input, federating).await?;
    let edits = Edits::of_writes(&rehearsal.prerequisites, rehearsal.writes);
    of_edits(session, &host, edits, rehearsal.knows_members, options).await
}

async fn of_edits(
    session: &Session,
    host: &Cluster,
    edits: Edits,
    knows_members: bool,
    options: &DiffOptions,
) -> Result<Diff> {
    if !knows_members {
        return for_a_tenant(session, &edits, options);
    }
    let mut diff = in_members(
        session,
        host,
        &edits.documents(),
        edits.new_types.clone(),
        options,
    )
    .await?;
    diff.host = edits.changes(true);
    Ok(diff)
}

fn for_a_tenant(session: &Session, edits: &Edits, options: &DiffOptions) -> Result<Diff> {
    ensure!(
        options.host_only,
        "you may not read the members; add --host-only to compare the federated objects"
    );
    session.note(control_plane::HIDDEN);
    Ok(Diff {
        basis: Basis::OldPlans,
        host: edits.changes(false),
        ..Diff::default()
    })
}

/// What it means for the members once the host has the documents.
async fn in_members(
    session: &Session,
    host: &Cluster,
    documents: &Documents,
    new_types: Vec<FederatedType>,
    options: &DiffOptions,
) -> Result<Diff> {
    let mut before = if options.host_only {
        host::load(session, host, documents.reach()).await?
    } else {
        host::load_with_versions(session, host, documents.reach()).await?
    };
    // What a change comes to in the end. Each member is first due what it has.
    before.rollouts.view = View::Finished;
    let mut after = before.clone();
    put_types(&mut after, new_types);
    documents.put_into(&mut after)?;
    for name in &options.clusters {
        require_member(&after, name)?;
    }
    let old = OldPlans::of(&before);
    let has_rules = documents.has_rules();
    let affected = |usages: &Usages| {
        let mut plans = after.plans(usages);
        plans.retain(|planned| {
            // Under a policy that cannot be read, it is undecided before and after, whatever a rule would do to it.
            let is_unknown = has_rules && after.policies.unreadable_over(&planned.object).is_some();
            is_unknown || documents.has(planned) || old.differ_from(planned)
        });
        plans
    };
    let mut plans = affected(&Usages::default());
    if options.host_only {
        documents.warn(session, &after, &plans);
        let mut comparison = old.compare(&after, &plans);
        if !options.clusters.is_empty() {
            comparison
                .findings
                .retain(|finding| options.clusters.iter().any(|name| name == finding.member));
        }
        return Ok(Diff::new(Basis::OldPlans, comparison, &plans));
    }
    let members = options.contexts.connect(session, host, &after).await?;
    let moving: Vec<_> = plans
        .iter()
        .filter(|planned| planned.is_in_motion())
        .collect();
    if !moving.is_empty() {
        plans = affected(&usage::ask(&moving, &members).await);
    }
    documents.warn(session, &after, &plans);
    let members = members.only(&after, &options.clusters)?;
    Ok(with_live_copies(session, &after, &plans, &members).await)
}

async fn with_live_copies(
    session: &Session,
    snapshot: &Snapshot,
    plans: &[Planned<'_>],
    members: &Members,
) -> Diff {
    let comparison = Box::pin(compare(
        session,
        snapshot,
        plans,
        members,
        Extras::default(),
    ))
    .await;
    Diff::new(Basis::LiveCopies, comparison, plans)
}

/// The other objects had to be read all the same, since plans depend on each other.
async fn keep_chosen(
    host: &Cluster,
    snapshot: &Snapshot,
    selection: &Selection,
    plans: &mut Vec<Planned<'_>>,
) -> Result<()> {
    if let Some((kind, key)) = selection.object() {
        find(snapshot, plans, kind, &key)?;
        plans.retain(|planned| planned.key() == key);
    }
    plans.retain(|planned| {
        selection.has_kind(planned.kind) && selection.has(planned.kind, &planned.object.metadata)
    });
    let Some(selector) = &selection.selector else {
        return Ok(());
    };
    // The host is the judge of a selector.
    let mut kinds = selection.kinds_in(snapshot);
    kinds.retain(|kind| plans.iter().any(|planned| planned.kind == kind));
    let labelled =
        host::collections(host, kinds, snapshot.namespace.as_deref(), Some(selector)).await?;
    if let Some(error) = labelled
        .iter()
        .find_map(|collection| collection.unlisted.clone())
    {
        return Err(error.into());
    }
    plans.retain(|planned| {
        labelled.iter().any(|collection| {
            collection.kind == *planned.kind && collection.objects.contains_key(&planned.key())
        })
    });
    Ok(())
}
