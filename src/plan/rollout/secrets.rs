//! Ledgers as Secrets in the control plane's namespace: one for the state, and one for each revision.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::ByteString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    content::Revision,
    ledger::{Ledger, State},
};
use crate::{
    api::{Meta, ObjectKey, kinds, names},
    plan::short_digest::short_digest,
};

/// A Secret holds at most 1 MiB.
pub const LARGEST_REVISION: usize = 900 << 10;
const STATE: &str = "state.json.gz";
const REVISION: &str = "revision.json.gz";
const RESTART_KEY: &str = "restart-key";

/// One of those Secrets, as it is read.
#[derive(Deserialize)]
pub struct StoredSecret {
    pub metadata: Meta,
    #[serde(default)]
    data: BTreeMap<String, ByteString>,
}

/// What a list of those Secrets holds.
#[derive(Default)]
pub struct Archive {
    pub ledgers: BTreeMap<ObjectKey, Arc<Ledger>>,
    pub restart_key: Option<Vec<u8>>,
}

impl Archive {
    /// What is damaged is left out. A member that is due a missing revision keeps its copies as they are.
    pub fn read(secrets: &[StoredSecret]) -> Self {
        let by_name: BTreeMap<_, _> = secrets
            .iter()
            .map(|secret| (secret.metadata.name.as_str(), secret))
            .collect();
        let ledger = |secret: &StoredSecret| {
            let state: State = secret.unpack(STATE)?;
            let revisions = state.digests.iter().filter_map(|(number, digest)| {
                let revision: Revision = by_name
                    .get(state.revision_name(*number).as_str())?
                    .unpack(REVISION)?;
                (revision.digest() == *digest).then(|| (*number, Arc::new(revision)))
            });
            let revisions = revisions.collect();
            let stored_as = secret.metadata.clone();
            Some((
                state.unit(),
                Arc::new(Ledger {
                    state,
                    revisions,
                    stored_as,
                }),
            ))
        };
        let key = secrets
            .iter()
            .find_map(|secret| secret.data.get(RESTART_KEY));
        Self {
            ledgers: secrets.iter().filter_map(ledger).collect(),
            restart_key: key.map(|key| key.0.clone()),
        }
    }
}

impl StoredSecret {
    fn unpack<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let mut json = Vec::new();
        GzDecoder::new(&*self.data.get(key)?.0)
            .read_to_end(&mut json)
            .ok()?;
        serde_json::from_slice(&json).ok()
    }
}

pub fn pack(value: &impl serde::Serialize) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    // None of these steps can fail in memory.
    let _ = packer.write_all(&serde_json::to_vec(value).unwrap_or_default());
    packer.finish().unwrap_or_default()
}

fn id(unit: &ObjectKey) -> String {
    short_digest(&unit.to_string())
}

/// Selects the Secrets of one unit.
pub fn unit_selector(unit: &ObjectKey) -> String {
    format!("{}={}", names::ROLLOUT, id(unit))
}

fn secret(mut metadata: Meta, label: String, key: &str, value: Vec<u8>) -> Value {
    metadata.labels.insert(names::ROLLOUT.into(), label);
    json!({
        "apiVersion": kinds::SECRET.api_version(),
        "kind": kinds::SECRET.kind,
        "metadata": metadata,
        "type": names::ROLLOUT,
        "data": {key: ByteString(value)},
    })
}

pub fn restart_key_secret(key: Vec<u8>) -> Value {
    secret(
        Meta::named("", "kubefed-restart-key"),
        RESTART_KEY.into(),
        RESTART_KEY,
        key,
    )
}

impl State {
    pub fn secret_name(&self) -> String {
        format!("kubefed-rollout-{}", id(&self.unit()))
    }

    pub fn revision_name(&self, number: u64) -> String {
        format!("{}-{number}", self.secret_name())
    }
}

impl Ledger {
    /// It has the resourceVersion of the one that it replaces.
    pub fn state_secret(&self) -> Value {
        let metadata = Meta {
            name: self.state.secret_name(),
            ..self.stored_as.clone()
        };
        secret(metadata, id(&self.state.unit()), STATE, pack(&self.state))
    }

    pub fn revision_secret(&self, number: u64) -> Option<Value> {
        let metadata = Meta::named("", &self.state.revision_name(number));
        Some(secret(
            metadata,
            id(&self.state.unit()),
            REVISION,
            pack(self.revisions.get(&number)?),
        ))
    }
}
