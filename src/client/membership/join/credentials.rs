//! Trying a member's credentials as the controller will use them, before the host stores them.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Secret;

use super::{entry::Entry, plan::Plan};
use crate::{
    api::{kinds, member::Member},
    client::Session,
    cluster::{self, Ignored, waiting::Patience},
};

/// A server takes a moment to learn of a new token or binding.
const LEARNING: Duration = Duration::from_secs(5);

pub async fn check(session: &Session, plan: &Plan, entry: &Entry) -> Result<()> {
    let Entry { member, secret, .. } = entry;
    let Err(error) = attempt(session, plan, member, secret).await else {
        return Ok(());
    };
    let is_unreachable = error
        .downcast_ref()
        .is_some_and(cluster::Error::is_unreachable);
    if !is_unreachable || member.spec.api_endpoint == plan.server {
        return Err(error);
    }
    // Only the controller needs to reach that address, so the context's is tried. But a front has accounts of its own,
    // and would not know the member's token.
    if !plan.bypasses_a_front(&member.spec) {
        let mut from_here = member.clone();
        from_here.spec.api_endpoint = plan.server.clone();
        attempt(session, plan, &from_here, secret).await?;
    }
    session.warn(format_args!(
        "{error:#}; use --wait to learn whether the controller can reach it"
    ));
    Ok(())
}

async fn attempt(session: &Session, plan: &Plan, member: &Member, secret: &Secret) -> Result<()> {
    let endpoint = &member.spec.api_endpoint;
    tracing::debug!("try the token at {endpoint}");
    let cluster = session
        .connect_member(member, secret, session.deadline())
        .await?;
    let secrets = cluster
        .api(&kinds::SECRET, plan.account.namespace.as_str())
        .metadata_only();
    let mut patience = Patience::new(session.timeout_or(LEARNING));
    loop {
        let refusal = match secrets.require::<Ignored>(&plan.token.metadata.name).await {
            Ok(_) => return Ok(()),
            Err(error) if matches!(error.code(), Some(401 | 403)) => error.cause,
            Err(error) => return Err(error.into()),
        };
        ensure!(
            patience.allows_another_look().await,
            "{endpoint} does not accept the member's new token ({refusal}); give the address of its own API server with --api-endpoint"
        );
    }
}
