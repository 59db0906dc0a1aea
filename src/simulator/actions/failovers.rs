//! `failover`. The referee of data judges the copy that it starts.

use std::{cell::OnceCell, time::Instant};

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;

use crate::{
    client::{
        Session,
        moving::{self, FailoverMode, FailoverOptions, MoveReport},
        selection::Query,
    },
    simulator::{
        application,
        command::{Action, Success},
        referee::Write,
        scene::{SHOP, cluster_named},
        stateful::Workload,
    },
};

/// `failover --app`.
#[derive(Debug, Default)]
pub struct Failover {
    flag: Flag,
    /// In place of the application.
    workload: Option<Workload>,
    /// When it started, where it has said that the workloads are, and as of when.
    outcome: OnceCell<(Instant, &'static str, Timestamp)>,
}

/// What else a `failover` is given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flag {
    #[default]
    None,
    To(&'static str),
    GiveUpClaimsIn(&'static str),
    Abort,
}

impl Failover {
    pub fn with(flag: Flag) -> Self {
        Self {
            flag,
            ..Self::default()
        }
    }

    pub fn of(self, workload: Workload) -> Self {
        Self {
            workload: Some(workload),
            ..self
        }
    }
}

impl Action for Failover {
    fn name(&self) -> &'static str {
        match self.flag {
            Flag::None | Flag::To(_) => "failover",
            Flag::GiveUpClaimsIn(_) => "failover --give-up-claims-in",
            Flag::Abort => "failover --abort",
        }
    }

    fn run<'a>(&'a self, session: &'a Session) -> LocalBoxFuture<'a, Result<()>> {
        let (mode, to) = match self.flag {
            Flag::None => (FailoverMode::FailOver, None),
            Flag::To(member) => (FailoverMode::FailOver, Some(member)),
            Flag::GiveUpClaimsIn(member) => (FailoverMode::GiveUpClaims, Some(member)),
            Flag::Abort => (FailoverMode::Abort, None),
        };
        let options = FailoverOptions {
            objects: Query {
                kind: self.workload.map(|workload| workload.plural.into()),
                name: self.workload.map(|workload| workload.name.into()),
                app: self.workload.is_none().then(|| application::NAME.into()),
                namespace: Some(SHOP.into()),
                ..Query::default()
            },
            to: to.map(str::to_owned),
            mode,
            ..FailoverOptions::default()
        };
        async move {
            let began = tokio::time::Instant::now().into_std();
            let report = moving::fail_over(session, &options, &mut |_| Ok(())).await?;
            if let MoveReport::FailedOver { to, copy_as_of, .. } = report {
                let to = cluster_named(&to);
                self.outcome.get_or_init(|| (began, to, copy_as_of));
            }
            Ok(())
        }
        .boxed_local()
    }

    /// The controller does all the rest.
    fn check_write(&self, write: &Write) {
        assert_eq!(write.id().plural, "moves", "{write}");
    }

    /// Each workload that is in the standby has run there, on the copy whose date the user was told.
    fn check_success(&self, success: Success) {
        let Some(&(began, to, copy_as_of)) = self.outcome.get() else {
            return;
        };
        if !success.ran_alone {
            return;
        }
        let mut lineages = Vec::from_iter(&success.referee.data.as_ref().unwrap().lineages);
        lineages.retain(|lineage| success.clusters[to].get(&lineage.workload.copy()).is_some());
        assert!(
            !lineages.is_empty(),
            "failover has succeeded, and nothing is in {to}"
        );
        for lineage in lineages {
            let has_run = lineage
                .written_at
                .get(to)
                .is_some_and(|time| *time >= began);
            assert!(
                has_run && lineage.last_copy_as_of == Some(copy_as_of),
                "failover has succeeded, and {} has not run in {to} on the copy of {copy_as_of}",
                lineage.workload.name
            );
        }
    }
}
