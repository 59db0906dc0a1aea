//! What a report says about the clusters themselves.

use futures::future::join_all;
use jiff::Timestamp;

use super::report::{Host, Member};
use crate::{
    api::{self, Partial, kinds, names},
    client::members::{Link, Members},
    cluster::Cluster,
    plan::Pause,
};

pub async fn host(host: &Cluster) -> Host {
    let (id, version) = futures::join!(host.identity(), host.version());
    Host {
        name: host.name().to_owned(),
        id: id.ok(),
        version: version.ok(),
    }
}

pub async fn members(members: &Members, now: Timestamp) -> Vec<Member> {
    let described = members
        .links
        .iter()
        .map(|link| describe(&members.host, link, now));
    let mut described = join_all(described).await;
    measure_skew(&mut described);
    described
}

async fn describe(host: &Cluster, link: &Link, now: Timestamp) -> Member {
    let member = &link.member;
    let (version, token_issued) =
        futures::join!(link.call(Cluster::version), token_issued(host, member));
    let status = member.status.clone().unwrap_or_default();
    let validity = link.validity.or(status.credentials);
    let version = version.unwrap_or(status.kubernetes_version);
    Member {
        name: link.name.clone(),
        ready: member.is_ready(),
        labels: member.metadata.labels.clone(),
        version: (!version.is_empty()).then_some(version),
        minor_versions_behind: None,
        token_issued: validity.map(|validity| validity.issued_at).or(token_issued),
        credentials_expire: validity.map(|validity| validity.expires_at),
        credentials_warning: validity.and_then(|validity| validity.warning(&link.name, now)),
        tls_verified: member.spec.disabled_tls_validations.is_empty()
            && !member.spec.api_endpoint.starts_with("http://"),
        paused: Pause::of_member(&member.metadata).map(|pause| pause.reason().to_owned()),
    }
}

/// KubeFed recorded no time, but made the Secret when it joined the member.
async fn token_issued(host: &Cluster, member: &api::member::Member) -> Option<Timestamp> {
    let recorded = member.metadata.annotation(names::TOKEN_ISSUED);
    if let Some(time) = recorded.and_then(|time| time.parse().ok()) {
        return Some(time);
    }
    let secrets = host
        .api(&kinds::SECRET, member.metadata.namespace.as_str())
        .metadata_only();
    let secret: Partial = secrets.require(&member.spec.secret_ref.name).await.ok()?;
    secret.metadata.creation_timestamp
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
