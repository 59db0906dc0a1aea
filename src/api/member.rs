//! KubeFedCluster: a member of the federation.

use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::{
    Object,
    condition::{Condition, READY},
    duration::GoDuration,
    names, or_default,
    token::Validity,
};

pub type Member = Object<MemberSpec, MemberStatus>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberSpec {
    pub api_endpoint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<ByteString>,
    pub secret_ref: SecretReference,
    #[serde(
        rename = "disabledTLSValidations",
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "or_default"
    )]
    pub disabled_tls_validations: Vec<TlsValidation>,
    /// Empty when there is no proxy.
    #[serde(rename = "proxyURL", skip_serializing_if = "String::is_empty")]
    pub proxy_url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretReference {
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsValidation {
    #[serde(rename = "*")]
    All,
    SubjectName,
    ValidityPeriod,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberStatus {
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kubernetes_version: String,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub zones: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub region: String,
    /// Since when its outage counts against it. Absent while the fault may be the controller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_since: Option<Timestamp>,
    /// Absent if the stored credentials do not run out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Validity>,
}

impl Member {
    pub fn token_lifetime(&self) -> Option<GoDuration> {
        self.metadata
            .annotation(names::TOKEN_LIFETIME)?
            .parse()
            .ok()
    }

    /// The record as the controller connects by it.
    pub fn for_the_controller(&self) -> Self {
        let mut member = self.clone();
        if let Some(proxy) = self.metadata.annotation(names::CONTROLLER_PROXY) {
            proxy.clone_into(&mut member.spec.proxy_url);
        }
        member
    }

    pub fn readiness(&self) -> Option<&Condition> {
        Condition::find(&self.status.as_ref()?.conditions, READY)
    }

    pub fn lost_since(&self) -> Option<Timestamp> {
        self.status.as_ref()?.lost_since
    }

    pub fn is_ready(&self) -> bool {
        self.readiness().is_some_and(Condition::holds)
    }
}
