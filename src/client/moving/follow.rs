//! Following one Move to its end: giving the consent, telling each step, and judging how it ended.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    leader::{NO_LEADER, is_leading},
    moves::api_of,
    objects::Objects,
    question::question,
    report::MoveReport,
};
use crate::{
    api::{
        code::{Code, Reason},
        condition::{Condition, READY},
        duration::GoDuration,
        moves::{DataChoice, Move, MovePlan, MoveStatus, Phase},
        size::ByteSize,
    },
    client::{Advice, Session, host, interruptible, steps::OnStep},
    cluster::{Cluster, waiting::Patience},
};

/// For a sign that a controller has seen a new Move. It is longer than a change of leader takes.
const FIRST_ANSWER: Duration = Duration::from_secs(30);
/// For the end of a step whose time is up.
const LAST_WORD: Duration = Duration::from_secs(5);
/// The steps of a move that carries data, in order.
const STEPS: [Phase; 5] = [
    Phase::Preparing,
    Phase::Copying,
    Phase::Stopping,
    Phase::Verifying,
    Phase::Starting,
];
const GOES_ON: &str = "the move goes on, so run this again to follow it, or add --abort";

/// One Move, as it was last read.
pub(super) struct Follower<'a> {
    session: &'a Session,
    host: &'a Cluster,
    current: Move,
    /// Someone has deleted it, and the controller has let it go.
    is_gone: bool,
    /// The last phase that the user has heard of.
    told: Option<Phase>,
}

impl<'a> Follower<'a> {
    pub fn new(session: &'a Session, host: &'a Cluster, current: Move) -> Self {
        Self {
            session,
            host,
            current,
            is_gone: false,
            told: None,
        }
    }

    /// Shows the controller's plan and asks. Without a yes, the Move is deleted, and has changed nothing.
    pub async fn begin(mut self, yes: bool, show: &mut OnStep<'_, MovePlan>) -> Result<MoveReport> {
        let consent = match self.ask(yes, show).await {
            Ok(Some(consent)) => consent,
            Ok(None) => return self.verdict(),
            Err(error) => return Err(self.withdraw(error).await),
        };
        let agreed = self.edit(json!({"consent": consent})).await;
        agreed.context("the move may have begun; run this again")?;
        self.told = Some(Phase::WaitingForConsent);
        self.resume().await
    }

    pub async fn resume(mut self) -> Result<MoveReport> {
        self.wait_for_the_end().await?;
        self.verdict()
    }

    pub async fn abort(mut self) -> Result<MoveReport> {
        let to = self.current.spec.to.clone();
        let too_late = || {
            anyhow!(
                "it has been ready in {to}, so it is too late to abort; let the move end, and then move it back"
            )
        };
        if self.status().memory.has_been_ready {
            return Err(too_late());
        }
        if !self.session.options.dry_run {
            self.edit(json!({"abort": true})).await?;
            let line = format!("Aborting the move to {to}");
            self.session.note(line);
            self.told = Some(self.current.phase());
            self.wait_for_the_end().await?;
            let reason = self.status().failure.map(|failure| failure.reason);
            match self.current.phase() {
                Phase::Moved
                    if self.current.fails_over() && !self.status().memory.has_been_ready =>
                {
                    bail!(
                        "the failover has ended, but cannot go back: the data stays in {to}, and later releases may start on it"
                    )
                }
                Phase::Moved => return Err(too_late()),
                Phase::Failed if matches!(reason, Some(Reason::Aborted | Reason::Refused)) => {}
                // It has ended in some other way, which only its own words tell.
                Phase::Failed => return self.verdict(),
                _ => return Err(self.vanished()),
            }
            self.check_the_source().await?;
        }
        Ok(MoveReport::Aborted {
            from: self.status().from,
            to,
        })
    }

    /// An abort ends even if the source is down, or has left. Then nothing is known to run.
    async fn check_the_source(&self) -> Result<()> {
        let MoveStatus {
            from,
            workloads,
            memory,
            ..
        } = self.status();
        if from.is_empty() {
            return Ok(());
        }
        ensure!(!memory.source_in_doubt, source_is_lost(&from));
        let visible = host::visible_control_plane(self.session, self.host, None).await?;
        let objects = Objects::of(self.host, &visible);
        let mut patience = Patience::new(self.patience().min(FIRST_ANSWER));
        for name in &workloads {
            loop {
                let object = objects.get(name).await?.unwrap_or_default();
                let entry = object.status.entry(&from);
                let answering = entry.filter(|entry| !entry.has_code(Code::ClusterNotReady));
                let code = &answering.with_context(|| source_is_lost(&from))?.status;
                if memory.stopped_at.is_none() || has_started_again(code) {
                    break;
                }
                // The status may be a moment behind.
                ensure!(patience.allows_another_look().await, source_is_lost(&from));
            }
        }
        Ok(())
    }

