//! Leaving the host in a state that KubeFed can take over.

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde_json::json;

use crate::{
    api::{Partial, config::Gate, dns::Source, kinds},
    client::{Advice, Session, host, steps::OnStep},
    cluster::{Cluster, Conflicts, Ignored, credentials},
    plan::{
        legacy::way_back::{self, Edit, Loss, WayBack},
        preview::Snapshot,
    },
};

const CALLS_AT_ONCE: usize = 8;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MigrationReport {
    /// How many objects were changed, or would be.
    pub edits: usize,
    /// Whether KubeFed, if started, would leave every copy as it is.
    pub is_safe: bool,
}

/// Writes what policies decided into each object, and removes the settings that KubeFed refuses.
///
/// `show` gets the edits and the losses before anything is written. With `yes`, it does not ask.
pub async fn to_kubefed(
    session: &Session,
    yes: bool,
    show: &mut OnStep<'_, WayBack>,
) -> Result<MigrationReport> {
    let host = session.host().await?;
    let snapshot = host::load_to_act(session, &host, None).await?;
    if let Some(policy) = snapshot.rollouts.holding() {
        bail!(
            "{policy} holds a revision back, which KubeFed would release to every member at once; let the rollout complete, or put the content that runs back into the objects"
        );
    }
    let mut way = WayBack::of(&snapshot);
    note_members_and_records(&host, &snapshot, &mut way).await?;
    way.edits.extend(without_dns_gates(session, &host).await?);

    let checks: Vec<_> = way
        .edits
        .iter()
        .map(|edit| write(&host, edit, true))
        .collect();
    let checked = stream::iter(checks)
        .buffered(CALLS_AT_ONCE)
        .try_collect::<()>();
    checked.await.context("nothing was changed")?;
    show(&way)?;
    if !way.edits.is_empty() && !session.options.dry_run {
        session.confirm(
            &format!("Make these changes in cluster {:?}?", host.name()),
            yes,
        )?;
        let progress = session.progress("Writing", Some(way.edits.len() as u64));
        for edit in &way.edits {
            let written = write(&host, edit, false).await;
            written.context(Advice::new(
                "stopped part-way",
                "keep the policies, and run the command again",
            ))?;
            progress.advance(1);
        }
    }
    Ok(MigrationReport {
        edits: way.edits.len(),
        is_safe: !way.losses.keys().any(|loss| loss.is_dangerous()),
    })
}

async fn note_members_and_records(
    host: &Cluster,
    snapshot: &Snapshot,
    way: &mut WayBack,
) -> Result<()> {
    let secrets = host.api(&kinds::SECRET, snapshot.system_namespace.as_str());
    for member in &snapshot.members {
        let secret: Option<Secret> = secrets.get(&member.spec.secret_ref.name).await?;
        let has_token = secret.as_ref().and_then(credentials::token).is_some();
        for loss in way_back::of_member(member, has_token) {
            way.lose(loss, &member.kind, &member.metadata, "");
        }
    }
    let records = Source::ALL.map(|source| (source.record_kind(), Loss::Dns));
    let standbys = (kinds::STANDBY_POLICY, Loss::Standby);
    for (kind, loss) in records.into_iter().chain([standbys]) {
        let objects = host.api(&kind, snapshot.namespace.as_deref());
        for object in objects.list_served::<Partial>().await? {
            way.lose(loss, &kind.kind, &object.metadata, "");
        }
    }
    Ok(())
}

/// KubeFed refuses to start with either gate in its settings, even switched off.
async fn without_dns_gates(session: &Session, host: &Cluster) -> Result<Option<Edit>> {
    let config = session.config(host).await?;
    let (refused, kept): (Vec<_>, Vec<_>) = config
        .spec
        .feature_gates
        .into_iter()
        .partition(|gate| Gate::DNS.map(Gate::name).contains(&gate.name));
    let names: Vec<_> = refused.into_iter().map(|gate| gate.name).collect();
    Ok((!names.is_empty()).then(|| Edit {
        resource: kinds::CONFIG,
        metadata: config.metadata,
        patch: json!({"spec": {"featureGates": kept}}),
        summary: format!("remove the feature gates {}", names.join(", ")),
    }))
}

/// Patches the object, provided that it is still as it was planned. Its status may have moved on.
async fn write(host: &Cluster, edit: &Edit, dry_run: bool) -> Result<()> {
    let planned = &edit.metadata;
    let api = host
        .api(&edit.resource, planned.namespace.as_str())
        .dry_run(dry_run)
        .metadata_only();
    let mut patch = edit.patch.clone();
    let mut version = planned.resource_version.clone();
    let mut conflicts = Conflicts::default();
    loop {
        patch["metadata"]["resourceVersion"] = json!(version);
        match api.merge::<Ignored>(&planned.name, &patch).await {
            Err(error) if conflicts.allow_retry(&error) => {}
            outcome => return outcome.map(drop).with_context(|| edit.title()),
        }
        let live = api.require::<Partial>(&planned.name).await;
        let live = live.with_context(|| edit.title())?.metadata;
        let is_as_planned = live.uid == planned.uid
            && live.generation == planned.generation
            && live.labels == planned.labels;
        ensure!(is_as_planned, "{} was edited meanwhile", edit.title());
        version = live.resource_version;
    }
}

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    is_send(to_kubefed(session, true, &mut |_| Ok(())));
};
