//! Credentials that run out. When they have, or the server rejects them, new ones are fetched, as kubectl does.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};

use futures::FutureExt;
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};

use tokio::sync::Mutex;

use super::{credential::Credential, oidc, plugin};
use crate::{api::member::TlsValidation, cluster::transport::Transport};

/// A kubelet replaces a Pod's token well before it runs out.
const READ_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

/// Where new credentials come from.
pub(super) enum Issuer {
    File(String),
    Plugin(Box<ExecConfig>),
    /// The settings of the `oidc` provider.
    Oidc(HashMap<String, String>),
}

/// A transport, and what it takes to make the next.
struct Renewing {
    issuer: Issuer,
    config: kube::Config,
    unchecked: Vec<TlsValidation>,
    credential: Credential,
    /// A certificate belongs to a connection, so new credentials get new connections.
    transport: Transport,
}

impl Issuer {
    pub(super) fn take_from(user: &mut AuthInfo) -> Option<Self> {
        let file = user.token_file.take();
        let plugin = user.exec.take();
        let provider = user
            .auth_provider
            .take_if(|provider| provider.name == "oidc");
        if user.token.is_some() {
            return None;
        }
        file.map(Self::File)
            .or(plugin.map(|plugin| Self::Plugin(plugin.into())))
            .or(provider.map(|provider| Self::Oidc(provider.config)))
    }

    async fn issue(&self) -> Result<Credential> {
        match self {
            Self::Plugin(plugin) => plugin::run(plugin).await,
            Self::Oidc(settings) => oidc::credential(settings).await,
            Self::File(path) => Ok(Credential {
                token: Some(
                    std::fs::read_to_string(path)
                        .with_context(|| format!("cannot read the tokenFile {path:?}"))?
                        .trim()
                        .to_owned(),
                ),
                expiration_timestamp: Some(Timestamp::now() + READ_AGAIN_AFTER),
                ..Credential::default()
            }),
        }
    }
}

pub(super) async fn client(
    issuer: Issuer,
    config: kube::Config,
    unchecked: &[TlsValidation],
) -> Result<Transport> {
    let credential = issuer.issue().await?;
    let transport = credential.client(&config, unchecked)?;
    let shared = Arc::new(Mutex::new(Renewing {
        issuer,
        config,
        unchecked: unchecked.to_vec(),
        credential,
        transport,
    }));
    Ok(Arc::new(move |request| {
        let shared = shared.clone();
        async move {
            let transport = shared.lock().await.current().await?;
            let reply = transport(request).await?;
            if reply.status() == StatusCode::UNAUTHORIZED {
                shared.lock().await.credential.expiration_timestamp = Some(Timestamp::MIN);
            }
            Ok(reply)
        }
        .boxed()
    }))
}

impl Renewing {
    async fn current(&mut self) -> Result<Transport> {
        if self
            .credential
            .expiration_timestamp
            .is_some_and(|expiry| expiry <= Timestamp::now())
        {
            let new = self.issuer.issue().await?;
            let old = &self.credential;
            if (&old.token, &old.client_certificate_data)
                != (&new.token, &new.client_certificate_data)
            {
                self.transport = new.client(&self.config, &self.unchecked)?;
            }
            self.credential = new;
        }
        Ok(self.transport.clone())
    }
}
