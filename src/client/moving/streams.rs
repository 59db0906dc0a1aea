//! Talking to the movers, and passing their streams from one member to the other.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use tokio::time::timeout;

use super::{
    command_line,
    movers::Movers,
    volumes::{Summaries, Volume, each},
};
use crate::{
    api::{ObjectKey, duration::GoDuration},
    cluster::exec::{Exec, Output, ProcessInput, ProcessOutput},
    mover::{Job, Summary},
    plan::data::mover_pod::CONTAINER,
};

/// A mover reports twice a second.
const SILENCE: Duration = Duration::from_secs(60);
/// When one stream breaks, the destination may be about to say why.
const LAST_WORDS: Duration = Duration::from_secs(2);
const LONGEST_TEXT: usize = 16 * 1024;

/// A mover said what is wrong, so the connection is not at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// Is told how many more bytes a mover has read.
type OnRead<'a> = &'a (dyn Fn(u64) + Sync);

/// What one job of a mover writes.
struct Reader {
    output: ProcessOutput,
    title: String,
    /// What has come on stderr since the last report of progress.
    stderr: String,
    bytes_read: u64,
}

impl Movers {
    /// For a job that takes no input.
    pub async fn ask_of_each<'g>(
        &self,
        job: Job,
        volumes: Vec<&'g Volume>,
    ) -> Result<Summaries<'g>> {
        each(volumes, |volume| self.ask(job, &volume.key)).await
    }

    async fn ask(&self, job: Job, claim: &ObjectKey) -> Result<Summary> {
        let (_input, mut reader) = self.begin(job, claim).await?;
        reader.summary().await
    }

    /// Makes the destination's volume like this one.
    pub async fn pass(
        &self,
        destination: &Movers,
        claim: &ObjectKey,
        on_read: OnRead<'_>,
    ) -> Result<Summary> {
        let (listing, sending, receiving) = futures::try_join!(
            destination.begin(Job::List, claim),
            self.begin(Job::Send, claim),
            destination.begin(Job::Receive, claim),
        )?;
        let (_input, mut index) = listing;
        let (mut to_sender, mut sender) = sending;
        let (mut to_receiver, mut receiver) = receiving;
        let mut summary = std::pin::pin!(receiver.summary());
        let broken = tokio::select! {
            biased;
            summary = &mut summary => return summary,
            Err(error) = index.relay(&mut to_sender, &|_| ()) => error,
            Err(error) = sender.relay(&mut to_receiver, on_read) => error,
        };
        match timeout(LAST_WORDS, summary).await {
            Ok(Err(error)) if error.is::<Refusal>() => Err(error),
            _ => Err(broken),
        }
    }

    async fn begin(&self, job: Job, claim: &ObjectKey) -> Result<(ProcessInput, Reader)> {
        let title = format!("the claim {claim} in {}", self.member.name());
        let exec = Exec {
            pod: self
                .pods
                .get(claim)
                .with_context(|| format!("{title} has no mover"))?,
            container: CONTAINER,
            command: &command_line::of_job(job, &claim.name),
            stdin: true,
            tty: false,
        };
        let (input, output) = self
            .member
            .exec(&exec)
            .await
            .with_context(|| format!("cannot reach the mover of {title}"))?;
        Ok((
            input,
            Reader {
                output,
                title,
                stderr: String::new(),
                bytes_read: 0,
            },
        ))
    }
}

impl Reader {
    /// Ends only with an error: a mover stays until it is hung up on.
    async fn relay(&mut self, to: &mut ProcessInput, on_read: OnRead<'_>) -> Result<()> {
        loop {
            let bytes = self.next(on_read).await?;
            to.write(&bytes)
                .await
                .context("the connection to a mover was lost")?;
        }
    }

    async fn summary(&mut self) -> Result<Summary> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") && line.len() < LONGEST_TEXT {
            line.extend(self.next(&|_| ()).await?);
        }
        serde_json::from_slice(&line)
            .with_context(|| format!("the mover of {} gave no result", self.title))
    }

    async fn next(&mut self, on_read: OnRead<'_>) -> Result<Bytes> {
        loop {
            let output = timeout(SILENCE, self.output.next()).await;
            let output = output.map_err(|_| {
                anyhow!(
                    "the mover of {} has been silent for {}",
                    self.title,
                    GoDuration(SILENCE)
                )
            })?;
            match output.with_context(|| format!("the mover of {} was lost", self.title))? {
                Output::Stdout(bytes) => return Ok(bytes),
                Output::Stderr(bytes) => self.take_in(&String::from_utf8_lossy(&bytes), on_read),
                Output::Exit(1) if !self.stderr.trim().is_empty() => {
                    bail!(Refusal(format!("{}: {}", self.title, self.stderr.trim())))
                }
                Output::Exit(code) => bail!(
                    "the mover of {} ended with code {code}, as it does when its Pod is evicted",
                    self.title
                ),
            }
        }
    }

    fn take_in(&mut self, stderr: &str, on_read: OnRead<'_>) {
        for line in stderr.split_inclusive('\n') {
            match line.trim_end().parse::<u64>() {
                Ok(bytes) => {
                    on_read(bytes.saturating_sub(self.bytes_read));
                    self.bytes_read = bytes;
                }
                Err(_) if self.stderr.len() < LONGEST_TEXT => self.stderr.push_str(line),
                Err(_) => {}
            }
        }
    }
}
