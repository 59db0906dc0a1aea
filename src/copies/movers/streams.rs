//! Talking to the movers, and passing their streams from one member to the other.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::{
    command_line,
    files::{Files, Mount, OnRead, Question, Reads, Refusal, Round},
};
use crate::{
    api::{ObjectKey, duration::GoDuration},
    cluster::{
        Cluster,
        exec::{Exec, Output, ProcessInput, ProcessOutput},
    },
    mover::{Job, Staging, Summary},
    plan::data::{
        mover_pod::{CONTAINER, mount_path},
        mover_user::User,
    },
};

/// A mover reports twice a second.
const SILENCE: Duration = Duration::from_secs(60);
/// When a mover takes no more input, it may be about to say why.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// A runtime may never report the end of a process that has left input unread.
const SILENCE_AFTER_A_COMPLAINT: Duration = Duration::from_secs(5);
const PATIENCE_WITH_ID: Duration = Duration::from_secs(10);
const LONGEST_TEXT: usize = 16 * 1024;
/// That of a survey with its samples.
const LONGEST_LINE: usize = 2 << 20;

/// Reaches the files by running commands in the movers.
pub struct Streams;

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
        Box::pin(async move {
            let staging = Staging::default();
            let sending = begin(Job::Send, source, &staging);
            let receiving = begin(Job::Receive, destination, &staging);
            connect(futures::try_join!(sending, receiving)?, on_read).await
        })
    }

    fn stage<'a>(
        &'a self,
        source: Mount<'a>,
        destination: Mount<'a>,
        round: Round<'a>,
        on_read: OnRead<'a>,
    ) -> BoxFuture<'a, Result<Summary>> {
        Box::pin(async move {
            let mut staging = Staging {
                pass: Some(round.pass.to_owned()),
                ..Staging::default()
            };
            if let Reads::Snapshot { live } = round.reads {
                staging.is_snapshot = true;
                staging.live = live.map(|claim| mount_path(&claim.name));
            }
            let sending = begin(Job::List, source, &staging);
            let receiving = begin(Job::Stage, destination, &staging);
            connect(futures::try_join!(sending, receiving)?, on_read).await
        })
    }

    fn user_of<'a>(
        &'a self,
        member: &'a Cluster,
        pod: &'a ObjectKey,
        container: &'a str,
    ) -> BoxFuture<'a, Option<User>> {
        Box::pin(async move {
            let printed = timeout(PATIENCE_WITH_ID, run_id(member, pod, container)).await;
            User::of_id(&printed.ok()?.ok()?)
        })
    }
}

async fn ask(mount: Mount<'_>, question: Question<'_>) -> Result<Summary> {
    let mut staging = Staging::default();
    let job = match question {
        Question::Owner => Job::Owner,
        Question::Survey => Job::Survey,
        Question::Inspect => Job::Inspect,
        Question::Probe(_) => Job::Probe,
        Question::Clear => Job::Clear,
        Question::Settle(committed) => {
            staging.committed = committed.map(str::to_owned);
            Job::Settle
        }
        Question::Release => Job::Release,
    };
    let (mut input, mut reader) = begin(job, mount, &staging).await?;
    if let Question::Probe(survey) = question {
        let line = serde_json::to_string(survey)? + "\n";
        let written = timeout(SILENCE, input.write(line.as_bytes())).await;
        written.with_context(|| format!("the mover of {} takes no input", reader.title))??;
    }
    loop {
        if let Said::Done(summary) = reader.next(&|_| ()).await? {
            return Ok(summary);
        }
    }
}

/// A job that has begun: its input, and what it writes.
type Running = (ProcessInput, Reader);

/// Passes on what each of two jobs writes to the other, until the destination's is done.
async fn connect((sending, receiving): (Running, Running), on_read: OnRead<'_>) -> Result<Summary> {
    let (mut to_sender, mut sender) = sending;
    let (mut to_receiver, mut receiver) = receiving;
    let summary = tokio::select! {
        biased;
        summary = receiver.relay(&mut to_sender, &|_| ()) => summary,
        Err(error) = sender.relay(&mut to_receiver, on_read) => Err(error),
    }?;
    Ok(Summary {
        wire_bytes: sender.bytes_relayed + receiver.bytes_relayed,
        ..summary
    })
}

