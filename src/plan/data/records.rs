//! The host's DataRecords, as a watch or a list reports them.

use std::collections::BTreeMap;

use crate::api::{
    change::Change,
    data::{ClaimNames, DataRecord, record_name},
    moves::ObjectName,
};

/// How far the records are known.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Listing {
    #[default]
    Awaited,
    Listed,
    /// The host has KubeFed's CRDs.
    Unserved,
    /// They have never been listed, for this reason.
    Failed(String),
}

/// By the namespace of their workloads.
#[derive(Clone, Default)]
pub struct DataRecords {
    by_namespace: BTreeMap<String, BTreeMap<ObjectName, DataRecord>>,
    listing: Listing,
    /// Why the host has refused a workload's new record.
    refusals: BTreeMap<ObjectName, String>,
}

/// The workloads whose plans a change of the records bears on.
pub enum RecordNews {
    All,
    /// Those that have one of these claims.
    Claims(String, ClaimNames),
}

impl DataRecords {
    pub fn listed(records: Vec<DataRecord>) -> Self {
        let mut all = Self::default();
        all.apply(Change::Listed {
            objects: records,
            unreadable: Vec::new(),
        });
        all
    }

    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    pub fn of(&self, workload: &ObjectName) -> Option<&DataRecord> {
        self.by_namespace.get(&workload.namespace)?.get(workload)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &DataRecord> {
        self.by_namespace
            .get(namespace)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    pub fn iter(&self) -> impl Iterator<Item = &DataRecord> {
        self.by_namespace.values().flat_map(BTreeMap::values)
    }

    pub fn refusal(&self, workload: &ObjectName) -> Option<&str> {
        self.refusals.get(workload).map(String::as_str)
    }

    pub fn set_refusal(&mut self, workload: &ObjectName, cause: Option<String>) {
        match cause {
            Some(cause) => self.refusals.insert(workload.clone(), cause),
            None => self.refusals.remove(workload),
        };
    }

    pub fn set_unserved(&mut self) -> Option<RecordNews> {
        let before = std::mem::replace(&mut self.listing, Listing::Unserved);
        (before != Listing::Unserved).then_some(RecordNews::All)
    }

    pub fn apply(&mut self, change: Change<DataRecord>) -> Option<RecordNews> {
        match change {
            Change::Listed { objects, .. } => {
                let mut before = std::mem::take(&mut self.by_namespace);
                for record in objects {
                    // The reply to a write may have overtaken the list.
                    let workload = &record.spec.workload;
                    let known = before.get_mut(&workload.namespace);
                    let known = known.and_then(|records| records.remove(workload));
                    self.store(
                        known
                            .filter(|known| is_later(known, &record))
                            .unwrap_or(record),
                    );
                }
                self.listing = Listing::Listed;
                Some(RecordNews::All)
            }
            Change::Applied(record) => self.store(record),
            Change::Deleted(record) => {
                let workload = &record.spec.workload;
                let records = self.by_namespace.get_mut(&workload.namespace)?;
                if records.get(workload)?.metadata.uid != record.metadata.uid {
                    return None;
                }
                let claims = records.remove(workload)?.spec.claims;
                Some(RecordNews::Claims(workload.namespace.clone(), claims))
            }
            Change::Failed(_) if self.listing == Listing::Listed => None,
            Change::Failed(error) => {
                self.listing = Listing::Failed(error.to_string());
                Some(RecordNews::All)
            }
        }
    }

    fn store(&mut self, record: DataRecord) -> Option<RecordNews> {
        let workload = record.spec.workload.clone();
        let known = self.of(&workload);
        if record.metadata.name != record_name(&workload)
            || known.is_some_and(|known| *known == record || is_later(known, &record))
        {
            return None;
        }
        let mut claims = record.spec.claims.clone();
        let namespace = workload.namespace.clone();
        let records = self.by_namespace.entry(namespace.clone()).or_default();
        if let Some(before) = records.insert(workload, record) {
            claims.add(before.spec.claims);
        }
        Some(RecordNews::Claims(namespace, claims))
    }
}

fn is_later(one: &DataRecord, other: &DataRecord) -> bool {
    one.metadata.uid == other.metadata.uid && one.metadata.generation > other.metadata.generation
}
