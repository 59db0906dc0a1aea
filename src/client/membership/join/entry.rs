//! What the host stores about a member: its Secret and its KubeFedCluster.

use anyhow::Result;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Map, Value, json};

use super::{
    options::{Existing, JoinOptions},
    plan::Plan,
};
use crate::{
    api::{
        Labels, Object, kinds,
        member::{Member, MemberSpec, SecretReference, TlsValidation},
        names, now,
    },
    client::membership::{
        changes::Change,
        registration::{LEAVING, Record, SECRET_OF},
    },
    cluster::credentials,
    plan::Pause,
};

/// A member's two objects in the host, as they are to be.
pub struct Entry {
    pub member: Member,
    pub secret: Secret,
    /// The Secret first, so that the controller never sees a member without one.
    pub changes: [Change; 2],
}

impl Plan {
    /// Before a token is issued there is none, and no `ca.crt` from its Secret.
    pub fn in_host(
        &self,
        options: &JoinOptions,
        token: Option<&str>,
        issuer: Option<&ByteString>,
    ) -> Result<Entry> {
        let is_new_token = token.is_none() || token != self.kept_token();
        let token = token.unwrap_or_default();
        let spec = self.spec(options, issuer)?;
        let server_name = if self.bypasses_a_front(&spec) {
            None
        } else {
            self.access.cluster.tls_server_name.as_deref()
        };
        let kubeconfig = credentials::kubeconfig(&self.name, &spec, server_name, token)?;
        let data = [
            (names::TOKEN_KEY, token),
            (names::KUBECONFIG_KEY, &kubeconfig),
        ];
        let data = data.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let secret = Secret {
            data: Some(data.clone().into()),
            ..Secret::default()
        };
        let mut data_fields = Map::new();
        // A Secret that gets another token is replaced whole.
        if is_new_token && let Some(old) = self.secret.field("data").as_object() {
            data_fields.extend(old.keys().map(|key| (key.clone(), Value::Null)));
        }
        data_fields.extend(data.map(|(key, value)| (key, json!(value))));
        let secret_fields = json!({
            "metadata": {"annotations": {SECRET_OF: self.name}},
            "type": "Opaque",
            "data": data_fields,
        });

        let mut entry_fields = json!({
            "metadata": {"annotations": self.annotations(options, is_new_token)?},
            "spec": {"caBundle": null, "disabledTLSValidations": null, "proxyURL": null},
        });
        json_patch::merge(&mut entry_fields["spec"], &json!(spec));
        if !options.labels.is_empty() {
            entry_fields["metadata"]["labels"] = json!(Labels::from_iter(options.labels.clone()));
        }
        Ok(Entry {
            member: Object::new(&kinds::MEMBER, self.entry.metadata.clone(), spec),
            secret,
            changes: [
                self.secret.clone().with(secret_fields),
                self.entry.clone().with(entry_fields),
            ],
        })
    }

    /// Whether the stored address has another authority than the context's, so that nothing of that applies there.
    pub fn bypasses_a_front(&self, spec: &MemberSpec) -> bool {
        spec.api_endpoint != self.server
            && spec.disabled_tls_validations.is_empty()
            && spec.ca_bundle != self.authority
    }

    fn spec(&self, options: &JoinOptions, issuer: Option<&ByteString>) -> Result<MemberSpec> {
        let cluster = &self.access.cluster;
        let insecure = cluster.insecure_skip_tls_verify == Some(true);
        let stored = self
            .registration
            .as_ref()
            .map(|registration| &registration.member.spec);
        let mut authority = self.own_authority.as_ref().or(self.authority.as_ref());
        // A context with no authority is verified by the system's, and the cluster's own would be the wrong one.
        if insecure {
            let earlier = stored.and_then(|stored| stored.ca_bundle.as_ref());
            authority = authority.or(issuer).or(earlier);
        }
        let mut spec = MemberSpec {
            api_endpoint: options
                .api_endpoint
                .as_ref()
                .unwrap_or(&self.server)
                .clone(),
            ca_bundle: authority.cloned(),
            secret_ref: SecretReference {
                name: self.secret.metadata.name.clone(),
            },
            disabled_tls_validations: if insecure {
                vec![TlsValidation::All]
            } else {
                Vec::new()
            },
            proxy_url: cluster.proxy_url.clone().unwrap_or_default(),
        };
        if let Some(registration) = &self.registration
            && options.api_endpoint.is_none()
        {
            let stored = &registration.member.spec;
            let was_chosen = match registration.record()?.and_then(|record| record.server) {
                Some(server) => server != stored.api_endpoint,
                None => self.server != stored.api_endpoint && options.existing != Existing::Reuse,
            };
            if was_chosen {
                spec = MemberSpec {
                    secret_ref: spec.secret_ref,
                    ..stored.clone()
                };
            }
        }
        Ok(spec)
    }

    fn annotations(&self, options: &JoinOptions, is_new_token: bool) -> Result<Value> {
        let record = Record {
            service_account: self.account.name.clone(),
            holder: self.account.holder.clone(),
            server: Some(self.server.clone()),
            unsigned: false,
        };
        let mut annotations = record.annotations(&self.cluster_id)?;
        if is_new_token {
            let issued = match (self.lifetime, self.token.metadata.creation_timestamp) {
                (None, Some(created)) => created,
                _ => now(),
            };
            annotations[names::TOKEN_ISSUED] = json!(issued);
        }
        annotations[names::TOKEN_LIFETIME] =
            json!(self.lifetime.map(|lifetime| lifetime.to_string()));
        if let Some(proxy) = &options.controller_proxy {
            annotations[names::CONTROLLER_PROXY] = json!((!proxy.is_empty()).then_some(proxy));
        }
        // An unjoin may have been cut short.
        annotations[names::UNJOINING] = Value::Null;
        let pause = Pause::of_member(&self.entry.metadata);
        if options.paused || pause.is_some_and(|pause| pause.reason() == LEAVING) {
            annotations[names::PAUSED] = json!(options.paused.then_some("true"));
            annotations[names::PAUSE_REASON] = json!(options.reason);
        }
        Ok(annotations)
    }
}