    /// The consent to write; `None` if the Move has ended without needing one.
    async fn ask(&mut self, yes: bool, show: &mut OnStep<'_, MovePlan>) -> Result<Option<Value>> {
        let audience = self.session.audience.clone();
        interruptible(&*audience, self.wait_for_the_plan()).await??;
        if self.has_ended() {
            return Ok(None);
        }
        let plan = self.status().plan.context("the Move has no plan")?;
        show(&plan)?;
        let question = question(&plan, self.current.spec.data);
        self.session.confirm(&question, yes)?;
        Ok(Some(json!(plan.consent)))
    }

    /// Deletes a Move that has no consent. If another command has given one meanwhile, it is that command's.
    async fn withdraw(&mut self, error: Error) -> Error {
        let _ = self.look().await;
        let metadata = &self.current.metadata;
        if self.current.spec.consent.is_none()
            && let Err(also) = api_of(self.host, &self.current).delete(metadata).await
        {
            self.session.warn(format_args!(
                "the Move {} stays, and changes nothing without a consent: {also}",
                metadata.key()
            ));
        }
        error
    }

    async fn wait_for_the_plan(&mut self) -> Result<()> {
        let progress = self.session.progress("Checking the volumes", None);
        let mut first_answer = Patience::new(self.session.timeout_or(FIRST_ANSWER));
        while self.current.status.is_none() && self.current.metadata.finalizers.is_empty() {
            ensure!(first_answer.allows_another_look().await, NO_LEADER);
            self.look().await?;
            if self.is_gone {
                return Ok(());
            }
        }
        while self.current.phase() == Phase::Checking && !self.is_gone {
            if !self.status().memory.already_there.is_empty() {
                progress.describe(&activity(&self.status()));
            }
            self.wait_for_news().await?;
        }
        Ok(())
    }

    async fn wait_for_the_end(&mut self) -> Result<()> {
        let audience = self.session.audience.clone();
        let followed = interruptible(&*audience, self.follow()).await;
        followed.map_err(|error| anyhow!("{error}; {GOES_ON}"))??;
        for warning in self.status().warnings {
            self.session.warn(warning);
        }
        Ok(())
    }

    async fn follow(&mut self) -> Result<()> {
        let progress = self.session.progress("Moving", None);
        let began = Instant::now();
        // Whoever runs the command again wants to wait once more.
        let known_stall = self.status().stalled().cloned();
        if let Some(stall) = &known_stall {
            self.session
                .note(format_args!("Waiting: {}", stall.message));
        }
        loop {
            self.tell_steps();
            if self.has_ended() {
                return Ok(());
            }
            let status = self.status();
            let known_stall = known_stall.as_ref();
            if let Some(stall) = status.stalled()
                && status.observed_generation >= self.current.metadata.generation
                && (known_stall.is_none_or(|known| known.message != stall.message)
                    || began.elapsed() > self.patience())
            {
                bail!(Advice::new(&stall.message, GOES_ON));
            }
            progress.describe(&activity(&status));
            if let Err(error) = self.wait_for_news().await {
                bail!(Advice::new(format!("{error:#}"), GOES_ON));
            }
        }
    }

    /// Returns once the Move has changed, or has been silent for long under a controller that leads.
    async fn wait_for_news(&mut self) -> Result<()> {
        let seen = self.current.metadata.resource_version.clone();
        let mut patience = Patience::new(self.patience());
        let mut outage = None;
        while patience.allows_another_look().await {
            outage = self.look().await.err();
            if self.is_gone || self.current.metadata.resource_version != seen {
                return Ok(());
            }
        }
        if let Some(outage) = outage {
            return Err(outage);
        }
        // A tenant cannot tell who leads. A step that waits as long as we do is about to end.
        let is_led = is_leading(self.session, self.host).await?;
        let mut grace = Patience::new(LAST_WORD);
        while is_led.is_none() && grace.allows_another_look().await {
            self.look().await?;
            if self.is_gone || self.current.metadata.resource_version != seen {
                return Ok(());
            }
        }
        ensure!(
            is_led == Some(true),
            "no controller has told of the Move {} for {}",
            self.current.metadata.key(),
            GoDuration(self.patience())
        );
        Ok(())
    }

    async fn look(&mut self) -> Result<()> {
        let api = api_of(self.host, &self.current);
        let metadata = &self.current.metadata;
        match api.get::<Move>(&metadata.name).await? {
            Some(stored) if stored.metadata.uid == metadata.uid => self.current = stored,
            _ => self.is_gone = true,
        }
        Ok(())
    }

    /// The UID makes sure that it is this very Move.
    async fn edit(&mut self, spec: Value) -> Result<()> {
        let metadata = &self.current.metadata;
        let patch = json!({"metadata": {"uid": metadata.uid}, "spec": spec});
        let api = api_of(self.host, &self.current);
        self.current = api.merge(&metadata.name, &patch).await?;
        Ok(())
    }

