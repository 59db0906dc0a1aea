//! The command that holds a workload's writes while a pass reads its last changes.
//!
//! It prints `ready`, and lets go when its input ends. So a connection that is lost, or dropped, frees the workload.

use std::time::Duration;

use anyhow::{Error, Result, bail};
use futures::future::BoxFuture;
use tokio::time::timeout;

use crate::{
    api::{ObjectKey, code::Reason, duration::GoDuration},
    cluster::{
        Cluster,
        exec::{Exec, Output, ProcessInput, ProcessOutput},
    },
    plan::data::pass::Objection,
};

const READY: &[u8] = b"ready";
/// For the command to get ready, and to let go.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_LINE: usize = 4096;

/// A command that has said that writes are held.
pub trait Held: Send {
    /// Waits until it holds them no more, and says why.
    fn ended(&mut self) -> BoxFuture<'_, Error>;

    /// Lets go. It fails if the command may have done so before.
    fn release(self: Box<Self>) -> BoxFuture<'static, Result<()>>;
}

/// What it prints is never quoted, since it may hold the workload's secrets.
struct Command {
    input: ProcessInput,
    output: ProcessOutput,
    title: String,
}

pub(super) async fn begin(
    member: &Cluster,
    pod: &ObjectKey,
    container: &str,
    command: &[String],
) -> Result<Box<dyn Held>> {
    let exec = Exec {
        pod,
        container,
        command,
        stdin: true,
        tty: false,
    };
    let (input, output) = member.exec(&exec).await?;
    let mut running = Command {
        input,
        output,
        title: format!("the command in the Pod {pod} in {}", member.name()),
    };
    match timeout(PATIENCE, running.get_ready()).await {
        Ok(ready) => ready?,
        Err(_) => bail!(running.void(&format!(
            "has not printed `ready` within {}",
            GoDuration(PATIENCE)
        ))),
    }
    Ok(Box::new(running))
}

impl Command {
    async fn get_ready(&mut self) -> Result<(), Objection> {
        let mut line = Vec::new();
        loop {
            let bytes = match self.output.next().await {
                Ok(Output::Stdout(bytes)) => bytes,
                Ok(Output::Stderr(_)) => continue,
                Ok(Output::Exit(code)) => {
                    return Err(self.void(&format!("ended with code {code} before it was ready")));
                }
                Err(error) => return Err(self.void(&format!("did not get ready: {error}"))),
            };
            for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
                if line.len() < LONGEST_LINE {
                    line.extend_from_slice(piece);
                }
                if piece.ends_with(b"\n") {
                    if line.trim_ascii() == READY {
                        return Ok(());
                    }
                    line.clear();
                }
            }
        }
    }

    async fn exit(&mut self) -> Result<u8, Objection> {
        loop {
            match self.output.next().await {
                Ok(Output::Stdout(_) | Output::Stderr(_)) => {}
                Ok(Output::Exit(code)) => return Ok(code),
                Err(error) => return Err(self.void(&format!("was lost: {error}"))),
            }
        }
    }

    fn void(&self, what: &str) -> Objection {
        let message = format!("{} {what}, so the pass is void", self.title);
        Objection::new(Reason::MoveFailed, message)
    }
}

impl Held for Command {
    fn ended(&mut self) -> BoxFuture<'_, Error> {
        Box::pin(async move {
            Error::from(match self.exit().await {
                Ok(code) => self.void(&format!("ended early, with code {code}")),
                Err(lost) => lost,
            })
        })
    }

    /// Its code does not count: a shell's `read` fails at the end of the input.
    fn release(mut self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            // An older API server ends the input only with the connection.
            if !self.input.can_close() {
                return Ok(());
            }
            self.input.close().await?;
            // Its end proves that the connection has lasted.
            match timeout(PATIENCE, self.exit()).await {
                Ok(ended) => ended.map(drop).map_err(Error::from),
                Err(_) => bail!(self.void("does not end when its input does")),
            }
        })
    }
}
