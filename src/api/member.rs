//! KubeFedCluster: a member of the federation.

use jiff::Timestamp;
use k8s_openapi::ByteString;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{
    Object,
    condition::{Condition, READY},
    duration::GoDuration,
    names, or_default,
    schema::{self, Opaque, add_field, field, items, required, rule},
    selector::DNS_LABEL,
    token::Validity,
};

pub type Member = Object<MemberSpec, MemberStatus>;

/// How to reach a member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberSpec {
    /// The member's API server: a URL, or host[:port] for HTTPS.
    #[schemars(transform = required, length(max = 2048), transform = server_address)]
    pub api_endpoint: String,
    /// The PEM roots that verify it; the system's if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("format" = "byte"))]
    pub ca_bundle: Option<ByteString>,
    /// The Secret in this namespace with the member's token or kubeconfig.
    #[schemars(transform = required)]
    pub secret_ref: SecretReference,
    /// The certificate checks to skip; * skips them all.
    #[serde(
        rename = "disabledTLSValidations",
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "or_default"
    )]
    #[schemars(length(max = 16), inner(length(max = 16)))]
    #[schemars(transform = rule(
        "size(self) == 1 || !('*' in self)",
        "* must stand alone"
    ))]
    pub disabled_tls_validations: Vec<TlsValidation>,
    /// The proxy through which to reach the member.
    #[serde(rename = "proxyURL", skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 2048), transform = proxy_address)]
    pub proxy_url: String,
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretReference {
    /// The Secret's name.
    #[schemars(length(max = 253), regex(pattern = format!(r"^{DNS_LABEL}(\.{DNS_LABEL})*$")))]
    pub name: String,
}

/// A check of a member's certificate that can be turned off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TlsValidation {
    #[serde(rename = "*")]
    All,
    SubjectName,
    ValidityPeriod,
}

/// What the probes of a member have found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberStatus {
    /// The member is used only while Ready is True.
    #[serde(deserialize_with = "or_default")]
    #[schemars(transform = required, transform = of_probes)]
    pub conditions: Vec<Condition>,
    /// The version that the member last reported.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kubernetes_version: String,
    /// The zones of the member's Nodes.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_default")]
    pub zones: Vec<String>,
    /// The region of the member's Nodes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub region: String,
    /// Since when its outage counts against it.
    // Absent while the fault may be the controller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_since: Option<Timestamp>,
    /// While it is lost: since when it has given no answer at all, not even a refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_since: Option<Timestamp>,
    /// When the stored token or client certificate was issued, and when it runs out.
    // Absent if the stored credentials do not run out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Opaque")]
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

    pub fn silent_since(&self) -> Option<Timestamp> {
        self.status.as_ref()?.silent_since
    }

    pub fn is_ready(&self) -> bool {
        self.readiness().is_some_and(Condition::holds)
    }
}

const HOST: &str = r"(\[[^\]/]+\]|[^\s/:?#\[\]]+)";
const PORT: &str =
    "(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?";

fn server_address(text: &mut Schema) {
    let is_valid =
        format!(r"self.matches(r'^((?i:https?)://{HOST}{PORT}(/\S*)?|{HOST}{PORT}/?)$')");
    let message = "must be an http or https URL, or host[:port], with a port from 1 to 65535";
    rule(&is_valid, message)(text);
}

fn proxy_address(text: &mut Schema) {
    let is_valid =
        format!(r"self.matches(r'^((?i:https?|socks5)://([^\s/]*@)?{HOST}{PORT}(/\S*)?)?$')");
    rule(&is_valid, "must be an http, https or socks5 URL")(text);
}

/// KubeFed knows only these conditions of a member, and each has the time of its probe.
fn of_probes(conditions: &mut Schema) {
    let condition = items(conditions);
    schema::set(
        field(condition, "type"),
        "enum",
        vec![READY, "Offline", "ConfigMalformed"],
    );
    let status = field(condition, "status");
    schema::set(status, "description", "Whether it holds.");
    schema::set(status, "enum", vec!["True", "False", "Unknown"]);
    let time = schema::of::<Timestamp>();
    required(add_field(
        condition,
        "lastProbeTime",
        "When the member was last probed.",
        time,
    ));
}
