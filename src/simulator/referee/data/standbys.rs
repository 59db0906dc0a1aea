//! A standby's copy is whole at every moment, so a pass may be cut anywhere.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    history::check_consistency,
    lineage::Lineage,
    sight::{Sight, is_a_failover},
};
use crate::{
    api::names,
    simulator::{
        node::{CLAIMS, Writes},
        referee::write::Write,
        scene::{MEMBERS, SHOP},
        server::{Clusters, Id, Server, annotation, is_terminating, uid},
    },
};

/// The referee looks at the members only every so often.
const SINCE_THE_LAST_LOOK: Duration = Duration::from_secs(3);

/// What a member says that its standby claims hold.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Committed {
    pass: String,
    copy_as_of: Timestamp,
    claims: Vec<CommittedClaim>,
}

#[derive(Deserialize)]
struct CommittedClaim {
    name: String,
    uid: String,
    digest: String,
}

/// The copies that have been committed.
#[derive(Default)]
pub struct Standbys {
    /// By member: the length of its log of Secrets, and the copies in those.
    copies: BTreeMap<&'static str, (usize, Vec<Committed>)>,
    /// The passes whose copies have been compared with the history.
    judged: BTreeSet<String>,
    /// The UIDs of the claims to which a mover was the last to write.
    pub filled: BTreeSet<String>,
    /// The last time that each member was seen to be lost.
    lost_at: BTreeMap<&'static str, Instant>,
    /// The storage has lost a standby's files, which nobody can know before a mover has looked.
    pub may_be_damaged: bool,
}

impl Committed {
    fn of(secret: &Value) -> Option<Self> {
        secret["metadata"]["labels"].get(names::STANDBY_COPY)?;
        let encoded = secret["data"]["copy.json"].as_str()?;
        Some(serde_json::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
    }

    /// Whether its claims are all there, and still reserved.
    fn stands_in(&self, member: &Server) -> bool {
        self.claims.iter().all(|copied| {
            let claim = member.get(&Id::new(CLAIMS, SHOP, &copied.name));
            claim.is_some_and(|claim| uid(claim) == copied.uid && is_reserved(claim))
        })
    }

    /// What a failover would find, by claim.
    fn content<'a>(&'a self, member: &'a Server) -> BTreeMap<&'a str, &'a Writes> {
        let settle = |claim: &'a CommittedClaim| {
            let content = member.disks.settled(&claim.uid, &claim.digest);
            (claim.name.as_str(), content)
        };
        self.claims.iter().map(settle).collect()
    }
}

/// Whether only movers have written to it since it was last the current one.
pub fn is_reserved(claim: &Value) -> bool {
    let mark = annotation(claim, names::DATA).map(serde_json::from_str::<Value>);
    !is_terminating(claim) && mark.is_some_and(|mark| mark.unwrap()["generation"] == 0)
}

impl Standbys {
    /// The date of the copy that a failover to this member would find.
    pub fn copy_in(&self, member: &str, clusters: &Clusters) -> Option<Timestamp> {
        let (_, copies) = self.copies.get(member)?;
        let standing = copies.iter().find(|copy| copy.stands_in(&clusters[member]));
        standing.map(|copy| copy.copy_as_of)
    }

    pub fn review(&mut self, clusters: &Clusters, sight: &Sight, lineages: &[Lineage]) {
        for &member in &sight.lost {
            self.lost_at.insert(member, sight.now);
        }
        for member in MEMBERS {
            let server = &clusters[member];
            let (seen, copies) = self.copies.entry(member).or_default();
            let logged = server.log("secrets").len();
            if std::mem::replace(seen, logged) != logged {
                let secrets = server.list("secrets");
                *copies = Vec::from_iter(secrets.filter_map(|(_, secret)| Committed::of(secret)));
            }
            if self.may_be_damaged {
                continue;
            }
            for copy in copies.iter().filter(|copy| copy.stands_in(server)) {
                let what = format!("the copy in {member}");
                let content = copy.content(server);
                for claim in &copy.claims {
                    let found = content[claim.name.as_str()];
                    assert!(
                        found.digest() == claim.digest,
                        "{what} is not what was committed: {} would settle as {found:?}",
                        claim.name
                    );
                }
                if !self.judged.insert(copy.pass.clone()) {
                    continue;
                }
                check_consistency(&what, &content);
                for lineage in lineages.iter().filter(|lineage| !lineage.is_in_doubt()) {
                    let mut claims = content.keys();
                    if claims.any(|claim| lineage.workload.has_claim(claim)) {
                        lineage.history.check_copy(&what, copy.copy_as_of, &content);
                    }
                }
            }
        }
    }

    /// The controller consents to a failover only if the policy asks for that, and the source is lost.
    pub fn check_write(&self, write: &Write, began: Instant, is_automatic: bool) {
        let has_consent = |stored: &Value| stored["spec"]["consent"].is_object();
        let Some(after) = write.after().filter(|after| is_a_failover(after)) else {
            return;
        };
        if !has_consent(after) || write.before.is_some_and(has_consent) {
            return;
        }
        assert!(is_automatic, "{write}: only a person may fail over");
        let source = after["spec"]["from"].as_str().unwrap_or_default();
        let lost_at = self.lost_at.get(source);
        assert!(
            lost_at.is_some_and(|time| began <= *time + SINCE_THE_LAST_LOOK),
            "{write}: {source} is not lost"
        );
    }
}
