//! From what a user has chosen to the view that fits it.

use anyhow::{Result, ensure};
use serde::Serialize;
use tokio::time::Instant;

use super::{
    copies::Copies,
    delayed::Delayed,
    objects::{Objects, Source},
    overview::Overview,
    pins::Pins,
    wait::{Wait, WaitState},
};
use crate::{
    client::{Session, control_plane, host, members::MemberContexts, selection::Query, standbys},
    plan::standby::{CopyAge, StandbyState},
};

#[derive(Clone, Default)]
pub struct StatusOptions {
    pub query: Query,
    /// Only the copies in this member, which is asked how they are doing.
    pub cluster: Option<String>,
    pub wait: Option<Wait>,
    pub contexts: MemberContexts,
}

/// How the chosen objects are doing.
#[derive(Serialize)]
pub struct Status {
    pub view: View,
    pub delayed: Vec<Delayed>,
    /// How they stood when the wait ended, if there was one.
    pub waited: Option<WaitState>,
}

/// The more closely the objects were chosen, the more is told of each.
#[derive(Serialize)]
#[serde(untagged)]
pub enum View {
    Federation(Overview),
    Objects(Objects),
    Object(Copies),
}

impl View {
    pub fn standbys(&self) -> &[StandbyState] {
        match self {
            Self::Federation(overview) => &overview.standbys,
            Self::Objects(objects) => &objects.standbys,
            Self::Object(copies) => &copies.standbys,
        }
    }
}

pub async fn status(session: &Session, options: &StatusOptions) -> Result<Status> {
    let host = session.host().await?;
    let session = &match options.wait {
        Some(_) => session.for_a_long_wait(),
        None => session.clone(),
    };
    let host = host.within(session.deadline());
    let selection = options.query.clone().resolve(session, &host).await?;
    let mut snapshot =
        host::visible_control_plane(session, &host, selection.namespace.as_deref()).await?;
    let only = options.cluster.as_slice();
    let mut links = Vec::new();
    if !only.is_empty() {
        ensure!(
            !snapshot.is_hidden,
            "--cluster needs the members, which you may not read; leave it out"
        );
        let members = options.contexts.connect(session, &host, &snapshot).await?;
        links = members.only(&snapshot, only)?.links;
        snapshot
            .members
            .retain(|member| only.contains(&member.metadata.name));
    }
    let source = Source {
        host: &host,
        snapshot: &snapshot,
        selection: &selection,
        member: links.first(),
        only: None,
        is_for_a_wait: options.wait.is_some(),
    };
    let mut objects = source.read().await?;
    let mut waited = None;
    if let Some(wait) = options.wait {
        ensure!(
            !objects.objects.is_empty(),
            "no federated object is chosen, so there is nothing to wait for; check -n and -l"
        );
        let pins = Pins::on_what_is_unready();
        let run = wait.run(session, objects, &source, pins, Instant::now());
        let (last_seen, state) = run.await?;
        objects = last_seen;
        waited = Some(state);
    }
    objects.warn_of_gaps(session);
    if snapshot.is_hidden {
        session.note(control_plane::HIDDEN);
    }
    let delayed = objects.delayed.clone();
    let read = standbys::read(session, &host, snapshot.namespace.as_deref()).await;
    let all_standbys = read.inspect_err(|error| session.warn(error));
    let all_standbys = all_standbys.unwrap_or_default();
    let is_narrowed = selection.kind.is_some() || selection.selector.is_some();
    objects.standbys = if is_narrowed || selection.app.is_some() {
        standbys_of(&objects, all_standbys)
    } else {
        all_standbys
    };
    let view = match selection.object() {
        Some((kind, key)) => {
            let mut copies = if snapshot.is_hidden {
                Copies::as_recorded(&host, kind, &key).await?
            } else {
                Copies::read(session, &host, &options.contexts, only, kind, &key).await?
            };
            copies.standbys = objects.standbys;
            View::Object(copies)
        }
        None if selection.kind.is_some() || selection.app.is_some() => View::Objects(objects),
        None => {
            View::Federation(Overview::read(session, &options.contexts, &source, objects).await?)
        }
    };
    Ok(Status {
        view,
        delayed,
        waited,
    })
}

fn standbys_of(chosen: &Objects, all: Vec<StandbyState>) -> Vec<StandbyState> {
    let is_chosen = |copy: &CopyAge| {
        let mut objects = chosen.objects.iter();
        objects.any(|object| copy.is_of(&object.kind, &object.key()))
    };
    let narrowed = |state: StandbyState| state.narrowed(is_chosen);
    all.into_iter().filter_map(narrowed).collect()
}
