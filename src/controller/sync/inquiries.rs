//! Keeping track of why copies are not ready. No Pod is watched or kept, so memory does not follow their number.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::{
    Engine, Message, Name,
    lane::STALL,
    tracked::{Key, Slot},
};
use crate::{
    controller::{context::Task, inquiry::Question},
    plan::health::{Finding, State},
};

/// How many inquiries a member gets at once, beside its writes.
pub const CONCURRENCY: usize = 2;
/// Most copies are ready before anyone has to look.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Lasts while a copy is not ready for the same reason, and asks less and less often.
pub struct Inquiry {
    id: u64,
    question: Question,
    /// The copy's version, and whether the status waits for the first finding.
    about: (Box<str>, bool),
    started: Instant,
    finding: Option<Finding>,
    _task: Task,
}

impl Slot {
    /// How its copy is doing, if it has one.
    pub fn state(&self) -> Option<State> {
        let finding = self.inquiry.as_ref().and_then(|it| it.finding.as_ref());
        Some(self.seen.as_ref()?.health.given(finding))
    }

    /// Until when the status waits for a first finding.
    pub fn awaits_finding(&self, now: Instant) -> Option<Instant> {
        let inquiry = self.inquiry.as_ref()?;
        let patience = inquiry.started + STALL;
        (inquiry.about.1 && inquiry.finding.is_none() && now < patience).then_some(patience)
    }
}

impl Engine {
    /// Starts and ends the inquiries about one object's copies.
    pub(super) fn inquire(&mut self, key: &Key, now: Instant) {
        let Some(tracked) = self.objects.get_mut(key) else {
            return;
        };
        let is_owned = tracked.object.is_some();
        for slot in &mut tracked.slots {
            let lane = self
                .lanes
                .get(&slot.member)
                .filter(|lane| lane.is_loaded(&key.kind));
            let seen = slot.seen.as_ref().filter(|_| is_owned);
            let (Some(lane), Some(seen), Some(lead)) =
                (lane, seen, seen.and_then(|it| it.health.lead.as_deref()))
            else {
                slot.inquiry = None;
                continue;
            };
            let question = Question {
                copy: key.object(),
                uid: seen.uid.to_string(),
                lead: lead.clone(),
            };
            let is_urgent = seen.health.needs_its_finding();
            let about = (seen.version.clone(), is_urgent);
            let is_open = |it: &Inquiry| it.question == question && it.about == about;
            let Some(connection) = lane
                .connection
                .as_ref()
                .filter(|_| !slot.inquiry.as_deref().is_some_and(is_open))
            else {
                continue;
            };
            self.last_id += 1;
            let (id, asked, turns) = (self.last_id, question.clone(), lane.inquiries.clone());
            let (cluster, post) = (connection.cluster.clone(), self.post.clone());
            let (key, member) = (key.clone(), slot.member.clone());
            let task = Task::spawn(async move {
                let mut pause = if is_urgent {
                    Duration::ZERO
                } else {
                    SHORTEST_PAUSE
                };
                loop {
                    tokio::time::sleep(pause).await;
                    let _turn = turns.acquire().await;
                    // Boxed, so that the many that sleep stay small.
                    let finding = asked.ask(&cluster).boxed().await.unwrap_or_else(|error| {
                        tracing::debug!("cannot tell why {} is not ready: {error}", asked.copy);
                        Finding::Nothing
                    });
                    let is_final = finding == Finding::WaitsForItsPod;
                    let (key, member) = (key.clone(), member.clone());
                    drop(post.send(Message::Found {
                        key,
                        member,
                        inquiry: id,
                        finding,
                    }));
                    if is_final {
                        return;
                    }
                    pause = (now.elapsed() / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                }
            });
            slot.inquiry = Some(Box::new(Inquiry {
                id,
                question,
                about,
                started: now,
                finding: None,
                _task: task,
            }));
        }
    }

    pub(super) fn found(&mut self, key: Key, member: &Name, id: u64, finding: Finding) {
        let tracked = self.objects.get_mut(&key);
        let inquiry = tracked.and_then(|it| it.find_slot(member)?.inquiry.as_mut());
        if let Some(inquiry) =
            inquiry.filter(|it| it.id == id && it.finding.as_ref() != Some(&finding))
        {
            inquiry.finding = Some(finding);
            self.dirty.insert(key);
        }
    }
}
