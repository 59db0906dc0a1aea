//! The DNS objects that the host stores, as their watches last saw them.

use std::collections::BTreeMap;

use super::news::{Inbox, News};
use crate::{
    api::{
        ObjectKey, Resource,
        cache::Cache,
        dns::{DnsEndpoint, Domain, Record, Source},
        kinds,
    },
    cluster::Task,
    controller::context::Context,
};

/// Ours, then external-dns's, which is written wherever its CRD is installed.
pub const ENDPOINT_KINDS: [Resource; 2] = [kinds::DNS_ENDPOINT, kinds::EXTERNAL_DNS_ENDPOINT];
pub const OURS: usize = 0;
pub const EXTERNAL: usize = 1;

/// The records, and what they refer to and yield.
pub struct Stored {
    /// An entry for each kind whose gate is on.
    pub records: BTreeMap<Source, Cache<Record>>,
    pub domains: Cache<Domain>,
    /// In the order of [`ENDPOINT_KINDS`].
    pub endpoints: [Cache<DnsEndpoint>; 2],
    _watches: Vec<Task>,
}

impl Stored {
    pub fn watch(context: &Context, sources: &[Source], inbox: &Inbox) -> Self {
        let api = |kind: &Resource| context.host.api(kind, context.confinement());
        let domains = context
            .host
            .api(&kinds::DOMAIN, context.system_namespace.as_str());
        let mut watches = vec![inbox.watch(domains, News::Domains)];
        for (index, kind) in ENDPOINT_KINDS.iter().enumerate() {
            watches.push(inbox.watch(api(kind), move |change| News::Endpoints(index, change)));
        }
        for &source in sources {
            let records = api(&source.record_kind());
            watches.push(inbox.watch(records, move |change| News::Records(source, change)));
        }
        Self {
            records: sources
                .iter()
                .map(|source| (*source, Cache::default()))
                .collect(),
            domains: Cache::default(),
            endpoints: Default::default(),
            _watches: watches,
        }
    }

    pub fn has_record(&self, source: Source, key: &ObjectKey) -> bool {
        self.records
            .get(&source)
            .is_some_and(|records| records.objects.contains_key(key))
    }

    /// Whether a first answer is still to come.
    pub fn is_waiting(&self) -> bool {
        self.records.values().any(Cache::is_waiting)
            || self.domains.is_waiting()
            || self.endpoints.iter().any(Cache::is_waiting)
    }

    /// Who holds a name is known only once the DNSEndpoints are.
    pub fn allows_planning(&self) -> bool {
        self.endpoints[OURS].loaded && !self.endpoints[EXTERNAL].is_waiting() && self.domains.loaded
    }

    /// Why our own kinds cannot be followed.
    pub fn failures(&self) -> Vec<String> {
        let records = self
            .records
            .iter()
            .map(|(source, cache)| (source.record_kind(), cache.failure()));
        let others = [
            (kinds::DOMAIN, self.domains.failure()),
            (kinds::DNS_ENDPOINT, self.endpoints[OURS].failure()),
        ];
        let mut failures = Vec::new();
        for (kind, failure) in records.chain(others) {
            let Some(error) = failure else { continue };
            // KubeFed v0.10 has neither these CRDs nor roles for them.
            let hint = if error.is_forbidden() || error.is_not_found() {
                "; run `kubefedctl init --dns`"
            } else {
                ""
            };
            failures.push(format!("{kind} cannot be read: {error}{hint}"));
        }
        failures
    }
}
