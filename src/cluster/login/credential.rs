//! A token or a client certificate, as it was last issued.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    api::member::TlsValidation,
    cluster::transport::{Transport, fixed},
};

/// It has the form in which a plugin prints it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

impl Credential {
    pub fn client(&self, config: &kube::Config, unchecked: &[TlsValidation]) -> Result<Transport> {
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
