//! What the host stores about a member: its Secret and its KubeFedCluster.

use anyhow::Result;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Map, Value, json};

use super::{Join, plan::Plan};
use crate::{
    api::{
        Labels, Object, kinds,
        member::{Member, MemberSpec, SecretReference, TlsValidation},
        names, now,
    },
    client::membership::{
        changes::Change,
        given,
        registration::{LEAVING, Record, SECRET_OF},
    },
    cluster::credentials,
};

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
        join: &Join,
        token: Option<&str>,
        issuer: Option<&ByteString>,
    ) -> Result<Entry> {
        let is_new_token = token.is_none() || token != self.kept_token();
        let token = token.unwrap_or_default();
        let spec = self.spec(join, issuer)?;
        let kubeconfig = credentials::kubeconfig(
            &self.name,
            &spec,
            self.access
                .cluster
                .tls_server_name
                .as_deref()
                .filter(|_| !self.bypasses_a_front(&spec)),
            token,
        )?;
        let data = [
            (names::TOKEN_KEY, token),
            (names::KUBECONFIG_KEY, &kubeconfig),
        ];
        let data = data.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let secret = Secret {
            data: Some(data.clone().into()),
            ..Secret::default()
        };
        // A Secret that gets another token is replaced whole.
        let old_keys = self
            .secret
            .field("data")
            .as_object()
            .filter(|_| is_new_token)
            .into_iter()
            .flat_map(Map::keys);
        let data = old_keys
            .map(|key| (key.clone(), Value::Null))
            .chain(data.map(|(key, value)| (key, json!(value))));
        let secret_fields = json!({"metadata": {"annotations": {SECRET_OF: self.name}}, "type": "Opaque", "data": Map::from_iter(data)});

        let mut entry_fields = json!({
            "metadata": {"annotations": self.annotations(join, is_new_token)?},
            "spec": {"caBundle": null, "disabledTLSValidations": null, "proxyURL": null},
        });
        json_patch::merge(&mut entry_fields["spec"], &json!(spec));
        if !join.labels.is_empty() {
            entry_fields["metadata"]["labels"] = json!(Labels::from_iter(join.labels.clone()));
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

    fn spec(&self, join: &Join, issuer: Option<&ByteString>) -> Result<MemberSpec> {
        let cluster = &self.access.cluster;
        let insecure = cluster.insecure_skip_tls_verify == Some(true);
        let stored = self
            .registration
            .as_ref()
            .map(|registration| &registration.member.spec);
        // A context with no authority is verified by the system's, and the cluster's own would be the wrong one.
        let unused = issuer
            .or(stored.and_then(|stored| stored.ca_bundle.as_ref()))
            .filter(|_| insecure);
        let mut spec = MemberSpec {
            api_endpoint: given(&join.api_endpoint).unwrap_or(&self.server).to_owned(),
            ca_bundle: self
                .own_authority
                .as_ref()
                .or(self.authority.as_ref())
                .or(unused)
                .cloned(),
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
        if let Some(registration) = self
            .registration
            .as_ref()
            .filter(|_| given(&join.api_endpoint).is_none())
        {
            let stored = &registration.member.spec;
            let was_chosen = match registration.record()?.and_then(|record| record.server) {
                Some(server) => server != stored.api_endpoint,
                None => self.server != stored.api_endpoint && join.error_on_existing != Some(false),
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

    fn annotations(&self, join: &Join, is_new_token: bool) -> Result<Value> {
        let record = Record {
            service_account: self.account.name.clone(),
            holder: self.account.holder.clone(),
            server: Some(self.server.clone()),
            unsigned: false,
        };
        let mut annotations = record.annotations(&self.cluster_id)?;
        if is_new_token {
            let issued = self
                .token
                .metadata
                .creation_timestamp
                .filter(|_| self.lifetime.is_none())
                .unwrap_or_else(now);
            annotations[names::TOKEN_ISSUED] = json!(issued);
        }
        annotations[names::TOKEN_LIFETIME] = json!(self.lifetime.map(|it| it.to_string()));
        if join.controller_proxy.is_some() {
            annotations[names::CONTROLLER_PROXY] = json!(given(&join.controller_proxy));
        }
        // An unjoin may have been cut short.
        annotations[names::UNJOINING] = Value::Null;
        if join.paused || self.entry.metadata.paused() == Some(LEAVING) {
            annotations[names::PAUSED] = json!(join.paused.then_some("true"));
            annotations[names::PAUSE_REASON] = json!(given(&join.reason));
        }
        Ok(annotations)
    }
}

pub fn without_credentials(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("data");
    }
    object
}
