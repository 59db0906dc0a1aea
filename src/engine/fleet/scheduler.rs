//! One object's exchange with a custom scheduler.

use std::time::{Duration, Instant};

use crate::{
    engine::{agenda::Running, task::TaskId},
    plan::scheduling::{Answer, Question},
};

const ASK_AGAIN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct SchedulerRequest {
    asking: Option<(Question, Running)>,
    answer: Option<(Answer, Instant)>,
}

impl SchedulerRequest {
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_ref().map(|(answer, _)| answer)
    }

    pub fn awaits_its_first_answer(&self) -> bool {
        self.asking.is_some() && self.answer.is_none()
    }

    /// Asks, unless this very question is on its way. If it has just had an unusable answer, says when to ask again.
    pub fn ask(
        &mut self,
        question: &Question,
        now: Instant,
        start: impl FnOnce() -> Running,
    ) -> Option<Instant> {
        if let Some((answer, time)) = &self.answer
            && answer.question == *question
            && now < *time + ASK_AGAIN
        {
            return Some(*time + ASK_AGAIN);
        }
        if self
            .asking
            .as_ref()
            .is_none_or(|(asked, _)| asked != question)
        {
            self.asking = Some((question.clone(), start()));
        }
        None
    }

    pub fn withdraw(&mut self) {
        self.asking = None;
    }

    /// Says whether it was waiting for this.
    pub fn answered(&mut self, task: TaskId, answer: Answer, now: Instant) -> bool {
        let was_asked = self
            .asking
            .take_if(|(_, running)| running.is(task))
            .is_some();
        if was_asked {
            self.answer = Some((answer, now));
        }
        was_asked
    }
}
