//! The host's Moves: finding the one that has begun, and making a new one.

use anyhow::{Error, Result, anyhow, ensure};

use super::subject::{Chosen, Subject};
use crate::{
    api::{
        kinds,
        moves::{DataChoice, Move, MoveSpec, Phase},
    },
    client::{Advice, Session},
    cluster::{self, Api, Cluster, waiting::until},
};

/// The Moves that may concern one subject.
pub(super) struct Moves<'a> {
    session: &'a Session,
    host: &'a Cluster,
    subject: &'a Subject,
    stored: Vec<Move>,
}

impl<'a> Moves<'a> {
    pub async fn read(
        session: &'a Session,
        host: &'a Cluster,
        subject: &'a Subject,
    ) -> Result<Self> {
        let system = session.system_namespace();
        let own = subject.namespaces();
        let mut stored = Vec::new();
        for namespace in own.iter().filter(|name| !["", system].contains(name)) {
            let listed = host.api(&kinds::MOVE, *namespace).list_served().await;
            stored.extend(listed.map_err(ask_for_the_grant)?);
        }
        match host.api(&kinds::MOVE, system).list_served().await {
            // The controller refuses a tenant's Move of what an administrator's has taken.
            Err(error) if error.is_forbidden() => {}
            listed => stored.extend(listed?),
        }
        // A pass gives way by itself.
        stored.retain(|stored: &Move| !stored.is_pass());
        Ok(Self {
            session,
            host,
            subject,
            stored,
        })
    }

    /// The one that takes any of the subject. If there are several, it is one that has someone's consent.
    pub fn running(&self) -> Option<&Move> {
        let running = self.stored.iter().filter(|stored| {
            let takes_any = self.subject.names().any(|name| stored.takes(name));
            takes_any || (self.is_of_the_app(stored) && !stored.phase().has_ended())
        });
        running.max_by_key(|stored| (stored.phase().is_under_way(), stored.spec.consent.is_some()))
    }

    /// The member that a Move has brought the subject's data to, without seeing it ready. Asking again waits again.
    pub fn unready_in(&self) -> Option<&str> {
        let unready = self.stored.iter().find(|stored| {
            let Some(status) = &stored.status else {
                return false;
            };
            let has_brought = |object: &Chosen| {
                let mut named = status.workloads.iter().chain(&status.memory.already_there);
                named.any(|name| *name == object.name)
                    && object.data.members.contains(&stored.spec.to)
            };
            status.phase == Phase::Moved
                && status.stalled().is_some()
                && self.subject.objects.iter().any(has_brought)
        });
        Some(&unready?.spec.to)
    }

    /// Leaves out the Moves that get no further, and that a choice to go on without their data overrules.
    pub fn overruled_by(mut self, data: DataChoice) -> Self {
        self.stored
            .retain(|stored| stored.spec.data == data || !stored.may_be_overruled_by(data));
        self
    }

    /// Whether the end of that Move is the end of all that was asked for.
    pub fn is_all_in(&self, running: &Move) -> bool {
        self.is_of_the_app(running) || self.subject.names().all(|name| running.takes(name))
    }

    fn is_of_the_app(&self, stored: &Move) -> bool {
        self.subject.app.is_some() && stored.app() == self.subject.app
    }

    /// It lies beside its objects, where their tenant sees it, unless it needs more than a tenant may ask.
    pub fn draft(&self, spec: MoveSpec) -> Move {
        let own = self.subject.namespace();
        let own = own.filter(|namespace| {
            spec.privilege_needed(namespace).is_none()
                && !self.subject.leaves_its_namespace(&spec.to)
        });
        Move::of(own.unwrap_or(self.session.system_namespace()), spec)
    }

    /// It takes the place of the ended Moves of the same objects, and of one that nobody has agreed to.
    pub async fn create(&self, draft: &Move) -> Result<Move> {
        if let Some(unanswered) = self.running() {
            if unanswered.spec == draft.spec && !unanswered.is_called_off() {
                return Ok(unanswered.clone());
            }
            self.withdraw(unanswered).await?;
        }
        let created = api_of(self.host, draft).create(draft).await;
        let created = created.map_err(|error| self.explain_refusal(error, draft))?;
        for old in &self.stored {
            let is_same = self.is_of_the_app(old)
                || (old.spec.app == draft.spec.app && old.spec.objects == draft.spec.objects);
            if is_same
                && old.phase().has_ended()
                && let Err(error) = api_of(self.host, old).delete(&old.metadata).await
            {
                tracing::debug!("an ended Move stays: {error}");
            }
        }
        Ok(created)
    }

    async fn withdraw(&self, unanswered: &Move) -> Result<()> {
        let api = api_of(self.host, unanswered);
        let metadata = &unanswered.metadata;
        let is_gone = || async {
            let Some(stored) = api.get::<Move>(&metadata.name).await? else {
                return Ok(true);
            };
            ensure!(
                stored.spec.consent.is_none(),
                "another command has just begun the Move {}; run this again to follow it",
                metadata.key()
            );
            if !stored.metadata.is_terminating()
                && let Err(error) = api.delete_unchanged(&stored.metadata).await
                && !error.is_conflict()
            {
                return Err(error.into());
            }
            Ok(false)
        };
        ensure!(
            until(unanswered.spec.patience(), is_gone).await?,
            "the earlier Move {} does not end; see its status",
            metadata.key()
        );
        Ok(())
    }

    fn explain_refusal(&self, error: cluster::Error, draft: &Move) -> Error {
        let system = self.session.system_namespace();
        if !error.is_forbidden() || draft.metadata.namespace != system {
            return ask_for_the_grant(error);
        }
        let own = self.subject.namespace();
        let privilege = own.and_then(|namespace| draft.spec.privilege_needed(namespace));
        let privilege =
            privilege.unwrap_or("reach beyond one namespace and the members that it is placed in");
        anyhow!(error).context(Advice::new(
            format!("only a Move in {system} may {privilege}"),
            "ask an administrator",
        ))
    }
}

pub(super) fn api_of(host: &Cluster, stored: &Move) -> Api {
    host.api(&kinds::MOVE, stored.metadata.namespace.as_str())
}

pub(super) fn ask_for_the_grant(error: cluster::Error) -> Error {
    if !error.is_forbidden() {
        return error.into();
    }
    anyhow!(error).context(Advice::new(
        "you may not move data",
        "an administrator can bind you to the ClusterRole kubefed-mover in this namespace",
    ))
}
