//! The end of a restore: it shows what the controller will do, takes the members over, and lets the controller go.

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::join_all;
use serde_json::json;

use super::restore::Args;
use crate::{
    api::{
        clock,
        epoch::{Epoch, Marker},
        kinds, names,
        token::lock_out,
    },
    client::{
        Session, host,
        inspect::diff,
        install::{fence::Fence, stored::Stored},
        members::Link,
    },
    cluster::{Cluster, Ignored},
    copies::epoch,
};

const HELD: &str = "The controller is held. Edit what should not change in the members, and then run `kubefedctl restore --finish`.";

pub async fn finish(args: &Args, session: &Session, host: &Cluster) -> Result<()> {
    let (ui, system) = (&session.ui, session.system_namespace());
    let fence = fence_of_restore(host, system).await?;
    let fence = fence.context("no restore holds the controller; name a backup with -f")?;
    ensure!(
        fence.is_complete(),
        "the last restore did not put everything back; run it again with -f"
    );
    let mut epoch = Epoch::of(&session.config(host).await?.metadata);
    let snapshot = host::control_plane(session, host, None).await?;
    let members = args
        .members
        .contexts()
        .connect(session, host, &snapshot)
        .await?;
    let markers = join_all(
        members
            .links
            .iter()
            .map(|link| marker(session, link, &epoch)),
    )
    .await;
    diff::of_everything(session, host, &members).await?;
    if args.hold || session.options.dry_run {
        ui.note(HELD);
        return Ok(());
    }
    let question = "Let the controller make these changes, and stop any other host of this federation from writing to the members?";
    let cure = if ui.is_interactive() {
        ""
    } else {
        " There is no terminal to ask on, so add --yes."
    };
    ui.confirm(question, args.yes)
        .map_err(|_| anyhow!("the host is restored, and no member was changed.\n{HELD}{cure}"))?;

    // The date tells two restores of one backup apart, even if they reach different members.
    let highest = markers
        .iter()
        .flatten()
        .fold(epoch.number, |highest, it| highest.max(*it));
    epoch.number = highest.saturating_add(1).max(clock::now().as_second());
    let annotations = json!({"metadata": {"annotations": epoch.annotations()}});
    host.api(&kinds::CONFIG, system)
        .merge::<Ignored>(names::CONFIG, &annotations)
        .await?;
    let raised = members
        .links
        .iter()
        .map(|link| link.call(async |member| epoch::raise(member, system, &epoch).await));
    for (link, raised) in members.links.iter().zip(join_all(raised).await) {
        if raised.is_err() {
            ui.warn(format_args!("{} is taken over only once the controller reaches it; until then, the old host could write to it", link.name));
        }
    }
    fence.release().await?;
    ui.result(format_args!("Cluster {:?} is the host now. Its controller may start; check on it with `kubefedctl status`.", host.name()))
}

/// Whether all is back in this host, and only its taking over is left.
pub async fn is_about_to_take_over(host: &Cluster, system: &str) -> Result<bool> {
    let fence = fence_of_restore(host, system).await?;
    Ok(fence.is_some_and(|it| it.is_complete()))
}

async fn fence_of_restore(host: &Cluster, system: &str) -> Result<Option<Fence>> {
    Fence::of_restore(host, &Stored::read(host, system).await?.lock(), system).await
}

/// The epoch in a member. One that does not tell is named.
async fn marker(session: &Session, link: &Link, epoch: &Epoch) -> Option<i64> {
    let read = async |member: &Cluster| {
        member
            .api(&kinds::CONFIG_MAP, session.system_namespace())
            .get::<Marker>(&epoch.marker_name())
            .await
    };
    match link.call(read).await {
        Ok(marker) => marker.as_ref().map(Marker::number),
        Err(error) => {
            let cause = if error.code() == Some(401) {
                lock_out(&link.name, link.validity, clock::now())
            } else {
                error.cause.to_string()
            };
            session
                .ui
                .warn(format_args!("member {}: {cause}", link.name));
            None
        }
    }
}
