//! One workload with one claim, and a controller that does at once whatever is decided.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::{
        ObjectKey,
        data::{ClaimNames, DataRecordSpec, DataStatus, Moved},
        mark::{Home, Mark},
        moves::{DataChoice, ObjectName},
    },
    plan::data::{
        case::{Ask, Case, Freeze, Recording, Side},
        decide::{Decision, decide},
        hand_over::{Found, HandOver, Holding, Refused, reservation},
        sight::{MarkWrite, Reading, SeenClaim, Sight},
        wait::Wait,
    },
};

pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
/// The steps of a hand-over.
pub const ALL_STEPS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CopyState {
    #[default]
    Absent,
    Running,
    Stopped,
    /// It was there before its member went away.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub claim: Option<SeenClaim>,
    /// How many writes the claim holds.
    pub writes: u32,
    pub copy: CopyState,
    /// Current if absent.
    pub reading: Option<Reading>,
}

#[derive(Default)]
pub struct Model {
    pub members: BTreeMap<&'static str, Member>,
    pub placement: Vec<&'static str>,
    pub record: Option<DataRecordSpec>,
    pub other_record: Option<DataRecordSpec>,
    pub status: DataStatus,
    pub moved: Moved,
    pub failed_over: BTreeSet<String>,
    pub recording: Recording,
    pub freeze: Option<Freeze>,
    pub last: Decision,
    names_given: u32,
}

pub fn workload() -> ObjectName {
    ObjectName {
        kind: "statefulsets.apps".into(),
        namespace: "shop".into(),
        name: "db".into(),
    }
}

fn claims() -> ClaimNames {
    ClaimNames {
        prefixes: ["data-db-".to_owned()].into(),
        ..ClaimNames::default()
    }
}

impl Model {
    pub fn empty() -> Self {
        Self {
            members: MEMBERS.map(|name| (name, Member::default())).into(),
            ..Self::default()
        }
    }

    pub fn placed(members: &[&'static str]) -> Self {
        let mut model = Self::empty();
        model.place(members);
        model
    }

    /// It has run in a, and was carried to b.
    pub fn moved() -> Self {
        let mut model = Self::placed(&["a"]);
        model.carry("a", "b", ALL_STEPS).unwrap();
        model.place(&["b"]);
        model
    }

    pub fn member(&mut self, name: &str) -> &mut Member {
        self.members.get_mut(name).unwrap()
    }

    pub fn mark(&self, member: &str) -> Option<&Mark> {
        self.members[member].claim.as_ref()?.mark.as_ref()
    }

    pub fn wait(&self, member: &str) -> Option<&Wait> {
        self.last.waits.get(member)
    }

    pub fn is_up(&self, member: &str) -> bool {
        self.members[member].reading.is_none()
    }

    /// Those that can be read.
    pub fn running(&self) -> Vec<&'static str> {
        let names = self.members.keys().copied();
        names
            .filter(|name| self.is_up(name) && self.members[name].copy == CopyState::Running)
            .collect()
    }

    pub fn place(&mut self, members: &[&'static str]) -> Vec<&'static str> {
        self.placement = members.to_vec();
        self.settle()
    }

    pub fn set_reading(&mut self, member: &str, reading: Option<Reading>) -> Vec<&'static str> {
        self.member(member).reading = reading;
        self.settle()
    }

    /// The federated object goes, with its status and the copies that can be reached.
    pub fn prune(&mut self) {
        self.status = DataStatus::default();
        self.placement.clear();
        for member in self.members.values_mut() {
            if member.reading.is_none() {
                member.copy = CopyState::Absent;
            }
        }
    }

    pub fn make_claim(&mut self, member: &str) {
        self.names_given += 1;
        let claim = SeenClaim {
            key: ObjectKey::new("shop", "data-db-0"),
            uid: format!("uid-{}", self.names_given),
            resource_version: String::new(),
            mark: None,
        };
        self.member(member).claim.get_or_insert(claim);
    }

    fn side(&self, name: &str) -> Side {
        let member = &self.members[name];
        let sight = match member.reading {
            Some(reading) => Sight {
                reading,
                ..Sight::default()
            },
            None => Sight {
                reading: Reading::Current,
                claims: member.claim.iter().cloned().map(Arc::new).collect(),
                has_copy: (member.copy != CopyState::Unknown)
                    .then_some(member.copy != CopyState::Absent),
            },
        };
        Side {
            sight,
            ask: if self.placement.contains(&name) {
                Ask::Run(None)
            } else {
                Ask::Nothing
            },
            is_paused: false,
        }
    }

    pub fn decide(&self) -> Decision {
        let names = self.members.keys();
        decide(&Case {
            seed: "seed",
            record: self.record.as_ref(),
            other_records: self.other_record.iter().collect(),
            remembered: self.status.clone(),
            moved: self.moved.clone(),
            sides: names.map(|name| (*name, self.side(name))).collect(),
            asks_for_one_member: self.placement.len() == 1,
            asks_for_members: !self.placement.is_empty(),
            app_failed_over_from: BTreeSet::new(),
            failed_over: self.failed_over.clone(),
            recording: self.recording,
            freeze: self.freeze,
        })
    }

    /// Acts until there is nothing left to do, and says where it runs.
    pub fn settle(&mut self) -> Vec<&'static str> {
        for _ in 0..10 {
            let before = format!("{:?}", (&self.members, &self.record, &self.status));
            self.step();
            if before == format!("{:?}", (&self.members, &self.record, &self.status)) {
                return self.running();
            }
        }
        panic!("it never comes to rest: {:?}", self.last);
    }

