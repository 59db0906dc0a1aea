//! For each member, whether a workload runs, waits or is stopped, and what is to be recorded and marked.
//!
//! ```text
//! locate ──▶ propose: begin new data, fail over ──▶ judge each member ──▶ record and marks
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::{
    case::{Ask, Case, Freeze, Recording, Side},
    locate::{begin, first_home, is_lost, locate},
    locations::{Basis, Entry, Locations},
    marking::{self, Worth, worth},
    sight::{MarkWrite, Reading},
    wait::Wait,
};
use crate::api::{
    data::{DataStatus, Location},
    mark::Home,
};

/// All by member.
#[derive(Debug, Default)]
pub struct Decision {
    /// Nothing is written to these, and nothing deleted.
    pub waits: BTreeMap<String, Wait>,
    /// Their claims are superseded.
    pub stops: BTreeSet<String>,
    /// These run although the placement gives them up, since others wait for their data. Each with its last share.
    pub pins: BTreeMap<String, Option<i64>>,
    /// These would run only until their replacements are ready, and have no data to run on.
    pub dismissed: BTreeSet<String>,
    /// These have a copy that is not wanted, on claims that cannot be read.
    pub spared: BTreeSet<String>,
    pub status: DataStatus,
    /// What its record should hold; `None` while too little is known.
    pub locations: Option<Vec<Location>>,
    pub marks: BTreeMap<String, Vec<MarkWrite>>,
}

pub fn decide(case: &Case) -> Decision {
    let mut locations = locate(case);
    let is_listing = case.is_listing();
    if !is_listing && case.freeze.is_none() {
        propose(case, &mut locations);
    }
    let mut decision = Picture::of(case, &locations).judge();

    // Only marks that have all been read can tell that there are none.
    let is_a_guess = is_listing && case.record.is_none();
    if is_a_guess || case.freeze == Some(Freeze::Checking) {
        decision.marks.clear();
    } else {
        update(case, &mut locations, &decision);
        decision.locations = Some(locations.own());
    }
    decision.status = Picture::of(case, &locations).status(&decision);
    decision
}

/// Gives data to the wanted members that may start without any: at first, as an addition, or in a failover.
fn propose(case: &Case, locations: &mut Locations) {
    let picture = Picture::of(case, locations);
    let mut lost = picture.sources.clone();
    lost.retain(|source| case.failed_over.contains(*source));
    let mut added = Vec::new();
    let mut replaced = BTreeMap::new();
    for (member, side) in &case.sides {
        if !side.is_wanted() || side.sight.is_unread() || picture.runs_on_its_own_data(member) {
            continue;
        }
        // Whoever has not seen the claims must not guess that a member starts which the controller keeps waiting.
        let is_half_filled = match side.sight.reading {
            Reading::NotAsked => case.remembered.waiting.contains(*member),
            _ => side.sight.claims.iter().any(|claim| claim.is_reserved()),
        };
        if picture.obstacle_to_arriving(member).is_none() {
            if !picture.held.contains_key(member) {
                added.push(*member);
            }
        } else if !is_half_filled
            && !side.is_paused
            && let Some(source) = lost.pop_first()
        {
            replaced.insert(source.to_owned(), *member);
        }
    }

    let generation = locations.next_generation();
    for entry in locations.iter_mut() {
        if let Some(member) = replaced.get(&entry.location.member) {
            entry.location.hand_to(member, generation, true);
            entry.basis = Basis::Proposal;
            entry.is_own = true;
        }
    }
    if added.is_empty() {
        return;
    }
    let wanted = case.sides.values().filter(|side| side.is_wanted());
    locations
        .home
        .get_or_insert(first_home(case, wanted.count()));
    let has_run = !locations.is_empty();
    for member in added {
        let location = Location {
            without_data: has_run,
            failed_over_from: case.app_failed_over_from.clone(),
            ..begin(case, member, generation)
        };
        locations.add(location, Basis::Proposal, true);
    }
}

