//! One member's Services and their endpoints, or its Ingresses.

use std::collections::BTreeSet;

use super::{
    addresses::{Balanced, SERVICE_NAME, Slice},
    news::{Inbox, MemberChange, News, Origin},
};
use crate::{
    api::{
        ObjectKey, Resource,
        cache::{Cache, Update},
        dns::Source,
        kinds,
    },
    cluster::{Change, Cluster, Task},
    plan::dns::Sight,
};

const ENDPOINT_SLICE: Resource =
    Resource::namespaced("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices");

/// What one member serves of one source.
pub struct Served {
    pub connection: u64,
    addresses: Cache<Balanced>,
    /// Absent for Ingresses, whose backends are not checked.
    slices: Option<Cache<Slice>>,
    /// The Services that have a ready endpoint, each with the slices that say so.
    serving: BTreeSet<(ObjectKey, ObjectKey)>,
    _watches: Vec<Task>,
}

/// The Services or Ingresses that a change bears on.
pub enum Touched {
    Only(Vec<ObjectKey>),
    All,
}

impl Served {
    pub fn start(origin: Origin, member: &Cluster, namespace: Option<&str>, inbox: &Inbox) -> Self {
        let connection = origin.connection;
        let mut watches = Vec::new();
        let mut slices = None;
        let kind = match origin.source {
            Source::Ingress => kinds::INGRESS,
            Source::Service => {
                let api = member
                    .api(&ENDPOINT_SLICE, namespace)
                    .labelled(SERVICE_NAME);
                let origin = origin.clone();
                watches.push(inbox.watch(api, move |change| {
                    News::Member(origin.clone(), MemberChange::Slices(change))
                }));
                slices = Some(Cache::default());
                kinds::SERVICE
            }
        };
        watches.push(inbox.watch(member.api(&kind, namespace), move |change| {
            News::Member(origin.clone(), MemberChange::Addresses(change))
        }));
        Self {
            connection,
            addresses: Cache::default(),
            slices,
            serving: BTreeSet::new(),
            _watches: watches,
        }
    }

    pub fn sight(&self, object: &ObjectKey) -> Sight<'_> {
        if self.is_waiting() {
            return Sight::Awaited;
        }
        let failure = self.addresses.failure();
        if let Some(error) = failure.or_else(|| self.slices.as_ref()?.failure()) {
            return Sight::Unknown(error.cause.to_string());
        }
        let found = self.addresses.objects.get(object);
        Sight::Seen {
            addresses: found
                .map(|found| found.addresses.as_slice())
                .unwrap_or_default(),
            serving: self.slices.is_none() || self.serves(object),
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.addresses.is_waiting() || self.slices.as_ref().is_some_and(Cache::is_waiting)
    }

    pub fn apply(&mut self, change: MemberChange) -> Touched {
        match change {
            MemberChange::Slices(change) => self.apply_to_slices(change),
            MemberChange::Addresses(change) => match self.addresses.apply(change) {
                Update::Nothing => Touched::Only(Vec::new()),
                Update::One { key, .. } => Touched::Only(vec![key]),
                Update::Listed | Update::Failed => Touched::All,
            },
        }
    }

    fn apply_to_slices(&mut self, change: Change<Slice>) -> Touched {
        let Some(slices) = &mut self.slices else {
            return Touched::Only(Vec::new());
        };
        match slices.apply(change) {
            Update::Nothing => Touched::Only(Vec::new()),
            Update::Listed | Update::Failed => {
                self.serving = slices
                    .objects
                    .iter()
                    .filter_map(|(key, slice)| Some((slice.ready_service.clone()?, key.clone())))
                    .collect();
                Touched::All
            }
            Update::One { key, before } => {
                let mut services = Vec::new();
                if let Some(service) = before.and_then(|slice| slice.ready_service) {
                    self.serving.remove(&(service.clone(), key.clone()));
                    services.push(service);
                }
                if let Some(service) = slices
                    .objects
                    .get(&key)
                    .and_then(|slice| slice.ready_service.clone())
                {
                    self.serving.insert((service.clone(), key));
                    services.push(service);
                }
                Touched::Only(services)
            }
        }
    }

    fn serves(&self, service: &ObjectKey) -> bool {
        self.serving
            .range((service.clone(), ObjectKey::default())..)
            .next()
            .is_some_and(|(found, _)| found == service)
    }
}
