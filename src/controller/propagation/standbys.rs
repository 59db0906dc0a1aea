//! The requests for a StandbyPolicy: its status, its Moves and its fence.

use serde_json::json;

use crate::{
    api::{Meta, kinds},
    cluster::{Cluster, Error, Ignored},
    controller::providers::Providers,
    engine::standbys::request::{Request, Response, Work},
    plan::standby::{Action, FenceAnswer},
};

pub async fn perform(host: &Cluster, providers: &dyn Providers, request: Request) -> Response {
    let Request { policy, work } = request;
    let namespace = policy.namespace.as_str();
    let moves = host.api(&kinds::MOVE, namespace);
    let action = match work {
        Work::Store(status) => {
            let kind = kinds::STANDBY_POLICY;
            let api = host.api(&kind, namespace);
            let stored = api.replace_status(&kind, &policy, &status).await;
            return Response::Stored(stored.inspect_err(|error| report(&policy, error)));
        }
        Work::Act(action) => *action,
    };
    let written = match action {
        Action::Fence(move_uid, call) => {
            let outcome = providers.call(call).await;
            return Response::Fence(FenceAnswer { move_uid, outcome });
        }
        Action::Create(new) => match moves.create::<Ignored>(&new).await {
            Err(error) if error.is_already_exists() => Ok(()),
            created => created.map(drop),
        },
        Action::Delete(stored) => moves.delete(&stored).await.map(drop),
        Action::Consent(stored, consent) => {
            let patch = json!({
                "metadata": {"resourceVersion": stored.resource_version},
                "spec": {"consent": consent},
            });
            moves.merge::<Ignored>(&stored.name, &patch).await.map(drop)
        }
    };
    Response::MoveWritten(written.inspect_err(|error| report(&policy, error)))
}

/// A watch brings what has changed meanwhile.
fn report(policy: &Meta, error: &Error) {
    if !error.is_conflict() && !error.is_not_found() {
        tracing::warn!("StandbyPolicy {}: {error}", policy.key());
    }
}
