//! `rollout approve`, `undo`, `retry` and `restart`.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use crate::{
    api::names,
    client::{
        Session,
        rollout::{PolicyName, requests, restart},
    },
    simulator::{
        command::Action,
        referee::Write,
        scene::{self, BAD_IMAGE, HOST, SHOP},
        server::{Clusters, Id, annotation, is_managed, items},
        workloads::image,
    },
};

/// What a user asks of the RolloutPolicy.
#[derive(Clone, Copy, Debug)]
pub enum Steer {
    /// Only this revision, if one is given.
    Approve(Option<u64>),
    /// Through the windows too.
    ApproveNow,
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
            Self::ApproveNow => "rollout approve --now",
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
                Self::Approve(revision) => {
                    let approval = requests::Approval {
                        revision,
                        now: false,
                    };
                    requests::approve(session, &policy, approval, "").await?
                }
                Self::ApproveNow => {
                    let approval = requests::Approval {
                        revision: None,
                        now: true,
                    };
                    requests::approve(session, &policy, approval, "").await?
                }
                Self::Undo => requests::undo(session, &policy, None, "").await?,
                Self::Retry => requests::retry(session, &policy, "").await?,
            };
            Ok(())
        }
        .boxed_local()
    }

    fn interferes(&self) -> bool {
        !matches!(self, Self::Approve(_) | Self::ApproveNow)
    }

    /// No federated object is changed.
    fn check_write(&self, write: &Write) {
        assert_eq!(*write.id(), scene::rollout_policy(), "{write}");
        write.check_only_annotations_changed();
    }

    fn shortfall(&self, clusters: &Clusters) -> Option<String> {
        let Some(policy) = clusters[HOST].get(&scene::rollout_policy()) else {
            return Some("there is no policy".to_owned());
        };
        let phase = &policy["status"]["phase"];
        match self {
            Self::Approve(_) => unhandled(policy, "kubefed.io/approve"),
            Self::ApproveNow => unhandled(policy, "kubefed.io/approve-now"),
            Self::Retry => unhandled(policy, "kubefed.io/retry"),
            Self::Undo if phase != "RolledBack" => Some(format!("the rollout is {phase}")),
            Self::Undo => not_back(clusters, policy),
        }
    }
}

fn unhandled(object: &Value, request: &str) -> Option<String> {
    let asked = annotation(object, request);
    let is_handled = asked.is_some() && object["status"]["handled"][request].as_str() == asked;
    (!is_handled).then(|| format!("no controller has acted on {request}"))
}

/// The members that went back all run the same release of `api`, and it works.
fn not_back(clusters: &Clusters, policy: &Value) -> Option<String> {
    let api = Id::new("deployments", SHOP, "api");
    let back = items(&policy["status"]["clusters"]).filter(|entry| entry["state"] == "RolledBack");
    let copies = back.filter_map(|entry| clusters[entry["name"].as_str()?].get(&api));
    let running = copies.filter(|copy| is_managed(copy) && copy["spec"]["replicas"] != 0);
    let tags: BTreeSet<_> = running
        .filter_map(|copy| image(copy).rsplit(':').next())
        .collect();
    let is_back = tags.len() <= 1 && !tags.iter().any(|tag| tag.ends_with(BAD_IMAGE));
    (!is_back).then(|| format!("the members run {tags:?}"))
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
    fn shortfall(&self, clusters: &Clusters) -> Option<String> {
        match clusters[HOST].get(&scene::federated("deployments", "web")) {
            Some(web) => unhandled(web, names::RESTARTED_AT),
            None => Some("there is no web".to_owned()),
        }
    }
}
