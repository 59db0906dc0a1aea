//! `unjoin`: removes a member, and what `join` made for it.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{
    MemberFlags,
    account::Account,
    changes::{Release, Slot},
    copies::Copies,
    forecast, namespace,
    registration::{self, LEAVING, Record, Registration},
};
use crate::{
    api::{kinds, member::Member, names},
    client::{Session, host},
    cluster::{Cluster, Ignored},
};

/// Remove a member from the federation
///
/// Deletes the controller's account in the member, and the member's Secret and KubeFedCluster in the host.
/// The copies in the member keep running, unless --delete-copies is given.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Remove a member, and leave its workloads running
  kubefedctl unjoin eu-west

  # See which copies would go with it
  kubefedctl unjoin eu-west --delete-copies --dry-run

  # Forget a cluster that no longer exists
  kubefedctl unjoin eu-west --force")]
pub struct Unjoin {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
    #[command(flatten)]
    member: MemberFlags,
    /// Remove the member from the host even if it cannot be reached or cleaned up
    #[arg(long)]
    force: bool,
    /// Also delete the copies of this host's objects, except those that hold data, are kept or are still in use
    #[arg(long)]
    delete_copies: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

/// What there is to do in the member.
struct Cleanup {
    account: Account,
    cluster_id: String,
    releases: Vec<Release>,
    copies: Option<(Copies, Vec<String>)>,
}

impl Unjoin {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (host, system, name) = (
            session.host().await?,
            session.system_namespace(),
            &self.name,
        );
        let members = session.members(&host).await?;
        let registration = match members.iter().find(|member| member.metadata.name == *name) {
            Some(member) => Some(Registration::read(&host, member.clone()).await?),
            None => None,
        };
        let cleanup = match self
            .survey(session, &host, registration.as_ref(), &members)
            .await
        {
            Ok(cleanup) => Some(cleanup),
            Err(error) if registration.is_none() => {
                let known: Vec<&str> = members
                    .iter()
                    .map(|member| member.metadata.name.as_str())
                    .collect();
                let known = if known.is_empty() {
                    "none".to_owned()
                } else {
                    known.join(", ")
                };
                tracing::debug!("{error:#}");
                bail!(
                    "cluster {:?} has no member {name:?}; check the name (its members: {known})",
                    host.name()
                );
            }
            Err(error) => {
                self.tolerate(session, Err(error))?;
                session
                    .ui
                    .warn("the controller's account stays in the member; delete it there if the cluster still exists and no other host has taken it over");
                None
            }
        };
        let mut secrets = Vec::new();
        for secret in registration::own_secrets(&host, system, name, &members).await? {
            secrets.push(Release::Delete(
                Slot::read(&host, &kinds::SECRET, system, &secret.metadata.name).await?,
            ));
        }
        let entry = Some(Slot::read(&host, &kinds::MEMBER, system, name).await?)
            .filter(|slot| slot.live.is_some());
        let entry = entry.map(Release::Delete);
        let in_member = cleanup
            .as_ref()
            .map_or(&[][..], |cleanup| &cleanup.releases);
        if in_member.is_empty() && secrets.is_empty() && entry.is_none() {
            return self
                .report_leftovers(session, &host, cleanup.as_ref())
                .await;
        }

