//! A FederatedCluster, the registry's Cluster and their Secret, as a KubeFedCluster and its Secret.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{conversion::Conversion, fields::Fields, input::Input};
use crate::api::{
    Meta, ObjectKey, kinds,
    member::{Member, MemberSpec, SecretReference},
    names,
};

/// What the registry's Cluster says of reaching it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Endpoints {
    server_endpoints: Vec<ServerEndpoint>,
    ca_bundle: Option<ByteString>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerEndpoint {
    #[serde(rename = "clientCIDR")]
    client_cidr: String,
    #[serde(rename = "serverAddress")]
    address: String,
}

/// What a member's old Secret holds.
struct Credentials {
    token: Option<Vec<u8>>,
    authority: Option<Vec<u8>>,
}

/// Returns the Secrets that it has dealt with.
pub fn convert(
    legacy: &[Input],
    current: &[Input],
    namespace: &str,
    conversion: &mut Conversion,
) -> BTreeSet<ObjectKey> {
    let of_kind = |kind: &'static str| legacy.iter().filter(move |input| input.kind == kind);
    let mut converter = Converter {
        current,
        namespace,
        conversion,
        secrets: BTreeSet::new(),
    };
    for cluster in of_kind("FederatedCluster") {
        let name = &cluster.metadata.name;
        let entries: Vec<_> = of_kind("Cluster")
            .filter(|entry| entry.metadata.name == *name)
            .collect();
        let converted = match entries[..] {
            [entry] => converter.convert(cluster, entry),
            [] => Err(anyhow!(
                "its address is in the clusterregistry.k8s.io Cluster {name}; add that to the input"
            )),
            _ => Err(anyhow!("several Clusters are named {name}; keep one")),
        };
        converter.conversion.check(cluster, converted);
    }
    for entry in of_kind("Cluster") {
        if of_kind("FederatedCluster").all(|cluster| cluster.metadata.name != entry.metadata.name) {
            converter.conversion.warn(
                entry,
                "the input has no FederatedCluster of this name, so it is left out",
            );
        }
    }
    converter.secrets
}

/// The conversion of all members, which may share Secrets.
struct Converter<'a> {
    current: &'a [Input],
    namespace: &'a str,
    conversion: &'a mut Conversion,
    secrets: BTreeSet<ObjectKey>,
}

