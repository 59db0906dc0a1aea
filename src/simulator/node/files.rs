//! The streams between movers. Their Pods are made by the real code, and each step here is a request to one of those.

use std::time::Duration;

use anyhow::Result;
use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    hold::Connection,
    mover::{Order, Report},
    writes::Writes,
};
use crate::{
    api::{ObjectKey, Resource, code::Reason, kinds},
    cluster::Cluster,
    copies::movers::{Files, Held, Mount, OnRead, Question, Refusal, Round},
    mover::Summary,
    plan::data::pass::Objection,
};

/// Stands in for the streams between movers.
pub struct ModelFiles;

/// Like an exec it is a GET, which only a leader may send.
async fn exec<T: DeserializeOwned>(member: &Cluster, pod: &ObjectKey, query: &str) -> Result<T> {
    member.check_may_write()?;
    let pods = kinds::POD.path(Some(&pod.namespace));
    let path = format!("{pods}/{}/files?{query}", pod.name);
    let reply = member.read(&path, "application/json").await?;
    Ok(member.parse(&reply)?)
}

async fn give(mount: Mount<'_>, order: Order) -> Result<Report> {
    let order = Resource::escape(&json!(order).to_string()).to_string();
    let query = format!("claim={}&order={order}", mount.claim.name);
    let report: Result<Report, String> = exec(mount.member, mount.pod, &query).await?;
    Ok(report.map_err(Refusal)?)
}

/// Reads the source's files one by one. The destination has a part of them for a while, and then all that was read.
async fn send(
    source: Mount<'_>,
    destination: Mount<'_>,
    on_read: OnRead<'_>,
    order: impl Fn(Writes) -> Order,
) -> Result<Summary> {
    let first = give(source, Order::Read).await?.files;
    on_read(first.count());
    let before = give(destination, order(first.all_but_the_last())).await?;
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..3000))).await;
    let mut read = give(source, Order::Read).await?.files;
    read.is_torn |= read != first;
    give(destination, order(read.clone())).await?;
    Ok(Summary {
        received_bytes: read.count(),
        wire_bytes: read.count(),
        is_verified: true,
        has_changed: read.is_torn || before.journal_digest != Some(read.digest()),
        ..summary(&read)
    })
}

fn summary(writes: &Writes) -> Summary {
    Summary {
        files: writes.count(),
        bytes: writes.count(),
        free_bytes: 1 << 30,
        digest: writes.digest(),
        ..Summary::default()
    }
}

async fn answer(mount: Mount<'_>, question: Question<'_>) -> Result<Summary> {
    let mut committed = None;
    let order = match question {
        Question::Clear => Order::Write(Writes::default()),
        Question::Release => Order::Release,
        Question::Settle(digest) => {
            committed = digest.map(str::to_owned);
            give(mount, Order::BeginToSettle(committed.clone())).await?;
            Order::Settle(committed.clone())
        }
        _ => Order::Read,
    };
    let report = give(mount, order).await?;
    let mut summary = summary(&report.files);
    summary.is_verified = committed.as_ref() == Some(&summary.digest);
    if matches!(question, Question::Inspect | Question::Probe(_)) {
        summary.files += u64::from(report.has_a_folder);
    }
    Ok(summary)
}

impl Files for ModelFiles {
    fn ask<'a>(
        &'a self,
        mount: Mount<'a>,
        question: Question<'a>,
    ) -> BoxFuture<'a, Result<Summary>> {
        answer(mount, question).boxed()
    }

    fn pass<'a>(
        &'a self,
        source: Mount<'a>,
        destination: Mount<'a>,
        on_read: OnRead<'a>,
    ) -> BoxFuture<'a, Result<Summary>> {
        send(source, destination, on_read, Order::Write).boxed()
    }

    fn stage<'a>(
        &'a self,
        source: Mount<'a>,
        destination: Mount<'a>,
        round: Round<'a>,
        on_read: OnRead<'a>,
    ) -> BoxFuture<'a, Result<Summary>> {
        let order = move |content| Order::Stage {
            pass: round.pass.to_owned(),
            content,
        };
        send(source, destination, on_read, order).boxed()
    }

    fn hold<'a>(
        &'a self,
        member: &'a Cluster,
        pod: &'a ObjectKey,
        _container: &'a str,
        _command: &'a [String],
    ) -> BoxFuture<'a, Result<Box<dyn Held>>> {
        let hold = ModelHold {
            member: member.clone(),
            pod: pod.clone(),
            connection: Connection::open(),
        };
        async move {
            hold.tell("hold").await?;
            Ok(Box::new(hold) as Box<dyn Held>)
        }
        .boxed()
    }
}

/// The command that holds the writes of one Pod.
struct ModelHold {
    member: Cluster,
    pod: ObjectKey,
    connection: Connection,
}

impl ModelHold {
    /// Fails unless the command still ran.
    async fn tell(&self, word: &str) -> Result<()> {
        let query = format!("word={word}&connection={}", self.connection.number());
        let ran: bool = exec(&self.member, &self.pod, &query).await?;
        let cause = "the command that holds writes has ended early";
        anyhow::ensure!(ran, Objection::new(Reason::MoveFailed, cause));
        Ok(())
    }
}

impl Held for ModelHold {
    fn ended(&mut self) -> BoxFuture<'_, anyhow::Error> {
        async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if let Err(error) = self.tell("look").await {
                    return error;
                }
            }
        }
        .boxed()
    }

    fn release(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        async move { self.tell("release").await }.boxed()
    }
}
