//! A TCP relay on loopback that can be a proxy, and can misbehave as load balancers do.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use rcgen::{CertificateParams, Issuer, KeyPair};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::broadcast,
};
use tokio_rustls::TlsAcceptor;

use crate::support::Fleet;

/// What becomes of the connections that are open. New ones work.
#[derive(Clone, Copy)]
pub enum Fault {
    /// They carry nothing any more, and neither side is told.
    Drop,
    Close,
}

/// How a client says where it wants to go. It is taken to the one server all the same.
#[derive(Clone, Copy, PartialEq)]
pub enum Greeting {
    None,
    Socks5,
    Connect,
}

pub struct Relay {
    pub address: SocketAddr,
    faults: broadcast::Sender<Fault>,
    connections: Arc<AtomicUsize>,
    _runtime: Runtime,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Relay {
    /// `server` is a URL, or a host and a port.
    pub fn new(server: &str, greeting: Greeting, tls: Option<TlsAcceptor>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let server: SocketAddr = server.rsplit('/').next().unwrap().parse().unwrap();
        let (address, faults, connections) = (
            listener.local_addr().unwrap(),
            broadcast::Sender::new(1),
            Arc::<AtomicUsize>::default(),
        );
        let (told, counted) = (faults.clone(), connections.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                counted.fetch_add(1, SeqCst);
                tokio::spawn(serve(
                    client,
                    server,
                    greeting,
                    tls.clone(),
                    told.subscribe(),
                ));
            }
        });
        Self {
            address,
            faults,
            connections,
            _runtime: runtime,
        }
    }

    pub fn cause(&self, fault: Fault) {
        assert!(self.faults.send(fault).is_ok(), "no connection is open");
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

/// For 127.0.0.1, with a certificate from the fleet's authority.
pub fn tls(fleet: &Fleet) -> TlsAcceptor {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority(fleet))
        .unwrap();
    #[expect(deprecated, reason = "it takes the one provider that is compiled in")]
    let settings = rustls::ServerConfig::builder().with_no_client_auth();
    Arc::new(
        settings
            .with_single_cert(vec![certificate.der().clone()], key.into())
            .unwrap(),
    )
    .into()
}

pub fn authority(fleet: &Fleet) -> Issuer<'static, KeyPair> {
    let mut name = CertificateParams::default();
    name.distinguished_name
        .push(rcgen::DnType::CommonName, "sandbox-ca");
    Issuer::new(
        name,
        KeyPair::from_pem(&std::fs::read_to_string(fleet.folder().join("ca.key")).unwrap())
            .unwrap(),
    )
}

async fn serve(
    client: TcpStream,
    server: SocketAddr,
    greeting: Greeting,
    tls: Option<TlsAcceptor>,
    mut faults: broadcast::Receiver<Fault>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut client: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(tls.accept(client).await?),
        None => Box::new(client),
    };
    greet(&mut client, greeting).await?;
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    tokio::select! {
        copied = io::copy_bidirectional(&mut client, &mut server) => copied.map(drop),
        fault = faults.recv() => match fault {
            Ok(Fault::Drop) => std::future::pending().await,
            _ => Ok(()),
        },
    }
}

async fn greet(client: &mut impl Stream, greeting: Greeting) -> io::Result<()> {
    let mut heard = Vec::with_capacity(512);
    match greeting {
        Greeting::None => Ok(()),
        Greeting::Socks5 => {
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                client.read_buf(&mut heard).await?;
                client.write_all(reply).await?;
                heard.clear();
            }
            Ok(())
        }
        Greeting::Connect => {
            while !heard.ends_with(b"\r\n\r\n") {
                heard.push(client.read_u8().await?);
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            client.flush().await
        }
    }
}

/// Answers each request to a plain HTTP server on loopback, and returns its address.
pub fn serve_http(routes: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    listener.set_nonblocking(true).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    std::thread::spawn(move || {
        runtime.block_on(async { axum::serve(TcpListener::from_std(listener)?, routes).await })
    });
    address
}
