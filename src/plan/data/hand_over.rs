//! Making another member's claims the current ones.
//!
//! The old claims are superseded first, then the records are raised, and then the new claims. So two members that can be
//! read never both look current. Each step can be repeated, and once a record is raised the controller finishes the rest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    locations::{Basis, Entry, Locations},
    sight::{MarkWrite, SeenClaim},
};
use crate::{
    api::{
        ObjectKey,
        data::{ClaimNames, DataRecordSpec, Location},
        mark::{Home, Mark},
        moves::{DataChoice, ObjectName},
    },
    plan::short_digest::short_digest,
};

/// A workload and its claims.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    pub workload: ObjectName,
    pub claims: ClaimNames,
    pub home: Home,
}

/// Whose data goes where.
#[derive(Clone, Debug, Default)]
pub struct HandOver {
    /// The same each time that this hand-over is tried, and for no other.
    pub token: String,
    pub workloads: Vec<Holding>,
    /// It may be empty if the destination's own claims are to be used.
    pub from: String,
    pub to: String,
    pub data: DataChoice,
    /// Whether the source goes on with its data, so that the destination gets an ID of its own.
    pub keeps_source: bool,
    /// Whether the destination has all that the source has, so that a later move may overwrite the source.
    pub is_carried: bool,
    /// A generation that the source is known to have had, even if it does not answer and the records are older.
    pub outranks: u64,
}

/// What was read just now. The claims are all those of the workloads' namespaces.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub records: &'a [DataRecordSpec],
    /// Empty if the source does not answer.
    pub source: &'a [SeenClaim],
    pub destination: &'a [SeenClaim],
}

/// What to write, in this order.
#[derive(Debug, Default)]
pub struct Steps {
    pub source: BTreeMap<ObjectKey, MarkWrite>,
    pub records: Vec<DataRecordSpec>,
    pub destination: BTreeMap<ObjectKey, MarkWrite>,
}

/// Why the claims may not be used so. Trying again does not help.
#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Refused {
    #[error(
        "the claim {claim} in {member} holds part of a move that did not end; carry the data there, or delete that claim. If the source is lost and a copy that may be incomplete will do, remove the claim's annotation kubefed.io/data and try again"
    )]
    HalfFilled { claim: ObjectKey, member: String },
    #[error("the current data of {workload} is no longer in {member}")]
    NotCurrent { workload: ObjectKey, member: String },
    #[error("the claim {0} holds current data, which no move overwrites")]
    Current(ObjectKey),
}

impl Holding {
    fn among<'a>(&'a self, claims: &'a [SeenClaim]) -> impl Iterator<Item = &'a SeenClaim> {
        claims.iter().filter(|claim| {
            claim.key.namespace == self.workload.namespace && self.claims.has(&claim.key.name)
        })
    }
}

impl HandOver {
    pub fn steps(&self, found: Found) -> Result<Steps, Refused> {
        let known: Vec<_> = (self.workloads.iter())
            .map(|holding| self.locate(holding, found))
            .collect();
        let begun = known
            .iter()
            .flat_map(Locations::iter)
            .find(|entry| entry.location.handed_over_by == self.token)
            .map(|entry| entry.location.generation);
        // One lower is left for a source that has no marks yet.
        let next = known
            .iter()
            .map(Locations::next_generation)
            .fold(self.outranks.saturating_add(1).max(2), u64::max);
        let generation = begun.unwrap_or(next);
        let mut steps = Steps::default();
        for (holding, locations) in self.workloads.iter().zip(known) {
            self.add_steps(holding, locations, generation, found, &mut steps)?;
        }
        Ok(steps)
    }

    fn locate(&self, holding: &Holding, found: Found) -> Locations {
        let is_own = |record: &&DataRecordSpec| record.workload == holding.workload;
        let shares_a_claim = |record: &&DataRecordSpec| {
            record.workload.namespace == holding.workload.namespace
                && record.claims.overlaps(&holding.claims)
                && !is_own(record)
        };
        let others: Vec<_> = found.records.iter().filter(shares_a_claim).collect();
        let mut locations = Locations::recorded(found.records.iter().find(is_own), &others);
        for (member, claims) in [(&self.from, found.source), (&self.to, found.destination)] {
            let marks = holding.among(claims).flat_map(|claim| &claim.mark);
            locations.add_marks(marks.map(|mark| (member.as_str(), mark)));
        }
        locations
    }

