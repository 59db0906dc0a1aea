//! What a mover does to the volume beside it. Each order takes an instant, so a cut falls between two of them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    claims::CLAIMS,
    disks::{Disks, Journal},
    kubelet::has_started,
    writes::Writes,
};
use crate::simulator::server::{Answer, Id, Request, Server, items, uid};

/// One step of a mover's work.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Read,
    /// In place, which also deletes the mover's folder.
    Write(Writes),
    Stage {
        pass: String,
        content: Writes,
    },
    /// Applies a part of the journal, if that has this digest.
    BeginToSettle(Option<String>),
    /// Applies it if it has this digest, and drops it.
    Settle(Option<String>),
    Release,
}

/// What a mover answers, unless it refuses.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// As they are afterwards.
    pub files: Writes,
    pub has_a_folder: bool,
    /// As it was before.
    pub journal_digest: Option<String>,
}

impl Server {
    /// Only a Pod that runs can be reached, and a mover reaches only what it has mounted.
    pub fn answer_for_files(&mut self, request: &Request) -> Answer {
        let Some(pod) = self.stored(&request.id).filter(|pod| has_started(pod)) else {
            return Answer::refusal(404, "NotFound");
        };
        let claim = request.parameter("claim");
        if claim.is_empty() {
            return self.disks.holds.answer(uid(&pod), request);
        }
        let Some(stored) = self.stored(&Id::new(CLAIMS, &request.id.namespace, &claim)) else {
            return Answer::refusal(404, "NotFound");
        };
        let is_it = |source: &&Value| source["claimName"] == *claim;
        let volumes = items(&pod["spec"]["volumes"]);
        let source = volumes
            .map(|volume| &volume["persistentVolumeClaim"])
            .find(is_it);
        let source = source.unwrap_or_else(|| panic!("{} does not mount {claim}", request.id));
        let order = serde_json::from_str(&request.parameter("order")).unwrap();
        assert!(
            matches!(order, Order::Read) || source["readOnly"] != true,
            "{claim} is mounted read-only"
        );
        Answer::new(200, &json!(self.disks.obey(&claim, uid(&stored), order)))
    }
}

impl Disks {
    fn obey(&mut self, claim: &str, claim_uid: &str, order: Order) -> Result<Report, String> {
        self.operations += 1;
        let journal = self.journal(claim_uid).cloned();
        let journal_digest = journal.as_ref().map(|journal| journal.content.digest());
        match order {
            Order::Read => {}
            Order::Write(content) => {
                self.folders.remove(claim_uid);
                self.overwrite(claim, claim_uid, content);
            }
            Order::Stage { pass, content } => {
                if journal.is_some_and(|journal| journal.pass != pass) {
                    return Err(format!("{claim} holds the journal of another pass"));
                }
                if self.are_full {
                    return Err(format!("{claim} has no room for what has changed"));
                }
                let journal = Journal { pass, content };
                self.folders.insert(claim_uid.to_owned(), Some(journal));
            }
            Order::BeginToSettle(digest) => {
                if let Some(journal) = journal
                    && digest == journal_digest
                {
                    self.overwrite(claim, claim_uid, journal.content.all_but_the_last());
                }
            }
            Order::Settle(digest) => {
                if let Some(journal) = journal {
                    if digest == journal_digest {
                        self.overwrite(claim, claim_uid, journal.content);
                    }
                    self.folders.insert(claim_uid.to_owned(), None);
                }
            }
            Order::Release => drop(self.folders.remove(claim_uid)),
        }
        Ok(Report {
            files: self.volume(claim_uid).clone(),
            has_a_folder: self.has_a_folder(claim_uid),
            journal_digest,
        })
    }
}
