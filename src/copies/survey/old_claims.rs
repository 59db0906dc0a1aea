//! The claims that a member kept when the data went on without it, and that a person wants to give up.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;

use super::{
    consent::version_of,
    subjects::{check_reach, chosen},
};
use crate::{
    api::moves::{ClaimPlan, Move, MovePlan, ObjectName, Origin},
    cluster::Cluster,
    copies::marks::{mark_of, read_claims},
    plan::{
        data::{claims::class_of, refusals::Unobserved},
        preview::{Snapshot, Usages},
    },
};

pub struct OldClaims {
    pub workloads: Vec<ObjectName>,
    /// With those that have been given up already, so that the plan stays the same while they are marked.
    pub claims: Vec<Claim>,
    pub plan: MovePlan,
}

impl OldClaims {
    /// In the Move's destination.
    pub async fn of(snapshot: &Snapshot, asked: &Move, member: &Cluster) -> Result<Self> {
        let to = &asked.spec.to;
        if asked.metadata.namespace != snapshot.system_namespace {
            check_reach(snapshot, asked, to)?;
        }
        let mut old = Self {
            workloads: Vec::new(),
            claims: Vec::new(),
            plan: MovePlan {
                to: to.clone(),
                ..MovePlan::default()
            },
        };
        let plans = snapshot.plans(&Usages::default());
        for planned in chosen(&plans, asked)? {
            let Some(data) = &planned.plan.data else {
                continue;
            };
            let name = ObjectName::of(planned);
            let homes = &data.status.members;
            // One that had no standby has stayed there.
            if homes.contains(to) || old.workloads.contains(&name) {
                continue;
            }
            let home = homes.first();
            let home = home.with_context(|| {
                format!("no member is known to have the current data of {name}")
            })?;
            for claim in read_claims(member, &name.namespace, &data.claims).await? {
                old.add(claim)?;
            }
            old.plan.from.clone_from(home);
            old.plan.workloads.push(planned.title());
            old.workloads.push(name);
        }
        ensure!(
            !old.claims.is_empty(),
            "{to} has no old claims of it; `kubefedctl status` says where claims were left behind"
        );
        Ok(old)
    }

    fn add(&mut self, claim: Claim) -> Result<()> {
        let version = version_of(&claim);
        let agreed = &mut self.plan.consent.overwrite;
        let Some(mark) = mark_of(&claim).filter(|_| !agreed.contains(&version)) else {
            return Ok(());
        };
        // The controller supersedes them as soon as their member answers again.
        ensure!(mark.superseded, Unobserved);
        if !mark.replaceable {
            self.plan.claims.push(ClaimPlan {
                name: version.key().to_string(),
                class: class_of(&claim).map(str::to_owned),
                origin: Origin::LeftBehind,
                ..ClaimPlan::default()
            });
        }
        agreed.push(version);
        self.claims.push(claim);
        Ok(())
    }
}
