//! From a Provider's name to its answer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::Secret;
use tokio::sync::Semaphore;

use super::{endpoint::Endpoint, prometheus, webhook};
use crate::{
    api::{
        kinds,
        provider::{Provider, ProviderSpec, ProviderType},
    },
    cluster::Cluster,
    controller::metrics,
    plan::providers::{Call, Outcome, Request},
};

/// For each Provider, so that one that hangs delays no other.
pub const CALLS_AT_ONCE: usize = 8;
/// Of those, so that one tenant's slow queries leave room for the others.
pub const CALLS_OF_A_NAMESPACE: usize = 4;

/// The way to all Providers. The simulator has its own.
pub trait Providers: Send + Sync {
    /// It always ends.
    fn call(&self, call: Call) -> BoxFuture<'_, Outcome>;
}

/// The Providers that the host stores in the control plane's namespace.
pub struct Stored {
    host: Cluster,
    namespace: String,
    /// For as long as a call has or awaits a turn.
    turns: Mutex<HashMap<Queue, Weak<Semaphore>>>,
}

/// Where calls wait for a turn.
#[derive(PartialEq, Eq, Hash)]
struct Queue {
    provider: String,
    /// `None` for that of all namespaces.
    namespace: Option<String>,
}

impl Providers for Stored {
    fn call(&self, call: Call) -> BoxFuture<'_, Outcome> {
        async move {
            let own_turns = self.turns_of(&call.provider, Some(call.namespace.as_str()));
            let _own_turn = own_turns.acquire().await;
            let named = |cause: String| format!("Provider {:?}: {cause}", call.provider);
            let spec = match self.find(&call).await {
                Ok(spec) => spec,
                Err(error) => return Outcome::NoAnswer(named(format!("{error:#}"))),
            };
            // Only now, so that a namespace that may not use the Provider takes none of its turns.
            let turns = self.turns_of(&call.provider, None);
            let _turn = turns.acquire().await;
            let outcome = match self.ask(&spec, &call.request).await {
                Ok(Outcome::Rejected(cause)) => Outcome::Rejected(named(cause)),
                Ok(outcome) => outcome,
                Err(error) => Outcome::NoAnswer(named(format!("{error:#}"))),
            };
            metrics::get().provider_called(&call.provider, &outcome);
            outcome
        }
        .boxed()
    }
}

impl Stored {
    pub fn new(host: &Cluster, system_namespace: &str) -> Self {
        Self {
            host: host.clone(),
            namespace: system_namespace.to_owned(),
            turns: Mutex::default(),
        }
    }

    fn turns_of(&self, provider: &str, namespace: Option<&str>) -> Arc<Semaphore> {
        let queue = Queue {
            provider: provider.to_owned(),
            namespace: namespace.map(str::to_owned),
        };
        let mut all = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, turns| turns.strong_count() > 0);
        if let Some(turns) = all.get(&queue).and_then(Weak::upgrade) {
            return turns;
        }
        let count = namespace.map_or(CALLS_AT_ONCE, |_| CALLS_OF_A_NAMESPACE);
        let turns = Arc::new(Semaphore::new(count));
        all.insert(queue, Arc::downgrade(&turns));
        turns
    }

    /// Fails unless the policy may use it.
    async fn find(&self, call: &Call) -> Result<ProviderSpec> {
        let api = self.host.api(&kinds::PROVIDER, self.namespace.as_str());
        let provider: Option<Provider> = api.get(&call.provider).await?;
        let Some(provider) = provider else {
            bail!("there is none in namespace {:?}", self.namespace);
        };
        ensure!(
            provider.spec.serves(&call.namespace),
            "its spec.namespaces does not list {:?}",
            call.namespace
        );
        Ok(provider.spec)
    }

    async fn ask(&self, spec: &ProviderSpec, request: &Request) -> Result<Outcome> {
        let endpoint = Endpoint::new(spec, self.secret_of(spec).await?)?;
        // A leader that was frozen must not fence a member beside its successor.
        self.host.check_may_write()?;
        match (spec.kind, request) {
            (ProviderType::Prometheus, Request::Query(query)) => {
                let series = prometheus::query(&endpoint, query).await?;
                Ok(Outcome::Series(series))
            }
            (ProviderType::Webhook, Request::Post(body)) => webhook::post(&endpoint, body).await,
            (ProviderType::Webhook, Request::Notify(notification)) => {
                webhook::post(&endpoint, &webhook::with_fields(notification)).await
            }
            (ProviderType::Slack, Request::Notify(notification)) => {
                webhook::post(&endpoint, &webhook::for_slack(notification)).await
            }
            (kind, Request::Query(_)) => bail!("its type is {kind:?}, and must be Prometheus"),
            (kind, Request::Post(_)) => bail!("its type is {kind:?}, and must be Webhook"),
            (kind, Request::Notify(_)) => {
                bail!("its type is {kind:?}, and must be Slack or Webhook")
            }
        }
    }

    async fn secret_of(&self, spec: &ProviderSpec) -> Result<Secret> {
        let Some(reference) = &spec.secret_ref else {
            return Ok(Secret::default());
        };
        let secrets = self.host.api(&kinds::SECRET, self.namespace.as_str());
        let secret: Option<Secret> = secrets.get(&reference.name).await?;
        secret.with_context(|| format!("its Secret {:?} does not exist", reference.name))
    }
}
