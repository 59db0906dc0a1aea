//! Which step a status calls for, and which status follows from it.

use jiff::Timestamp;

use super::{
    request::{Outcome, Step},
    situation::{Presence, Rival, Situation},
};
use crate::api::{
    code::Reason,
    moves::{Failure, Move, MoveStatus, Phase, Progress},
};

/// A Move's next status in the making.
pub struct Course<'a> {
    pub stored: &'a Move,
    pub situation: &'a Situation,
    pub status: MoveStatus,
    pub now: Timestamp,
}

impl Course<'_> {
    /// `None` while it waits for consent, and once it has ended.
    pub fn step(&self) -> Option<Step> {
        let status = &self.status;
        Some(match status.phase {
            Phase::Moved | Phase::Failed => return None,
            Phase::Checking | Phase::WaitingForConsent if status.failure.is_some() => Step::Undo,
            Phase::Checking if !status.memory.already_there.is_empty() => Step::Observe,
            Phase::Checking if status.objects().next().is_none() => Step::Resolve,
            Phase::Checking => Step::Survey,
            Phase::WaitingForConsent if self.stored.spec.consent.is_none() => return None,
            Phase::WaitingForConsent => Step::Confirm,
            Phase::Preparing => Step::Prepare,
            Phase::Copying => Step::Copy,
            Phase::Stopping => Step::Stop,
            Phase::Verifying => Step::Verify,
            Phase::Committing => Step::Commit,
            Phase::Starting if self.can_return() && self.stored.is_called_off() => Step::LastLook,
            Phase::Starting if status.memory.handed_over_at.is_none() => Step::HandOver,
            Phase::Starting if self.can_return() || self.holds_the_copys_revision() => Step::Arrive,
            Phase::Starting => Step::Finish,
            Phase::Returning if self.situation.awaited.is_some() => Step::Watch,
            Phase::Returning => Step::HandBack,
            Phase::Aborting => Step::Undo,
        })
    }

    /// Only a source that was seen to stop holds all that was written, and only until the destination has served.
    fn can_return(&self) -> bool {
        let memory = &self.status.memory;
        memory.stopped_at.is_some() && !memory.has_been_ready && self.situation.deleted.is_none()
    }

    /// Later releases follow as soon as a failover has ended, so it waits until the revision that wrote the copy has run.
    fn holds_the_copys_revision(&self) -> bool {
        self.stored.fails_over()
            && !self.status.memory.has_been_ready
            && !self.stored.is_called_off()
            && self.situation.deleted.is_none()
    }

    /// Acts on what has happened beside the steps. Says whether anything has.
    pub fn interrupt(&mut self) -> bool {
        let to = &self.stored.spec.to;
        let phase = self.status.phase;
        let is_handing_over = matches!(phase, Phase::Starting | Phase::Returning);
        match &self.situation.rival {
            _ if phase.has_ended() => return false,
            _ if self.stored.is_pass() => return self.interrupt_the_pass(),
            // Neither tidies up, since the movers and the claims are the other's now.
            Some(Rival::CameFirst(other)) => self.end(Failure::new(
                Reason::Refused,
                format!("the Move {other} has begun with the same objects; let it end, or abort it"),
            )),
            Some(Rival::Overrules(other)) => self.end(Failure::new(
                Reason::MoveFailed,
                format!("the Move {other} has overruled it"),
            )),
            _ if is_handing_over && self.situation.destination == Presence::Left => {
                self.end(Failure::new(
                    Reason::MoveFailed,
                    format!(
                        "{to} has left the federation, and the workload may run there; join it again, or run `kubefedctl move` with --use-data-in {}",
                        self.status.from
                    ),
                ))
            }
            _ if is_handing_over || self.status.failure.is_some() => return false,
            _ if self.stored.is_called_off() => self.give_up(aborted()),
            Some(Rival::GivesWay(_)) | None => match &self.situation.deleted {
                Some(workload) => self.give_up(Failure::new(
                    Reason::MoveFailed,
                    format!("{workload} has been deleted"),
                )),
                None => return false,
            },
        }
        true
    }

    /// It never waits for a person or for another Move: the next one comes soon enough.
    fn interrupt_the_pass(&mut self) -> bool {
        let situation = self.situation;
        let void = |cause: String| Failure::new(Reason::PassVoid, cause);
        let failure = if self.status.failure.is_some() {
            return false;
        } else if self.stored.is_called_off() {
            aborted()
        } else if self.status.phase == Phase::Committing {
            // Its copy is whole, and whoever waits for it may need that.
            return false;
        } else if let Some(Rival::CameFirst(other) | Rival::Overrules(other)) = &situation.rival {
            void(format!("it has given way to the Move {other}"))
        } else if let Some(workload) = &situation.deleted {
            void(format!("{workload} has been deleted"))
        } else if let Some(pause) = &situation.pause {
            let mut message = pause.clone();
            if self.status.memory.stopped_at.is_some() {
                let from = &self.status.from;
                message += &format!(
                    ", which keeps what this pass has stopped in {from} from starting again"
                );
            }
            Failure::new(Reason::Paused, message + "; run `kubefedctl resume`")
        } else {
            return false;
        };
        self.give_up(failure);
        true
    }

    /// Takes the way back from wherever it is.
    pub fn give_up(&mut self, mut failure: Failure) {
        let status = &self.status;
        if !status.phase.is_under_way() && failure.reason == Reason::MoveFailed {
            failure.reason = Reason::Refused;
        }
        let next = match self.step() {
            Some(Step::Resolve | Step::Observe) => Phase::Failed,
            // It has made nothing, and any movers are another's.
            Some(Step::Survey) if self.stored.is_pass() => Phase::Failed,
            Some(Step::Undo) => {
                self.status.warnings.push(failure.message);
                return self.enter(Phase::Failed);
            }
            Some(Step::Arrive | Step::Finish) if !self.can_return() => {
                failure.reason = Reason::DestinationNotReady;
                self.status.figures.moved = true;
                Phase::Moved
            }
            _ if !status.phase.is_under_way() => status.phase,
            _ if status.phase == Phase::Starting && self.can_return() => Phase::Returning,
            _ => Phase::Aborting,
        };
        self.status.failure = Some(failure);
        self.enter(next);
    }

    pub fn take_in(&mut self, outcome: Outcome) {
        let now = self.now;
        let status = &mut self.status;
        let next = match outcome {
            Outcome::NothingToDo { workloads } if workloads.is_empty() => Phase::Moved,
            Outcome::NothingToDo { workloads } => {
                status.memory.already_there = workloads;
                Phase::Checking
            }
            Outcome::Observed { cause } => {
                status.failure =
                    cause.map(|cause| Failure::new(Reason::DestinationNotReady, cause));
                Phase::Moved
            }
            Outcome::Resolved {
                from,
                workloads,
                others,
            } => {
                status.from = from;
                status.workloads = workloads;
                status.others = others;
                Phase::Checking
            }
            Outcome::Surveyed { plan, users } => {
                status.plan = Some(*plan);
                status.memory.users = users;
                Phase::WaitingForConsent
            }
            Outcome::Confirmed {
                relocation,
                holdings,
                source_stays,
            } => {
                status.memory.holdings = holdings;
                status.memory.relocation = Some(relocation);
                status.memory.source_stays = source_stays;
                Phase::Preparing
            }
            Outcome::Prepared { filled } => {
                status.memory.filled = filled;
                self.after_preparing()
            }
            Outcome::Planned {
                plan,
                relocation,
                holdings,
                baseline,
                warnings,
            } => {
                status.plan = Some(*plan);
                status.memory.relocation = Some(relocation);
                status.memory.holdings = holdings;
                status.memory.baseline = baseline;
                status.warnings.extend(warnings);
                Phase::Preparing
            }
            Outcome::PreparedToStage { filled, users } => {
                status.memory.filled = filled;
                status.memory.users = users;
                status.memory.stages = true;
                Phase::Copying
            }
            Outcome::Staged {
                pass,
                claims,
                generations,
                warnings,
            } => {
                status.figures.bytes += pass.bytes;
                status.figures.last_pass_seconds = pass.seconds;
                status.memory.staged = claims;
                status.memory.verified_generations = generations;
                status.warnings.extend(warnings);
                Phase::Committing
            }
            Outcome::Committed {
                copy_as_of,
                warnings,
            } => {
                status.copy_as_of = Some(copy_as_of);
                status.warnings.extend(warnings);
                if self.stored.is_pass() {
                    self.time_the_start();
                    Phase::Moved
                } else {
                    Phase::Starting
                }
            }
            Outcome::Copied(pass) => {
                status.figures.bytes += pass.bytes;
                status.figures.first_pass_seconds = pass.seconds;
                Phase::Stopping
            }
            Outcome::Stopped if self.stored.carries_data() => Phase::Verifying,
            Outcome::Stopped => Phase::Starting,
            Outcome::Verified { pass, generations } => {
                status.figures.bytes += pass.bytes;
                status.figures.last_pass_seconds = pass.seconds;
                status.memory.verified_generations = generations;
                Phase::Starting
            }
            Outcome::HandedOver => {
                status.memory.handed_over_at = Some(now);
                Phase::Starting
            }
            Outcome::HasBeenReady => {
                status.memory.has_started = true;
                status.memory.has_been_ready = true;
                status.failure = None;
                self.time_the_start();
                Phase::Starting
            }
            Outcome::NotReady { has_started, cause } => self.after_no_start(has_started, &cause),
            Outcome::Finished { cause, warnings } => {
                status.figures.moved = true;
                status.warnings.extend(warnings);
                status.failure =
                    cause.map(|cause| Failure::new(Reason::DestinationNotReady, cause));
                self.time_the_start();
                Phase::Moved
            }
            Outcome::HandedBack => Phase::Aborting,
            Outcome::Undone { warnings } => {
                status.warnings.extend(warnings);
                Phase::Failed
            }
        };
        self.enter(next);
    }

    fn after_preparing(&self) -> Phase {
        let has_a_source_to_stop = self.situation.source.is_ready()
            && !self.status.workloads.is_empty()
            && !self.status.memory.source_stays;
        if self.stored.carries_data() {
            Phase::Copying
        } else if has_a_source_to_stop {
            Phase::Stopping
        } else {
            Phase::Starting
        }
    }

    fn after_no_start(&mut self, has_started: bool, cause: &str) -> Phase {
        let has_a_way_back = self.can_return() && self.situation.source.is_ready();
        let status = &mut self.status;
        status.memory.has_started |= has_started;
        let to = &self.stored.spec.to;
        let (failure, next) = if self.stored.is_called_off() {
            (aborted(), Phase::Returning)
        } else if status.memory.has_started || !has_a_way_back {
            let failure = Failure::new(Reason::DestinationNotReady, cause);
            (failure, Phase::Starting)
        } else {
            let message = format!("no container has started in {to}: {cause}");
            (Failure::new(Reason::MoveFailed, message), Phase::Returning)
        };
        status.failure = Some(failure);
        next
    }

    fn time_the_start(&mut self) {
        let MoveStatus {
            memory, figures, ..
        } = &mut self.status;
        let seconds_since = |time: Option<Timestamp>| {
            time.map_or(0.0, |time| self.now.duration_since(time).as_secs_f64())
        };
        figures.downtime_seconds = seconds_since(memory.stopped_at);
        figures.start_up_seconds = seconds_since(memory.handed_over_at);
    }

    fn end(&mut self, failure: Failure) {
        self.status.failure = Some(failure);
        self.enter(Phase::Failed);
    }

    fn enter(&mut self, phase: Phase) {
        let status = &mut self.status;
        if status.phase == phase {
            return;
        }
        if phase == Phase::Failed && status.phase.is_under_way() {
            let Situation {
                source, awaited, ..
            } = self.situation;
            status.memory.source_in_doubt = !source.is_ready() || awaited.is_some();
        }
        status.phase = phase;
        status.since = Some(self.now);
        status.progress = Progress::default();
        if phase == Phase::Copying {
            let claims = status.plan.iter().flat_map(|plan| &plan.claims);
            status.progress.bytes_total = claims.filter_map(|claim| claim.bytes).sum();
        }
        if phase == Phase::Stopping {
            status.memory.stopped_at = Some(self.now);
        }
    }
}

fn aborted() -> Failure {
    Failure::new(Reason::Aborted, "it was aborted")
}