    pub fn step(&mut self) {
        let decision = self.decide();
        if let Some(locations) = &decision.locations
            && self.recording == Recording::Awaited
        {
            self.record = (!locations.is_empty()).then(|| DataRecordSpec {
                workload: workload(),
                claims: claims(),
                home: decision.status.home.unwrap_or_default(),
                locations: locations.clone(),
                hook_runs: Vec::new(),
            });
        }
        for (member, writes) in &decision.marks {
            self.write_marks(member, writes.iter());
        }
        let reachable: Vec<_> = self.members.keys().copied().collect();
        for name in reachable {
            if !self.is_up(name) {
                continue;
            }
            let is_selected = self.placement.contains(&name) || decision.pins.contains_key(name);
            let copy = self.members[name].copy;
            self.member(name).copy = if decision.waits.contains_key(name) || is_selected {
                match copy {
                    CopyState::Absent if decision.waits.contains_key(name) => copy,
                    _ if decision.stops.contains(name) => CopyState::Stopped,
                    _ if decision.waits.contains_key(name) => copy,
                    _ => CopyState::Running,
                }
            } else {
                CopyState::Absent
            };
            if self.members[name].copy == CopyState::Running {
                self.make_claim(name);
            }
        }
        if self.recording != Recording::Impossible {
            self.status = decision.status.clone();
        }
        self.last = decision;
    }

    fn write_marks<'a>(&mut self, member: &str, writes: impl Iterator<Item = &'a MarkWrite>) {
        for write in writes {
            let claim = self.member(member).claim.as_mut().unwrap();
            assert_eq!(write.mark.uid, claim.uid);
            claim.mark = Some(write.mark.clone());
        }
    }

    /// Reserves and fills the destination's claim, stops the source, and takes this many steps of the hand-over.
    pub fn carry(&mut self, from: &str, to: &str, steps: usize) -> Result<HandOver, Refused> {
        self.make_claim(to);
        let id = self.mark(from).unwrap().id.clone();
        let write = reservation(self.members[to].claim.as_ref().unwrap(), from, &id)?;
        self.write_marks(to, write.iter());
        self.member(from).copy = CopyState::Stopped;
        self.member(to).writes = self.members[from].writes;
        let hand_over = self.hand_over(from, to, DataChoice::Carry);
        self.take_steps(&hand_over, steps)?;
        Ok(hand_over)
    }

    pub fn hand_over(&mut self, from: &str, to: &str, data: DataChoice) -> HandOver {
        self.names_given += 1;
        HandOver {
            token: format!("move-{}", self.names_given),
            workloads: vec![Holding {
                workload: workload(),
                claims: claims(),
                home: self.status.home.unwrap_or(Home::One),
            }],
            from: from.into(),
            to: to.into(),
            data,
            keeps_source: false,
            is_carried: data == DataChoice::Carry,
            outranks: 0,
        }
    }

    pub fn take_steps(&mut self, hand_over: &HandOver, count: usize) -> Result<(), Refused> {
        let claims_in = |name: &str| {
            let member = self.members.get(name);
            let member = member.filter(|member| member.reading.is_none());
            Vec::from_iter(member.and_then(|member| member.claim.clone()))
        };
        let others = self.other_record.iter().map(|record| DataRecordSpec {
            workload: ObjectName {
                name: "other".into(),
                ..workload()
            },
            ..record.clone()
        });
        let records: Vec<_> = others.chain(self.record.clone()).collect();
        let mut steps = hand_over.steps(Found {
            records: &records,
            source: &claims_in(&hand_over.from),
            destination: &claims_in(&hand_over.to),
        })?;
        if count >= 1 {
            self.write_marks(&hand_over.from, steps.source.values());
        }
        if count >= 2 {
            self.record = steps.records.pop();
        }
        if count >= 3 {
            self.write_marks(&hand_over.to, steps.destination.values());
        }
        Ok(())
    }

    /// A whole hand-over that carries nothing.
    pub fn overrule(&mut self, from: &str, to: &str, data: DataChoice) -> Vec<&'static str> {
        let hand_over = self.hand_over(from, to, data);
        self.take_steps(&hand_over, ALL_STEPS).unwrap();
        self.settle()
    }
}

pub fn names(members: &[&str]) -> Vec<String> {
    members.iter().map(|name| (*name).to_owned()).collect()
}

pub fn elsewhere(source: &str, can_carry: bool) -> Wait {
    Wait::Elsewhere {
        sources: names(&[source]),
        can_carry,
    }
}
