//! Removing a member, and what `join` made for it.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    account::Account,
    changes::{Release, Slot},
    copies::Copies,
    forecast, namespace,
    naming::ClusterName,
    registration::{self, LEAVING, Reached, Record, Registration},
    step::{Step, Target, abridged},
};
use crate::{
    api::{kinds, member::Member, names},
    client::{Session, host, standbys},
    cluster::{Cluster, Ignored},
    plan::Pause,
};

#[derive(Clone, Default)]
pub struct UnjoinOptions {
    pub cluster: ClusterName,
    /// Remove the member from the host even if it cannot be reached or cleaned up.
    pub force: bool,
    /// Also delete the copies of this host's objects, but for those that must stay.
    pub delete_copies: bool,
    /// Do not ask.
    pub yes: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum UnjoinReport {
    /// A dry run found these writes to be needed.
    Rehearsed(Vec<Step>),
    /// There was nothing to remove. The cluster may still hold managed copies.
    NotAMember {
        leftovers: Vec<Target>,
    },
    Removed(CopiesOutcome),
}

/// What became of the copies in a member that was removed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CopiesOutcome {
    Kept,
    Deleted(usize),
    /// Only in a forced unjoin.
    DeletionFailed,
    /// These stay although they were to go: without a KubeFedCluster, nothing shows that they are this host's.
    Unproven(Vec<Target>),
}

/// All that an unjoin has read before its first write.
struct Unjoin<'a> {
    session: &'a Session,
    options: &'a UnjoinOptions,
    host: Cluster,
    registration: Option<Registration>,
    /// Absent if the member cannot be reached, and the unjoin is forced.
    cleanup: Option<Cleanup>,
    /// The member's Secrets in the host.
    secrets: Vec<Release>,
    /// Its KubeFedCluster.
    entry: Option<Release>,
}

/// What there is to do in the member.
struct Cleanup {
    account: Account,
    cluster_id: String,
    releases: Vec<Release>,
    /// Present if copies are to be deleted.
    copies: Option<Copies>,
    doomed: Vec<Target>,
}

/// Deletes the controller's account in the member, and the member's Secret and KubeFedCluster in the host.
pub async fn unjoin(session: &Session, options: &UnjoinOptions) -> Result<UnjoinReport> {
    let unjoin = Unjoin::read(session, options).await?;
    if unjoin.in_member().is_empty() && unjoin.secrets.is_empty() && unjoin.entry.is_none() {
        let leftovers = unjoin.leftovers().await?;
        return Ok(UnjoinReport::NotAMember { leftovers });
    }
    unjoin.check().await?;
    let has_last_copies = unjoin.warn_of_last_copies().await;
    unjoin.warn_of_standbys().await;
    if session.options.dry_run {
        return Ok(UnjoinReport::Rehearsed(unjoin.steps().await?));
    }
    unjoin.ask(has_last_copies)?;
    Ok(UnjoinReport::Removed(unjoin.remove().await?))
}

impl<'a> Unjoin<'a> {
    async fn read(session: &'a Session, options: &'a UnjoinOptions) -> Result<Self> {
        let name = &options.cluster.member;
        let system = session.system_namespace();
        let host = session.host().await?;
        let members = session.members(&host).await?;
        let registration = match members.iter().find(|member| member.metadata.name == *name) {
            Some(member) => Some(Registration::read(&host, member.clone()).await?),
            None => None,
        };
        let mut unjoin = Self {
            session,
            options,
            host,
            registration,
            cleanup: None,
            secrets: Vec::new(),
            entry: None,
        };
        let host = &unjoin.host;
        match unjoin.survey(&members).await {
            Ok(cleanup) => unjoin.cleanup = Some(cleanup),
            Err(error) if unjoin.registration.is_none() => {
                tracing::debug!("{error:#}");
                bail!(
                    "cluster {:?} has no member {name:?}; check the name (its members: {})",
                    host.name(),
                    names_of(&members)
                );
            }
            Err(error) => {
                unjoin.tolerate(Err(error))?;
                session.warn("the controller's account stays in the member; delete it there if the cluster still exists and no other host has taken it over");
            }
        }
        for secret in registration::own_secrets(host, system, name, &members).await? {
            let slot = Slot::read(host, &kinds::SECRET, system, &secret.metadata.name).await?;
            unjoin.secrets.push(Release::Delete(slot));
        }
        let entry = Slot::read(host, &kinds::MEMBER, system, name).await?;
        if entry.live.is_some() {
            unjoin.entry = Some(Release::Delete(entry));
        }
        Ok(unjoin)
    }

