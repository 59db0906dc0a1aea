//! An HTTP server for the controller to call, and the Provider that names it.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use axum::Router;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use super::{Fleet, SYSTEM, block_on};

/// It takes any request, and ends when it is dropped.
pub struct Receiver {
    pub url: String,
    taken: Arc<Mutex<Vec<String>>>,
    serving: JoinHandle<()>,
}

impl Receiver {
    /// `answer` gets each request's body, and gives the reply's. With `None`, the request is never answered.
    pub fn start(
        address: impl Into<IpAddr>,
        answer: impl Fn(&str) -> Option<String> + Clone + Send + Sync + 'static,
    ) -> Self {
        let taken = Arc::new(Mutex::new(Vec::new()));
        let log = taken.clone();
        let routes = Router::new().fallback(move |body: String| async move {
            let Some(reply) = answer(&body) else {
                return std::future::pending::<String>().await;
            };
            log.lock().unwrap().push(body);
            reply
        });
        block_on(async {
            let listener = TcpListener::bind((address.into(), 0)).await.unwrap();
            Self {
                url: format!("http://{}", listener.local_addr().unwrap()),
                taken,
                serving: tokio::spawn(async { axum::serve(listener, routes).await.unwrap() }),
            }
        })
    }

    /// The bodies that it has answered, as JSON.
    pub fn taken(&self) -> Vec<Value> {
        let taken = self.taken.lock().unwrap();
        let parse = |body: &String| serde_json::from_str(body).unwrap();
        taken.iter().map(parse).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

impl Fleet {
    /// Makes a Provider for one namespace, and returns its name.
    #[track_caller]
    pub fn provider(&self, namespace: &str, purpose: &str, mut spec: Value) -> String {
        let name = format!("{namespace}-{purpose}");
        spec["namespaces"] = json!([namespace]);
        let provider = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "Provider", "metadata": {"name": name}, "spec": spec});
        self.host().create(SYSTEM, &provider);
        name
    }
}
