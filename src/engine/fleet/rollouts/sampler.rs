//! The samples that are on their way from a Provider to a rollout's ledger.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    api::ObjectKey,
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
    },
    plan::{
        providers::Outcome,
        rollout::{Answer, SampleRequest},
    },
};

/// By the key of the policy. A rollout that samples nothing has no entry.
#[derive(Default)]
pub struct Sampler(BTreeMap<ObjectKey, Samples>);

/// The samples that a stored ledger calls for.
#[derive(Default)]
pub struct Wanted {
    pub all: Vec<SampleRequest>,
    /// Those of them that may be sent now.
    pub due: Vec<SampleRequest>,
}

#[derive(Default)]
struct Samples {
    asked: Vec<Question>,
    /// Each is kept until it is no longer wanted, so that a write that fails loses none.
    answers: Vec<Answer>,
}

struct Question {
    request: SampleRequest,
    asked_at: Timestamp,
    task: Running,
}

impl Sampler {
    pub fn answers(&self, unit: &ObjectKey) -> &[Answer] {
        self.0.get(unit).map_or(&[], |samples| &samples.answers)
    }

    /// Drops what is no longer wanted, and asks for what is due.
    pub fn follow(&mut self, unit: &ObjectKey, wanted: Wanted, agenda: &mut Agenda) {
        if wanted.all.is_empty() {
            self.0.remove(unit);
            return;
        }
        let Samples { asked, answers } = self.0.entry(unit.clone()).or_default();
        asked.retain(|question| wanted.all.contains(&question.request));
        answers.retain(|answer| wanted.all.contains(&answer.request));
        let asked_at = agenda.now.in_whole_seconds();
        for request in wanted.due {
            let is_on_its_way = asked.iter().any(|question| question.request == request)
                || answers.iter().any(|answer| answer.request == request);
            if is_on_its_way {
                continue;
            }
            match request.call.clone() {
                Ok(call) => asked.push(Question {
                    request,
                    asked_at,
                    task: agenda.start(Task::CallProvider(unit.clone(), Box::new(call))),
                }),
                Err(cause) => answers.push(Answer {
                    request,
                    asked_at,
                    outcome: Outcome::NoAnswer(cause),
                }),
            }
        }
    }

    /// Says whether the task was one of its own.
    pub fn answered(&mut self, task: TaskId, unit: &ObjectKey, outcome: &Outcome) -> bool {
        let Some(Samples { asked, answers }) = self.0.get_mut(unit) else {
            return false;
        };
        let Some(index) = asked.iter().position(|question| question.task.is(task)) else {
            return false;
        };
        let question = asked.swap_remove(index);
        answers.push(Answer {
            request: question.request,
            asked_at: question.asked_at,
            outcome: outcome.clone(),
        });
        true
    }
}
