//! The exchanges with custom schedulers.

use std::time::{Duration, Instant};

use crate::{
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
    },
    plan::{
        host::{Host, Stored, Touched},
        ids::{ObjectId, ObjectMap},
        planner::Planner,
        scheduling::{Answer, Question},
    },
};

const ASK_AGAIN: Duration = Duration::from_secs(10);

/// Of the objects that have ever asked one.
#[derive(Default)]
pub struct Schedulers(ObjectMap<Exchange>);

/// One object's open question, and the last answer with its time.
#[derive(Default)]
struct Exchange {
    asking: Option<(Question, Running)>,
    answer: Option<(Answer, Instant)>,
}

impl Schedulers {
    pub fn answer(&self, id: ObjectId) -> Option<&Answer> {
        let (answer, _) = self.0.get(id)?.answer.as_ref()?;
        Some(answer)
    }

    pub fn awaits_a_first_answer(&self, id: ObjectId) -> bool {
        let exchange = self.0.get(id);
        exchange.is_some_and(|exchange| exchange.asking.is_some() && exchange.answer.is_none())
    }

    pub fn follow(&mut self, host: &Host, planner: &Planner, touched: &Touched) {
        match touched {
            Touched::Gone(gone) => drop(self.0.remove(gone.id)),
            // A scheduler that has changed is asked again at once.
            Touched::Schedulers => {
                for stored in host.objects() {
                    if planner
                        .plan(stored.id)
                        .is_some_and(|plan| plan.ruling.ask.is_some())
                    {
                        self.0.remove(stored.id);
                    }
                }
            }
            _ => {}
        }
    }

    /// Asks a new plan's question, unless it is on its way. If it has just had an unusable answer, says when to ask again.
    pub fn ask(
        &mut self,
        host: &Host,
        stored: Stored,
        question: Option<&Question>,
        agenda: &mut Agenda,
    ) -> Option<Instant> {
        if question.is_some() && self.0.get(stored.id).is_none() {
            self.0.insert(stored.id, Exchange::default());
        }
        let exchange = self.0.get_mut(stored.id)?;
        let Some(question) = question else {
            exchange.asking = None;
            return None;
        };
        if let Some((answer, time)) = &exchange.answer
            && answer.question == *question
            && agenda.now.instant < *time + ASK_AGAIN
        {
            return Some(*time + ASK_AGAIN);
        }
        if exchange
            .asking
            .as_ref()
            .is_none_or(|(asked, _)| asked != question)
        {
            let name = &question.scheduler;
            let scheduler = host.scheduler(name).cloned().ok_or_else(|| {
                format!(
                    "there is no Scheduler {name:?} in namespace {:?}",
                    host.system_namespace()
                )
            });
            let task = Task::AskScheduler(stored.key.clone(), question.clone(), scheduler);
            exchange.asking = Some((question.clone(), agenda.start(task)));
        }
        None
    }

    /// Says whether the object was waiting for this.
    pub fn answered(&mut self, id: ObjectId, task: TaskId, answer: Answer, now: Instant) -> bool {
        let Some(exchange) = self.0.get_mut(id) else {
            return false;
        };
        let was_asked = exchange
            .asking
            .take_if(|(_, running)| running.is(task))
            .is_some();
        if was_asked {
            exchange.answer = Some((answer, now));
        }
        was_asked
    }
}
