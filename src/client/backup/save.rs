//! Taking a backup. It reads the host a page at a time, and writes each object as it comes.

use std::{collections::BTreeSet, io::Write};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::LocalObjectReference;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::file::{Header, Section, Writer};
use crate::{
    api::{
        Meta, Resource,
        application::Application,
        crds::{self, deployment},
        decode,
        epoch::Epoch,
        kinds, names, now,
        provider::Provider,
    },
    client::{
        Session,
        install::{fence::Fence, inventory::federated_definitions, stored::Stored},
    },
    cluster::{Api, Cluster},
};

const RECORDS: [Resource; 3] = [
    kinds::PROPAGATED_VERSION,
    kinds::CLUSTER_PROPAGATED_VERSION,
    kinds::DNS_ENDPOINT,
];

#[derive(Debug, Serialize)]
pub struct SaveReport {
    pub host: String,
    pub objects: usize,
}

/// Chooses objects by their metadata.
type Choice<'a> = &'a (dyn Fn(&Meta) -> bool + Sync);

/// A backup that is being taken.
struct Saver<'a> {
    host: &'a Cluster,
    stored: &'a Stored,
    confinement: Option<&'a str>,
    writer: Writer<'a>,
    /// Those of the objects so far.
    namespaces: BTreeSet<String>,
}

/// Writes all of the host's state, credentials included. After an error, what has been written is no backup.
pub async fn save(session: &Session, output: &mut (dyn Write + Send)) -> Result<SaveReport> {
    let system = session.system_namespace();
    let host = session.host().await?;
    let config = session.config(&host).await?;
    let stored = Stored::read(&host, system).await?;
    ensure!(
        Fence::of_restore(&host, &stored.lock(), system)
            .await?
            .is_none(),
        "a restore of this host is not finished, so its state may be partial; finish that first"
    );
    let _progress = session.progress("Saving", None);
    let header = Header {
        taken_at: now(),
        host: host.name().to_owned(),
        namespace: system.to_owned(),
        scope: config.spec.scope,
        epoch: Epoch::of(&config.metadata),
    };
    let mut saver = Saver {
        host: &host,
        stored: &stored,
        confinement: config.spec.confinement(system),
        writer: Writer::new(output, &header)?,
        namespaces: BTreeSet::new(),
    };
    saver.settings_and_members().await?;
    saver.controller_and_secrets(session).await?;
    saver.types_and_objects().await?;
    saver.policies_and_records().await?;
    saver.used_namespaces().await?;
    Ok(SaveReport {
        objects: saver.writer.finish()?,
        host: header.host,
    })
}

