//! Credentials that run out. When they have, or the server rejects them, new ones are fetched, as kubectl does.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::{Transport, fixed, oidc, plugin};
use crate::api::member::TlsValidation;

/// A kubelet replaces a Pod's token well before it runs out.
const READ_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub(super) enum Issuer {
    File(String),
    Plugin(Box<ExecConfig>),
    /// The settings of the `oidc` provider.
    Oidc(HashMap<String, String>),
}

/// It has the form in which a plugin prints it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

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
        let (file, plugin) = (user.token_file.take(), user.exec.take());
        let provider = user.auth_provider.take_if(|it| it.name == "oidc");
        let issuer = file
            .map(Self::File)
            .or(plugin.map(|it| Self::Plugin(it.into())))
            .or(provider.map(|it| Self::Oidc(it.config)));
        issuer.filter(|_| user.token.is_none())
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
            .is_some_and(|it| it <= Timestamp::now())
        {
            let (old, new) = (&self.credential, self.issuer.issue().await?);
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

impl Credential {
    fn client(&self, config: &kube::Config, unchecked: &[TlsValidation]) -> Result<Transport> {
        let mut config = config.clone();
        let user = &mut config.auth_info;
        user.token = self.token.as_deref().map(Into::into);
        if let Some((certificate, key)) = self
            .client_certificate_data
            .as_ref()
            .zip(self.client_key_data.as_ref())
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        fixed(config, unchecked)
    }
}