        for release in in_member
            .iter()
            .filter(|_| !self.force)
            .chain(&secrets)
            .chain(&entry)
        {
            release.apply(true).await?;
        }
        let copies = cleanup.as_ref().and_then(|cleanup| cleanup.copies.as_ref());
        let pause = registration
            .as_ref()
            .and_then(|registration| registration.member.metadata.paused());
        ensure!(
            pause.is_none_or(|reason| reason == LEAVING)
                || copies.is_none_or(|(_, named)| named.is_empty()),
            "member {name:?} is paused, so no copy is deleted there; run `kubefedctl resume --cluster {name}`, or leave out --delete-copies"
        );
        for kept in copies.into_iter().flat_map(|(copies, _)| &copies.kept) {
            session.ui.note(kept);
        }
        let last_copies = self.warn_of_last_copies(session, &host).await;
        if session.options.dry_run {
            let steps = in_member.iter().chain(&secrets).map(Release::to_string);
            let steps = steps.chain(
                copies
                    .into_iter()
                    .flat_map(|(_, named)| named)
                    .map(|it| format!("delete {it}")),
            );
            steps
                .chain(entry.iter().map(Release::to_string))
                .for_each(|step| session.ui.note(format_args!("Would {step}")));
            if let Some(cleanup) = &cleanup
                && let Some(made) = namespace::made_by_join(&cleanup.account.member, system).await?
            {
                session.ui.note(format_args!(
                    "Would delete {made}, if nothing else is in it"
                ));
            }
            return Ok(());
        }
        if let Some((_, named)) = copies.filter(|(_, named)| !named.is_empty()) {
            let copies = if named.len() == 1 { "copy" } else { "copies" };
            session.ui.confirm(
                &format!("Delete {} {copies} from member {name:?}?", named.len()),
                self.yes,
            )?;
        } else if last_copies && session.ui.is_interactive() {
            session
                .ui
                .confirm(&format!("Unjoin {name:?} all the same?"), self.yes)?;
        }

        if let (Some(cleanup), Some(registration)) = (&cleanup, &registration) {
            mark_leaving(&host, registration, cleanup).await?;
        }
        if let Some(registration) = &registration {
            mark_unjoining(&host, &registration.member).await?;
        }
        // With its account and its Secret gone, the controller cannot make the copies again.
        for release in in_member {
            self.tolerate(session, perform(session, release).await)?;
        }
        for secret in &secrets {
            perform(session, secret).await?;
        }
        let mut fate = "Its copies stay as they are.".to_owned();
        if let Some((copies, named)) = copies {
            let deleted = copies.delete().await;
            fate = if deleted.is_ok() {
                format!("Copies deleted: {}.", named.len())
            } else {
                "Copies remain.".to_owned()
            };
            self.tolerate(session, deleted)?;
        }
        if let Some(cleanup) = &cleanup {
            match namespace::remove_if_unused(&cleanup.account.member, system).await {
                Ok(stays) => stays.into_iter().for_each(|why| session.ui.note(why)),
                Err(error) => session.ui.warn(format_args!(
                    "namespace {system:?} stays in the member: {error:#}"
                )),
            }
        }
        // Last, so that an unjoin that is cut short can be run again.
        if let Some(entry) = &entry {
            perform(session, entry).await?;
        }

        session.ui.note(format_args!(
            "Cluster {name:?} is no longer a member. {fate}"
        ));
        if self.delete_copies && registration.is_none() {
            self.report_leftovers(session, &host, cleanup.as_ref())
                .await?;
        }
        Ok(())
    }

    /// Says whether there are any. An account that may not read the objects can still unjoin.
    async fn warn_of_last_copies(&self, session: &Session, host: &Cluster) -> bool {
        let snapshot = host::load(session, host, None).await;
        let snapshot =
            snapshot.inspect_err(|error| tracing::debug!("cannot look for last copies: {error:#}"));
        let titles = snapshot
            .map(|it| forecast::last_copies(&it, &self.name))
            .unwrap_or_default();
        if !titles.is_empty() {
            session.ui.warn(format_args!(
            "member {:?} has the last copy of {}; to keep them running in the federation, move them first",
            self.name, forecast::abridged(&titles)
        ));
        }
        !titles.is_empty()
    }

    /// Without a record, nothing shows that the copies are this host's, so none is deleted.
    async fn report_leftovers(
        &self,
        session: &Session,
        host: &Cluster,
        cleanup: Option<&Cleanup>,
    ) -> Result<()> {
        let name = &self.name;
        let mut titles = Vec::new();
        if let Some(cleanup) = cleanup {
            let snapshot = host::control_plane(session, host, None).await?;
            let mut copies = forecast::managed_copies(&snapshot, &cleanup.account.member).await?;
            // Workloads first, and the newest of them.
            copies.sort_by_key(|(kind, copy)| {
                (
                    kind.group != "apps",
                    std::cmp::Reverse(copy.creation_timestamp),
                )
            });
            titles.extend(
                copies
                    .iter()
                    .map(|(kind, copy)| format!("{} {}", kind.kind, copy.key())),
            );
        }
        if titles.is_empty() {
            session.ui.note(format_args!(
                "Cluster {name:?} is not a member, and nothing of it is left."
            ));
        } else {
            session.ui.note(format_args!(
            "Cluster {name:?} is not a member, but still holds {}. To delete the copies of this host's objects, \
             run `kubefedctl join {name} --paused --reason '{LEAVING}'` and then `kubefedctl unjoin {name} --delete-copies`.",
            forecast::abridged(&titles)
        ));
        }
        Ok(())
    }

