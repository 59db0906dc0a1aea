//! Talking to the movers, and passing their streams from one member to the other.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::time::timeout;

use super::{
    command_line,
    files::{Files, Mount, OnRead, Question, Refusal},
};
use crate::{
    api::duration::GoDuration,
    cluster::exec::{Exec, Output, ProcessInput, ProcessOutput},
    mover::{Job, Summary},
    plan::data::mover_pod::CONTAINER,
};

/// A mover reports twice a second.
const SILENCE: Duration = Duration::from_secs(60);
/// When one stream breaks, the destination may be about to say why.
const LAST_WORDS: Duration = Duration::from_secs(2);
const LONGEST_TEXT: usize = 16 * 1024;

/// Reaches the files by running commands in the movers.
pub struct Streams;

/// What one job of a mover writes.
struct Reader {
    output: ProcessOutput,
    title: String,
    /// What has come on stderr since the last report of progress.
    stderr: String,
    bytes_read: u64,
}

impl Files for Streams {
    fn ask<'a>(
        &'a self,
        mount: Mount<'a>,
        question: Question<'a>,
    ) -> BoxFuture<'a, Result<Summary>> {
        Box::pin(ask(mount, question))
    }

    fn pass<'a>(
        &'a self,
        source: Mount<'a>,
        destination: Mount<'a>,
        on_read: OnRead<'a>,
    ) -> BoxFuture<'a, Result<Summary>> {
        Box::pin(pass(source, destination, on_read))
    }
}

async fn ask(mount: Mount<'_>, question: Question<'_>) -> Result<Summary> {
    let job = match question {
        Question::Owner | Question::Survey => Job::Survey,
        Question::Inspect | Question::Probe(_) => Job::Index,
        Question::Clear => Job::Clear,
    };
    let (_input, mut reader) = begin(job, mount).await?;
    reader.summary().await
}

async fn pass(source: Mount<'_>, destination: Mount<'_>, on_read: OnRead<'_>) -> Result<Summary> {
    let (listing, sending, receiving) = futures::try_join!(
        begin(Job::List, destination),
        begin(Job::Send, source),
        begin(Job::Receive, destination),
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

async fn begin(job: Job, mount: Mount<'_>) -> Result<(ProcessInput, Reader)> {
    let title = mount.title();
    let exec = Exec {
        pod: mount.pod,
        container: CONTAINER,
        command: &command_line::of_job(job, &mount.claim.name),
        stdin: true,
        tty: false,
    };
    let started = mount.member.exec(&exec).await;
    let (input, output) = started.with_context(|| format!("cannot reach the mover of {title}"))?;
    let reader = Reader {
        output,
        title,
        stderr: String::new(),
        bytes_read: 0,
    };
    Ok((input, reader))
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
