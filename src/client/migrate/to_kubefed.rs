//! `migrate --to-kubefed`: leaves the host in a state that KubeFed can take over.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::{
    api::{Partial, config::Gate, dns::Source, kinds},
    client::{Session, host},
    cluster::{Cluster, Ignored, credentials},
    plan::{
        legacy::way_back::{self, Edit, Loss, WayBack},
        preview::Snapshot,
    },
};

const CALLS_AT_ONCE: usize = 8;
/// Against a controller that keeps writing the object's status.
const ATTEMPTS: usize = 5;

pub async fn run(session: &Session, yes: bool) -> Result<ExitCode> {
    let (ui, host) = (&session.ui, session.host().await?);
    let snapshot = host::load(session, &host, None).await?;
    if let Some(policy) = snapshot.rollouts.holding() {
        bail!(
            "{policy} holds a revision back, which KubeFed would release to every member at once; let the rollout complete, or put the content that runs back into the objects"
        );
    }
    let mut way = WayBack::of(&snapshot);
    note_members_and_records(&host, &snapshot, &mut way).await?;
    way.edits.extend(without_dns_gates(session, &host).await?);

    let checks = stream::iter(&way.edits)
        .map(|edit| write(&host, edit, true))
        .buffered(CALLS_AT_ONCE);
    checks
        .try_collect::<()>()
        .await
        .context("nothing was changed")?;
    for edit in &way.edits {
        ui.result(format!("{}: {}", title(edit), edit.summary))?;
    }
    for (loss, objects) in &way.losses {
        ui.warn(format!("{loss}:\n  {}", objects.join("\n  ")));
    }

    let count = way.edits.len();
    if count == 0 {
        ui.result("Nothing to change")?;
    } else if session.options.dry_run {
        ui.result(format!("Objects that would be changed: {count} (dry run)"))?;
    } else {
        ui.confirm(
            &format!("Make these changes in cluster {:?}?", host.name()),
            yes,
        )?;
        let progress = ui.progress("Writing", Some(count as u64));
        for edit in progress.wrap_iter(way.edits.iter()) {
            write(&host, edit, false)
                .await
                .context("stopped part-way; keep the policies, and run the command again")?;
        }
        ui.result(format!("Objects changed: {count}"))?;
    }
    ensure!(
        !way.losses.keys().any(|loss| loss.is_dangerous()),
        "KubeFed could delete or spoil the copies named above; see to them and run the command again, \
         before you delete a policy or start KubeFed"
    );
    if !session.options.dry_run {
        ui.note("The policies can now be deleted, and the controller replaced with KubeFed's.");
    }
    Ok(ExitCode::SUCCESS)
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
        way_back::of_member(member, has_token)
            .for_each(|loss| way.lose(loss, &member.kind, &member.metadata, ""));
    }
    for kind in Source::ALL.map(Source::record_kind) {
        for record in host
            .api(&kind, snapshot.namespace.as_deref())
            .list_served::<Partial>()
            .await?
        {
            way.lose(Loss::Dns, &kind.kind, &record.metadata, "");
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

fn title(edit: &Edit) -> String {
    format!("{} {}", edit.resource.kind, edit.metadata.key())
}

/// Patches the object, provided that it is still as it was planned. Its status may have moved on.
async fn write(host: &Cluster, edit: &Edit, dry_run: bool) -> Result<()> {
    let planned = &edit.metadata;
    let api = host
        .api(&edit.resource, planned.namespace.as_str())
        .dry_run(dry_run)
        .metadata_only();
    let mut patch = edit.patch.clone();
    patch["metadata"]["resourceVersion"] = json!(planned.resource_version);
    for _ in 1..ATTEMPTS {
        match api.merge::<Ignored>(&planned.name, &patch).await {
            Err(error) if error.is_conflict() => {}
            outcome => return outcome.map(drop).with_context(|| title(edit)),
        }
        let live = api
            .require::<Partial>(&planned.name)
            .await
            .with_context(|| title(edit))?
            .metadata;
        let is_as_planned = (&live.uid, live.generation, &live.labels)
            == (&planned.uid, planned.generation, &planned.labels);
        ensure!(is_as_planned, "{} was edited meanwhile", title(edit));
        patch["metadata"]["resourceVersion"] = json!(live.resource_version);
    }
    api.merge::<Ignored>(&planned.name, &patch)
        .await
        .map(drop)
        .with_context(|| title(edit))
}
