//! The layers that a request passes on its way to a server.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::{
    client::{Body, ConfigExt},
    config::AuthInfo,
};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::{connector, tls};
use crate::api::member::TlsValidation;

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

/// With credentials that do not change.
pub fn fixed(mut config: kube::Config, unchecked: &[TlsValidation]) -> Result<Transport> {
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
