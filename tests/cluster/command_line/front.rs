//! What stands between a client and a real API server: a TLS front, and a proxy.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use axum::{
    body::Body,
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::support::Fleet;

/// Serves each cluster of a fleet under `/k8s/clusters/NAME`, with a self-signed certificate that is its own CA.
pub struct Front {
    pub certificate: String,
    address: SocketAddr,
    writes: Arc<Mutex<Writes>>,
    _runtime: Runtime,
}

/// What becomes of a write, after the server has done it.
#[derive(Clone, Copy)]
pub enum Mishap {
    NoReply,
    GatewayError,
}

#[derive(Default)]
struct Writes {
    /// Whether all but the health check fails.
    is_broken: bool,
    count: usize,
    /// What replies say the time is.
    date: Option<&'static str>,
    mishap: Option<(usize, Mishap)>,
}

struct Tls(tokio::net::TcpListener, tokio_rustls::TlsAcceptor);

impl axum::serve::Listener for Tls {
    type Io = tokio_rustls::server::TlsStream<tokio::net::TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl Front {
    pub fn new(fleet: &Fleet, certified_name: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let _entered = runtime.enter();
        let (key, mut params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new([certified_name.into()]).unwrap(),
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap();
        #[expect(deprecated, reason = "it takes the one provider that is compiled in")]
        let tls = rustls::ServerConfig::builder().with_no_client_auth();
        let tls = tls
            .with_single_cert(vec![certificate.der().clone()], key.into())
            .unwrap();
        let socket = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = socket.local_addr().unwrap();

        let clusters = fleet.members().iter().chain([fleet.host()]).map(|cluster| {
            let mut config = fleet.server(&cluster.name).config().unwrap();
            (config.auth_info, config.proxy_url) = Default::default();
            (
                cluster.name.clone(),
                kube::Client::try_from(config).unwrap(),
            )
        });
        let (clusters, writes) = (
            BTreeMap::from_iter(clusters),
            Arc::<Mutex<Writes>>::default(),
        );
        let counted = writes.clone();
        let routes = axum::Router::new()
            .fallback(move |request| forward(request, clusters.clone(), counted.clone()));
        runtime.spawn(axum::serve(Tls(socket, Arc::new(tls).into()), routes).into_future());
        Self {
            certificate: certificate.pem(),
            address,
            writes,
            _runtime: runtime,
        }
    }

    pub fn url(&self, cluster: &str) -> String {
        format!("https://{}/k8s/clusters/{cluster}", self.address)
    }

    /// The fleet's kubeconfig, with every cluster behind this front.
    pub fn kubeconfig(&self, fleet: &Fleet) -> PathBuf {
        fleet.kubeconfig_with(|config| {
            for entry in config["clusters"].as_array_mut().unwrap() {
                let (server, authority) = (
                    self.url(entry["name"].as_str().unwrap()),
                    BASE64_STANDARD.encode(&self.certificate),
                );
                entry["cluster"] =
                    json!({"server": server, "certificate-authority-data": authority});
            }
        })
    }

    /// Counts writes from 0 again. The one with this number, from 1, meets the mishap.
    pub fn expect(&self, mishap: Option<(usize, Mishap)>) {
        *self.writes.lock().unwrap() = Writes {
            mishap,
            ..Writes::default()
        };
    }

    /// From now on, only `/healthz` is passed on, and every other request is answered with 500.
    pub fn break_all_but_health(&self) {
        self.writes.lock().unwrap().is_broken = true;
    }

    pub fn set_date(&self, date: &'static str) {
        self.writes.lock().unwrap().date = Some(date);
    }

    pub fn writes(&self) -> usize {
        self.writes.lock().unwrap().count
    }
}

async fn forward(
    request: Request,
    clusters: BTreeMap<String, kube::Client>,
    writes: Arc<Mutex<Writes>>,
) -> Response {
    let (mut head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let target = head.uri.to_string();
    let Some((cluster, path)) = target
        .strip_prefix("/k8s/clusters/")
        .and_then(|rest| rest.split_once('/'))
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    if writes.lock().unwrap().is_broken && !path.starts_with("healthz") {
        return (StatusCode::INTERNAL_SERVER_ERROR, "storage is down").into_response();
    }
    let is_write = head.method != Method::GET && !format!("{path}{body:?}").contains("dryRun");
    head.uri = format!("/{path}").parse().unwrap();
    head.headers.remove("host");
    head.headers.remove("accept-encoding");
    let mut reply = clusters[cluster]
        .send(Request::from_parts(head, body.into()))
        .await
        .unwrap();
    if let Some(date) = writes.lock().unwrap().date {
        reply.headers_mut().insert("date", date.parse().unwrap());
    }
    let mishap = is_write.then(|| {
        let mut writes = writes.lock().unwrap();
        writes.count += 1;
        writes.mishap.filter(|(number, _)| *number == writes.count)
    });
    match mishap.flatten() {
        Some((_, Mishap::NoReply)) => std::future::pending().await,
        Some((_, Mishap::GatewayError)) => StatusCode::BAD_GATEWAY.into_response(),
        None => reply.map(Body::new),
    }
}

/// An HTTP proxy that tunnels to loopback, and counts its tunnels.
pub struct Proxy {
    pub url: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn new() -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, tunnels) = (
            format!("http://{}", socket.local_addr().unwrap()),
            Arc::<AtomicUsize>::default(),
        );
        let counted = tunnels.clone();
        thread::spawn(move || {
            for client in socket.incoming().flatten() {
                counted.fetch_add(1, SeqCst);
                let _ = tunnel(client);
            }
        });
        Self { url, tunnels }
    }

    pub fn tunnels(&self) -> usize {
        self.tunnels.load(SeqCst)
    }
}

fn tunnel(mut client: TcpStream) -> io::Result<()> {
    let head: Vec<String> = BufReader::new(&client)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let port = head.first().and_then(|line| {
        line.split(' ')
            .nth(1)?
            .rsplit(':')
            .next()?
            .parse::<u16>()
            .ok()
    });
    let server = TcpStream::connect(("127.0.0.1", port.ok_or(io::ErrorKind::InvalidData)?))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        to.set_nodelay(true)?;
        thread::spawn(move || {
            io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
        });
    }
    Ok(())
}
