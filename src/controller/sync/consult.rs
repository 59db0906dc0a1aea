//! What a policy's decision may need from outside: members' capacity, and a custom scheduler's answer.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Engine, Message,
    tracked::{Key, Tracked},
};
use crate::{
    api::ObjectKey,
    cluster::Error,
    controller::{context::Task, scheduling},
    plan::scheduling::{Answer, Capacity},
};

const ASK_AGAIN: Duration = Duration::from_secs(10);
const PROBES_PER_CAPACITY: u32 = 3;

impl Engine {
    /// Fetches what the object's plan found missing: a scheduler's answer, or the members' capacity.
    pub(super) fn consult(&mut self, key: &Key, now: Instant) {
        let Some(tracked) = self.objects.get_mut(key) else {
            return;
        };
        let Some(planned) = &mut tracked.planned else {
            return;
        };
        if planned.plan.ruling.wants_capacity {
            let period = self.context.config.cluster_health_check.period.0 * PROBES_PER_CAPACITY;
            for (member, lane) in self
                .lanes
                .iter_mut()
                .filter(|(_, lane)| lane.capacity_task.is_none())
            {
                let (member, post) = (member.clone(), self.post.clone());
                lane.capacity_task = lane.connection.clone().map(|connection| {
                    Task::spawn(async move {
                        while post
                            .send(Message::Capacity {
                                member: member.clone(),
                                capacity: scheduling::capacity(&connection.cluster).await,
                            })
                            .is_ok()
                        {
                            tokio::time::sleep(period).await;
                        }
                    })
                });
            }
        }
        let Some(question) = planned.plan.ruling.ask.clone() else {
            return tracked
                .consultation
                .iter_mut()
                .for_each(|consultation| consultation.asking = None);
        };
        let consultation = tracked.consultation.get_or_insert_default();
        let retry = consultation
            .answer
            .as_ref()
            .filter(|(answer, _)| answer.question == question)
            .map(|(_, at)| *at + ASK_AGAIN);
        if let Some(retry) = retry.filter(|retry| *retry > now) {
            planned.expires = planned.expires.into_iter().chain([retry]).min();
            self.timers.insert((retry, key.clone()));
        } else if consultation
            .asking
            .as_ref()
            .is_none_or(|(asked, _)| *asked != question)
        {
            let scheduler = self
                .policies
                .schedulers
                .objects
                .get(&ObjectKey::new(
                    &self.context.system_namespace,
                    &question.scheduler,
                ))
                .cloned();
            let missing = format!(
                "there is no Scheduler {:?} in namespace {:?}",
                question.scheduler, self.context.system_namespace
            );
            let (key, post, turns, asked) = (
                key.clone(),
                self.post.clone(),
                self.policies.questions.clone(),
                question.clone(),
            );
            let task = Task::spawn(async move {
                let _turn = turns.acquire().await;
                let reply = match scheduler {
                    Some(scheduler) => scheduling::ask(&scheduler.spec, &question).await,
                    None => Err(missing),
                };
                drop(post.send(Message::Answered(key, Box::new(Answer { question, reply }))));
            });
            consultation.asking = Some((asked, task));
        }
    }

    pub(super) fn answered(&mut self, key: Key, answer: Answer) {
        let Some(consultation) = self
            .objects
            .get_mut(&key)
            .and_then(|tracked| tracked.consultation.as_mut())
        else {
            return;
        };
        if consultation
            .asking
            .take_if(|(asked, _)| *asked == answer.question)
            .is_some()
        {
            consultation.answer = Some((answer, Instant::now()));
            self.replan(key);
        }
    }

    pub(super) fn observe_capacity(&mut self, member: &str, capacity: Result<Capacity, Error>) {
        let wants_it = |tracked: &Tracked| {
            tracked
                .plan()
                .is_some_and(|plan| plan.ruling.wants_capacity)
        };
        let Some(lane) = self.lanes.get_mut(member) else {
            return;
        };
        if !self.objects.values().any(|tracked| wants_it(tracked)) {
            (lane.capacity, lane.capacity_task) = (None, None);
            return;
        }
        match (&lane.capacity, &capacity) {
            (Some(Ok(old)), Ok(new)) if old == new => return,
            (Some(_), Err(_)) => return,
            (None, Err(error)) => tracing::warn!("cannot measure the free capacity: {error}"),
            _ => {}
        }
        lane.capacity = Some(capacity);
        self.replan_where(wants_it);
    }
}
