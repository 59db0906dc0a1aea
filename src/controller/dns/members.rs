//! What each member serves.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    news::{Inbox, MemberChange, Origin},
    served::{Served, Touched},
};
use crate::{
    api::{ObjectKey, dns::Source, member::Member},
    controller::context::{Joined, Roster},
    plan::{dns::Sight, outage::Absences},
};

/// The roster, with the watches of each member that is connected.
pub struct Members {
    roster: Arc<Roster>,
    served: BTreeMap<(String, Source), Served>,
    inbox: Inbox,
    confinement: Option<String>,
}

impl Members {
    pub fn new(inbox: Inbox, confinement: Option<&str>) -> Self {
        let confinement = confinement.map(str::to_owned);
        Self {
            roster: Arc::default(),
            served: BTreeMap::new(),
            inbox,
            confinement,
        }
    }

    /// Watches the connected members for these sources, and nothing else.
    pub fn follow(&mut self, roster: Arc<Roster>, sources: &[Source]) {
        self.roster = if sources.is_empty() {
            Arc::default()
        } else {
            roster
        };
        let mut before = std::mem::take(&mut self.served);
        for (name, joined) in self.roster.members.iter() {
            let Some(connection) = &joined.connection else {
                continue;
            };
            for &source in sources {
                let key = (name.clone(), source);
                let running = before
                    .remove(&key)
                    .filter(|served| served.connection == connection.id);
                let served = running.unwrap_or_else(|| {
                    let origin = Origin {
                        member: name.clone(),
                        source,
                        connection: connection.id,
                    };
                    Served::start(
                        origin,
                        &connection.cluster,
                        self.confinement.as_deref(),
                        &self.inbox,
                    )
                });
                self.served.insert(key, served);
            }
        }
    }

    pub fn apply(&mut self, origin: &Origin, change: MemberChange) -> Touched {
        match self.served.get_mut(&(origin.member.clone(), origin.source)) {
            Some(served) if served.connection == origin.connection => served.apply(change),
            _ => Touched::Only(Vec::new()),
        }
    }

    /// Every member, by name, with what is known of one object there.
    pub fn sights(&self, source: Source, object: &ObjectKey) -> Vec<(&Member, Sight<'_>)> {
        self.roster
            .members
            .values()
            .map(|joined| (&*joined.member, self.sight(joined, source, object)))
            .collect()
    }

    fn sight(&self, joined: &Joined, source: Source, object: &ObjectKey) -> Sight<'_> {
        let name = &joined.member.metadata.name;
        match self.served.get(&(name.clone(), source)) {
            Some(served) => served.sight(object),
            None if joined.member.lost_since().is_some() => Sight::Lost,
            None if self
                .roster
                .members
                .values()
                .any(|other| other.member.is_ready()) =>
            {
                Sight::Awaited
            }
            None => Sight::Unknown(
                "no member answers, so the host may be the one that is cut off".to_owned(),
            ),
        }
    }

    pub fn absences(&self) -> &Absences {
        &self.roster.absences
    }

    pub fn is_loading(&self, source: Source) -> bool {
        let is_unprobed = |joined: &Joined| joined.member.readiness().is_none();
        self.roster.members.values().any(is_unprobed)
            || self
                .served
                .iter()
                .any(|((_, of), served)| *of == source && served.is_waiting())
    }

    pub fn is_waiting(&self) -> bool {
        self.served.values().any(Served::is_waiting)
    }
}
