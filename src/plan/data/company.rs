//! What keeps a part of an application with the application's data, against its own placement.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::{api::ObjectKey, plan::key::Key};

/// How one object's placement is overruled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Company {
    /// The members that get a copy, although the placement leaves them out.
    pub kept_in: BTreeSet<String>,
    /// The members that the placement asks for, and that get nothing yet.
    pub waiting: BTreeSet<String>,
    /// What they wait for.
    pub wait: Option<PlacementWait>,
    /// The workload whose data keeps it.
    pub beside: Option<Key>,
    /// Of a hook, by member: the other member in which it has already run on the data that is here now.
    pub ran_in: BTreeMap<String, String>,
    /// The failover that its application, or the workload that it goes with, has been through.
    pub failover: Option<Failover>,
    /// Whether something has yet to be listed that could keep it where it is. Nothing is done about it meanwhile.
    pub is_undecided: bool,
}

/// One member in the place of others, which placements go on naming.
#[derive(Clone, Debug, PartialEq)]
pub struct Failover {
    pub home: String,
    pub from: BTreeSet<String>,
}

/// Why a member that is selected gets no copy yet.
#[derive(Clone, Debug, PartialEq)]
pub enum PlacementWait {
    /// The application's data is in other members.
    Data {
        homes: BTreeSet<String>,
        /// How `move` is told of the application, such as `--app shop -n shop`.
        arguments: String,
    },
    /// A failover has taken the application's data from the member.
    FailedOver { home: String, arguments: String },
    /// This workload, as `TYPE/NAME`, to be let into the member.
    Start(String),
    /// The end of this Move.
    Move(ObjectKey),
    /// The workload that it is to run beside, as `TYPE/NAME`.
    Workload(String),
}

/// That, of one member.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberWait {
    pub member: String,
    pub wait: PlacementWait,
}

impl fmt::Display for MemberWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = &self.member;
        match &self.wait {
            PlacementWait::Data { homes, arguments } => {
                let homes = Vec::from_iter(homes.iter().cloned()).join(", ");
                write!(
                    f,
                    "its placement waits for a move, and it stays with its application's data in {homes}; `kubefedctl move {arguments} --to {member}` takes both there"
                )
            }
            PlacementWait::FailedOver { home, arguments } => write!(
                f,
                "it has failed over to {home}, and its placement waits for a move; `kubefedctl move {arguments} --to {member}` brings it back"
            ),
            PlacementWait::Start(workload) => {
                write!(f, "it waits with {workload}, which lacks its data here")
            }
            PlacementWait::Move(name) => write!(f, "it waits for the Move {name}"),
            PlacementWait::Workload(workload) => write!(
                f,
                "it goes where {workload} has its data, and that has yet to be applied"
            ),
        }
    }
}
