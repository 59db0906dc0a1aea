//! Reading and raising the epoch, which says which host may write to a member.

use crate::{
    api::{
        Partial,
        epoch::{Epoch, Marker},
        kinds, names,
    },
    cluster::{Api, Cluster, Error, Ignored},
};

/// `None` if the host has no KubeFedConfig that may be read.
pub async fn of_host(host: &Cluster, namespace: &str) -> Result<Option<Epoch>, Error> {
    match host
        .api(&kinds::CONFIG, namespace)
        .get::<Partial>(names::CONFIG)
        .await
    {
        Err(error) if error.is_forbidden() => Ok(None),
        config => Ok(config?.map(|config| Epoch::of(&config.metadata))),
    }
}

/// Why a command in this host must leave a member alone, if it must.
pub async fn objection(
    host: &Cluster,
    member: &Cluster,
    namespace: &str,
) -> Result<Option<String>, Error> {
    let Some(own) = of_host(host, namespace).await? else {
        return Ok(None);
    };
    let markers = member.api(&kinds::CONFIG_MAP, namespace);
    match markers.get::<Marker>(&own.marker_name()).await {
        Err(error) if error.is_forbidden() => Ok(None),
        marker => Ok(marker?.and_then(|marker| superseded(marker.number(), own.number))),
    }
}

/// Raises a member's marker to this epoch, unless it is as high. Returns what it was.
pub async fn raise(member: &Cluster, namespace: &str, epoch: &Epoch) -> Result<i64, Error> {
    raise_in(&member.api(&kinds::CONFIG_MAP, namespace), epoch).await
}

pub(super) async fn raise_in(markers: &Api, epoch: &Epoch) -> Result<i64, Error> {
    let old: Option<Marker> = markers.get(&epoch.marker_name()).await?;
    let number = old.as_ref().map_or(0, Marker::number);
    let _: Ignored = match &old {
        _ if number >= epoch.number => return Ok(number),
        Some(old) => {
            markers
                .replace(&old.metadata.name, &epoch.marker(Some(old)))
                .await?
        }
        None => markers.create(&epoch.marker(None)).await?,
    };
    Ok(number)
}

/// Why a host must leave a member alone whose marker has the epoch `theirs`, if it must.
pub(super) fn superseded(theirs: i64, own: i64) -> Option<String> {
    (theirs > own).then(|| {
        format!("a host that was restored from this one's backup has taken the member over (epoch {theirs}, and this host has {own}); uninstall this control plane, or take the member back with `kubefedctl restore` here")
    })
}
