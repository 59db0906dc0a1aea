//! `join`, `unjoin`, `drain` and `uncordon`.

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use crate::{
    api::names,
    client::{
        Session,
        membership::{self, ClusterName, Existing, JoinOptions, UnjoinOptions},
        operate::{cordon, drain},
    },
    simulator::{
        command::{Action, Success},
        referee::Write,
        scene::{self, HOST, SHOP, SYSTEM},
        server::{Clusters, Id, flag, is_managed},
    },
};

#[derive(Debug, Default)]
pub struct Join {
    pub member: &'static str,
    pub rotate_token: bool,
    pub existing: Existing,
}

#[derive(Debug)]
pub struct Unjoin {
    pub member: &'static str,
    pub delete_copies: bool,
}

#[derive(Debug)]
pub struct Drain(pub &'static str);

#[derive(Debug)]
pub struct Uncordon(pub &'static str);

fn cluster_name(member: &str) -> ClusterName {
    ClusterName {
        member: member.into(),
        ..ClusterName::default()
    }
}

/// Whether it is to the member's registration in the host, or to the controller's account in the member.
fn is_to_membership(write: &Write, member: &str) -> bool {
    let id = write.id();
    match write.cluster {
        HOST => id.namespace == SYSTEM && id.name.starts_with(member),
        cluster => {
            let is_of_account =
                id.namespace == SYSTEM || id.name == SYSTEM || id.plural.starts_with("clusterrole");
            cluster == member && is_of_account
        }
    }
}

impl Action for Join {
    fn name(&self) -> &'static str {
        "join"
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let options = JoinOptions {
            cluster: cluster_name(self.member),
            rotate_token: self.rotate_token,
            existing: self.existing,
            ..JoinOptions::default()
        };
        async move {
            let joined = membership::join(session, &options).await?;
            membership::wait_until_ready(session, &joined).await
        }
        .boxed_local()
    }

    fn check_write(&self, write: &Write) {
        assert!(is_to_membership(write, self.member), "{write}");
    }

    fn check_success(&self, success: Success) {
        if success.ran_alone {
            let token = scene::stored_token(&success.clusters[HOST], self.member);
            let works = token.is_some_and(|token| success.clusters[self.member].accepts(&token));
            assert!(works, "the host has no token that {} accepts", self.member);
        }
    }
}

impl Action for Unjoin {
    fn name(&self) -> &'static str {
        if self.delete_copies {
            "unjoin --delete-copies"
        } else {
            "unjoin"
        }
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let options = UnjoinOptions {
            cluster: cluster_name(self.member),
            delete_copies: self.delete_copies,
            ..UnjoinOptions::default()
        };
        async move { membership::unjoin(session, &options).await.map(drop) }.boxed_local()
    }

    /// It deletes copies only if it is told to, and never those that hold data.
    fn check_write(&self, write: &Write) {
        if is_to_membership(write, self.member) {
            return;
        }
        let was_asked = self.delete_copies && write.cluster == self.member;
        assert!(was_asked, "{write}: nobody asked for it");
        // A StatefulSet is made to retain its claims first.
        if ["statefulsets", "persistentvolumeclaims"].contains(&&*write.id().plural)
            && !write.is_delete()
        {
            return;
        }
        assert!(write.is_delete(), "{write}: nobody asked for it");
        // What the member remembers of hooks goes with the copies.
        let is_ours = |object: &Value| {
            is_managed(object) || object["metadata"]["labels"][names::INSTALLATION].is_string()
        };
        assert!(
            write.before.is_some_and(is_ours),
            "{write}: it is not managed"
        );
        let holds_data = ["persistentvolumeclaims", "namespaces"].contains(&&*write.id().plural);
        assert!(!holds_data, "{write}: it holds data");
    }

    fn check_success(&self, success: Success) {
        if !success.ran_alone {
            return;
        }
        let record = scene::record(self.member);
        let is_gone = success.clusters[HOST].get(&record).is_none();
        assert!(is_gone, "{record} is left");
        let secrets = success.clusters[self.member].list("secrets");
        // A standby's copy stays with its claims.
        let is_a_token =
            |secret: &Value| secret["metadata"]["labels"][names::STANDBY_COPY].is_null();
        let tokens = secrets.filter(|(_, secret)| is_a_token(secret));
        let tokens: Vec<_> = tokens.map(|(id, _)| id).collect();
        assert!(tokens.is_empty(), "these tokens still work: {tokens:?}");
    }
}

impl Action for Drain {
    fn name(&self) -> &'static str {
        "drain"
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let options = drain::Options {
            member: self.0.into(),
            ignore_add_ons: true,
            ..drain::Options::default()
        };
        async move {
            let report = drain::drain(session, &options, &mut |_| Ok(())).await?;
            report.verdict()
        }
        .boxed_local()
    }

    fn check_write(&self, write: &Write) {
        assert_eq!(*write.id(), scene::record(self.0), "{write}");
        write.check_only_annotations_changed();
    }

    /// The member runs no replica of what is divided.
    fn check_success(&self, success: Success) {
        let dividers = [
            ("api", scene::policy()),
            (
                "worker",
                Id::new("replicaschedulingpreferences", SHOP, "worker"),
            ),
        ];
        let host = &success.clusters[HOST];
        for (name, divider) in dividers {
            let owner = scene::federated("deployments", name);
            let is_divided = host.get(&owner).is_some() && host.get(&divider).is_some();
            let copy = success.clusters[self.0].get(&scene::copy_of(&owner));
            if let Some(copy) = copy.filter(|copy| is_managed(copy))
                && is_divided
                && success.ran_alone
            {
                assert_eq!(
                    copy["spec"]["replicas"], 0,
                    "{name} still runs in {}",
                    self.0
                );
            }
        }
    }
}

impl Action for Uncordon {
    fn name(&self) -> &'static str {
        "uncordon"
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        async move { cordon::uncordon(session, self.0).await.map(drop) }.boxed_local()
    }

    fn check_write(&self, write: &Write) {
        assert_eq!(*write.id(), scene::record(self.0), "{write}");
        write.check_only_annotations_changed();
    }

    fn shortfall(&self, clusters: &Clusters) -> Option<String> {
        let record = clusters[HOST].get(&scene::record(self.0))?;
        let mut marks = [names::CORDONED, names::UNSCHEDULABLE].into_iter();
        let mark = marks.find(|mark| flag(record, mark))?;
        Some(format!("{} has {mark}", self.0))
    }
}
