//! What each member serves, and whether a member that is not ready is really the one at fault.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, future::select_ok};

use super::{Inbox, State, served::Served};
use crate::{
    api::{ObjectKey, dns::Source, member::Member},
    cluster::Cluster,
    controller::context::{Joined, Roster, Task},
    plan::dns::Sight,
};

const WITNESS_DEADLINE: Duration = Duration::from_secs(3);
const WITNESS_PAUSE: Duration = Duration::from_secs(1);

pub struct Members {
    roster: Arc<Roster>,
    pub served: BTreeMap<(String, Source), Served>,
    /// Not ready, and another member has answered since.
    lost: BTreeSet<String>,
    inquiry: Option<Inquiry>,
    inbox: Inbox,
    confinement: Option<String>,
}

/// A host that is cut off finds its members not ready one by one, and would withdraw all but the last. So a
/// member's addresses go only once one that still counts as ready has answered a fresh request.
struct Inquiry {
    suspects: BTreeSet<String>,
    /// The connections of the witnesses.
    asked: Vec<(String, u64)>,
    unanswered: bool,
    _task: Task,
}

impl Members {
    pub fn new(inbox: Inbox, confinement: Option<&str>) -> Self {
        let confinement = confinement.map(str::to_owned);
        Self {
            roster: Arc::default(),
            served: BTreeMap::new(),
            lost: BTreeSet::new(),
            inquiry: None,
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
        for (name, joined) in self.roster.iter() {
            let Some(connection) = &joined.connection else {
                continue;
            };
            for &source in sources {
                let key = (name.clone(), source);
                let running = before
                    .remove(&key)
                    .filter(|served| served.connection == connection.id);
                let start =
                    || Served::start(&key, connection, self.confinement.as_deref(), &self.inbox);
                let served = running.unwrap_or_else(start);
                self.served.insert(key, served);
            }
        }
        self.inquire();
    }

    fn inquire(&mut self) {
        let unready = self
            .roster
            .iter()
            .filter(|(_, joined)| !joined.member.is_ready());
        let unready: BTreeSet<_> = unready.map(|(name, _)| name.clone()).collect();
        self.lost.retain(|name| unready.contains(name));
        let suspects = &unready - &self.lost;
        let connected = self
            .roster
            .iter()
            .filter_map(|(name, joined)| Some((name, joined.connection.as_ref()?)));
        let asked: Vec<_> = connected
            .clone()
            .map(|(name, connection)| (name.clone(), connection.id))
            .collect();
        if suspects.is_empty() || asked.is_empty() {
            self.inquiry = None;
        } else if self
            .inquiry
            .as_ref()
            .is_none_or(|open| open.suspects != suspects || open.asked != asked)
        {
            let witnesses = connected
                .map(|(_, connection)| connection.cluster.within(WITNESS_DEADLINE))
                .collect();
            let _task = Task::spawn(ask(witnesses, suspects.clone(), self.inbox.clone()));
            self.inquiry = Some(Inquiry {
                suspects,
                asked,
                unanswered: false,
                _task,
            });
        }
    }

    /// Every member, by name, with what is known of one object there.
    pub fn sights(&self, source: Source, object: &ObjectKey) -> Vec<(&Member, Sight<'_>)> {
        self.roster
            .values()
            .map(|joined| (&*joined.member, self.sight(joined, source, object)))
            .collect()
    }

    fn sight(&self, joined: &Joined, source: Source, object: &ObjectKey) -> Sight<'_> {
        let name = &joined.member.metadata.name;
        match self.served.get(&(name.clone(), source)) {
            Some(served) => served.sight(object),
            None if self.lost.contains(name) => Sight::Lost,
            None if joined.member.is_ready() || self.is_inquiring() => Sight::Awaited,
            None => Sight::Unknown(
                "no member answers, so the host may be the one that is cut off".to_owned(),
            ),
        }
    }

    fn is_inquiring(&self) -> bool {
        self.inquiry.as_ref().is_some_and(|open| !open.unanswered)
    }

    pub fn is_loading(&self, source: Source) -> bool {
        self.served
            .iter()
            .any(|((_, of), served)| *of == source && served.is_waiting())
    }

    pub fn is_waiting(&self) -> bool {
        self.is_inquiring() || self.served.values().any(Served::is_waiting)
    }
}

/// Asks until a witness answers. There must be at least one.
async fn ask(witnesses: Vec<Cluster>, suspects: BTreeSet<String>, inbox: Inbox) {
    while select_ok(witnesses.iter().map(|witness| witness.version().boxed()))
        .await
        .is_err()
    {
        inbox.send(|state: &mut State| {
            state
                .members
                .inquiry
                .as_mut()
                .is_some_and(|open| !std::mem::replace(&mut open.unanswered, true))
        });
        tokio::time::sleep(WITNESS_PAUSE).await;
    }
    inbox.send(move |state| {
        state.members.lost.extend(suspects);
        true
    });
}
