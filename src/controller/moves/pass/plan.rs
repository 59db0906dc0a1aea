//! The checks of a pass. It consents by itself, so they alone keep it from overwriting what is worth keeping.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::{
    api::{code::Reason, consistency::Consistency, kinds, moves::StandbyRequest},
    cluster::Ignored,
    controller::moves::work::{Passing, Work},
    copies::{
        marks::{Holding, mark_of},
        movers::{Group, volumes},
        standby,
        survey::Needs,
    },
    engine::moves::request::Outcome,
    plan::{
        data::{
            claims::uid_of,
            pass::{Flow, Objection},
            standby_copy::CopiedClaim,
        },
        preview::{Snapshot, Usages},
    },
};

impl Work<'_> {
    pub async fn plan_the_pass(&self) -> Result<Outcome> {
        let request = self.standby_request();
        ensure!(
            request.consistency != Consistency::Hold || !request.command.is_empty(),
            "Hold needs a command"
        );
        ensure!(
            self.namespaces().len() == 1,
            "a standby's copy is of workloads with claims in one namespace"
        );
        let (snapshot, relocation) = self.read_the_request_again().await?;
        let plans = snapshot.plans(&Usages::default());
        let mut holdings = Vec::new();
        for name in &relocation.workloads {
            let planned = name.find(&plans)?;
            ensure!(
                planned.plan.data_homes().count() <= 1,
                "{} has data in more than one member, so it can have no standby",
                planned.title()
            );
            holdings.extend(Holding::of(planned).map(|holding| json!(holding)));
        }
        self.check_at_rest(&plans)?;
        let baseline = self.baseline(&plans).await?;

        let after = self.as_if_moved(&relocation, &snapshot)?;
        let plans_after = after.plans(&Usages::default());
        let survey = self.surveying(&relocation, &plans_after)?;
        survey.check_rolled_out().await?;
        let (plan, groups) = survey.plan_a_pass().await?;
        self.check_the_flows(&snapshot, &groups).await?;
        // The data is worth copying all the same.
        let warnings = match Needs::of(&survey)?.check(&survey).await {
            Ok(()) => Vec::new(),
            Err(error) if Passing::is_behind(&error) => return Err(error),
            Err(error) => vec![format!("it could not start in {}: {error:#}", plan.to)],
        };
        Ok(Outcome::Planned {
            plan: Box::new(plan),
            relocation: json!(relocation),
            holdings,
            baseline,
            warnings,
        })
    }

    pub(super) fn standby_request(&self) -> StandbyRequest {
        self.stored.spec.standby.clone().unwrap_or_default()
    }

    /// The one that all claims of a standby's copy are in.
    pub(super) fn namespace(&self) -> Result<&str> {
        self.namespaces().pop_first().context("it has no claims")
    }

    /// By the UIDs of the destination's claims: what a standby's copies say of them.
    pub async fn copied_claims(&self, groups: &[Group]) -> Result<BTreeMap<String, CopiedClaim>> {
        let mut standbys = volumes(groups);
        standbys.retain(|volume| mark_of(&volume.destination).is_some_and(|mark| mark.standby));
        let namespaces = BTreeSet::from_iter(standbys.iter().map(|volume| &volume.key.namespace));
        let mut copied = BTreeMap::new();
        for namespace in namespaces {
            for copy in standby::read(self.destination()?, namespace).await? {
                copied.extend(
                    copy.claims
                        .into_iter()
                        .map(|claim| (claim.uid.clone(), claim)),
                );
            }
        }
        copied.retain(|uid, _| {
            standbys
                .iter()
                .any(|volume| uid_of(&volume.destination) == uid)
        });
        Ok(copied)
    }

    /// A move's consent covers all but a standby's copy, which may be the last of data that the source has lost.
    pub async fn check_the_flows(&self, host: &Snapshot, groups: &[Group]) -> Result<()> {
        let from = &self.status.from;
        if groups.is_empty() && self.stored.is_pass() {
            let message = format!("{from} has no claims of it");
            bail!(Objection::new(Reason::SourceNotCurrent, message));
        }
        let copies = self.copied_claims(groups).await?;
        let mut locations = Vec::new();
        for record in &host.data_records {
            if self.status.workloads.contains(&record.spec.workload) {
                locations.extend(record.spec.locations.iter().cloned());
            }
        }
        for volume in volumes(groups) {
            let copied = copies.get(uid_of(&volume.destination));
            if copied.is_none() && !self.stored.is_pass() {
                continue;
            }
            let claim = &volume.key;
            let source = mark_of(&volume.source).with_context(|| {
                Passing(format!(
                    "the claim {claim} in {from} has no mark yet; see `kubefedctl status`"
                ))
            })?;
            let standby = mark_of(&volume.destination);
            let flow = Flow {
                claim,
                from,
                to: &self.stored.spec.to,
                source: &source,
                standby: standby.as_ref(),
                copied,
                locations: &locations,
            };
            flow.check()?;
        }
        Ok(())
    }

    /// Only a failover brings the workload's ServiceAccount to the standby.
    pub async fn do_without_missing_accounts(&self, groups: &mut [Group]) -> Result<()> {
        for group in groups {
            let Some(pod) = &mut group.destination_pod.spec else {
                continue;
            };
            let older_field = pod.service_account.take();
            let Some(account) = pod.service_account_name.take().or(older_field) else {
                continue;
            };
            let namespace = group.namespace.as_str();
            let accounts = self.destination()?.api(&kinds::SERVICE_ACCOUNT, namespace);
            if accounts.get::<Ignored>(&account).await?.is_some() {
                pod.service_account_name = Some(account);
            }
        }
        Ok(())
    }
}
