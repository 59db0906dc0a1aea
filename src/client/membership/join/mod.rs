//! Making a cluster a member. All is checked first, and a join that fails is undone.

mod credentials;
mod entry;
mod options;
mod plan;
mod readiness;
mod report;
mod token;

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde_json::Value;

use self::{entry::Entry, options::PATIENCE, plan::Plan, readiness::INTERRUPTED};
pub use self::{
    options::{Existing, JoinOptions},
    readiness::wait_until_ready,
    report::{JoinOutcome, JoinReport},
};
use super::{
    changes::{Change, Journal, Release},
    forecast, namespace,
    naming::valid_name,
    registration::LEAVING,
};
use crate::{
    api::member::Member,
    client::{Advice, Session, interruptible},
    cluster,
    plan::Pause,
};

/// Makes an account for the controller in the cluster, tries its token, and registers the member in the host.
pub async fn join(session: &Session, options: &JoinOptions) -> Result<JoinReport> {
    let plan = Plan::make(session, options).await?;
    let unissued = plan.in_host(options, plan.kept_token(), None)?;
    let changes = all_changes(&plan, &unissued);
    // The host first: its verdict on the name and the labels is the clearest.
    for change in changes.iter().rev() {
        change.rehearse().await?;
    }
    warn_of_deselection(session, options, &plan, unissued.member.clone()).await;
    let outcome = if session.options.dry_run {
        rehearsed(&plan, &changes)
    } else {
        write_or_undo(session, options, &plan).await?
    };
    Ok(JoinReport {
        member: plan.name.clone(),
        outcome,
    })
}

/// The objects that a join would write, without the token.
pub async fn manifests(session: &Session, options: &JoinOptions) -> Result<Vec<Value>> {
    let plan = Plan::make(session, options).await?;
    let unissued = plan.in_host(options, plan.kept_token(), None)?;
    let changes = all_changes(&plan, &unissued);
    let mut objects: Vec<_> = changes.into_iter().map(Change::manifest).collect();
    for fields in objects.iter_mut().filter_map(Value::as_object_mut) {
        fields.remove("data");
    }
    Ok(objects)
}

/// The contexts that have neither the name nor the address of a member. Fails if there is none.
pub async fn unjoined_contexts(session: &Session) -> Result<Vec<String>> {
    let kubeconfig = session.kubeconfig()?;
    let members = session.members(&session.host().await?).await?;
    let is_joined = |context: &str| {
        let access = kubeconfig.access(Some(context)).ok();
        let server = access.and_then(|access| access.cluster.server);
        members.iter().any(|member| {
            member.metadata.name == valid_name(context)
                || server.as_ref() == Some(&member.spec.api_endpoint)
        })
    };
    let contexts: Vec<_> = kubeconfig
        .contexts()
        .filter(|context| !is_joined(context))
        .map(str::to_owned)
        .collect();
    ensure!(
        !contexts.is_empty(),
        "every context of the kubeconfig is a member already; add one, or name a member to join it again"
    );
    Ok(contexts)
}

/// In the order of their writing.
fn all_changes<'a>(plan: &'a Plan, entry: &'a Entry) -> Vec<&'a Change> {
    let in_member = plan.namespace.iter().chain(&plan.in_member);
    in_member.chain(&entry.changes).collect()
}

fn rehearsed(plan: &Plan, changes: &[&Change]) -> JoinOutcome {
    let mut steps: Vec<_> = changes.iter().filter_map(|change| change.step()).collect();
    steps.extend(plan.superseded.iter().map(Release::step));
    if steps.is_empty() {
        JoinOutcome::Unchanged
    } else {
        JoinOutcome::Rehearsed(steps)
    }
}

