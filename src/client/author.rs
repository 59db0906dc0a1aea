//! Finding out who is running a command, for a rollout's history.

use serde::Deserialize;
use serde_json::json;

use super::Session;
use crate::{
    api::{Resource, author::Author, clock},
    cluster::Cluster,
};

const REVIEW: Resource = Resource::cluster_scoped(
    "authentication.k8s.io",
    "v1",
    "SelfSubjectReview",
    "selfsubjectreviews",
);

#[derive(Deserialize)]
struct Review {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    user_info: User,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

/// A host that will not say keeps no command from its work. The history then names no user.
pub async fn author(session: &Session, host: &Cluster, message: &str) -> Author {
    let question = json!({"apiVersion": REVIEW.api_version(), "kind": REVIEW.kind});
    let user = match host.api(&REVIEW, None).create::<Review>(&question).await {
        Ok(review) => review.status.user_info.username,
        // Kubernetes has this API since version 1.28.
        Err(error) if error.is_not_found() => String::new(),
        Err(error) => {
            session.warn(format_args!(
                "the rollout's history will not name you: {error}"
            ));
            String::new()
        }
    };
    Author::new(&user, clock::now(), message)
}
