//! Watching a collection, so that the clock stops at once and the servers are not polled.

use std::{
    collections::HashMap,
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use futures::{AsyncBufReadExt, TryStreamExt};
use kubefedctl::sandbox::ControlPlane;
use serde_json::Value;
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(1800);
pub const WHOLE: &str = "application/json";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// One number for each object of a collection, by name.
type Numbers = HashMap<String, i64>;

pub struct Mirror(Arc<(Mutex<Numbers>, Condvar)>);

impl Mirror {
    /// An object has no entry while `number` gives none.
    pub fn start(
        runtime: &Runtime,
        server: &ControlPlane,
        path: &str,
        accept: &'static str,
        number: impl Fn(&Value) -> Option<i64> + Send + 'static,
    ) -> Self {
        let shared = Arc::new((Mutex::new(Numbers::new()), Condvar::new()));
        let (config, path, mirror) = (
            server.config().unwrap(),
            format!("{path}?watch=true"),
            shared.clone(),
        );
        runtime.spawn(async move {
            let client = kube::Client::try_from(config).unwrap();
            loop {
                let request = http::Request::get(&path)
                    .header("Accept", accept)
                    .body(Vec::new())
                    .unwrap();
                // A server whose cache is still loading refuses a watch.
                let Ok(stream) = client.request_stream(request).await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let mut lines = std::pin::pin!(stream.lines());
                while let Ok(Some(line)) = lines.try_next().await {
                    let object = &serde_json::from_str::<Value>(&line).unwrap()["object"];
                    if let Some((name, number)) =
                        object["metadata"]["name"].as_str().zip(number(object))
                    {
                        mirror.0.lock().unwrap().insert(name.to_owned(), number);
                        mirror.1.notify_all();
                    }
                }
            }
        });
        Self(shared)
    }

    pub fn wait(&self, holds: impl Fn(&Numbers) -> bool) {
        let (numbers, changed) = &*self.0;
        let waited = changed
            .wait_timeout_while(numbers.lock().unwrap(), PATIENCE, |numbers| !holds(numbers));
        assert!(!waited.unwrap().1.timed_out(), "gave up waiting");
    }

    pub fn wait_for(&self, name: &str, at_least: i64) {
        self.wait(|numbers| numbers.get(name).is_some_and(|number| *number >= at_least));
    }
}
