//! Tokens that run out, from the TokenRequest API.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Cluster, Error, client::JSON};
use crate::api::{Resource, kinds, token::Binding};

#[derive(Deserialize)]
struct Reply {
    status: Issued,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
}

impl Cluster {
    /// The server may grant a shorter life.
    pub async fn request_token(
        &self,
        binding: &Binding,
        lifetime: Duration,
    ) -> Result<String, Error> {
        let Binding {
            namespace,
            serviceaccount,
            secret,
        } = binding;
        let path = format!(
            "{}/{}/token",
            kinds::SERVICE_ACCOUNT.path(Some(namespace)),
            Resource::escape(&serviceaccount.name)
        );
        let bound_to =
            json!({"apiVersion": "v1", "kind": "Secret", "name": secret.name, "uid": secret.uid});
        let request =
            json!({"spec": {"expirationSeconds": lifetime.as_secs(), "boundObjectRef": bound_to}});
        let reply = self
            .call(
                Method::POST,
                &path,
                JSON,
                Some((JSON, request.to_string().into_bytes())),
            )
            .await?;
        Ok(self.parse::<Reply>(&reply)?.status.token)
    }
}
