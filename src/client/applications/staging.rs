//! Making one apply one revision, however slowly it is written or wherever it is killed.
//!
//! Each object that it changes gets a mark in that same write, and the marks come off once all is written. The controller
//! makes no revision while it sees one.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::{guards::Guarded, marks::Change, prepare::Prepared, report::Reporter};
use crate::{
    api::{ObjectKey, Resource, kinds, names},
    client::{
        Advice, Session,
        author::author,
        steps::in_parallel,
        storing::{Outcome, Write},
    },
    cluster::{Cluster, Ignored},
    plan::{
        application::{Fate, Leftover, Stored},
        restart::is_setting,
    },
};

/// Whether objects of this type shape copies, and so are part of a revision.
fn is_content(resource: &Resource) -> bool {
    resource.kind.starts_with("Federated") || kinds::is_override_policy(resource)
}

/// Marks what is to be stored in place of `stored`, unless that changes nothing.
pub fn mark(guarded: Guarded, resource: &Resource, merged: &mut Value, stored: Option<&Value>) {
    if guarded != Guarded::No && is_content(resource) && stored != Some(&*merged) {
        merged["metadata"]["annotations"][names::APPLYING] = json!("true");
    }
}

/// Finds out who is applying, if a rollout is to know.
pub async fn sign(session: &Session, host: &Cluster, prepared: &mut Prepared, message: &str) {
    let changes_something = prepared.has_writes()
        || prepared.pruned().next().is_some()
        || !left_marked(prepared, false).is_empty();
    if prepared.guarded != Guarded::No && changes_something && !session.options.dry_run {
        prepared.signature = Some(author(session, host, message).await.annotation());
    }
}

/// Before the input is written.
pub fn begin(prepared: &mut Prepared) {
    for write in &mut prepared.writes {
        if write.outcome != Outcome::Unchanged {
            let Write {
                object,
                stored,
                merged,
                ..
            } = write;
            mark(prepared.guarded, &object.resource, merged, stored.as_ref());
        }
    }
}

/// What an apply prunes under a rollout policy, by the revision that takes it away.
pub struct Prunes<'a> {
    /// They leave with the revision of the input.
    pub with_the_input: Vec<&'a Stored>,
    /// They go on running until the input is ready. So that revision proves nothing of their loss, which needs its own.
    pub afterwards: Vec<&'a Stored>,
}

impl<'a> Prunes<'a> {
    pub fn of(prepared: &'a Prepared, waits: bool) -> Self {
        // A setting stays while it is in use, and a Job has done its work.
        let is_never_missed = |stored: &Stored| {
            let mut types = prepared.types.iter();
            let kind = types.find(|kind| kind.federated.is(&stored.resource));
            kind.is_some_and(|kind| is_setting(&kind.target) || kind.target.is(&kinds::JOB))
                || stored.metadata.annotation(names::HOOK).is_some()
        };
        let (with_the_input, afterwards) = (prepared.pruned())
            .filter(|stored| prepared.guarded != Guarded::No && is_content(&stored.resource))
            .partition(|stored| !waits || !stored.is_federated() || is_never_missed(stored));
        Self {
            with_the_input,
            afterwards,
        }
    }
}

/// Marks objects as pruned by an apply that is not over. The mark stops counting once its object is deleted.
pub async fn announce(host: &Cluster, prepared: &Prepared, pruned: &[&Stored]) -> Result<()> {
    let change = Change::Stage(prepared.signature.as_deref());
    for stored in pruned {
        change.make(host, &prepared.record.app, stored).await?;
    }
    Ok(())
}

/// After the input is written, and so after a new policy has taken in what is to be pruned. It also takes off the marks
/// that an apply before it has left.
pub async fn end(
    session: &Session,
    host: &Cluster,
    prepared: &mut Prepared,
    waits: bool,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    announce(host, prepared, &Prunes::of(prepared, waits).with_the_input).await?;
    if prepared.guarded == Guarded::Yes {
        prune_override_policies(host, prepared, reporter).await?;
    }
    let leaving = Prunes::of(prepared, waits).with_the_input.into_iter();
    let leaving: BTreeSet<_> = leaving.map(name_of).collect();
    let mut marked = left_marked(prepared, waits);
    marked.extend(leaving.iter().cloned());
    let signature = prepared.signature.as_deref();
    let unmarked =
        (marked.iter()).map(|name| unmark(host, name, leaving.contains(name), signature));
    in_parallel(session, "Finishing", unmarked)
        .try_collect()
        .await
}

/// An object's type and key.
type Name<'a> = (&'a Resource, ObjectKey);

fn name_of(stored: &Stored) -> Name<'_> {
    (&stored.resource, stored.metadata.key())
}

/// The objects with a mark that must come off, as far as is known. One that an earlier apply meant to prune, and that
/// stays for now, would otherwise be in no revision.
pub fn left_marked(prepared: &Prepared, waits: bool) -> BTreeSet<Name<'_>> {
    let leaving = Prunes::of(prepared, waits).with_the_input;
    let is_marked = |stored: &&Stored| {
        let is_wrongly_pruned = stored.metadata.flag(names::PRUNED)
            && is_content(&stored.resource)
            && !leaving
                .iter()
                .any(|other| other.metadata.uid == stored.metadata.uid);
        stored.metadata.flag(names::APPLYING) || is_wrongly_pruned
    };
    let written = (prepared.writes.iter())
        .filter(|write| !write.merged["metadata"]["annotations"][names::APPLYING].is_null())
        .map(|write| (&write.object.resource, write.object.key()));
    let left = prepared.leftovers.iter().map(|leftover| &leftover.stored);
    written.chain(left.filter(is_marked).map(name_of)).collect()
}

/// That they are gone is a part of the release, and a rollback brings their effects back.
async fn prune_override_policies(
    host: &Cluster,
    prepared: &mut Prepared,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    let goes = |leftover: &mut Leftover| {
        leftover.fate == Fate::Pruned && kinds::is_override_policy(&leftover.stored.resource)
    };
    let going: Vec<_> = prepared.leftovers.extract_if(.., goes).collect();
    for Leftover { stored, .. } in &going {
        Change::Discard
            .make(host, &prepared.record.app, stored)
            .await?;
        reporter.pruned(stored)?;
    }
    Ok(())
}

async fn unmark(
    host: &Cluster,
    (resource, key): &Name<'_>,
    is_pruned: bool,
    signature: Option<&str>,
) -> Result<()> {
    let api = host.api(resource, key.namespace.as_str()).metadata_only();
    let marks = json!({
        names::APPLYING: null,
        names::PRUNED: is_pruned.then_some("true"),
        names::APPLIED_BY: signature,
    });
    let patch = json!({"metadata": {"annotations": marks}});
    match api.merge::<Ignored>(&key.name, &patch).await {
        Err(error) if error.is_not_found() => Ok(()),
        patched => patched.map(drop).context(Advice::new(
            "all is stored, but no rollout takes it up yet",
            "the same command will do the rest",
        )),
    }
}
