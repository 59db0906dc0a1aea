//! `logs --follow`: a watch of each member's Pods, and a stream for each container.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    fleet::{Fleet, cause},
    logs::{Args, print_line},
    pods::{Target, key_of},
};
use crate::{
    api::{ObjectKey, kinds},
    cluster::{self, Api, Change, Cluster, Outage, logs::LogOptions},
    plan::data::claims::has_ended,
};

const RETRY: Duration = Duration::from_secs(2);
/// Each is a connection.
const MOST_STREAMS_PER_MEMBER: usize = 100;

struct Follower<'a> {
    fleet: &'a Fleet,
    args: &'a Args,
    name: &'a str,
    member: &'a Cluster,
    done: &'a CancellationToken,
}

/// Goes on until nobody reads the output any more.
pub async fn run(fleet: &Fleet, target: Target<'_>, args: &Args) -> Result<()> {
    let done = &CancellationToken::new();
    let following = fleet.ask(async |name, member| {
        Follower {
            fleet,
            args,
            name,
            member,
            done,
        }
        .follow(target)
        .await
    });
    let ended = done.run_until_cancelled(following).await;
    ensure!(ended.is_none(), "no member is left to follow");
    Ok(())
}

impl Follower<'_> {
    async fn follow(&self, target: Target<'_>) -> Result<()> {
        let (api, is_late) = self.wait_for(target).await?;
        let (post, mut inbox) = mpsc::unbounded_channel();
        let mut watch =
            std::pin::pin!(api.watch(move |change: Change<Pod>| drop(post.send(change))));
        let (mut streams, mut known) = (FuturesUnordered::new(), BTreeSet::new());
        // --tail and --since are about what was there before. A later Pod is shown from its start.
        let (mut is_first, mut is_down) = (!is_late, false);
        let mut outage = Outage::default();
        loop {
            let change = tokio::select! {
                () = &mut watch => return Ok(()),
                Some(()) = streams.next() => continue,
                Some(change) = inbox.recv() => change,
            };
            let pods = match change {
                Change::Listed { objects, .. } => objects,
                Change::Applied(pod) => vec![pod],
                Change::Deleted(pod) => {
                    known.retain(|(uid, _)| *uid != pod.metadata.uid);
                    continue;
                }
                Change::Failed(error) => {
                    if !outage.explains(&error) && matches!(error.code(), Some(400 | 403)) {
                        return Err(error.into());
                    }
                    self.note_outage(&mut is_down, &error.into());
                    continue;
                }
            };
            if std::mem::take(&mut is_down) {
                self.fleet.ui.note(format_args!("{} is back", self.name));
            }
            let options = if std::mem::take(&mut is_first) {
                self.args.options()
            } else {
                LogOptions::default()
            };
            for pod in &pods {
                for container in self.args.containers(pod) {
                    if !known.insert((pod.metadata.uid.clone(), container.to_owned())) {
                        continue;
                    }
                    if streams.len() < MOST_STREAMS_PER_MEMBER {
                        streams.push(self.stream(
                            key_of(pod),
                            pod.metadata.uid.clone(),
                            container.to_owned(),
                            options,
                        ));
                    } else {
                        self.fleet.ui.warn(format_args!("{}/{} is left out: at most {MOST_STREAMS_PER_MEMBER} logs are followed in a member", self.name, key_of(pod).name));
                    }
                }
            }
        }
    }

    /// Also says whether the object was made only after the command began.
    async fn wait_for(&self, target: Target<'_>) -> Result<(Api, bool)> {
        let (mut is_down, mut is_absent) = (false, false);
        let mut outage = Outage::default();
        loop {
            match target.pods(self.member, &self.fleet.namespace).await {
                Ok(Some(api)) => return Ok((api, is_absent)),
                Ok(None) if is_absent => {}
                Ok(None) => {
                    is_absent = true;
                    self.fleet
                        .ui
                        .note(format_args!("{} has no {target} yet", self.name));
                }
                Err(error) if error.downcast_ref().is_some_and(|it| outage.explains(it)) => {
                    self.note_outage(&mut is_down, &error)
                }
                Err(error) => return Err(error),
            }
            sleep(RETRY).await;
        }
    }

    fn note_outage(&self, is_down: &mut bool, error: &anyhow::Error) {
        if !std::mem::replace(is_down, true) {
            self.fleet.ui.warn(format_args!(
                "{}: {}; trying again",
                self.name,
                cause(error)
            ));
        }
    }

    /// Follows one container through restarts and lost connections, until its Pod has ended.
    async fn stream(
        &self,
        pod: ObjectKey,
        uid: Option<String>,
        container: String,
        first: LogOptions,
    ) {
        let (mut last, mut has_warned) = (None, false);
        loop {
            let options = last.map_or(first, |time| LogOptions {
                since_time: Some(time),
                ..LogOptions::default()
            });
            let copied = self
                .copy(
                    &pod,
                    &container,
                    LogOptions {
                        follow: true,
                        timestamps: true,
                        ..options
                    },
                    &mut last,
                )
                .await;
            sleep(RETRY).await;
            let Ok(now) = self
                .member
                .api(&kinds::POD, pod.namespace.as_str())
                .get::<Pod>(&pod.name)
                .await
            else {
                continue;
            };
            let Some(now) = now.filter(|it| it.metadata.uid == uid) else {
                return;
            };
            let has_finished = has_ended(&now);
            match copied {
                Ok(()) if has_finished => return,
                Err(error) if !error.is_unreachable() => {
                    self.note_outage(&mut has_warned, &error.into());
                    if has_finished {
                        return;
                    }
                }
                _ => {}
            }
        }
    }

    /// `last` is the time of the last line that was printed. A server resumes only at a whole second.
    async fn copy(
        &self,
        pod: &ObjectKey,
        container: &str,
        options: LogOptions,
        last: &mut Option<Timestamp>,
    ) -> Result<(), cluster::Error> {
        let (prefix, printed) = (self.args.prefix(self.name, &pod.name, container), *last);
        let mut log = self.member.log(pod, container, options).await?;
        let (mut is_at_start, mut is_new) = (true, true);
        while let Some(line) = log.next_line().await? {
            let mut text = &line[..];
            if let Some((time, rest)) = split_time(text).filter(|_| is_at_start) {
                is_new = Some(time) > printed;
                *last = Some(time).max(*last);
                text = if self.args.timestamps { text } else { rest };
            }
            is_at_start = line.ends_with(b"\n");
            if is_new
                && (print_line(self.fleet, &prefix, text).is_err() || !self.fleet.ui.has_reader())
            {
                self.done.cancel();
            }
        }
        Ok(())
    }
}

fn split_time(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let space = line.iter().position(|byte| *byte == b' ')?;
    Some((
        str::from_utf8(&line[..space]).ok()?.parse().ok()?,
        &line[space + 1..],
    ))
}
