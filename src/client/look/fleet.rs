//! The members that are looked into. They are asked at once, and one that fails costs only its own answer.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Error, Result, ensure};
use futures::future::join_all;
use serde::Serialize;

use crate::{
    client::{
        Session, host,
        members::{Link, MemberContexts},
    },
    cluster::{self, Cluster},
    plan::wrapping::Catalog,
};

/// Where to look.
#[derive(Clone, Default)]
pub struct Scope {
    /// In place of the context's.
    pub namespace: Option<String>,
    /// Only these members, if any are named.
    pub clusters: Vec<String>,
    pub contexts: MemberContexts,
}

/// Whether every member that was asked has answered. The others were named in warnings.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Coverage {
    Whole,
    Partial,
}

/// The members of a scope, and whether any has failed so far.
pub struct Fleet {
    pub session: Session,
    pub namespace: String,
    links: Vec<Link>,
    has_failed: AtomicBool,
}

impl Fleet {
    pub async fn open(session: &Session, scope: &Scope) -> Result<Self> {
        let host = session.host().await?;
        let snapshot = host::control_plane(session, &host, None).await?;
        let members = scope.contexts.connect(session, &host, &snapshot).await?;
        let links = members.only(&snapshot, &scope.clusters)?.links;
        ensure!(
            !links.is_empty(),
            "there are no members; `kubefedctl join NAME` adds one"
        );
        let namespace = scope
            .namespace
            .as_deref()
            .unwrap_or(host.default_namespace());
        Ok(Self {
            session: session.clone(),
            namespace: namespace.to_owned(),
            links,
            has_failed: AtomicBool::new(false),
        })
    }

    /// The members' answers. A member that gives none is named at once.
    pub async fn ask<'a, T, Answer: Future<Output = Result<T>>>(
        &'a self,
        question: impl Fn(&'a str, &'a Cluster) -> Answer,
    ) -> Vec<T> {
        let mut answers = Vec::new();
        for link in &self.links {
            match link.cluster() {
                Ok(member) => answers.push(self.hear(link, question(&link.name, member))),
                Err(error) => self.fail(&link.name, &error),
            }
        }
        join_all(answers).await.into_iter().flatten().collect()
    }

    async fn hear<T>(&self, link: &Link, answer: impl Future<Output = Result<T>>) -> Option<T> {
        let error = match answer.await {
            Ok(answer) => return Some(answer),
            Err(error) => error,
        };
        match error.downcast() {
            Ok(refusal) => self.fail(&link.name, &link.with_cure(refusal).into()),
            Err(other) => self.fail(&link.name, &other),
        }
        None
    }

    /// `place` is a member, or something in one.
    pub fn fail(&self, place: &str, error: &Error) {
        self.has_failed.store(true, Ordering::Relaxed);
        self.session.warn(format!("{place}: {}", cause(error)));
    }

    pub fn warn_of_retry(&self, member: &str, error: &Error) {
        self.session
            .warn(format!("{member}: {}; trying again", cause(error)));
    }

    pub fn coverage(&self) -> Coverage {
        if self.has_failed.load(Ordering::Relaxed) {
            Coverage::Partial
        } else {
            Coverage::Whole
        }
    }
}

/// Without the name of the cluster, which may be that of a context.
fn cause(error: &Error) -> String {
    match error.downcast_ref::<cluster::Error>() {
        Some(error) => error.cause.to_string(),
        None => format!("{error:#}"),
    }
}

/// The types of a member. It may well lack one that another member has.
pub async fn catalog(member: &Cluster) -> Result<Catalog> {
    Ok(Catalog::served(member.discover().await?.types))
}
