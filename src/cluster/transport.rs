//! The HTTP and TLS stack under a client.

use std::time::Duration;

use anyhow::Result;
use http::{HeaderValue, header::USER_AGENT};

use crate::api::member::TlsValidation;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

pub(super) async fn client(mut config: kube::Config, unchecked: &[TlsValidation]) -> Result<kube::Client> {
    // kube's own retries go on for minutes and repeat writes.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    config.accept_invalid_certs |= unchecked.contains(&TlsValidation::All);
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("kubefedctl/", env!("CARGO_PKG_VERSION")))));
    // A credential plugin blocks the thread.
    Ok(tokio::task::spawn_blocking(|| kube::Client::try_from(config)).await??)
}