    /// Reads all that is to be done in the member, once it is sure to be the right cluster.
    async fn survey(&self, members: &[Member]) -> Result<Cleanup> {
        let Self {
            session,
            options,
            host,
            ..
        } = self;
        let name = self.name();
        let context = options.cluster.context();
        let registration = self.registration.as_ref();
        let reached = Reached::through(session, context).await?;
        match registration {
            Some(Registration { member, .. }) => ensure!(
                reached.is(session, host, member).await?,
                "context {context:?} is another cluster than member {name:?} ({}); name the right one with --cluster-context",
                member.spec.api_endpoint,
            ),
            // Either an earlier unjoin finished, or a join was cut short; unless the name is just wrong.
            None => {
                for other in members {
                    ensure!(
                        !reached.is(session, host, other).await?,
                        "context {context:?} is member {:?}",
                        other.metadata.name
                    );
                }
            }
        }
        session
            .ensure_not_superseded(host, &reached.cluster)
            .await?;
        let account = reached
            .account(session, host, &options.cluster, registration)
            .await?;
        let mut cleanup = Cleanup {
            releases: account.releases().await?,
            account,
            cluster_id: reached.id,
            copies: None,
            doomed: Vec::new(),
        };
        if options.delete_copies && registration.is_some() {
            let copies = Copies::survey(session, host, name, &reached.cluster).await?;
            cleanup.doomed = copies.doomed().await?;
            cleanup.copies = Some(copies);
        }
        Ok(cleanup)
    }

    fn name(&self) -> &str {
        &self.options.cluster.member
    }

    fn in_member(&self) -> &[Release] {
        self.cleanup
            .as_ref()
            .map_or(&[], |cleanup| &cleanup.releases)
    }

    fn copies(&self) -> Option<&Copies> {
        self.cleanup.as_ref()?.copies.as_ref()
    }

    fn doomed(&self) -> &[Target] {
        self.cleanup.as_ref().map_or(&[], |cleanup| &cleanup.doomed)
    }

    async fn warn_of_standbys(&self) {
        let name = self.name();
        let all = standbys::read(self.session, &self.host, None).await;
        for state in all.unwrap_or_default() {
            if state.standby == name {
                self.session.warn(format!(
                    "the StandbyPolicy {} has its standby in {name}, and protects nothing until its spec.cluster names another member",
                    state.key()
                ));
            }
        }
    }

    /// Has the servers judge each write, and says which copies stay.
    async fn check(&self) -> Result<()> {
        if !self.options.force {
            for release in self.in_member() {
                release.rehearse().await?;
            }
        }
        for release in self.secrets.iter().chain(&self.entry) {
            release.rehearse().await?;
        }
        let name = self.name();
        let registration = self.registration.as_ref();
        let pause =
            registration.and_then(|registration| Pause::of_member(&registration.member.metadata));
        ensure!(
            pause.is_none_or(|pause| pause.reason() == LEAVING) || self.doomed().is_empty(),
            "member {name:?} is paused, so no copy is deleted there; run `kubefedctl resume --cluster {name}`, or leave out --delete-copies"
        );
        if let Some(copies) = self.copies() {
            for kept in &copies.kept {
                self.session.note(kept);
            }
        }
        Ok(())
    }

    /// Says whether there are any, of a workload or of its data. An account that may not read the objects can still unjoin.
    async fn warn_of_last_copies(&self) -> bool {
        let snapshot = match host::load(self.session, &self.host, None).await {
            Ok(snapshot) => snapshot,
            Err(error) => {
                tracing::debug!("cannot look for last copies: {error:#}");
                return false;
            }
        };
        let name = self.name();
        let workloads = forecast::last_copies(&snapshot, name);
        if !workloads.is_empty() {
            self.session.warn(format_args!(
                "member {name:?} has the last copy of {}; to keep them running in the federation, move them first",
                abridged(&workloads)
            ));
        }
        let with_data = forecast::current_data(&snapshot, name);
        if !with_data.is_empty() {
            self.session.warn(format_args!(
                "member {name:?} has the only current data of {}; the claims stay there, and no member can take their place until it joins again or the data is given up, so carry it out first with `kubefedctl drain {name} --with-data`",
                abridged(&with_data)
            ));
        }
        !workloads.is_empty() || !with_data.is_empty()
    }

    async fn steps(&self) -> Result<Vec<Step>> {
        let first = self.in_member().iter().chain(&self.secrets);
        let mut steps: Vec<_> = first.map(Release::step).collect();
        steps.extend(self.doomed().iter().cloned().map(Step::Delete));
        steps.extend(self.entry.as_ref().map(Release::step));
        if let Some(Cleanup { account, .. }) = &self.cleanup
            && let Some(made) = namespace::made_by_join(&account.member, &account.namespace).await?
        {
            steps.push(Step::DeleteIfEmpty(made.target()));
        }
        Ok(steps)
    }

