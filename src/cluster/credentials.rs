//! Connecting to a member with what the host stores about it.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::Cluster;
use crate::api::{member::Member, names};

/// Makes a client from a KubeFedCluster and the Secret that it names, without contacting the member.
pub async fn connect(member: &Member, secret: &Secret, deadline: Duration) -> Result<Cluster> {
    let spec = &member.spec;
    let mut config = kube::Config::new(spec.api_endpoint.parse().context("spec.apiEndpoint is not a URL")?);
    let token = secret.data.as_ref().and_then(|data| data.get(names::TOKEN_KEY)).context("its Secret has no token")?;
    config.auth_info.token = Some(String::from_utf8_lossy(&token.0).into_owned().into());
    if let Some(bundle) = &spec.ca_bundle {
        let roots = CertificateDer::pem_slice_iter(&bundle.0).map(|root| root.map(|root| root.to_vec()));
        config.root_cert = Some(roots.collect::<Result<_, _>>().context("spec.caBundle is not PEM")?);
    }
    Cluster::new(&member.metadata.name, config, &spec.disabled_tls_validations, deadline).await
}