/// Notes which members have started, and which were given up with nobody waiting for their data.
fn update(case: &Case, locations: &mut Locations, decision: &Decision) {
    let runs_where_wanted = locations
        .iter()
        .any(|entry| case.is_wanted(&entry.location.member));
    let is_at_rest = runs_where_wanted && decision.waits.is_empty() && case.freeze.is_none();
    for Entry { location, .. } in locations.iter_mut() {
        let member = &location.member;
        let side = case.sides.get(member.as_str());
        match side.map_or(Ask::Nothing, |side| side.ask) {
            Ask::Run(replicas) if !decision.waits.contains_key(member) => {
                location.idle = false;
                location.replicas = replicas;
            }
            Ask::Nothing | Ask::NoReplicas if is_at_rest => location.idle = true,
            _ => {}
        }
        let has_started = |side: &Side| {
            side.sight.reading == Reading::Current
                && side.sight.has_copy == Some(true)
                && !side.sight.claims.is_empty()
                && side.sight.claims.iter().all(|claim| {
                    let mark = claim.mark.as_ref();
                    mark.is_some_and(|mark| !mark.superseded)
                })
                && !decision.marks.contains_key(member)
                && !decision.waits.contains_key(member)
        };
        location.starting &= !side.is_some_and(has_started);
    }
}

/// The locations, arranged for judging.
struct Picture<'a> {
    case: &'a Case<'a>,
    locations: &'a Locations,
    /// By member. Data whose claims are gone is held by none.
    held: BTreeMap<&'a str, Vec<&'a Entry>>,
    with_copies: BTreeSet<&'a str>,
    /// The members that the placement gives up, and whose data it still needs.
    sources: BTreeSet<&'a str>,
}

impl<'a> Picture<'a> {
    fn of(case: &'a Case<'a>, locations: &'a Locations) -> Self {
        let mut held = locations.by_member();
        held.retain(|_, entries| {
            entries.retain(|entry| !is_lost(case, entry));
            !entries.is_empty()
        });
        let is_needed = |entry: &&Entry| {
            let location = &entry.location;
            !location.idle
                && (entry.is_own || case.record.is_none())
                && (!case.is_wanted(&location.member) || is_lost(case, entry))
        };
        let needed = locations.iter().filter(is_needed);
        Self {
            case,
            locations,
            held,
            with_copies: locations.with_copies(),
            sources: needed.map(|entry| entry.location.member.as_str()).collect(),
        }
    }

    fn held_by(&self, member: &str) -> &[&'a Entry] {
        self.held.get(member).map_or(&[], Vec::as_slice)
    }

    fn is_in_use(&self, member: &str) -> bool {
        self.held_by(member)
            .iter()
            .any(|entry| !entry.location.idle)
    }

    fn runs_on_its_own_data(&self, member: &str) -> bool {
        let mut held = self.held_by(member).iter();
        held.any(|entry| entry.is_own && !entry.location.idle)
    }

    fn worths(&self, member: &str) -> Vec<Worth> {
        let claims = self.case.sides.get(member).map(|side| &side.sight.claims);
        let claims = claims.into_iter().flatten();
        claims
            .map(|claim| worth(self.case, claim, self.held_by(member)))
            .collect()
    }

    /// Whether all that the member has is known to be old.
    fn is_superseded(&self, member: &str) -> bool {
        let worths = self.worths(member);
        let is_named = self.with_copies.contains(member) && self.held_by(member).is_empty();
        (is_named || worths.contains(&Worth::Superseded))
            && !worths.contains(&Worth::Current)
            && !worths.contains(&Worth::Rising)
    }

    fn has_current_data(&self, member: &str) -> bool {
        !self.held_by(member).is_empty() && !self.is_superseded(member)
    }

    fn judge(&self) -> Decision {
        let mut decision = Decision::default();
        let mut is_awaited = false;
        for (&member, side) in &self.case.sides {
            let name = || member.to_owned();
            let wait = self.wait(member, side);
            is_awaited |= side.is_wanted() && wait.is_some() && !self.runs_on_its_own_data(member);
            let is_spared = side.ask == Ask::Nothing
                && side.sight.is_blind()
                && side.sight.has_copy == Some(true)
                && wait.is_none();
            let is_read = !side.sight.is_blind() && side.sight.reading != Reading::Down;
            let is_checking = self.case.freeze == Some(Freeze::Checking);
            if is_spared {
                decision.spared.insert(name());
            }
            if side.ask == Ask::Leave && self.held_by(member).is_empty() && wait.is_none() {
                decision.dismissed.insert(name());
            }
            if is_read && !is_checking && side.ask != Ask::NoReplicas && self.is_superseded(member)
            {
                decision.stops.insert(name());
            }
            let marks = self.marks(member, side, wait.as_ref());
            if !marks.is_empty() {
                decision.marks.insert(name(), marks);
            }
            decision.waits.extend(wait.map(|wait| (name(), wait)));
        }
        if is_awaited || self.has_lost_its_placement() {
            self.pin(&mut decision);
        }
        decision
    }

