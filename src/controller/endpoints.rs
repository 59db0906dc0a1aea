//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    net::{Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use super::metrics;
use crate::cluster::Task;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The two HTTP servers, which run until this is dropped.
pub struct Endpoints {
    ready: Arc<AtomicBool>,
    _servers: [Task; 2],
}

impl Endpoints {
    pub fn serve(health_address: SocketAddr, metrics_address: SocketAddr) -> Self {
        let ready = Arc::new(AtomicBool::new(false));
        let readiness = {
            let ready = ready.clone();
            move || async move {
                if ready.load(Ordering::Relaxed) {
                    (StatusCode::OK, "OK")
                } else {
                    (StatusCode::SERVICE_UNAVAILABLE, "starting")
                }
            }
        };
        let health = Router::new()
            .route("/healthz", get(|| async { "OK" }))
            .route("/readyz", get(readiness));
        let metrics = Router::new().route(
            "/metrics",
            get(|| async { ([(CONTENT_TYPE, OPEN_METRICS)], metrics::get().encode()) }),
        );
        Self {
            ready,
            _servers: [
                Task::spawn(listen(health_address, health)),
                Task::spawn(listen(metrics_address, metrics)),
            ],
        }
    }

    /// A standby is ready too, or a rolling update could never replace the leader.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }
}

/// A busy port is no reason to stop: a leader on the same machine may be about to free it.
async fn listen(address: SocketAddr, routes: Router) {
    // As in Go, "every interface" means IPv6 and IPv4 alike, wherever there is IPv6.
    let both = address
        .ip()
        .is_unspecified()
        .then(|| SocketAddr::from((Ipv6Addr::UNSPECIFIED, address.port())));
    let addresses: Vec<_> = both.into_iter().chain([address]).collect();
    for attempt in 0_u64.. {
        let served =
            async { axum::serve(TcpListener::bind(&addresses[..]).await?, routes.clone()).await };
        if let (Err(error), 0) = (served.await, attempt) {
            tracing::warn!("cannot listen on {address} yet: {error}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