async fn begin(job: Job, mount: Mount<'_>, staging: &Staging) -> Result<Running> {
    let title = mount.title();
    let exec = Exec {
        pod: mount.pod,
        container: CONTAINER,
        command: &command_line::of_job(job, &mount.claim.name, mount.rules, staging),
        stdin: true,
        tty: false,
    };
    let started = mount.member.exec(&exec).await;
    let (input, output) = started.with_context(|| format!("cannot reach the mover of {title}"))?;
    let reader = Reader {
        output,
        title,
        line: Vec::new(),
        complaint: String::new(),
        bytes_read: 0,
        bytes_relayed: 0,
    };
    Ok((input, reader))
}

async fn run_id(member: &Cluster, pod: &ObjectKey, container: &str) -> Result<String> {
    let exec = Exec {
        pod,
        container,
        command: &["id".to_owned()],
        stdin: false,
        tty: false,
    };
    let (_input, mut output) = member.exec(&exec).await?;
    let mut printed = Vec::new();
    while printed.len() < LONGEST_TEXT {
        match output.next().await? {
            Output::Stdout(bytes) => printed.extend(bytes),
            Output::Stderr(_) => {}
            Output::Exit(_) => break,
        }
    }
    Ok(String::from_utf8(printed)?)
}

/// What one job of a mover writes.
struct Reader {
    output: ProcessOutput,
    title: String,
    /// The beginning of a line on stderr.
    line: Vec<u8>,
    /// The lines that were neither progress nor a summary.
    complaint: String,
    bytes_read: u64,
    bytes_relayed: u64,
}

enum Said {
    ToTheOtherMover(Bytes),
    Done(Summary),
}

impl Reader {
    /// A mover that gives no summary stays until it is hung up on.
    async fn relay(&mut self, to: &mut ProcessInput, on_read: OnRead<'_>) -> Result<Summary> {
        loop {
            let bytes = match self.next(on_read).await? {
                Said::ToTheOtherMover(bytes) => bytes,
                Said::Done(summary) => return Ok(summary),
            };
            self.bytes_relayed += bytes.len() as u64;
            if let Err(error) = to.write(&bytes).await {
                sleep(LAST_WORDS).await;
                return Err(error).context("the connection to a mover was lost");
            }
        }
    }

    async fn next(&mut self, on_read: OnRead<'_>) -> Result<Said> {
        loop {
            let title = &self.title;
            let complaint = self.complaint.trim();
            let has_complained = !complaint.is_empty();
            let refusal = || Refusal(format!("{title}: {complaint}"));
            let patience = if has_complained {
                SILENCE_AFTER_A_COMPLAINT
            } else {
                SILENCE
            };
            let output = match timeout(patience, self.output.next()).await {
                Ok(output) => output,
                Err(_) if has_complained => bail!(refusal()),
                Err(_) => bail!(
                    "the mover of {title} has been silent for {}",
                    GoDuration(SILENCE)
                ),
            };
            match output.with_context(|| format!("the mover of {title} was lost"))? {
                Output::Stdout(bytes) => return Ok(Said::ToTheOtherMover(bytes)),
                Output::Stderr(bytes) => {
                    if let Some(summary) = self.take_in(&bytes, on_read)? {
                        return Ok(Said::Done(summary));
                    }
                }
                Output::Exit(1) if has_complained => bail!(refusal()),
                Output::Exit(code) => {
                    bail!(
                        "the mover of {title} ended with code {code}, as it does when its Pod is evicted"
                    )
                }
            }
        }
    }

    fn take_in(&mut self, stderr: &[u8], on_read: OnRead<'_>) -> Result<Option<Summary>> {
        let no_result = || format!("the mover of {} gave no result", self.title);
        for piece in stderr.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            ensure!(self.line.len() < LONGEST_LINE, no_result());
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = std::mem::take(&mut self.line);
            let line = String::from_utf8_lossy(&line);
            if line.starts_with('{') {
                return serde_json::from_str(&line)
                    .map(Some)
                    .with_context(no_result);
            }
            match line.trim_end().parse::<u64>() {
                Ok(bytes) => {
                    on_read(bytes.saturating_sub(self.bytes_read));
                    self.bytes_read = bytes;
                }
                Err(_) if self.complaint.len() < LONGEST_TEXT => self.complaint.push_str(&line),
                Err(_) => {}
            }
        }
        Ok(None)
    }
}
