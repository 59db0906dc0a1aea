//! The addresses of servers and proxies.

use anyhow::{Context, Result, ensure};
use http::Uri;

/// A bare `host:port` means HTTPS.
pub fn with_scheme(server: &str) -> String {
    if server.contains("://") {
        server.to_owned()
    } else {
        format!("https://{server}")
    }
}

pub fn server_url(server: &str) -> Result<Uri> {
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
