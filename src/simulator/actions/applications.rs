//! `apply`, with and without a prune, and `delete`.

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use crate::{
    api::names,
    client::{
        Session,
        applications::{apply, delete, prepare::Choices},
        selection::Query,
        status::{StatusOptions, WAIT, Wait, status},
        storing::{Faults, Input},
    },
    plan::application::Pruning,
    simulator::{
        application::{self, Manifest, Release, release_of},
        command::Action,
        referee::{Write, deletions::is_wanted, exits},
        scene::{self, HOST, MEMBERS, SHOP},
        server::{Clusters, Id, Server, is_terminating},
    },
};

#[derive(Debug)]
pub struct Apply {
    pub release: Release,
    pub prune: bool,
    pub wait: bool,
}

#[derive(Debug)]
pub struct Delete {
    pub with_data: bool,
}

pub fn input_of(manifests: Vec<Manifest>) -> Result<Input> {
    let objects = manifests.into_iter().map(|manifest| manifest.object);
    Input::of_objects(objects.collect())
}

/// Applies the one application that every story ships.
pub async fn run_apply(
    session: &Session,
    input: Result<Input>,
    choices: Choices,
    wait: bool,
) -> Result<()> {
    let options = apply::Options {
        app: application::NAME.into(),
        namespace: Some(SHOP.into()),
        choices,
        wait,
        ..apply::Options::default()
    };
    let input = input?;
    let applied = apply::apply(session, &options, &input, Faults::many(), &mut |_| Ok(())).await;
    applied.map(drop).map_err(|failure| failure.error)
}

/// `status deployment --wait`.
#[derive(Debug)]
pub struct Await {
    /// For `--cluster`.
    pub member: Option<&'static str>,
}

fn is_claim(id: &Id) -> bool {
    id.plural == "federatedpersistentvolumeclaims"
}

fn is_record(id: &Id) -> bool {
    id.plural == "configmaps"
}

fn belongs_to_application(object: &Value) -> bool {
    object["metadata"]["labels"][names::APP] == application::NAME
}

/// The application's objects, without its record.
fn objects_in(host: &Server) -> impl Iterator<Item = (&Id, &Value)> {
    host.all()
        .filter(|(id, object)| belongs_to_application(object) && !is_record(id))
}

impl Apply {
    fn input(&self) -> Vec<Id> {
        let manifests = self.release.manifests();
        manifests.iter().map(Manifest::stored_as).collect()
    }

    /// With `--wait`, its copies must be gone too, but for settings that are still in use.
    fn unpruned(&self, clusters: &Clusters) -> Option<String> {
        let input = self.input();
        let mut left = objects_in(&clusters[HOST]).filter(|(id, _)| !input.contains(id));
        left.find_map(|(id, object)| {
            let may_stay = is_claim(id) || (!self.wait && *id == scene::rollout_policy());
            if !may_stay && !is_terminating(object) {
                return Some(format!("{id} is not pruned"));
            }
            let has_a_copy = |member: &&str| {
                is_known(clusters, member) && clusters[*member].get(&scene::copy_of(id)).is_some()
            };
            let is_awaited = self.wait && !may_stay && !id.name.starts_with("settings-");
            let member = MEMBERS.into_iter().find(has_a_copy)?;
            is_awaited.then(|| format!("{member} still holds {id}"))
        })
    }
}

/// The controller may not have heard of a member that has only just joined.
fn is_known(clusters: &Clusters, member: &str) -> bool {
    let record = clusters[HOST].get(&scene::record(member));
    record.is_some_and(|record| record["status"].is_object())
}

/// One of these members that should run `web` as the host stores it, and does not. No status has a say in this.
fn lacks_web(clusters: &Clusters, members: &[&str]) -> Option<String> {
    let web = scene::federated("deployments", "web");
    let Some(stored) = clusters[HOST].get(&web) else {
        return Some("the host has no web".to_owned());
    };
    let runs_it = |member: &str| {
        let copy = clusters[member].get(&scene::copy_of(&web));
        copy.is_some_and(|copy| {
            release_of(copy) == release_of(&stored["spec"]["template"])
                && !exits::has_a_bad_image(copy)
        })
    };
    let lacking = members.iter().find(|member| {
        is_known(clusters, member) && is_wanted(&clusters[HOST], &web, member) && !runs_it(member)
    });
    lacking.map(|member| format!("{member} does not run the release of web"))
}

