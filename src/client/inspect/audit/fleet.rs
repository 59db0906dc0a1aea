//! What a report says about the clusters themselves.

use futures::future::join_all;
use jiff::Timestamp;

use super::report::{Host, Member};
use crate::{
    api::{self, Partial, kinds, names},
    client::members::Members,
    cluster::Cluster,
    plan::preview::Snapshot,
};

pub async fn host(host: &Cluster) -> Host {
    let (id, version) = futures::join!(host.identity(), host.version());
    Host {
        name: host.name().to_owned(),
        id: id.ok(),
        version: version.ok(),
    }
}

pub async fn members(snapshot: &Snapshot, members: &Members) -> Vec<Member> {
    let described = members
        .links
        .iter()
        .filter_map(|link| Some((snapshot.member(&link.name)?, link)))
        .map(async |(member, link)| {
            let (version, token_issued) = futures::join!(
                link.call(Cluster::version),
                token_issued(&members.host, member)
            );
            let validity = link
                .validity
                .or_else(|| member.status.as_ref()?.credentials);
            let recorded = member
                .status
                .as_ref()
                .map(|status| status.kubernetes_version.clone());
            Member {
                name: link.name.clone(),
                ready: member.is_ready(),
                labels: member.metadata.labels.clone(),
                version: version
                    .ok()
                    .or(recorded)
                    .filter(|version| !version.is_empty()),
                minor_versions_behind: None,
                token_issued: validity.map(|it| it.issued_at).or(token_issued),
                credentials_expire: validity.map(|it| it.expires_at),
                credentials_warning: validity.and_then(|it| it.warning(&link.name, snapshot.taken)),
                tls_verified: member.spec.disabled_tls_validations.is_empty()
                    && !member.spec.api_endpoint.starts_with("http://"),
                paused: member.metadata.paused().map(str::to_owned),
            }
        });
    let mut described = join_all(described).await;
    measure_skew(&mut described);
    described
}

/// KubeFed recorded no time, but made the Secret when it joined the member.
async fn token_issued(host: &Cluster, member: &api::member::Member) -> Option<Timestamp> {
    if let Some(recorded) = member
        .metadata
        .annotation(names::TOKEN_ISSUED)
        .and_then(|time| time.parse().ok())
    {
        return Some(recorded);
    }
    let secrets = host
        .api(&kinds::SECRET, member.metadata.namespace.as_str())
        .metadata_only();
    secrets
        .require::<Partial>(&member.spec.secret_ref.name)
        .await
        .ok()?
        .metadata
        .creation_timestamp
}

fn measure_skew(members: &mut [Member]) {
    let minor = |member: &Member| {
        member
            .version
            .as_ref()?
            .split('.')
            .nth(1)?
            .parse::<u32>()
            .ok()
    };
    let newest = members.iter().filter_map(minor).max();
    for member in members {
        member.minor_versions_behind = newest.zip(minor(member)).map(|(newest, own)| newest - own);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skew_is_counted_in_minor_versions_from_the_newest_member() {
        let mut members = [
            Some("v1.34.3"),
            Some("v1.9.12-eks-4f2b"),
            Some("v1.34.0+k3s1"),
            Some("dev"),
            None,
        ]
        .map(|version| Member {
            version: version.map(str::to_owned),
            ..Member::default()
        });
        measure_skew(&mut members);
        assert_eq!(
            members.map(|member| member.minor_versions_behind),
            [Some(0), Some(25), Some(0), None, None]
        );
    }
}