    /// A failover edits no placement, so that asks for nobody once the lost member has been unjoined.
    fn has_lost_its_placement(&self) -> bool {
        let sides = &self.case.sides;
        let locations = self.locations.iter().map(|entry| &entry.location);
        let mut left = locations.flat_map(|location| &location.failed_over_from);
        self.case.asks_for_members
            && !sides.values().any(Side::is_wanted)
            && left.any(|member| !sides.contains_key(member.as_str()))
    }

    /// The member with current data that a failover has put in this one's place.
    fn successor_of(&self, member: &str) -> Option<&'a str> {
        self.sources.iter().copied().find(|source| {
            let mut held = self.held_by(source).iter();
            self.has_current_data(source)
                && held.any(|entry| entry.location.failed_over_from.contains(member))
        })
    }

    /// The workload goes on running where its data is.
    fn pin(&self, decision: &mut Decision) {
        for &member in &self.sources {
            let own = self.held_by(member).iter().find(|entry| entry.is_own);
            if let Some(entry) = own
                && let Some(side) = self.case.sides.get(member)
                && self.has_current_data(member)
            {
                decision
                    .pins
                    .insert(member.to_owned(), entry.location.replicas);
                decision.spared.remove(member);
                let wait = self.obstacle_to_running(member, side);
                decision
                    .waits
                    .extend(wait.map(|wait| (member.to_owned(), wait)));
            }
        }
    }

    fn wait(&self, member: &str, side: &Side) -> Option<Wait> {
        let is_checking =
            self.case.freeze == Some(Freeze::Checking) || side.sight.reading == Reading::Awaited;
        match side.ask {
            Ask::NoReplicas => None,
            // Its claims may turn out to be the current ones.
            Ask::Nothing => {
                (is_checking && side.sight.has_copy == Some(true)).then_some(Wait::Checking)
            }
            Ask::Leave if self.held_by(member).is_empty() => is_checking.then_some(Wait::Checking),
            Ask::Leave => self.obstacle_to_running(member, side),
            Ask::Run(_) if self.runs_on_its_own_data(member) => {
                self.obstacle_to_running(member, side)
            }
            Ask::Run(_) if is_checking => Some(Wait::Checking),
            Ask::Run(_) => self.obstacle_to_arriving(member).or_else(|| {
                if self.held.contains_key(member) {
                    self.obstacle_to_running(member, side)
                } else {
                    self.obstacle_to_beginning(member, side)
                }
            }),
        }
    }

    /// For a wanted member whose data, if it has any, is not in use.
    fn obstacle_to_arriving(&self, member: &str) -> Option<Wait> {
        let has_own_data = self.held.contains_key(member);
        let has_one_home = self.locations.home == Some(Home::One);
        let is_old = !has_own_data && self.is_superseded(member);
        let mut homes = Vec::new();
        if self.sources.is_empty() && (has_one_home || is_old) {
            let in_use = self.held.keys().filter(|home| self.is_in_use(home));
            homes.extend(in_use.map(|home| (*home).to_owned()));
        }
        if self.sources.is_empty() && homes.is_empty() && !is_old {
            return None;
        }
        let current = self
            .sources
            .iter()
            .filter(|source| self.has_current_data(source));
        let sources: Vec<_> = current.map(|source| (*source).to_owned()).collect();
        let answers = |source: &String| {
            let side = self.case.sides.get(source.as_str());
            side.is_some_and(|side| !matches!(side.sight.reading, Reading::Down | Reading::Refused))
        };
        if self.case.freeze.is_none()
            && let Some(wait) = self.wait_of_failover(member, sources.iter().any(answers))
        {
            return Some(wait);
        }
        Some(match self.case.freeze {
            Some(Freeze::InterruptedMove) if !sources.is_empty() => Wait::Interrupted(sources),
            Some(Freeze::Move) => Wait::Moving,
            _ if !sources.is_empty() => Wait::Elsewhere {
                can_carry: sources.first().is_some_and(answers) && !has_own_data,
                sources,
            },
            _ if homes.iter().any(|home| self.has_current_data(home)) => Wait::Added { homes },
            _ => self.none_current(member),
        })
    }

    /// For a member that a failover has left, or that one is the way on for.
    fn wait_of_failover(&self, member: &str, has_a_source_up: bool) -> Option<Wait> {
        if let Some(home) = self.successor_of(member) {
            let side = self.case.sides.get(member);
            let mut marks = side.iter().flat_map(|side| side.sight.marks());
            return Some(Wait::FailedOver {
                has_old_writes: marks.any(|mark| !mark.replaceable),
                home: home.to_owned(),
                may_run: side.is_some_and(|side| side.sight.is_unread()),
            });
        }
        let standby = self.case.standby(None)?;
        let is_cut_off = !self.sources.is_empty() && !has_a_source_up;
        is_cut_off.then(|| Wait::Standby(standby.to_owned()))
    }

    /// Why nothing was proposed for a member that may start empty.
    fn obstacle_to_beginning(&self, member: &str, side: &Side) -> Option<Wait> {
        match self.case.freeze {
            // Nothing is written to it, and it is judged anew when it is back.
            _ if side.sight.reading == Reading::Down => None,
            Some(Freeze::Move | Freeze::InterruptedMove) => Some(Wait::Moving),
            _ if side.sight.is_unread() => Some(Wait::Unread(vec![member.to_owned()])),
            _ => self.unread(|_| false).or(Some(Wait::Checking)),
        }
    }

    /// For a member that holds current data, by the records or by its marks.
    fn obstacle_to_running(&self, member: &str, side: &Side) -> Option<Wait> {
        match side.sight.reading {
            Reading::Down => return None,
            Reading::Awaited => return Some(Wait::Checking),
            Reading::Overdue | Reading::Refused => {
                return Some(Wait::Unread(vec![member.to_owned()]));
            }
            Reading::Current | Reading::Outdated | Reading::NotAsked => {}
        }
        let held = self.held_by(member);
        let worths = self.worths(member);
        let is_unstored = self.case.recording == Recording::Awaited
            && held.iter().any(|entry| entry.basis == Basis::Proposal);
        let is_rising =
            worths.contains(&Worth::Rising) && self.case.recording != Recording::Assumed;
        if self.case.freeze == Some(Freeze::Checking) || is_unstored || is_rising {
            return Some(Wait::Checking);
        }
        if worths.contains(&Worth::Superseded) {
            return Some(match self.case.freeze {
                Some(Freeze::Move) => Wait::Moving,
                _ => self.none_current(member),
            });
        }
        // A hand-over overrules what is not known.
        let was_chosen = held.iter().any(|entry| entry.location.starting);
        if !was_chosen && let Some(other) = self.holder_of_another_claim(member, side) {
            return Some(Wait::Split(other.to_owned()));
        }
        if let Some(wait) = self.doubt_of_the_record(member, side) {
            return Some(wait);
        }
        if side.sight.has_copy == Some(true) {
            return None;
        }
        let is_named = |other: &str| {
            let mut locations = held.iter().map(|entry| &entry.location);
            locations.any(|location| location.copies.contains(other))
        };
        if was_chosen {
            let mut sides = self.case.sides.values();
            let is_listing = sides.any(|side| side.sight.reading == Reading::Awaited);
            return is_listing.then_some(Wait::Checking);
        }
        self.unread(is_named)
    }

    /// A record that no mark in its member bears out may be older than a move to a member that cannot be read now.
    fn doubt_of_the_record(&self, member: &str, side: &Side) -> Option<Wait> {
        let held = self.held_by(member);
        // A share that has been 0 may have left its copy without claims.
        let has_a_share = side.sight.has_copy == Some(true)
            && self.locations.home == Some(Home::EachMember)
            && held.iter().any(|entry| entry.location.replicas.is_some());
        let has_lost_its_marks = !has_a_share
            && side.sight.reading == Reading::Current
            && side.sight.marks().next().is_none()
            && !held.is_empty()
            && held.iter().all(|entry| !entry.location.starting);
        if !has_lost_its_marks {
            return None;
        }
        self.unread(|other| self.locations.could_have_gone_to(other))
    }

    /// The members that keep a workload from starting: those that are about to be listed, and the named ones that cannot be.
    fn unread(&self, is_named: impl Fn(&str) -> bool) -> Option<Wait> {
        let mut unread = Vec::new();
        for (member, side) in &self.case.sides {
            match side.sight.reading {
                Reading::Awaited => return Some(Wait::Checking),
                Reading::Overdue => unread.push((*member).to_owned()),
                _ if side.sight.is_unread() && is_named(member) => {
                    unread.push((*member).to_owned())
                }
                _ => {}
            }
        }
        (!unread.is_empty()).then_some(Wait::Unread(unread))
    }

    /// A workload with one home may come to name a claim that another workload has filled elsewhere.
    fn holder_of_another_claim(&self, member: &str, side: &Side) -> Option<&'a str> {
        if self.locations.home != Some(Home::One) {
            return None;
        }
        let is_marked_here = |name: &str| {
            let mut claims = side.sight.claims.iter();
            claims.any(|claim| claim.key.name == name && claim.mark.is_some())
        };
        let has_more = |other: &str| {
            let claims = self.case.sides.get(other).map(|side| &side.sight.claims);
            claims.into_iter().flatten().any(|claim| {
                worth(self.case, claim, self.held_by(other)) == Worth::Current
                    && !is_marked_here(&claim.key.name)
            })
        };
        let is_anothers = |other: &str| self.held_by(other).iter().any(|entry| !entry.is_own);
        let mut others = self.held.keys().copied();
        others.find(|other| *other != member && is_anothers(other) && has_more(other))
    }

    /// Names the member with the highest generation that is left, and of several this one.
    fn none_current(&self, member: &str) -> Wait {
        let sides = self.case.sides.iter();
        let marks =
            sides.flat_map(|(name, side)| side.sight.marks().map(move |mark| (*name, mark)));
        let has_one_home = self.locations.home == Some(Home::One);
        let is_other_data =
            |name: &str| !has_one_home && name != member && self.runs_on_its_own_data(name);
        let marks = marks.filter(|(name, _)| !is_other_data(name));
        let best = marks.max_by_key(|(name, mark)| (mark.generation, *name == member));
        if let Some((standby, mark)) = best
            && mark.standby
        {
            return Wait::Standby(standby.to_owned());
        }
        let best = best.map(|(name, _)| name);
        if best.is_none()
            && let Some(unread) = self.unread(|_| true)
        {
            return unread;
        }
        let best = best.or(self.with_copies.first().copied()).unwrap_or(member);
        Wait::NoneCurrent {
            best: best.to_owned(),
        }
    }

    fn marks(&self, member: &str, side: &Side, wait: Option<&Wait>) -> Vec<MarkWrite> {
        if side.sight.reading != Reading::Current || side.is_paused {
            return Vec::new();
        }
        let held = self.held_by(member);
        let mut writes = Vec::new();
        let is_in_doubt = matches!(wait, Some(Wait::Split(_)))
            || self.doubt_of_the_record(member, side).is_some();
        if !self.is_superseded(member) && !is_in_doubt {
            writes = marking::of_holder(self.case, self.locations, member, held);
        }
        let mut superseding =
            marking::of_former(self.case, self.locations, member, !held.is_empty());
        superseding.retain(|write| writes.iter().all(|other| other.claim != write.claim));
        writes.append(&mut superseding);
        writes
    }

    fn status(&self, decision: &Decision) -> DataStatus {
        let is_own = |member: &str| self.held_by(member).iter().any(|entry| entry.is_own);
        let is_home = |member: &str| self.is_in_use(member) && self.has_current_data(member);
        let holders = self.held.keys().copied();
        let homes = holders
            .clone()
            .filter(|member| is_home(member) && (is_own(member) || self.sources.contains(member)));
        let has_left_claims = |member: &&str| {
            let side = self.case.sides.get(member);
            !is_home(member) && side.is_some_and(|side| !side.sight.is_empty())
        };
        let former = holders.filter(|member| is_own(member));
        let former = former.chain(self.with_copies.iter().copied());
        let waiting = decision
            .waits
            .iter()
            .filter(|(_, wait)| **wait != Wait::Checking);
        let own = self.locations.iter().filter(|entry| entry.is_own);
        let failed_over_from = own.flat_map(|entry| &entry.location.failed_over_from);
        DataStatus {
            failed_over_from: failed_over_from.cloned().collect(),
            members: homes.map(str::to_owned).collect(),
            waiting: waiting.map(|(member, _)| member.clone()).collect(),
            left_behind: former.filter(has_left_claims).map(str::to_owned).collect(),
            home: self.locations.home,
            last_move: self.case.remembered.last_move.clone(),
        }
    }
}
