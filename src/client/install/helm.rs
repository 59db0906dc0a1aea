//! Helm's record of a release. `helm uninstall` deletes what the record's manifest lists, and looks for
//! `helm.sh/resource-policy` only there, not on the live objects.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    api::{Meta, Partial, decode, kinds},
    cluster::{Api, Cluster, Ignored},
};

const SEPARATOR: &str = "\n---\n";

/// A Helm release, by name.
#[derive(Clone, Debug, Serialize)]
pub struct Release {
    pub name: String,
    pub namespace: String,
}

/// The latest revision of a release.
pub struct Revision {
    secrets: Api,
    secret: String,
    resource_version: Option<String>,
    record: Record,
}

/// What a revision's Secret holds, once it is unpacked.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    manifest: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Release {
    /// The release that installed an object.
    pub fn of(object: &Meta) -> Option<Self> {
        Some(Self {
            name: object.annotation("meta.helm.sh/release-name")?.to_owned(),
            namespace: object
                .annotation("meta.helm.sh/release-namespace")?
                .to_owned(),
        })
    }

    /// `None` if Helm does not keep this release in Secrets, or no longer has it.
    pub async fn latest(&self, host: &Cluster) -> Result<Option<Revision>> {
        let secrets = host.api(&kinds::SECRET, self.namespace.as_str());
        let revisions: Vec<Secret> = secrets
            .clone()
            .labelled(&format!("owner=helm,name={}", self.name))
            .list()
            .await?;
        let number = |secret: &Secret| {
            let labels = secret.metadata.labels.as_ref()?;
            labels.get("version")?.parse::<u64>().ok()
        };
        let Some(latest) = revisions.into_iter().max_by_key(number) else {
            return Ok(None);
        };
        let secret = latest.metadata.name.unwrap_or_default();
        let packed = latest.data.unwrap_or_default().remove("release");
        let record = unpack(packed.unwrap_or_default()).with_context(|| {
            format!(
                "cannot read Helm's record in Secret {}/{secret}",
                self.namespace
            )
        })?;
        Ok(Some(Revision {
            secrets,
            secret,
            resource_version: latest.metadata.resource_version,
            record,
        }))
    }
}

impl Revision {
    /// This revision without the objects that must outlive it or cannot be read; `None` if it lists none of them.
    pub fn without(mut self, outlives: impl Fn(&Partial) -> bool) -> Option<Self> {
        let stays = |document: &&str| {
            serde_saphyr::from_str(document).is_ok_and(|object| !outlives(&object))
        };
        let manifest = self
            .record
            .manifest
            .split(SEPARATOR)
            .filter(stays)
            .collect::<Vec<_>>()
            .join(SEPARATOR);
        let listed = std::mem::replace(&mut self.record.manifest, manifest);
        (listed != self.record.manifest).then_some(self)
    }

    pub async fn store(&self) -> Result<()> {
        let patch = json!({
            "metadata": {"resourceVersion": self.resource_version},
            "data": {"release": pack(&self.record)?},
        });
        self.secrets.merge::<Ignored>(&self.secret, &patch).await?;
        Ok(())
    }
}

fn unpack(stored: ByteString) -> Result<Record> {
    let mut json = Vec::new();
    GzDecoder::new(&STANDARD.decode(stored.0)?[..]).read_to_end(&mut json)?;
    decode(json.as_slice())
}

fn pack(record: &Record) -> Result<ByteString> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(&serde_json::to_vec(record)?)?;
    Ok(ByteString(STANDARD.encode(packed.finish()?).into_bytes()))
}