    /// Reads all that is to be done in the member, once it is sure to be the right cluster.
    async fn survey(
        &self,
        session: &Session,
        host: &Cluster,
        registration: Option<&Registration>,
        members: &[Member],
    ) -> Result<Cleanup> {
        let context = self.member.context(&self.name);
        let access = session.kubeconfig()?.access(Some(context))?;
        let member = access.connect(session.deadline()).await?;
        let cluster_id = member.identity().await?;
        let is =
            async |entry| registration::is_at(host, entry, &access, &member, &cluster_id).await;
        match registration {
            Some(registration) => ensure!(
                is(&registration.member).await?,
                "context {context:?} is another cluster than member {:?} ({}); name the right one with --cluster-context",
                self.name,
                registration.member.spec.api_endpoint,
            ),
            // Either an earlier unjoin finished, or a join was cut short; unless the name is just wrong.
            None => {
                for other in members {
                    ensure!(
                        !is(other).await?,
                        "context {context:?} is member {:?}",
                        other.metadata.name
                    );
                }
            }
        }
        session.ensure_not_superseded(host, &member).await?;
        let account_name = self.member.account_name(&self.name, host.name());
        let account =
            registration::account(session, host, &member, registration, account_name).await?;
        let mut copies = None;
        if self.delete_copies && registration.is_some() {
            let surveyed = Copies::survey(session, host, &self.name, &member).await?;
            let named = surveyed.present().await?;
            let named = named
                .iter()
                .map(|(resource, copy)| format!("{} {}", resource.kind, copy.key()))
                .collect();
            copies = Some((surveyed, named));
        }
        Ok(Cleanup {
            releases: account.releases().await?,
            account,
            cluster_id,
            copies,
        })
    }

    /// A failure in the member ends the command, unless it is forced.
    fn tolerate(&self, session: &Session, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if self.force => session.ui.warn(format_args!("{error:#}")),
            outcome => {
                outcome.with_context(|| format!("cannot unjoin {:?} without --force", self.name))?
            }
        }
        Ok(())
    }
}

/// Records what a second run could no longer find out, and stops the controller's writes if copies are to go.
async fn mark_leaving(
    host: &Cluster,
    registration: &Registration,
    cleanup: &Cleanup,
) -> Result<()> {
    let (entry, account) = (&registration.member.metadata, &cleanup.account);
    let record = registration.record()?.unwrap_or_else(|| Record {
        service_account: account.name.clone(),
        holder: account.holder.clone(),
        server: None,
        unsigned: true,
    });
    let mut annotations = record.annotations(&cleanup.cluster_id)?;
    if cleanup.copies.is_some() && entry.paused().is_none() {
        json_patch::merge(
            &mut annotations,
            &json!({names::PAUSED: "true", names::PAUSE_REASON: LEAVING}),
        );
    }
    let patch = json!({"metadata": {"annotations": annotations}});
    host.api(&kinds::MEMBER, entry.namespace.as_str())
        .merge::<Ignored>(&entry.name, &patch)
        .await?;
    Ok(())
}

/// Tells the controller that the record is about to go on purpose, so that the member's share is not kept for it.
async fn mark_unjoining(host: &Cluster, member: &Member) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {names::UNJOINING: "true"}}});
    let records = host.api(&kinds::MEMBER, member.metadata.namespace.as_str());
    records
        .merge::<Ignored>(&member.metadata.name, &patch)
        .await?;
    Ok(())
}

async fn perform(session: &Session, release: &Release) -> Result<()> {
    tracing::debug!("{release}");
    release.apply(false).await?;
    if let Release::Leave(slot, _) = release {
        session.ui.warn(format_args!(
            "{slot} stays, since it was there before or another control plane relies on it"
        ));
    }
    Ok(())
}
