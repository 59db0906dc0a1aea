//! Who holds each DNS name. The first to have a name keeps it until it no longer wants it.
//!
//! A holder is known by the key of its DNSEndpoint, so that those which other programs write count too.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Fault, Problems,
    names::{Name, key_of},
};
use crate::api::{
    ObjectKey,
    dns::{DnsEndpoint, HELD_NAMES},
};

/// The names granted so far. It outranks the DNSEndpoints, which anyone may have edited or deleted since.
pub type Holders = BTreeMap<String, ObjectKey>;

pub struct Claims {
    holders: Holders,
    /// The reverse of `holders`.
    held: BTreeMap<ObjectKey, BTreeSet<String>>,
    published: BTreeMap<String, BTreeSet<ObjectKey>>,
}

impl Claims {
    pub fn new<'a>(holders: Holders, endpoints: impl IntoIterator<Item = &'a DnsEndpoint>) -> Self {
        let mut published = BTreeMap::<_, BTreeSet<_>>::new();
        for object in endpoints {
            let answered = object
                .spec
                .endpoints
                .iter()
                .filter(|set| ["A", "AAAA", "CNAME"].contains(&&*set.record_type));
            let reserved = object
                .metadata
                .annotation(HELD_NAMES)
                .into_iter()
                .flat_map(|names| names.split(','));
            for name in answered.map(|set| set.dns_name.as_str()).chain(reserved) {
                published
                    .entry(key_of(name))
                    .or_default()
                    .insert(object.metadata.key());
            }
        }
        let mut held = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, holder) in &holders {
            held.entry(holder.clone()).or_default().insert(name.clone());
        }
        Self {
            holders,
            held,
            published,
        }
    }

    pub fn into_holders(self) -> Holders {
        self.holders
    }

    /// Grants what no one else holds, and releases the claimant's other names. Ask for the oldest record first.
    pub(super) fn grant<'a>(
        &mut self,
        claimant: &ObjectKey,
        mut names: Vec<Name<'a>>,
        problems: &mut Problems,
    ) -> Vec<Name<'a>> {
        names.retain(|name| match self.rival(claimant, &name.key()) {
            None => true,
            Some(rival) => {
                let message = format!(
                    "{} is held by DNSEndpoint {rival}; choose another name",
                    name.text
                );
                problems.add(Fault::NameTaken, message);
                false
            }
        });
        let before = self
            .held
            .insert(claimant.clone(), names.iter().map(Name::key).collect());
        for name in before.into_iter().flatten() {
            self.holders.remove(&name);
        }
        self.holders
            .extend(names.iter().map(|name| (name.key(), claimant.clone())));
        names
    }

    fn rival(&self, claimant: &ObjectKey, name: &str) -> Option<&ObjectKey> {
        match self.holders.get(name) {
            Some(holder) => Some(holder).filter(|holder| *holder != claimant),
            None => self
                .published
                .get(name)
                .filter(|publishers| !publishers.contains(claimant))?
                .first(),
        }
    }
}
