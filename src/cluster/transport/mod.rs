//! The HTTP and TLS stack under a client.
//!
//! kube's own stack cannot leave out a single TLS check, trust a server's own certificate, or set socket
//! options; it retries writes for minutes, and runs a credential plugin three times.

mod connector;
mod oidc;
mod plugin;
mod renewing;
mod tls;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::{
    client::{Body, ConfigExt},
    config::AuthInfo,
};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use self::renewing::Issuer;
use crate::api::member::TlsValidation;

pub(super) use oidc::remember_origin;
pub use tls::tls_builder;
pub(super) use tls::{certificates, inline_or_file};

const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("kubefedctl/", env!("CARGO_PKG_VERSION")));

/// A load balancer may drop an idle connection without a word, and each that it has would cost a request its deadline.
const LONGEST_IDLE: Duration = Duration::from_secs(15);

pub type ReplyBody = UnsyncBoxBody<Bytes, BoxError>;

/// Sends one request, whose URI is only a path. Its connections run on the runtime that first needs them.
pub type Transport = Arc<
    dyn Fn(Request<Bytes>) -> BoxFuture<'static, Result<Response<ReplyBody>, BoxError>>
        + Send
        + Sync,
>;

pub(super) async fn client(
    mut config: kube::Config,
    unchecked: &[TlsValidation],
) -> Result<Transport> {
    match Issuer::take_from(&mut config.auth_info) {
        Some(issuer) => renewing::client(issuer, config, unchecked).await,
        None => fixed(config, unchecked),
    }
}

/// With credentials that do not change.
fn fixed(mut config: kube::Config, unchecked: &[TlsValidation]) -> Result<Transport> {
    config.headers.push((header::USER_AGENT, USER_AGENT));
    if let Some(token) = config.auth_info.token.take() {
        config
            .headers
            .push((header::AUTHORIZATION, bearer(token.expose_secret())?));
        config.auth_info = AuthInfo {
            token_file: None,
            password: None,
            auth_provider: None,
            ..config.auth_info
        };
    }
    let connections = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(LONGEST_IDLE)
        .build(connector::new(&config, tls::settings(&config, unchecked)?)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(Arc::new(move |request| {
        let reply = service.clone().oneshot(request.map(Body::from));
        reply
            .map_ok(|reply| reply.map(BodyExt::boxed_unsync))
            .boxed()
    }))
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let value = format!("Bearer {}", token.trim_end());
    let mut value = HeaderValue::try_from(value)
        .ok()
        .context("the token holds a line break or control character")?;
    value.set_sensitive(true);
    Ok(value)
}

/// A bare `host:port` means HTTPS.
pub(super) fn with_scheme(server: &str) -> String {
    if server.contains("://") {
        server.to_owned()
    } else {
        format!("https://{server}")
    }
}

pub(super) fn server_url(server: &str) -> Result<Uri> {
    let url = with_scheme(server)
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.filter(|url| url.host().is_some_and(|host| !host.is_empty()))
        .with_context(|| format!("{server:?} is not an address such as https://host:6443"))
}

/// The error leaves the URL out, since it may hold a password.
pub fn proxy_url(proxy: &str) -> Result<Uri> {
    let url: Uri = proxy.parse().context("the proxy is not a URL")?;
    let known = matches!(
        url.scheme_str(),
        Some("http" | "https" | "socks5" | "socks5h")
    );
    ensure!(
        known,
        "the proxy's URL must start with http://, https:// or socks5://"
    );
    Ok(url)
}