impl Converter<'_> {
    fn convert(&mut self, cluster: &Input, entry: &Input) -> Result<()> {
        let mut spec = self.conversion.spec_of(cluster)?;
        spec.discard(&["clusterRef"]);
        let secret: Option<String> = spec.nested("secretRef")?.take("name")?;
        self.conversion.warn_of_rest(cluster, spec);
        let (api_endpoint, registry_authority) =
            self.address(entry).with_context(|| entry.to_string())?;
        let stored = match &secret {
            Some(name) => self.secret(cluster, name)?,
            None => None,
        };
        let Some((name, authority)) = secret.zip(stored) else {
            let join = format!("kubefedctl join {}", cluster.metadata.name);
            self.conversion.warn(
                cluster,
                format!("it has no token, so it is left out; run `{join}`"),
            );
            return Ok(());
        };
        self.warn_of_location(cluster);
        let metadata = Meta {
            namespace: self.namespace.to_owned(),
            ..self.conversion.metadata_of(cluster)
        };
        let ca_bundle = authority.or(registry_authority);
        let spec = MemberSpec {
            api_endpoint,
            ca_bundle,
            secret_ref: SecretReference { name },
            ..MemberSpec::default()
        };
        self.conversion
            .objects
            .push(json!(Member::new(&kinds::MEMBER, metadata, spec)));
        Ok(())
    }

    /// The address, and the CA that the registry has.
    fn address(&mut self, entry: &Input) -> Result<(String, Option<ByteString>)> {
        let mut spec = self.conversion.spec_of(entry)?;
        spec.discard(&["authInfo"]);
        let Endpoints {
            server_endpoints,
            ca_bundle,
        } = spec.take("kubernetesApiEndpoints")?.unwrap_or_default();
        self.conversion.warn_of_rest(entry, spec);
        let mut usable = server_endpoints
            .iter()
            .filter(|endpoint| !endpoint.address.is_empty());
        if let Some(for_all) = usable
            .clone()
            .find(|endpoint| endpoint.client_cidr == "0.0.0.0/0")
        {
            return Ok((for_all.address.clone(), ca_bundle));
        }
        let first = &usable
            .next()
            .context("it has no serverAddress; add one")?
            .address;
        self.conversion.warn(
            entry,
            format!("no address is for 0.0.0.0/0, so the first is used: {first}"),
        );
        Ok((first.clone(), ca_bundle))
    }

    /// Copies the token, and returns the CA that was kept with it, if any; `None` if there is no token.
    fn secret(&mut self, cluster: &Input, name: &str) -> Result<Option<Option<ByteString>>> {
        let key = ObjectKey::new(&cluster.metadata.namespace, name);
        let Some(secret) = self
            .current
            .iter()
            .find(|input| input.is("", "Secret") && input.metadata.key() == key)
        else {
            let advice = format!(
                "add it, or copy it to {} and its ca.crt to spec.caBundle",
                self.namespace
            );
            self.conversion.warn(
                cluster,
                format!("its Secret {key} is not in the input; {advice}"),
            );
            return Ok(Some(None));
        };
        let Credentials { token, authority } =
            Credentials::read(secret).with_context(|| secret.to_string())?;
        let is_first_use = self.secrets.insert(key);
        let Some(token) = token else { return Ok(None) };
        if is_first_use {
            let metadata = Meta {
                labels: secret.metadata.labels.clone(),
                ..Meta::named(self.namespace, name)
            };
            let data = json!({names::TOKEN_KEY: ByteString(token)});
            self.conversion.objects.push(
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
            );
        }
        Ok(Some(authority.map(ByteString)))
    }

    fn warn_of_location(&mut self, cluster: &Input) {
        let Some(status) = cluster.object.get("status") else {
            return;
        };
        let zones = status["zones"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&status["zone"]]);
        let zones: BTreeSet<_> = zones
            .filter_map(Value::as_str)
            .filter(|zone| !zone.is_empty())
            .collect();
        let region = status["region"].as_str().unwrap_or_default();
        if !region.is_empty() || !zones.is_empty() {
            let patch = json!({"status": {"region": region, "zones": zones}});
            let advice = format!(
                "DNS reads them from its Nodes' labels; without those, patch its status with {patch}"
            );
            self.conversion.warn(
                cluster,
                format!("a manifest cannot set its region and zones. {advice}"),
            );
        }
    }
}

impl Credentials {
    fn read(secret: &Input) -> Result<Self> {
        let mut fields = Fields::root(&secret.object);
        let data: BTreeMap<String, ByteString> = fields.take("data")?.unwrap_or_default();
        let text: BTreeMap<String, String> = fields.take("stringData")?.unwrap_or_default();
        let value = |key: &str| {
            let value = text
                .get(key)
                .map(|text| text.as_bytes())
                .or(data.get(key).map(|bytes| &bytes.0[..]));
            value.filter(|value| !value.is_empty()).map(<[u8]>::to_vec)
        };
        match (value(names::TOKEN_KEY), value(names::KUBECONFIG_KEY)) {
            (None, Some(kubeconfig)) => Self::of_kubeconfig(&kubeconfig),
            (token, _) => Ok(Self {
                token,
                authority: value("ca.crt"),
            }),
        }
    }

    fn of_kubeconfig(bytes: &[u8]) -> Result<Self> {
        // The parser's own message could quote a credential.
        let config: Value = serde_saphyr::from_slice(bytes)
            .ok()
            .context("its kubeconfig is not valid YAML")?;
        let entry = |part: &str, name: &Value| {
            let entries = config[format!("{part}s")].as_array()?;
            let named = entries.iter().find(|entry| entry["name"] == *name);
            let only = match entries.as_slice() {
                [only] => Some(only),
                _ => None,
            };
            named.or(only)?.get(part)
        };
        let context = entry("context", &config["current-context"]).unwrap_or(&Value::Null);
        let text = |part: &str, field: &str| {
            entry(part, &context[part])?[field]
                .as_str()
                .filter(|text| !text.is_empty())
        };
        let authority = text("cluster", "certificate-authority-data")
            .map(|text| STANDARD.decode(text))
            .transpose();
        Ok(Self {
            token: text("user", "token").map(|token| token.as_bytes().to_vec()),
            authority: authority
                .context("its kubeconfig's certificate-authority-data is not base64")?,
        })
    }
}