    /// A short step may pass between two looks. It is told all the same, so that the output does not depend on timing.
    fn tell_steps(&mut self) {
        let phase = match self.current.phase() {
            // It has no line of its own.
            Phase::Committing => Phase::Verifying,
            phase => phase,
        };
        let told = self.told.replace(phase);
        if told == Some(phase) {
            return;
        }
        let place = |phase| STEPS.iter().position(|step| *step == phase);
        let mut news = vec![phase];
        if let Some(told) = told.filter(|told| !matches!(told, Phase::Returning | Phase::Aborting))
            && (place(phase).is_some() || (phase == Phase::Moved && self.status().figures.moved))
        {
            let first = place(told).map_or(0, |told| told + 1);
            let last = place(phase).unwrap_or(STEPS.len() - 1);
            news = STEPS.get(first..=last).unwrap_or_default().to_vec();
        }
        for line in news.into_iter().filter_map(|phase| self.line_for(phase)) {
            self.session.note(line);
        }
    }

    fn line_for(&self, phase: Phase) -> Option<String> {
        let from = self.status().from;
        let to = &self.current.spec.to;
        Some(match phase {
            Phase::Starting => format!("Starting it in {to}"),
            Phase::Returning => format!("Stopping it in {to} again"),
            Phase::Aborting => format!("Going back to {from}"),
            Phase::Preparing if self.current.fails_over() => format!("Checking the copy in {to}"),
            Phase::Stopping
                if self.current.fails_over() && self.status().memory.stopped_at.is_some() =>
            {
                format!("Stopping it in {from}")
            }
            _ if !self.carries_data() => return None,
            Phase::Preparing => format!("Making the claims in {to}"),
            Phase::Copying => format!("Copying while it runs in {from}"),
            Phase::Stopping => format!("Stopping it in {from}"),
            Phase::Verifying => "Copying what changed, and verifying every file".to_owned(),
            _ => return None,
        })
    }

    /// It is a success only if this Move has arrived, and what it took is ready.
    fn verdict(&self) -> Result<MoveReport> {
        let status = self.status();
        let to = self.current.spec.to.clone();
        match status.phase {
            Phase::Moved => {}
            Phase::Failed => {
                let whole = status.stalled().map(|stall| stall.message.clone());
                let cause = status.failure.map(|failure| failure.message);
                bail!(whole.or(cause).unwrap_or_default());
            }
            _ => return Err(self.vanished()),
        }
        let readiness = Condition::find(&status.conditions, READY);
        if !readiness.is_some_and(Condition::holds) {
            let cause = readiness.map(|ready| ready.message.clone());
            bail!(Advice::new(
                cause.unwrap_or_default(),
                "see `kubefedctl status`"
            ));
        }
        if self.current.spec.data == DataChoice::GiveUpDestination {
            return Ok(MoveReport::GivenUp { member: to });
        }
        if !status.figures.moved {
            return Ok(MoveReport::AlreadyThere { to });
        }
        let figures = status.figures;
        Ok(match self.current.spec.data {
            DataChoice::UseDestination => MoveReport::UsesDataIn {
                member: to,
                figures,
            },
            DataChoice::UseStandby => MoveReport::FailedOver {
                left_out: status
                    .plan
                    .iter()
                    .flat_map(|plan| plan.left_out.clone())
                    .collect(),
                copy_as_of: status
                    .plan
                    .and_then(|plan| plan.copy_as_of)
                    .context("the Move has no plan")?,
                from: status.from,
                to,
            },
            _ => MoveReport::Moved {
                from: status.from,
                to,
                with_data: self.carries_data(),
                figures,
            },
        })
    }

    fn vanished(&self) -> Error {
        anyhow!(Advice::new(
            format!(
                "the Move {} was deleted before it could tell whether it was aborted",
                self.current.metadata.key()
            ),
            "`kubefedctl status` says where it runs",
        ))
    }

    fn carries_data(&self) -> bool {
        self.current.spec.data == DataChoice::Carry && !self.status().workloads.is_empty()
    }

    fn has_ended(&self) -> bool {
        self.is_gone || self.current.phase().has_ended()
    }

    fn status(&self) -> MoveStatus {
        self.current.status.clone().unwrap_or_default()
    }

    fn patience(&self) -> Duration {
        self.session.timeout_or(self.current.spec.patience())
    }
}

/// Of a copy that was stopped. New content may wait, which keeps nothing from running.
fn has_started_again(code: &Code) -> bool {
    matches!(
        code,
        Code::Ok
            | Code::FieldConflict
            | Code::WaitingForRollout
            | Code::WaitingForSettings
            | Code::WaitingForWave
    )
}

pub(super) fn source_is_lost(from: &str) -> Advice {
    Advice::new(
        format!("the move has ended, but the workload is not known to run in {from} again"),
        "`kubefedctl status` says what it waits for",
    )
}

pub(super) fn not_ready(to: &str, cause: String) -> Error {
    anyhow!(cause).context(Advice::new(
        format!("it has moved to {to}, but is not ready there"),
        "see `kubefedctl status`",
    ))
}

/// How far the pass is, or else what the move waits for.
fn activity(status: &MoveStatus) -> String {
    let read = ByteSize(status.progress.bytes_read);
    match (status.phase, status.progress.bytes_total) {
        (Phase::Copying | Phase::Verifying, 0) => format!("{read} read"),
        (Phase::Copying | Phase::Verifying, total) => format!("{read} of {}", ByteSize(total)),
        _ => Condition::find(&status.conditions, READY)
            .map(|ready| ready.message.clone())
            .unwrap_or_default(),
    }
}
