//! One member's Services and their endpoints, or its Ingresses, cut down to what DNS needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::DeserializeOwned};

use super::{Inbox, State};
use crate::{
    api::{
        Labels, ObjectKey, Resource,
        dns::{Address, LoadBalancer, Source},
        kinds, or_default,
    },
    cluster::{Api, Change, Error, Task},
    controller::context::Connection,
    plan::dns::Sight,
};

const ENDPOINT_SLICE: Resource =
    Resource::namespaced("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices");
const SERVICE_NAME: &str = "kubernetes.io/service-name";

pub struct Served {
    pub connection: u64,
    addresses: Facts<Vec<Address>>,
    /// Absent for Ingresses, whose backends are not checked.
    slices: Option<Facts<ObjectKey>>,
    /// The Services that have a ready endpoint, each with the slices that say so.
    serving: BTreeSet<(ObjectKey, ObjectKey)>,
    _watches: Vec<Task>,
}

impl Served {
    pub fn start(
        key: &(String, Source),
        connection: &Connection,
        namespace: Option<&str>,
        inbox: &Inbox,
    ) -> Self {
        let api = |kind: &Resource| connection.cluster.api(kind, namespace);
        let is_service = key.1 == Source::Service;
        let balanced = api(&if is_service {
            kinds::SERVICE
        } else {
            kinds::INGRESS
        });
        let mut watches = vec![watch(
            inbox,
            balanced,
            key,
            connection.id,
            Self::learn_addresses,
        )];
        if is_service {
            let slices = api(&ENDPOINT_SLICE).labelled(SERVICE_NAME);
            watches.push(watch(
                inbox,
                slices,
                key,
                connection.id,
                Self::learn_endpoints,
            ));
        }
        Self {
            connection: connection.id,
            addresses: Facts::default(),
            slices: is_service.then(Facts::default),
            serving: BTreeSet::new(),
            _watches: watches,
        }
    }

    pub fn sight(&self, object: &ObjectKey) -> Sight<'_> {
        if self.is_waiting() {
            return Sight::Awaited;
        }
        if let Some(error) = self.progress().find_map(Progress::failure) {
            return Sight::Unknown(error.cause.to_string());
        }
        let addresses = self
            .addresses
            .known
            .get(object)
            .map_or(&[][..], Vec::as_slice);
        Sight::Seen {
            addresses,
            serving: self.slices.is_none() || self.serves(object),
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.progress()
            .any(|progress| matches!(progress, Progress::Waiting))
    }

    fn progress(&self) -> impl Iterator<Item = &Progress> {
        std::iter::once(&self.addresses.progress)
            .chain(self.slices.as_ref().map(|slices| &slices.progress))
    }

    fn serves(&self, service: &ObjectKey) -> bool {
        self.serving
            .range((service.clone(), ObjectKey::default())..)
            .next()
            .is_some_and(|(found, _)| found == service)
    }

    fn learn_addresses(&mut self, change: Change<Balanced>) -> Effect {
        let fact = |object: Balanced| {
            (
                object.metadata.key(),
                Some(object.status.load_balancer.ingress).filter(|ingress| !ingress.is_empty()),
            )
        };
        match self.addresses.learn(change, fact) {
            Learnt::Nothing => Effect::On(Vec::new()),
            Learnt::Anew => Effect::OnAll,
            Learnt::One { key, .. } => Effect::On(vec![key]),
        }
    }

    fn learn_endpoints(&mut self, change: Change<Slice>) -> Effect {
        let Some(slices) = &mut self.slices else {
            return Effect::On(Vec::new());
        };
        match slices.learn(change, Slice::ready_service) {
            Learnt::Nothing => Effect::On(Vec::new()),
            Learnt::Anew => {
                self.serving = slices
                    .known
                    .iter()
                    .map(|(slice, service)| (service.clone(), slice.clone()))
                    .collect();
                Effect::OnAll
            }
            Learnt::One { key, before } => {
                let after = slices.known.get(&key).cloned();
                if let Some(service) = &before {
                    self.serving.remove(&(service.clone(), key.clone()));
                }
                self.serving
                    .extend(after.clone().map(|service| (service, key)));
                Effect::On(before.into_iter().chain(after).collect())
            }
        }
    }
}

