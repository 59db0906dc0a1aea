//! Which things have really happened in a story, and which of them have met.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// With a longer gap, the one thing does not count as following the other.
const LONGEST_GAP: Duration = Duration::from_secs(90);

/// The slower one is to begin and the longer it lasts, the earlier it is here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Happening {
    /// The controller brings a standby's copy up to date.
    Pass,
    /// A Move has got its consent, and has not ended.
    Move,
    /// From the loss of a member until a policy has started its workload in another.
    Failover,
    /// From the moment that it is asked for until a workload runs on its standby's copy.
    FailoverToStandby,
    /// A revision is on its way through the stages.
    Rollout,
    /// A hook's Job runs.
    Hook,
    /// A member or a workload is paused.
    Pause,
    RestoreElsewhere,
    RestoreInPlace,
    /// From the moment that a lost member answers until the controller has it in hand.
    Return,
    /// From the death of the controller until another has its members.
    Restart,
    Drain,
    Unjoin,
    /// `rollout undo`, until the earlier revision runs.
    Rollback,
    /// `apply --prune`, if it deletes something.
    Prune,
    Apply,
}

/// Two happenings, and how they meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pair {
    /// The lesser is first.
    Overlapped(Happening, Happening),
    /// The first has ended when the second begins.
    InOrder(Happening, Happening),
}

impl Happening {
    /// Those that need a StandbyPolicy.
    pub const OF_STANDBYS: [Self; 2] = [Self::Pass, Self::FailoverToStandby];
    pub const WITHOUT_STANDBYS: [Self; 14] = [
        Self::Move,
        Self::Failover,
        Self::Rollout,
        Self::Hook,
        Self::Pause,
        Self::RestoreElsewhere,
        Self::RestoreInPlace,
        Self::Return,
        Self::Restart,
        Self::Drain,
        Self::Unjoin,
        Self::Rollback,
        Self::Prune,
        Self::Apply,
    ];

    pub fn all() -> Vec<Self> {
        [&Self::WITHOUT_STANDBYS[..], &Self::OF_STANDBYS].concat()
    }
}

impl Pair {
    pub fn without_standbys() -> Vec<Self> {
        Self::among(&Happening::WITHOUT_STANDBYS)
    }

    /// Those in which one happening, or both, needs a StandbyPolicy.
    pub fn with_standbys() -> Vec<Self> {
        let mut pairs = Self::among(&Happening::all());
        let others = Self::without_standbys();
        pairs.retain(|pair| !others.contains(pair));
        pairs
    }

    /// The overlapped ones come first.
    fn among(happenings: &[Happening]) -> Vec<Self> {
        let mut all = Vec::new();
        for &first in happenings {
            for &second in happenings {
                if first < second {
                    all.push(Self::Overlapped(first, second));
                    all.push(Self::InOrder(first, second));
                    all.push(Self::InOrder(second, first));
                }
            }
        }
        all.sort();
        all
    }

    pub fn happenings(self) -> [Happening; 2] {
        let (Self::Overlapped(first, second) | Self::InOrder(first, second)) = self;
        [first, second]
    }
}

/// When each thing happened.
#[derive(Default)]
pub struct Timeline {
    under_way: BTreeMap<Happening, Instant>,
    ended: Vec<(Happening, Instant, Instant)>,
}

impl Timeline {
    pub fn add(&mut self, happening: Happening, began: Instant, ended: Instant) {
        self.ended.push((happening, began, ended));
    }

    pub fn observe(&mut self, happening: Happening, is_under_way: bool, now: Instant) {
        if is_under_way {
            self.under_way.entry(happening).or_insert(now);
        } else if let Some(began) = self.under_way.remove(&happening) {
            self.add(happening, began, now);
        }
    }

    pub fn is_under_way(&self, happening: Happening) -> bool {
        self.under_way.contains_key(&happening)
    }

    pub fn has_ended_since(&self, happening: Happening, since: Instant) -> bool {
        let mut ended = self.ended.iter();
        ended.any(|(what, _, ended)| *what == happening && *ended >= since)
    }

    /// Each pair, as often as it has occurred.
    pub fn pairs(&self) -> Vec<Pair> {
        let mut pairs = Vec::new();
        for &(first, first_began, first_ended) in &self.ended {
            for &(second, second_began, second_ended) in &self.ended {
                let overlaps = first_began < second_ended && second_began < first_ended;
                let follows = (first_ended..first_ended + LONGEST_GAP).contains(&second_began);
                if overlaps && first < second {
                    pairs.push(Pair::Overlapped(first, second));
                } else if follows && first != second {
                    pairs.push(Pair::InOrder(first, second));
                }
            }
        }
        pairs
    }
}

#[test]
fn happenings_meet_only_if_they_are_close() {
    use Happening::{Apply, Drain, Move, Prune};
    let start = Instant::now();
    let mut timeline = Timeline::default();
    for (happening, began, ended) in [
        (Apply, 0, 2),
        (Move, 1, 9),
        (Drain, 3, 4),
        (Prune, 200, 201),
    ] {
        let [began, ended] = [began, ended].map(|seconds| start + Duration::from_secs(seconds));
        timeline.add(happening, began, ended);
    }
    let expected = [
        Pair::InOrder(Apply, Drain),
        Pair::Overlapped(Move, Apply),
        Pair::Overlapped(Move, Drain),
    ];
    assert_eq!(timeline.pairs(), expected);
    assert_eq!(Pair::without_standbys().len(), 14 * 13 / 2 * 3);
    assert_eq!(Pair::with_standbys().len(), (2 * 14 + 1) * 3);
}
