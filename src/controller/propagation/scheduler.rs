//! Asking a custom scheduler over HTTP.

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::Deserialize;

use crate::{
    api::{decode, duration::GoDuration, federated::Share, policy::SchedulerSpec},
    cluster::tls_builder,
    plan::scheduling::Question,
};

const DEFAULT_TIMEOUT: GoDuration = GoDuration::seconds(5);
const LONGEST_REPLY: usize = 1 << 20;

#[derive(Deserialize)]
struct Reply {
    clusters: Vec<Share>,
}

/// The error goes into a status that tenants read, so it holds neither the URL nor the reply.
pub async fn ask(scheduler: &SchedulerSpec, question: &Question) -> Result<Vec<Share>, String> {
    let timeout = scheduler
        .timeout
        .filter(|timeout| !timeout.0.is_zero())
        .unwrap_or(DEFAULT_TIMEOUT);
    let reply = tokio::time::timeout(timeout.0, post(scheduler, question)).await;
    reply
        .map_err(|_| format!("no answer within {timeout}"))?
        .map_err(|error| format!("{error:#}"))
}

async fn post(scheduler: &SchedulerSpec, question: &Question) -> Result<Vec<Share>> {
    let url: Uri = scheduler.url.parse().context("spec.url is not a URL")?;
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls(scheduler, &url)?)
        .https_or_http()
        .enable_http1();
    let client = Client::builder(TokioExecutor::new()).build(connector.build());
    let body = Full::new(Bytes::from(serde_json::to_vec(question)?));
    let request = Request::post(url)
        .header(header::CONTENT_TYPE, "application/json")
        .body(body)?;
    let reply = client.request(request).await;
    let reply =
        reply.map_err(|error| anyhow!("cannot be reached: {}", anyhow!(error).root_cause()))?;
    ensure!(
        reply.status().is_success(),
        "it answered HTTP {}",
        reply.status()
    );
    let body = Limited::new(reply.into_body(), LONGEST_REPLY)
        .collect()
        .await;
    let body = body
        .map_err(|error| anyhow!("its answer cannot be read: {error}"))?
        .to_bytes();
    let reply: Reply =
        decode(&body[..]).context("its answer is not {clusters: [{name, replicas}]}")?;
    Ok(reply.clusters)
}

fn tls(scheduler: &SchedulerSpec, url: &Uri) -> Result<ClientConfig> {
    let bundle = scheduler
        .ca_bundle
        .as_ref()
        .map_or(&[][..], |bundle| &bundle.0);
    if bundle.is_empty() && url.scheme_str() == Some("https") {
        return Ok(tls_builder()?.with_native_roots()?.with_no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    ensure!(
        bundle.is_empty() || !roots.is_empty(),
        "spec.caBundle holds no PEM certificate"
    );
    Ok(tls_builder()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}