/// The Services or Ingresses that a change bears on.
enum Effect {
    On(Vec<ObjectKey>),
    OnAll,
}

fn watch<T: DeserializeOwned + Send + 'static>(
    inbox: &Inbox,
    api: Api,
    key: &(String, Source),
    connection: u64,
    learn: fn(&mut Served, Change<T>) -> Effect,
) -> Task {
    let key = key.clone();
    inbox.watch(api, move |state: &mut State, change| {
        let served = state
            .members
            .served
            .get_mut(&key)
            .filter(|served| served.connection == connection);
        let has_record = |object| {
            state
                .records
                .get(&key.1)
                .is_some_and(|records| records.objects.contains_key(object))
        };
        match &served.map(|served| learn(served, change)) {
            Some(Effect::On(objects)) => objects.iter().any(has_record),
            Some(Effect::OnAll) => true,
            None => false,
        }
    })
}

/// One fact for each object of a collection that has one.
struct Facts<F> {
    known: BTreeMap<ObjectKey, F>,
    progress: Progress,
}

enum Progress {
    Waiting,
    Current,
    Failed(Error),
}

impl Progress {
    fn failure(&self) -> Option<&Error> {
        if let Self::Failed(error) = self {
            Some(error)
        } else {
            None
        }
    }
}

enum Learnt<F> {
    Nothing,
    One { key: ObjectKey, before: Option<F> },
    Anew,
}

impl<F> Default for Facts<F> {
    fn default() -> Self {
        Self {
            known: BTreeMap::new(),
            progress: Progress::Waiting,
        }
    }
}

impl<F: PartialEq> Facts<F> {
    fn learn<T>(
        &mut self,
        change: Change<T>,
        fact_of: impl Fn(T) -> (ObjectKey, Option<F>),
    ) -> Learnt<F> {
        let (key, fact) = match change {
            Change::Listed { objects, .. } => {
                self.known = objects
                    .into_iter()
                    .map(fact_of)
                    .filter_map(|(key, fact)| Some((key, fact?)))
                    .collect();
                self.progress = Progress::Current;
                return Learnt::Anew;
            }
            // The first failure is the one to report: later ones differ only in wording.
            Change::Failed(_) if self.progress.failure().is_some() => return Learnt::Nothing,
            Change::Failed(error) => {
                self.progress = Progress::Failed(error);
                return Learnt::Anew;
            }
            Change::Applied(object) => fact_of(object),
            Change::Deleted(object) => (fact_of(object).0, None),
        };
        if self.known.get(&key) == fact.as_ref() {
            return Learnt::Nothing;
        }
        let before = self.known.remove(&key);
        self.known.extend(fact.map(|fact| (key.clone(), fact)));
        Learnt::One { key, before }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    name: String,
    namespace: String,
    labels: Labels,
}

impl Identity {
    fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

/// A Service or an Ingress.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Balanced {
    metadata: Identity,
    status: BalancedStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct BalancedStatus {
    load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Slice {
    metadata: Identity,
    #[serde(deserialize_with = "or_default")]
    endpoints: Vec<SliceEndpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SliceEndpoint {
    conditions: SliceConditions,
}

#[derive(Default, Deserialize)]
struct SliceConditions {
    /// Absent means ready.
    ready: Option<bool>,
}

impl Slice {
    /// Its key, and its Service if it has a ready endpoint.
    fn ready_service(self) -> (ObjectKey, Option<ObjectKey>) {
        let ready = self
            .endpoints
            .iter()
            .any(|endpoint| endpoint.conditions.ready != Some(false));
        let service = self.metadata.labels.get(SERVICE_NAME).filter(|_| ready);
        (
            self.metadata.key(),
            service.map(|service| ObjectKey::new(&self.metadata.namespace, service)),
        )
    }
}