impl Action for Apply {
    fn name(&self) -> &'static str {
        if self.prune { "apply --prune" } else { "apply" }
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let pruning = if self.prune {
            Pruning::AllButData
        } else {
            Pruning::Nothing
        };
        let choices = Choices {
            pruning,
            ..Choices::default()
        };
        let input = input_of(self.release.manifests());
        run_apply(session, input, choices, self.wait).boxed_local()
    }

    /// A prune takes only what has left the input, and no data.
    fn check_write(&self, write: &Write) {
        assert_eq!(write.cluster, HOST, "{write}");
        if !write.is_delete() {
            return;
        }
        assert!(self.prune, "{write}: no prune was asked for");
        let is_ours = write.before.is_some_and(belongs_to_application);
        assert!(is_ours, "{write}: it is not the application's");
        let has_left = !self.input().contains(write.id());
        assert!(has_left, "{write}: it is in the input");
        assert!(!is_claim(write.id()), "{write}: it holds data");
    }

    fn shortfall(&self, clusters: &Clusters) -> Option<String> {
        let manifests = self.release.manifests();
        let mut shortfall = exits::unstored(clusters, &manifests);
        if self.prune {
            shortfall = shortfall.or_else(|| self.unpruned(clusters));
        }
        if self.wait {
            shortfall = shortfall.or_else(|| lacks_web(clusters, &MEMBERS));
            shortfall = shortfall.or_else(|| exits::unreleased(clusters, &manifests));
        }
        shortfall
    }
}

impl Action for Await {
    fn name(&self) -> &'static str {
        "status --wait"
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let wait = Wait {
            limit: session.timeout_or(WAIT),
            tolerate_down: 0,
            until_approval: false,
        };
        let options = StatusOptions {
            query: Query {
                kind: Some("deployment".into()),
                namespace: Some(SHOP.into()),
                ..Query::default()
            },
            cluster: self.member.map(str::to_owned),
            wait: Some(wait),
            ..StatusOptions::default()
        };
        async move {
            let status = status(session, &options).await?;
            wait.conclude(session, status.waited.unwrap())
        }
        .boxed_local()
    }

    fn interferes(&self) -> bool {
        false
    }

    /// It asks the leader, and no more.
    fn check_write(&self, write: &Write) {
        assert_eq!(write.cluster, HOST, "{write}");
        write.check_only_annotations_changed();
    }

    fn shortfall(&self, clusters: &Clusters) -> Option<String> {
        let members = self.member.map_or(MEMBERS.to_vec(), |member| vec![member]);
        let web = scene::federated("deployments", "web");
        // It waits for what there is.
        clusters[HOST].get(&web)?;
        let api = scene::federated("deployments", "api");
        lacks_web(clusters, &members).or_else(|| exits::not_running(clusters, &api, &members))
    }
}

impl Action for Delete {
    fn name(&self) -> &'static str {
        "delete"
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let options = delete::Options {
            no_hooks: false,
            app: application::NAME.into(),
            namespace: Some(SHOP.into()),
            delete_data: self.with_data,
            yes: false,
        };
        async move {
            let deleted = delete::delete(session, &options, &mut |_| Ok(())).await;
            deleted.map(drop).map_err(|failure| failure.error)
        }
        .boxed_local()
    }

    fn check_write(&self, write: &Write) {
        assert_eq!(write.cluster, HOST, "{write}");
        let object = write.before.or(write.after());
        let is_ours = object.is_some_and(belongs_to_application);
        assert!(is_ours, "{write}: it is not the application's");
        let takes_data = write.is_delete() && is_claim(write.id());
        assert!(self.with_data || !takes_data, "{write}: it holds data");
    }

    fn shortfall(&self, clusters: &Clusters) -> Option<String> {
        let (id, _) = objects_in(&clusters[HOST]).next()?;
        Some(format!("{id} is left"))
    }
}