    fn ask(&self, has_last_copies: bool) -> Result<()> {
        let name = self.name();
        let question = match self.doomed().len() {
            // Scripts that were written for KubeFed pass no --yes.
            0 if has_last_copies && self.session.audience.can_ask() => {
                format!("Unjoin {name:?} all the same?")
            }
            0 => return Ok(()),
            1 => format!("Delete 1 copy from member {name:?}?"),
            count => format!("Delete {count} copies from member {name:?}?"),
        };
        self.session.confirm(&question, self.options.yes)
    }

    async fn remove(&self) -> Result<CopiesOutcome> {
        if let Some(registration) = &self.registration {
            self.mark_leaving(registration).await?;
        }
        // With its account and its Secret gone, the controller cannot make the copies again.
        for release in self.in_member() {
            self.tolerate(self.perform(release).await)?;
        }
        for secret in &self.secrets {
            self.perform(secret).await?;
        }
        let outcome = self.delete_copies().await?;
        if let Some(Cleanup { account, .. }) = &self.cleanup {
            let system = &account.namespace;
            match namespace::remove_if_unused(&account.member, system).await {
                Ok(None) => {}
                Ok(Some(why_it_stays)) => self.session.note(why_it_stays),
                Err(error) => self.session.warn(format_args!(
                    "namespace {system:?} stays in the member: {error:#}"
                )),
            }
        }
        // Last, so that an unjoin that is cut short can be run again.
        if let Some(entry) = &self.entry {
            self.perform(entry).await?;
        }
        if self.options.delete_copies && self.registration.is_none() {
            return Ok(CopiesOutcome::Unproven(self.leftovers().await?));
        }
        Ok(outcome)
    }

    /// Records what a second run could no longer find out, and stops the controller's writes if copies are to go.
    async fn mark_leaving(&self, registration: &Registration) -> Result<()> {
        let entry = &registration.member.metadata;
        let mut annotations = Value::Null;
        if let Some(cleanup) = &self.cleanup {
            let record = registration.record()?.unwrap_or_else(|| Record {
                service_account: cleanup.account.name.clone(),
                holder: cleanup.account.holder.clone(),
                server: None,
                unsigned: true,
            });
            annotations = record.annotations(&cleanup.cluster_id)?;
        }
        if self.copies().is_some() && Pause::of_member(entry).is_none() {
            annotations[names::PAUSED] = "true".into();
            annotations[names::PAUSE_REASON] = LEAVING.into();
        }
        // The record is about to go on purpose, so the controller must not keep the member's share for it.
        annotations[names::UNJOINING] = "true".into();
        let patch = json!({"metadata": {"annotations": annotations}});
        let members = self.host.api(&kinds::MEMBER, entry.namespace.as_str());
        members.merge::<Ignored>(&entry.name, &patch).await?;
        Ok(())
    }

    async fn delete_copies(&self) -> Result<CopiesOutcome> {
        let Some(copies) = self.copies() else {
            return Ok(CopiesOutcome::Kept);
        };
        if let Err(error) = copies.delete().await {
            self.tolerate(Err(error))?;
            return Ok(CopiesOutcome::DeletionFailed);
        }
        Ok(CopiesOutcome::Deleted(self.doomed().len()))
    }

    /// The managed copies in the cluster: workloads first, and the newest of them.
    async fn leftovers(&self) -> Result<Vec<Target>> {
        let Some(cleanup) = &self.cleanup else {
            return Ok(Vec::new());
        };
        let snapshot = host::control_plane(self.session, &self.host, None).await?;
        let mut copies = forecast::managed_copies(&snapshot, &cleanup.account.member).await?;
        copies.sort_by_key(|(kind, copy)| (kind.group != "apps", Reverse(copy.creation_timestamp)));
        Ok(copies
            .iter()
            .map(|(kind, copy)| Target::new(kind, copy))
            .collect())
    }

    async fn perform(&self, release: &Release) -> Result<()> {
        release.apply().await?;
        if let Release::Leave(slot, _) = release {
            self.session.warn(format_args!(
                "{slot} stays, since it was there before or another control plane relies on it"
            ));
        }
        Ok(())
    }

    /// A failure in the member ends the unjoin, unless it is forced.
    fn tolerate(&self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if self.options.force => {
                self.session.warn(format_args!("{error:#}"));
                Ok(())
            }
            outcome => {
                outcome.with_context(|| format!("cannot unjoin {:?} without --force", self.name()))
            }
        }
    }
}

fn names_of(members: &[Member]) -> String {
    if members.is_empty() {
        return "none".to_owned();
    }
    let names: Vec<_> = members
        .iter()
        .map(|member| member.metadata.name.as_str())
        .collect();
    names.join(", ")
}
