//! Nothing flows from a former source, or from one that has lost its data.

use super::objection::Objection;
use crate::{
    api::{ObjectKey, code::Reason, data::Location, mark::Mark},
    plan::data::standby_copy::CopiedClaim,
};

/// One claim that a pass would copy, and what it would overwrite.
#[derive(Clone, Copy)]
pub struct Flow<'a> {
    pub claim: &'a ObjectKey,
    pub from: &'a str,
    pub to: &'a str,
    pub source: &'a Mark,
    /// Absent for a claim that has never held data of ours.
    pub standby: Option<&'a Mark>,
    /// What the last copy says of the standby's claim.
    pub copied: Option<&'a CopiedClaim>,
    /// From the DataRecords of its workloads.
    pub locations: &'a [Location],
}

impl Flow<'_> {
    pub fn check(&self) -> Result<(), Objection> {
        let Self {
            claim, from, to, ..
        } = self;
        let not_current = |message| Err(Objection::new(Reason::SourceNotCurrent, message));
        if self.is_from_a_former_source() {
            return not_current(format!(
                "the claim {claim} in {from} is not the current copy of the data; see `kubefedctl status`"
            ));
        }
        if self.standby.is_some_and(|mark| !mark.replaceable) {
            return Err(Objection::new(
                Reason::Unprotected,
                format!(
                    "the claim {claim} in {to} may hold writes that no other has; give it up with `kubefedctl failover` and --give-up-claims-in {to}"
                ),
            ));
        }
        if self.has_source_begun_anew() {
            return not_current(format!(
                "the claim {claim} in {from} has begun anew, and would overwrite the data in {to}; fail over to that, or delete the claim in {to}"
            ));
        }
        Ok(())
    }

    fn locations(&self) -> impl Iterator<Item = &Location> {
        let all = self.locations.iter();
        all.filter(|location| location.id == self.source.id)
    }

    fn is_from_a_former_source(&self) -> bool {
        let source = self.source;
        let has_gone_on = |location: &Location| {
            location.generation > source.generation
                || (location.generation == source.generation && location.member != self.from)
        };
        let is_ahead = |id: &str, generation| id == source.id && generation > source.generation;
        let mut standby = self.standby.iter();
        let mut copied = self.copied.iter();
        source.superseded
            || self.locations().any(has_gone_on)
            || standby.any(|mark| !mark.superseded || is_ahead(&mark.id, mark.generation))
            || copied.any(|copied| is_ahead(&copied.id, copied.generation))
    }

    fn has_source_begun_anew(&self) -> bool {
        let source = self.source;
        let Some(standby) = self.standby else {
            return false;
        };
        let began_empty_after = |generation: u64| {
            let mut locations = self.locations();
            locations.any(|location| location.without_data && location.generation > generation)
        };
        standby.id != source.id
            || match self.copied {
                Some(copied) if copied.generation == source.generation => {
                    copied.source_uid != source.uid
                }
                Some(copied) => began_empty_after(copied.generation),
                None if standby.is_reserved() => false,
                // The claims that the empty start itself left are replaceable only once a person has given them up.
                None => began_empty_after(standby.generation + 1),
            }
    }
}
