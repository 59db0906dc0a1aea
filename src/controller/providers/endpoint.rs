//! HTTP to one Provider: with a deadline and a cap on the reply, and never to another address.
//!
//! Its errors go into statuses that tenants read, so they hold nothing of the URL or of the Secret.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Request, StatusCode, Uri, header};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Secret;

use crate::{
    api::{duration::GoDuration, provider::ProviderSpec},
    cluster::{Cause, ReplyBody, Transport, certificates, fixed_transport},
};

const DEFAULT_TIMEOUT: GoDuration = GoDuration::seconds(10);
/// After decompression.
pub const LONGEST_REPLY: usize = 1 << 20;

/// A Provider's address, with its credentials.
pub struct Endpoint {
    url: Uri,
    transport: Transport,
    timeout: GoDuration,
}

impl Endpoint {
    pub fn new(spec: &ProviderSpec, secret: Secret) -> Result<Self> {
        let data = secret.data.unwrap_or_default();
        // A file that a Secret was made from usually ends in a line break.
        let text = |key: &str| {
            let value = String::from_utf8_lossy(&data.get(key)?.0);
            Some(value.trim_end_matches(['\r', '\n']).to_owned())
        };
        let url = text("url").or_else(|| spec.url.clone());
        let url = url.context("it has no spec.url, and its Secret has no key url")?;
        let url = url.trim().parse::<Uri>().context("its URL is not valid")?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (url.scheme_str(), url.authority())
        else {
            bail!("its URL must start with http:// or https://");
        };
        ensure!(
            !authority.as_str().contains('@'),
            "its URL has a user in it; use the Secret's keys username and password"
        );

        let mut config = kube::Config::new(format!("{scheme}://{authority}").parse()?);
        config.auth_info.token = text("token").map(Into::into);
        config.auth_info.username = text("username");
        config.auth_info.password = text("password").map(Into::into);
        if let Some(bundle) = &spec.ca_bundle
            && !bundle.0.is_empty()
        {
            config.root_cert = Some(certificates("spec.caBundle", &bundle.0)?);
        }
        Ok(Self {
            transport: fixed_transport(config, &[])?,
            timeout: spec.timeout.unwrap_or(DEFAULT_TIMEOUT),
            url,
        })
    }

    /// Sends JSON to the URL itself, and reads only the status of the reply.
    pub async fn post_json(&self, body: Vec<u8>) -> Result<StatusCode> {
        let reply = self.post(self.url.path(), "application/json", body);
        Ok(self.in_time(reply).await?.status())
    }

    /// Sends a form to a path below the URL.
    pub async fn post_form(&self, below: &str, form: String) -> Result<(StatusCode, Vec<u8>)> {
        let path = format!("{}{below}", self.url.path().trim_end_matches('/'));
        self.in_time(async {
            let content_type = "application/x-www-form-urlencoded";
            let reply = self.post(&path, content_type, form.into_bytes()).await?;
            let status = reply.status();
            Ok((status, read(reply.into_body()).await?))
        })
        .await
    }

    async fn post(
        &self,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<http::Response<ReplyBody>> {
        let target = match self.url.query() {
            Some(parameters) => format!("{path}?{parameters}"),
            None => path.to_owned(),
        };
        let request = Request::post(target)
            .header(header::CONTENT_TYPE, content_type)
            .body(Bytes::from(body))?;
        let reply = (self.transport)(request).await;
        let reply = reply.map_err(|error| without_address(Cause::unreachable(&*error)))?;
        ensure!(
            !reply.status().is_redirection(),
            "it answered HTTP {}, and no redirect is followed",
            reply.status()
        );
        Ok(reply)
    }

    async fn in_time<T>(&self, exchange: impl Future<Output = Result<T>>) -> Result<T> {
        match tokio::time::timeout(self.timeout.0, exchange).await {
            Ok(ended) => ended,
            Err(_) => bail!("no answer within {}", self.timeout),
        }
    }
}

async fn read(mut body: ReplyBody) -> Result<Vec<u8>> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| anyhow!("its answer was cut short: {error}"))?;
        if let Some(data) = frame.data_ref() {
            whole.extend_from_slice(data);
        }
        ensure!(
            whole.len() <= LONGEST_REPLY,
            "its answer is longer than {} MiB",
            LONGEST_REPLY >> 20
        );
    }
    Ok(whole)
}

/// The connector says `ADDRESS: WHAT: DETAILS`, and the details of a certificate name hosts too.
fn without_address(cause: Cause) -> anyhow::Error {
    let Cause::Unreachable(text) = cause else {
        return anyhow!("it cannot be reached");
    };
    let what = text.split(": ").nth(1).unwrap_or(&text);
    anyhow!("it cannot be reached: {what}")
}
