//! Which of an account's Secrets in the member is to issue the controller's token.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;

use super::options::JoinOptions;
use crate::{
    api::{decode, kinds, token::Binding},
    client::membership::{
        account::{Account, secret_type},
        changes::{Release, Slot},
        naming::fresh_name,
        registration::Registration,
    },
    cluster::credentials,
};

/// The Secret whose token is to be used, and the releases of the others.
pub struct Choice {
    pub token: Slot,
    pub superseded: Vec<Release>,
}

/// Whether the token is in this Secret, or bound to it.
pub fn issues(secret: &Slot, token: &str) -> bool {
    if let Some(binding) = Binding::of(token) {
        return binding.secret.uid == secret.metadata.uid;
    }
    let secret = secret
        .live
        .as_ref()
        .and_then(|live| decode::<Secret>(live).ok());
    secret.as_ref().and_then(credentials::token) == Some(token)
}

pub async fn choose(
    options: &JoinOptions,
    runs_out: bool,
    account: &Account,
    service_account: &Slot,
    registration: Option<&Registration>,
) -> Result<Choice> {
    let stored = registration.and_then(Registration::token);
    let is_stored = |secret: &Slot| stored.is_some_and(|stored| issues(secret, stored));
    let mut tokens = account.tokens().await?;
    // A Secret that is made again under its old name holds the old token again, revoked or not.
    let name_is_unused =
        service_account.live.is_none() || (registration.is_none() && tokens.is_empty());
    tokens.retain(|secret| {
        is_stored(secret) || account.has_signed(secret) || secret.metadata.name == account.name
    });
    tokens.sort_by_key(|secret| !is_stored(secret));

    let is_rotating = options.rotate_token && registration.is_some();
    let is_reusable = service_account.live.is_some() && !is_rotating;
    let fitting = tokens
        .iter()
        .position(|secret| secret.field("type") == secret_type(runs_out));
    let token = if is_reusable && let Some(index) = fitting {
        tokens.remove(index)
    } else {
        let plain = account.slot(&kinds::SECRET, &account.name).await?;
        if plain.live.is_none() && name_is_unused {
            plain
        } else {
            account
                .slot(&kinds::SECRET, &fresh_name(&account.name))
                .await?
        }
    };
    let superseded = tokens
        .into_iter()
        .filter_map(|secret| account.release(secret));
    Ok(Choice {
        token,
        superseded: superseded.collect(),
    })
}
