//! The end of a restore: it shows what the controller will do, takes the members over, and lets the controller go.

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use serde_json::json;

use super::request::{HELD, RestoreOptions, RestoreReport, RestoreStep};
use crate::{
    api::{
        clock,
        epoch::{Epoch, Marker},
        kinds, names,
        token::lock_out,
    },
    client::{Session, diff, host, install::fence, members::Link, steps::OnStep},
    cluster::{Cluster, Ignored},
    copies::epoch,
};

/// Lets go of the controller that an earlier restore has left held.
pub async fn finish_restore(
    session: &Session,
    options: &RestoreOptions,
    on_step: &mut OnStep<'_, RestoreStep>,
) -> Result<RestoreReport> {
    finish_in(session, &session.host().await?, options, on_step).await
}

pub(super) async fn finish_in(
    session: &Session,
    host: &Cluster,
    options: &RestoreOptions,
    on_step: &mut OnStep<'_, RestoreStep>,
) -> Result<RestoreReport> {
    let system = session.system_namespace();
    let fence = fence::of_unfinished_restore(host, system).await?;
    let fence = fence.context("no restore holds the controller; name a backup with -f")?;
    ensure!(
        fence.is_complete(),
        "the last restore did not put everything back; run it again with -f"
    );
    let mut epoch = Epoch::of(&session.config(host).await?.metadata);
    let snapshot = host::control_plane(session, host, None).await?;
    let members = options.members.connect(session, host, &snapshot).await?;
    let links = &members.links;
    let markers = join_all(links.iter().map(|link| marker(session, link, &epoch))).await;
    let changes = diff::of_everything(session, host, &members).await?;
    on_step(&RestoreStep::Compared(Box::new(changes)))?;
    if options.hold || session.options.dry_run {
        return Ok(RestoreReport::Held);
    }
    ask(session, options)?;

    // The date tells two restores of one backup apart, even if they reach different members.
    let highest = markers.into_iter().flatten().fold(epoch.number, i64::max);
    epoch.number = highest.saturating_add(1).max(clock::now().as_second());
    let annotations = json!({"metadata": {"annotations": epoch.annotations()}});
    let configs = host.api(&kinds::CONFIG, system);
    configs
        .merge::<Ignored>(names::CONFIG, &annotations)
        .await?;
    let are_taken = join_all(links.iter().map(|link| take_over(link, system, &epoch))).await;
    for (link, is_taken) in links.iter().zip(are_taken) {
        if !is_taken {
            session.warn(format_args!(
                "{} is taken over only once the controller reaches it; until then, the old host could write to it",
                link.name
            ));
        }
    }
    fence.release().await?;
    Ok(RestoreReport::TookOver {
        host: host.name().to_owned(),
    })
}

fn ask(session: &Session, options: &RestoreOptions) -> Result<()> {
    let question = "Let the controller make these changes, and stop any other host of this federation from writing to the members?";
    let cure = if session.audience.can_ask() {
        ""
    } else {
        " There is no terminal to ask on, so add --yes."
    };
    let answer = session.confirm(question, options.yes);
    answer.map_err(|_| anyhow!("the host is restored, and no member was changed.\n{HELD}{cure}"))
}

/// Says whether the member has the new epoch.
async fn take_over(link: &Link, system: &str, epoch: &Epoch) -> bool {
    let raised = link.call(async |member| epoch::raise(member, system, epoch).await);
    raised.await.is_ok()
}

/// The epoch in a member. One that does not tell is named.
async fn marker(session: &Session, link: &Link, epoch: &Epoch) -> Option<i64> {
    let read = async |member: &Cluster| {
        let config_maps = member.api(&kinds::CONFIG_MAP, session.system_namespace());
        config_maps.get::<Marker>(&epoch.marker_name()).await
    };
    let error = match link.call(read).await {
        Ok(marker) => return marker.as_ref().map(Marker::number),
        Err(error) => error,
    };
    let cause = if error.code() == Some(401) {
        lock_out(&link.name, link.validity, clock::now())
    } else {
        error.cause.to_string()
    };
    session.warn(format_args!("member {}: {cause}", link.name));
    None
}