/// The warning is a courtesy, so an account that may not read enough for it can still join.
async fn warn_of_deselection(
    session: &Session,
    options: &JoinOptions,
    plan: &Plan,
    mut record: Member,
) {
    let labels_before = record.metadata.labels.clone();
    record.metadata.labels.extend(options.labels.clone());
    let changes_nothing = plan.registration.is_some() && record.metadata.labels == labels_before;
    let pause = Pause::of_member(&record.metadata);
    let stays_paused = options.paused || pause.is_some_and(|pause| pause.reason() != LEAVING);
    if changes_nothing || stays_paused {
        return;
    }
    let cluster = &plan.account.member;
    match forecast::deselected_by_joining(session, &plan.host, cluster, &record).await {
        Ok(0) => {}
        Ok(count) => session.warn(format_args!(
            "cluster {:?} holds {count} managed {} that its name and labels do not select, and that the controller will delete; \
             check --labels, or join with --paused and look at `kubefedctl diff` first",
            plan.name,
            if count == 1 { "copy" } else { "copies" }
        )),
        Err(error) => tracing::debug!("cannot tell which copies the join deselects: {error:#}"),
    }
}

async fn write_or_undo(
    session: &Session,
    options: &JoinOptions,
    plan: &Plan,
) -> Result<JoinOutcome> {
    let audience = &*session.audience;
    let mut journal = Journal::default();
    let written = interruptible(audience, write(session, options, plan, &mut journal)).await;
    let outcome = match &plan.registration {
        None => JoinOutcome::Joined,
        Some(_) if journal.is_empty() => JoinOutcome::Unchanged,
        Some(_) if options.rotate_token => JoinOutcome::TokenRotated,
        Some(_) => JoinOutcome::Updated,
    };
    let finish = async {
        match written.flatten() {
            Ok(()) => revoke_superseded(session, plan).await,
            Err(error) => Err(undo(session, plan, journal, error).await),
        }
    };
    let finished = interruptible(audience, finish).await;
    finished.unwrap_or_else(|_| Err(anyhow!(INTERRUPTED)))?;
    Ok(outcome)
}

async fn write(
    session: &Session,
    options: &JoinOptions,
    plan: &Plan,
    journal: &mut Journal,
) -> Result<()> {
    let _progress = session.progress(&format!("Joining {}", plan.name), None);
    if let Some(namespace) = &plan.namespace {
        namespace::create(namespace).await?;
    }
    for change in &plan.in_member {
        journal.apply(change).await?;
    }
    let entry = entry_with_token(session, options, plan).await?;
    credentials::check(session, plan, &entry).await?;
    // Once the host has forgotten a token that KubeFed made, only its signature tells a rerun to revoke it.
    for change in plan.old_tokens.iter().chain(&entry.changes) {
        journal.apply(change).await?;
    }
    Ok(())
}

async fn entry_with_token(session: &Session, options: &JoinOptions, plan: &Plan) -> Result<Entry> {
    let issuer = &plan.token.metadata;
    match (plan.lifetime, plan.kept_token()) {
        (Some(_), Some(kept)) => plan.in_host(options, Some(kept), None),
        (Some(lifetime), None) => {
            let token = plan.account.request_token(issuer, lifetime.0).await?;
            plan.in_host(options, Some(&token), None)
        }
        (None, _) => {
            let patience = session.timeout_or(PATIENCE);
            let issued = plan.account.await_token(issuer, patience).await?;
            let authority = issued.data.as_ref().and_then(|data| data.get("ca.crt"));
            plan.in_host(options, cluster::credentials::token(&issued), authority)
        }
    }
}

async fn revoke_superseded(session: &Session, plan: &Plan) -> Result<()> {
    for release in &plan.superseded {
        let released = release.apply().await;
        released.context(Advice::new(
            "the member is joined",
            "join again to finish tidying up",
        ))?;
        if let Release::Leave(slot, _) = release {
            session.warn(format_args!(
                "the token in {slot} still works, since others rely on it"
            ));
        }
    }
    Ok(())
}

/// Adds to the error how things stand.
async fn undo(session: &Session, plan: &Plan, journal: Journal, error: Error) -> Error {
    let mut left = journal.undo().await;
    if plan.namespace.is_some() {
        match namespace::remove_if_unused(&plan.account.member, &plan.account.namespace).await {
            Ok(stays) => left.extend(stays),
            Err(error) => left.push(format!("its namespace ({error:#})")),
        }
    }
    for object in &left {
        session.warn(format_args!("not undone: {object}"));
    }
    let state = if left.is_empty() {
        "was undone"
    } else {
        "is half done; repeat it, or unjoin"
    };
    error.context(format!("the join of {:?} {state}", plan.name))
}