impl Saver<'_> {
    async fn settings_and_members(&mut self) -> Result<()> {
        self.one(Section::Setting, &kinds::CONFIG, names::CONFIG)
            .await?;
        for (section, kind) in [
            (Section::Setting, kinds::TYPE_CONFIG),
            (Section::Member, kinds::MEMBER),
            (Section::Object, kinds::SCHEDULER),
            (Section::Object, kinds::PROVIDER),
            (Section::Object, kinds::DOMAIN),
            (Section::Record, kinds::DATA_RECORD),
        ] {
            self.each(section, &kind, self.in_system(&kind), &|_| true)
                .await?;
        }
        Ok(())
    }

    async fn controller_and_secrets(&mut self, session: &Session) -> Result<()> {
        let members = session.members(self.host).await?;
        let mut wanted: BTreeSet<_> = members
            .into_iter()
            .map(|member| member.spec.secret_ref.name)
            .collect();
        let providers: Vec<Provider> = self.in_system(&kinds::PROVIDER).list_served().await?;
        let credentials = providers
            .into_iter()
            .filter_map(|provider| provider.spec.secret_ref);
        wanted.extend(credentials.map(|secret| secret.name));
        let section = Section::Controller;
        self.one(section, &kinds::SERVICE, deployment::METRICS_SERVICE)
            .await?;
        if let Some(controller) = self
            .one(section, &kinds::DEPLOYMENT, deployment::NAME)
            .await?
        {
            let pod = &controller["spec"]["template"]["spec"];
            let pull_secrets: Option<Vec<LocalObjectReference>> = decode(&pod["imagePullSecrets"])?;
            wanted.extend(pull_secrets.into_iter().flatten().map(|secret| secret.name));
        }
        let is_ours = |secret: &Meta| {
            wanted.contains(&secret.name) || secret.labels.contains_key(names::ROLLOUT)
        };
        let secrets = self.in_system(&kinds::SECRET);
        self.each(Section::Secret, &kinds::SECRET, secrets, &is_ours)
            .await
    }

    async fn types_and_objects(&mut self) -> Result<()> {
        for (kind, _) in &self.stored.types {
            self.one(Section::Container, &kinds::CRD, &kind.target.to_string())
                .await?;
        }
        for crd in federated_definitions(self.host, self.stored).await? {
            let definition = serde_json::to_value(&crd)?;
            self.writer
                .add(Section::FederatedType, &kinds::CRD, definition)?;
            self.all(Section::Object, &crds::resource_of(&crd)).await?;
        }
        Ok(())
    }

    async fn policies_and_records(&mut self) -> Result<()> {
        for kind in kinds::POLICIES_AND_DNS_RECORDS {
            self.all(Section::Object, &kind).await?;
        }
        for kind in RECORDS {
            self.all(Section::Record, &kind).await?;
        }
        let kind = kinds::CONFIG_MAP;
        let records = self.host.api(&kind, self.confinement).labelled(names::APP);
        let is_of_an_application = |record: &Meta| Application::recorded_by(record).is_some();
        self.each(Section::Object, &kind, records, &is_of_an_application)
            .await
    }

    async fn used_namespaces(&mut self) -> Result<()> {
        if self.confinement.is_some() {
            return Ok(());
        }
        let used = std::mem::take(&mut self.namespaces);
        let is_used = |namespace: &Meta| used.contains(&namespace.name);
        let namespaces = self.host.api(&kinds::NAMESPACE, None);
        self.each(Section::Container, &kinds::NAMESPACE, namespaces, &is_used)
            .await
    }

    fn in_system(&self, kind: &Resource) -> Api {
        self.host.api(kind, self.stored.namespace.as_str())
    }

    async fn one(
        &mut self,
        section: Section,
        kind: &Resource,
        name: &str,
    ) -> Result<Option<Value>> {
        let object: Option<Value> = self.in_system(kind).get(name).await?;
        if let Some(object) = &object {
            self.writer.add(section, kind, object.clone())?;
        }
        Ok(object)
    }

    /// Those that are this control plane's, in every namespace.
    async fn all(&mut self, section: Section, kind: &Resource) -> Result<()> {
        if self.confinement.is_some() && !kind.namespaced {
            return Ok(());
        }
        let stored = self.stored;
        let api = self.host.api(kind, self.confinement);
        self.each(section, kind, api, &|object| stored.reaches(object))
            .await
    }

    /// What is being deleted is left out: a restore could only bring it back to life.
    async fn each(
        &mut self,
        section: Section,
        kind: &Resource,
        api: Api,
        is_wanted: Choice<'_>,
    ) -> Result<()> {
        let mut add = |json: &RawValue| {
            let object: Value = api.parse(json)?;
            let metadata: Meta = decode(&object["metadata"])?;
            if is_wanted(&metadata) && (!metadata.is_terminating() || section == Section::Container)
            {
                self.namespaces.insert(metadata.namespace);
                self.writer.add(section, kind, object)?;
            }
            anyhow::Ok(())
        };
        let mut written = Ok(());
        let listed = api.list_pages(|page: Vec<Box<RawValue>>| {
            if written.is_ok() {
                written = page.iter().try_for_each(|object| add(object));
            }
        });
        let saved = match listed.await {
            // A host that KubeFed installed lacks our own kinds, and is worth saving before it is taken over.
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) => Err(error.into()),
            Ok(_) => written,
        };
        saved.with_context(|| format!("cannot save the {kind}, so no backup was made"))
    }
}