    fn add_steps(
        &self,
        holding: &Holding,
        mut locations: Locations,
        generation: u64,
        found: Found,
        steps: &mut Steps,
    ) -> Result<(), Refused> {
        if !matches!(self.data, DataChoice::Carry | DataChoice::UseStandby)
            && let Some(claim) = holding
                .among(found.destination)
                .find(|claim| claim.is_reserved())
        {
            return Err(Refused::HalfFilled {
                claim: claim.key.clone(),
                member: self.to.clone(),
            });
        }
        let home = if self.keeps_source {
            Home::EachMember
        } else {
            locations.home.unwrap_or(holding.home)
        };
        let raised = self.raise(holding, &mut locations, home, generation, found)?;

        if !self.keeps_source && self.from != self.to {
            for claim in holding.among(found.source) {
                let mut mark = claim.mark.clone().unwrap_or_else(|| Mark {
                    id: raised.id.clone(),
                    generation: generation - 1,
                    home,
                    ..Mark::default()
                });
                mark.superseded = true;
                mark.replaceable |= self.is_carried;
                mark.copies.insert(self.to.clone());
                let write = claim.marking(mark);
                steps
                    .source
                    .extend(write.map(|write| (claim.key.clone(), write)));
            }
        }
        let mut records = found.records.iter();
        let stored = records.find(|record| record.workload == holding.workload);
        steps.records.push(DataRecordSpec {
            workload: holding.workload.clone(),
            claims: holding.claims.clone(),
            home,
            locations: locations.own(),
            hook_runs: stored.map_or_else(Vec::new, |record| record.hook_runs.clone()),
        });
        let is_lower = |claim: &&SeenClaim| {
            let mark = claim.mark.as_ref();
            mark.is_none_or(|mark| mark.generation < generation)
        };
        for claim in holding.among(found.destination).filter(is_lower) {
            let write = claim.marking(Mark {
                id: raised.id.clone(),
                generation,
                copies: raised.copies.clone(),
                failed_over_from: raised.failed_over_from.clone(),
                home,
                ..Mark::default()
            });
            steps
                .destination
                .extend(write.map(|write| (claim.key.clone(), write)));
        }
        Ok(())
    }

    /// Gives the destination every ID that it takes over, or else a new one. Returns the one for its marks.
    fn raise(
        &self,
        holding: &Holding,
        locations: &mut Locations,
        home: Home,
        generation: u64,
        found: Found,
    ) -> Result<Location, Refused> {
        let is_in_destination = |id: &str| {
            let mut marks = holding
                .among(found.destination)
                .flat_map(|claim| &claim.mark);
            marks.any(|mark| mark.id == id)
        };
        let is_taken = |entry: &Entry| {
            let location = &entry.location;
            let is_the_only_home = home == Home::One && entry.is_own && !location.idle;
            match self.data {
                _ if location.member == self.to && location.generation == generation => true,
                _ if self.keeps_source => false,
                _ if location.member == self.from => true,
                DataChoice::Carry | DataChoice::KeepStandby | DataChoice::GiveUpDestination => {
                    false
                }
                DataChoice::LeaveBehind => is_the_only_home,
                DataChoice::UseDestination | DataChoice::UseStandby => {
                    is_the_only_home
                        || location.member == self.to
                        || is_in_destination(&location.id)
                }
            }
        };
        let without_data = self.data == DataChoice::LeaveBehind;
        let mut first = None;
        for entry in locations.iter_mut().filter(|entry| is_taken(entry)) {
            entry.is_own = true;
            if entry.location.generation < generation {
                let left = self.failed_over_from(holding, Some(&entry.location), found);
                entry.location.hand_to(&self.to, generation, without_data);
                entry.location.failed_over_from = left;
            }
            entry.location.handed_over_by.clone_from(&self.token);
            first.get_or_insert_with(|| entry.location.clone());
        }
        if let Some(location) = first {
            return Ok(location);
        }
        if self.data == DataChoice::Carry && !locations.is_empty() {
            return Err(Refused::NotCurrent {
                workload: ObjectKey::new(&holding.workload.namespace, &holding.workload.name),
                member: self.from.clone(),
            });
        }
        let mut there = holding
            .among(found.destination)
            .flat_map(|claim| &claim.mark);
        // A host without records has never heard of the data that a standby holds.
        let standby = there.find(|mark| mark.standby && self.data == DataChoice::UseStandby);
        let mut location = Location {
            id: standby.map_or_else(|| short_digest(&self.token), |mark| mark.id.clone()),
            failed_over_from: self.failed_over_from(holding, None, found),
            generation,
            member: self.to.clone(),
            starting: true,
            without_data,
            handed_over_by: self.token.clone(),
            ..Location::default()
        };
        if !self.keeps_source && !self.from.is_empty() && self.from != self.to {
            location.copies.insert(self.from.clone());
        }
        locations.add(location.clone(), Basis::Record, true);
        Ok(location)
    }

    /// The members whose place the destination takes. A move that goes back leaves that as it was.
    fn failed_over_from(
        &self,
        holding: &Holding,
        before: Option<&Location>,
        found: Found,
    ) -> BTreeSet<String> {
        let mut members = BTreeSet::new();
        if self.data == DataChoice::UseStandby {
            members.insert(self.from.clone());
            members.extend(
                before
                    .iter()
                    .flat_map(|before| before.failed_over_from.clone()),
            );
        } else if self.data == DataChoice::UseDestination {
            let marks = holding
                .among(found.destination)
                .flat_map(|claim| &claim.mark);
            members.extend(marks.flat_map(|mark| mark.failed_over_from.clone()));
        }
        members.retain(|member| !member.is_empty() && *member != self.to);
        members
    }
}

/// The write that lets a move fill a claim. Nothing starts on it until the data is handed over.
pub fn reservation(claim: &SeenClaim, from: &str, id: &str) -> Result<Option<MarkWrite>, Refused> {
    if claim.mark.as_ref().is_some_and(|mark| !mark.superseded) {
        return Err(Refused::Current(claim.key.clone()));
    }
    Ok(claim.marking(Mark {
        id: id.to_owned(),
        generation: 0,
        copies: [from.to_owned()].into(),
        superseded: true,
        replaceable: true,
        ..Mark::default()
    }))
}
