//! `rollout approve`, `undo`, `retry` and `restart`.

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};

use crate::{
    api::names,
    client::{
        Session,
        rollout::{PolicyName, requests, restart},
    },
    simulator::{
        command::{Action, Success},
        referee::Write,
        scene::{self, HOST, SHOP},
        server::annotation,
    },
};

/// What a user asks of the RolloutPolicy.
#[derive(Clone, Copy, Debug)]
pub enum Steer {
    /// Only this revision, if one is given.
    Approve(Option<u64>),
    Undo,
    Retry,
}

/// Of the Deployment `web`.
#[derive(Debug)]
pub struct Restart;

impl Action for Steer {
    fn name(&self) -> &'static str {
        match self {
            Self::Approve(_) => "rollout approve",
            Self::Undo => "rollout undo",
            Self::Retry => "rollout retry",
        }
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let policy = PolicyName {
            name: scene::rollout_policy().name,
            namespace: Some(SHOP.into()),
        };
        async move {
            match *self {
                Self::Approve(revision) => requests::approve(session, &policy, revision).await?,
                Self::Undo => requests::undo(session, &policy, None).await?,
                Self::Retry => requests::retry(session, &policy).await?,
            };
            Ok(())
        }
        .boxed_local()
    }

    fn interferes(&self) -> bool {
        !matches!(self, Self::Approve(_))
    }

    /// No federated object is changed.
    fn check_write(&self, write: &Write) {
        assert_eq!(*write.id(), scene::rollout_policy(), "{write}");
        write.check_only_annotations_changed();
    }
}

impl Action for Restart {
    fn name(&self) -> &'static str {
        "rollout restart"
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let options = restart::Options {
            kind: "deployment".into(),
            name: "web".into(),
            namespace: Some(SHOP.into()),
        };
        async move { restart::restart(session, &options).await.map(drop) }.boxed_local()
    }

    fn check_write(&self, write: &Write) {
        let web = scene::federated("deployments", "web");
        assert_eq!(*write.id(), web, "{write}");
        write.check_only_annotations_changed();
    }

    /// At rest, the referee looks for the same stamp in every copy.
    fn check_success(&self, success: Success) {
        let web = success.clusters[HOST].get(&scene::federated("deployments", "web"));
        if success.ran_alone
            && let Some(web) = web
        {
            assert!(annotation(web, names::RESTARTED_AT).is_some(), "{web}");
        }
    }
}
