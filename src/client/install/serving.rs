//! Whether a cluster can serve the control plane's types, and waiting until it does.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::Instant;

use super::part::Part;
use crate::{
    api::{crds, decode, kinds},
    client::Session,
    cluster::{Cluster, waiting::until},
};

/// The first version in which CEL rules in CRDs are generally available.
const OLDEST_HOST: (u32, u32) = (1, 29);
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn check_host(host: &Cluster) -> Result<()> {
    check_version(&host.version().await?)
        .with_context(|| format!("cluster {:?} cannot be a host", host.name()))
}

fn check_version(version: &str) -> Result<()> {
    let mut numbers = version
        .trim_start_matches('v')
        .split(|letter: char| !letter.is_ascii_digit())
        .map_while(|number| number.parse::<u32>().ok());
    let found = numbers.next().zip(numbers.next());
    let (major, minor) = OLDEST_HOST;
    ensure!(
        found >= Some(OLDEST_HOST),
        "it runs Kubernetes {version}, and a host needs {major}.{minor} or later; upgrade it, or join it as a member of a newer host"
    );
    Ok(())
}

/// Waits until clients can discover the type of each CRD among the parts.
pub async fn wait_until_served(session: &Session, host: &Cluster, parts: &[Part]) -> Result<()> {
    let deadline = Instant::now() + session.timeout_or(PATIENCE);
    for part in parts {
        if part.resource != kinds::CRD {
            continue;
        }
        let wanted = crds::resource_of(&decode(&part.object)?);
        let patience = deadline.saturating_duration_since(Instant::now());
        let is_served = || async { Ok(host.serves(&wanted).await?) };
        ensure!(
            until(patience, is_served).await?,
            "{part} is still not served; `kubectl describe crd {}` says why",
            part.key
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn a_host_needs_1_29() {
        for version in ["v1.29.0", "v1.30.4-eks-a737599", "v1.34.3+k3s1", "v2.0.0"] {
            assert!(check_version(version).is_ok(), "{version}");
        }
        for version in ["v1.28.15-gke.100", "v1.9.0", ""] {
            assert!(
                check_version(version)
                    .unwrap_err()
                    .to_string()
                    .contains("needs 1.29 or later"),
                "{version}"
            );
        }
    }
}
