//! Opening connections: TCP, a proxy if there is one, then TLS.

use std::{env, net::IpAddr, time::Duration};

use anyhow::{Context, Result};
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

/// For all of it, the handshake included.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Probes keep a quiet watch alive through NAT, and end one whose peer has vanished.
const KEEPALIVE: Duration = Duration::from_secs(15);

type Opener<Stream> = BoxCloneSyncService<Uri, MaybeHttpsStream<Stream>, BoxError>;
type Tcp = TokioIo<TcpStream>;

pub(super) fn new(
    config: &kube::Config,
    tls: ClientConfig,
) -> Result<Opener<MaybeHttpsStream<Tcp>>> {
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(tls.clone())
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name
            .clone()
            .try_into()
            .with_context(|| format!("tls-server-name {name:?}"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let proxy = proxy(config, |name| env::var(name).ok());
    let via = proxy
        .as_ref()
        .map(|proxy| format!(" through the proxy {}", proxy.uri()))
        .unwrap_or_default();
    let mut https = https.enable_http1().wrap_connector(route(proxy, tls));
    Ok(Opener::new(tower::service_fn(move |server: Uri| {
        let address = server
            .authority()
            .map(ToString::to_string)
            .unwrap_or_default()
            + &via;
        // Every layer of the connector is always ready.
        let opening = tokio::time::timeout(CONNECT_DEADLINE, https.call(server));
        async move {
            let cause = match opening.await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => anyhow::Error::from_boxed(error).root_cause().to_string(),
                Err(_) => format!("no connection within {CONNECT_DEADLINE:?}"),
            };
            Err(format!("{address}: {cause}").into())
        }
    })))
}

pub fn proxy_in_use(config: &kube::Config) -> Option<String> {
    let proxy = proxy(config, |name| env::var(name).ok())?;
    Some(proxy.uri().to_string())
}

fn route(proxy: Option<Intercept>, tls: ClientConfig) -> Opener<Tcp> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    match proxy {
        None => Opener::new(
            tcp.map_response(MaybeHttpsStream::Http)
                .map_err(BoxError::from),
        ),
        Some(proxy)
            if proxy
                .uri()
                .scheme_str()
                .is_some_and(|scheme| scheme.starts_with("socks")) =>
        {
            let mut socks = SocksV5::new(with_socks_port(proxy.uri()), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Opener::new(
                socks
                    .map_response(MaybeHttpsStream::Http)
                    .map_err(BoxError::from),
            )
        }
        Some(proxy) => {
            let to_proxy = HttpsConnectorBuilder::new()
                .with_tls_config(tls)
                .https_or_http()
                .enable_http1();
            let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.wrap_connector(tcp));
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            Opener::new(tunnel.map_err(BoxError::from))
        }
    }
}

fn with_socks_port(proxy: &Uri) -> Uri {
    let address = format!(
        "socks5://{}:{}",
        proxy.host().unwrap_or_default(),
        proxy.port_u16().unwrap_or(1080)
    );
    address.parse().unwrap_or_else(|_| proxy.clone())
}

/// The configured proxy, whatever the environment says; else the environment's, by kubectl's rules.
fn proxy(config: &kube::Config, variable: impl Fn(&str) -> Option<String>) -> Option<Intercept> {
    let server = &config.cluster_url;
    if let Some(proxy) = &config.proxy_url {
        return Matcher::builder()
            .all(proxy.to_string())
            .build()
            .intercept(server);
    }
    let host = server.host()?.trim_matches(['[', ']']);
    if host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
    {
        return None;
    }
    let variable = |name: &str| {
        variable(name)
            .filter(|value| !value.is_empty())
            .or_else(|| variable(&name.to_lowercase()))
            .unwrap_or_default()
    };
    // The matcher knows neither `host:port` nor `*.domain`, and applies `*` only to names.
    let port = format!(
        ":{}",
        server
            .port_u16()
            .unwrap_or(if server.scheme_str() == Some("http") {
                80
            } else {
                443
            })
    );
    let exempt = variable("NO_PROXY");
    let exempt = exempt
        .split(',')
        .map(str::trim)
        .map(|entry| entry.strip_suffix(&port).unwrap_or(entry));
    let exempt: Vec<&str> = exempt
        .map(|entry| entry.strip_prefix("*.").unwrap_or(entry))
        .collect();
    if exempt.contains(&"*") {
        return None;
    }
    let matcher = Matcher::builder()
        .https(variable("HTTPS_PROXY"))
        .http(variable("HTTP_PROXY"))
        .no(exempt.join(","));
    matcher.build().intercept(server)
}

#[cfg(test)]
mod tests {
    fn proxy_for(server: &str, configured: Option<&str>, no_proxy: &str) -> Option<String> {
        let mut config = kube::Config::new(server.parse().unwrap());
        config.proxy_url = configured.map(|url| url.parse().unwrap());
        let variable = |name: &str| match name {
            "https_proxy" => Some("inherited.test:3128".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        super::proxy(&config, variable).map(|proxy| proxy.uri().host().unwrap().to_owned())
    }

    #[test]
    fn the_environment_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, proxied) in [
            ("https://api.example.test", "", true),
            ("https://api.example.test", "other.test,", true),
            ("https://api.example.test", "example.test,", false),
            ("https://api.example.test", "*.example.test", false),
            ("https://api.example.test", "*", false),
            (
                "https://api.example.test:6443",
                "api.example.test:6443",
                false,
            ),
            (
                "https://api.example.test:6443",
                "api.example.test:443",
                true,
            ),
            ("https://192.0.2.7:6443", "a.test, 192.0.2.0/24", false),
            ("https://192.0.2.7:6443", "*", false),
            ("http://api.example.test", "", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost", "", false),
        ] {
            assert_eq!(
                proxy_for(server, None, no_proxy).is_some(),
                proxied,
                "{server} with NO_PROXY={no_proxy}"
            );
        }
    }

    #[test]
    fn a_configured_proxy_is_always_used() {
        for proxy in [
            "http://own.test",
            "https://user:secret@own.test",
            "socks5://own.test:1080",
        ] {
            assert_eq!(
                proxy_for("https://127.0.0.1:6443", Some(proxy), "*").as_deref(),
                Some("own.test")
            );
        }
    }

    #[test]
    fn a_socks_proxy_is_at_port_1080_unless_it_names_another() {
        for (given, port) in [
            ("socks5://proxy", 1080),
            ("socks5h://[::1]", 1080),
            ("socks5://proxy:9", 9),
        ] {
            assert_eq!(
                super::with_socks_port(&given.parse().unwrap()).port_u16(),
                Some(port)
            );
        }
    }
}
