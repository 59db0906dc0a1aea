//! A record's entry for each member, from what is known of that member now and what was known before.

use super::{Fault, Problems};
use crate::{
    api::{
        dns::{Address, LoadBalancer, MemberAddresses, Record, Source},
        member::Member,
    },
    plan::outage::Absences,
};

/// What is known of a record's Service or Ingress in one member.
#[derive(Clone, Debug, PartialEq)]
pub enum Sight<'a> {
    /// There are no addresses when the object is missing. An Ingress always counts as serving.
    Seen {
        addresses: &'a [Address],
        serving: bool,
    },
    /// Not read yet, or not ready while the host has yet to show that it is not itself cut off.
    Awaited,
    /// Nothing can be learnt, for this reason.
    Unknown(String),
    /// The member is not ready, and another one answers.
    Lost,
}

/// One entry for each member, which come by name, and for each that is only missing. Without news of a member, its addresses stay.
pub fn collect<'a>(
    source: Source,
    record: &Record,
    members: impl IntoIterator<Item = (&'a Member, Sight<'a>)>,
    absences: &Absences,
    problems: &mut Problems,
) -> Vec<MemberAddresses> {
    let before = record.status.as_ref().map_or(&[][..], |status| &status.dns);
    let entry = |(member, sight): (&Member, Sight)| {
        let name = &member.metadata.name;
        let last = before.iter().find(|entry| entry.cluster == *name);
        let mut entry = last.cloned().unwrap_or_else(|| MemberAddresses {
            cluster: name.clone(),
            ..Default::default()
        });
        if source == Source::Service
            && let Some(status) = &member.status
        {
            if !status.region.is_empty() {
                entry.region.clone_from(&status.region);
            }
            if !status.zones.is_empty() {
                entry.zones.clone_from(&status.zones);
            }
        }
        match sight {
            Sight::Seen { addresses, serving }
                if serving || record.spec.allow_service_without_endpoints =>
            {
                let mut ingress: Vec<_> = addresses
                    .iter()
                    .filter(|set| **set != Address::default())
                    .cloned()
                    .collect();
                ingress.sort();
                entry.load_balancer = LoadBalancer { ingress };
            }
            Sight::Seen { .. } | Sight::Lost => entry.load_balancer = LoadBalancer::default(),
            Sight::Awaited => {}
            Sight::Unknown(cause) => {
                problems.add(
                    Fault::MemberUnknown,
                    format!("The last addresses of {name} stay: {cause}"),
                );
            }
        }
        entry
    };
    let mut entries: Vec<_> = members.into_iter().map(entry).collect();
    for last in before.iter().filter(|last| absences.awaits(&last.cluster)) {
        if let Err(place) = entries.binary_search_by_key(&&last.cluster, |entry| &entry.cluster) {
            entries.insert(place, last.clone());
        }
    }
    entries
}
