//! The steps before the consent takes effect. They change nothing but the movers in the source.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::work::{Passing, Work};
use crate::{
    api::{
        code::Reason,
        moves::{DataChoice, MovePlan},
    },
    copies::{
        marks::{Holding, mark_of},
        movers::{Group, Summaries, users_of, volumes},
        survey::{self, Outdated},
    },
    engine::moves::request::Outcome,
    plan::{
        data::{
            claims::uid_of, mover_pod::MoverKind, pass::Objection, relocation::Relocation,
            stop::started,
        },
        preview::{Planned, Snapshot, Usages},
    },
};

impl Work<'_> {
    pub async fn resolve(&self) -> Result<Outcome> {
        let (snapshot, relocation) = self.read_the_request().await?;
        let Some(relocation) = relocation else {
            let to = &self.stored.spec.to;
            ensure!(
                !self.stored.is_pass(),
                Objection::new(
                    Reason::SourceNotCurrent,
                    format!("its data is in {to} itself")
                )
            );
            let workloads = survey::already_there(&snapshot, self.stored)?;
            return Ok(Outcome::NothingToDo { workloads });
        };
        Ok(Outcome::Resolved {
            from: relocation.from,
            workloads: relocation.workloads,
            others: relocation.others,
        })
    }

    pub async fn survey(&self) -> Result<Outcome> {
        let (snapshot, relocation) = self.read_the_request_again().await?;
        let (mut plan, mut groups) = self.plan(&snapshot, &relocation).await?;
        drop(snapshot);
        if let Some(consent) = &self.stored.spec.consent {
            consent.check(&plan.consent)?;
        }
        if self.stored.carries_data() {
            self.measure(&mut groups, &mut plan).await?;
        }
        let users = users_of(&groups);
        let plan = Box::new(plan);
        Ok(Outcome::Surveyed { plan, users })
    }

    /// An hour may have passed since the plan was made.
    pub async fn confirm(&self) -> Result<Outcome> {
        let (snapshot, mut relocation) = self.read_the_request_again().await?;
        let (plan, _) = self.plan(&snapshot, &relocation).await?;
        self.consent()?.check(&plan.consent)?;

        let plans = snapshot.plans(&Usages::default());
        let mut holdings = Vec::new();
        for name in &relocation.workloads {
            let planned = name.find(&plans)?;
            holdings.extend(Holding::of(planned).map(|holding| json!(holding)));
        }
        for frozen in &mut relocation.frozen {
            let count = self.count_of_its_own(frozen.object.find(&plans)?).await?;
            frozen.count = count.or(frozen.count);
        }
        Ok(Outcome::Confirmed {
            relocation: json!(relocation),
            holdings,
            source_stays: relocation.source_stays,
        })
    }

    /// The count of the source's copy, if that is left to the member, so that no object in the host has it.
    async fn count_of_its_own(&self, planned: &Planned<'_>) -> Result<Option<i64>> {
        let member = planned.snapshot.member(&self.status.from);
        let wanted = member.and_then(|member| planned.wanted(member).ok());
        let is_unstated = wanted.is_some_and(|wanted| wanted.enforced_replicas().is_none());
        let (true, DataChoice::Carry, Some(source)) =
            (is_unstated, self.stored.spec.data, &self.reach.source)
        else {
            return Ok(None);
        };
        let kind = &planned.kind.target;
        let key = planned.copy_key();
        let copies = source.api(kind, key.namespace.as_str());
        let live = copies.get::<Value>(&key.name).await?;
        Ok(live.and_then(|live| started(kind, &live)["spec"]["replicas"].as_i64()))
    }

    async fn read_the_request(&self) -> Result<(Snapshot, Option<Relocation>)> {
        let snapshot = self.snapshot_of_the_request().await?;
        let mut relocation = survey::relocation(&snapshot, self.stored)?;
        if self.stored.fails_over()
            && let Some(relocation) = &mut relocation
        {
            survey::rewind(relocation, &snapshot, self.stored, self.destination()?).await?;
        }
        Ok((snapshot, relocation))
    }

    /// As much of the host as the Move may reach.
    pub async fn snapshot_of_the_request(&self) -> Result<Snapshot> {
        let own = self.stored.metadata.namespace.as_str();
        let system = &self.setting.system_namespace;
        let is_trusted = own == system;
        if !is_trusted && let Some(privilege) = self.stored.spec.privilege_needed(own) {
            bail!("only a Move in the namespace {system} may {privilege}");
        }
        let mut namespaces = survey::namespaces_of(self.stored);
        namespaces.retain(|namespace| is_trusted || namespace == own);
        self.snapshot(&namespaces).await
    }

    pub async fn read_the_request_again(&self) -> Result<(Snapshot, Relocation)> {
        let (snapshot, relocation) = self.read_the_request().await?;
        let is_the_same = |now: &Relocation| {
            now.from == self.status.from
                && now.workloads == self.status.workloads
                && now.others == self.status.others
        };
        match relocation.filter(is_the_same) {
            Some(relocation) => Ok((snapshot, relocation)),
            None => bail!(Outdated("its objects have changed".to_owned())),
        }
    }

    async fn plan(
        &self,
        snapshot: &Snapshot,
        relocation: &Relocation,
    ) -> Result<(MovePlan, Vec<Group>)> {
        let after = relocation.applied_to(snapshot, &self.stored.spec)?;
        let plans = after.plans(&Usages::default());
        let survey = self.surveying(relocation, &plans)?;
        let system_namespace = &self.setting.system_namespace;
        survey.check_rolled_out().await?;
        let (plan, groups) = survey.plan(&self.reach.host, system_namespace).await?;
        for volume in volumes(&groups) {
            ensure!(
                mark_of(&volume.source).is_some(),
                Passing(format!(
                    "the claim {} in {} has no mark yet; see `kubefedctl status`",
                    volume.key, relocation.from
                ))
            );
        }
        self.check_the_flows(snapshot, &groups).await?;
        Ok((plan, groups))
    }

    /// Proves the image and the mover's rights in the source, where it changes nothing.
    async fn measure(&self, groups: &mut [Group], plan: &mut MovePlan) -> Result<()> {
        let mut source = self.movers(MoverKind::Source).await?;
        let mut destination = self.idle_movers(MoverKind::Destination)?;
        futures::try_join!(source.remove(), destination.remove())?;
        source.find_users(groups).await?;
        let sizes = self.read_the_source(groups).await?;
        let copied = self.copied_claims(groups).await?;
        for (volume, size) in &sizes {
            if let Some(copied) = copied.get(uid_of(&volume.destination)) {
                ensure!(
                    size.files > 0 || copied.files == 0,
                    self.source_is_empty(&copied.name)
                );
            }
        }
        for claim in &mut plan.claims {
            let mut all = sizes.iter();
            let size = all.find(|(volume, _)| volume.key.to_string() == claim.name);
            claim.bytes = size.map(|(_, size)| size.bytes);
        }
        plan.bytes = plan.claims.iter().map(|claim| claim.bytes).sum();
        Ok(())
    }

    /// What the volumes hold that can be read while the workload runs.
    pub async fn read_the_source<'g>(&self, groups: &'g [Group]) -> Result<Summaries<'g>> {
        let readable = Vec::from_iter(groups.iter().filter(|group| !group.must_stop_first()));
        let mut source = self.movers(MoverKind::Source).await?;
        source.start(&readable).await?;
        let sizes = source.survey(volumes(readable)).await;
        sizes.map_err(Passing::unless_refused)
    }
}
