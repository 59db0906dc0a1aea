//! Putting a backup into a host while no controller can act on it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{
    file::{Backup, Section},
    finish::finish_in,
    put_back::{Newer, Restorer},
    request::{RestoreOptions, RestoreReport, RestoreStep},
};
use crate::{
    api::{
        Meta, Resource,
        crds::{self, CustomResourceDefinition},
        decode,
        epoch::Epoch,
        kinds,
        type_config::{FederatedType, TypeConfig},
    },
    client::{
        Session,
        install::{
            fence::{Fence, Purpose},
            installation::Installation,
            kubefed::KubeFed,
            part::{Outcome, Part},
            serving::{check_host, wait_until_served},
            stored::{Settings, Stored},
        },
        steps::OnStep,
    },
    cluster::Cluster,
};

const WRITES_AT_ONCE: usize = 16;
const AFTER_THE_FENCE: [Section; 7] = [
    Section::Container,
    Section::Setting,
    Section::Secret,
    Section::Member,
    Section::Object,
    Section::Record,
    Section::Controller,
];

/// A backup, and the host that it goes into.
struct Restore<'a> {
    session: &'a Session,
    host: &'a Cluster,
    backup: Backup,
    /// The backup's KubeFedConfig.
    settings: Option<Settings>,
    stored: Stored,
}

/// Puts the backup back, shows what the controller would then change in the members, and takes them over.
pub async fn restore(
    session: &Session,
    backup: Backup,
    options: &RestoreOptions,
    on_step: &mut OnStep<'_, RestoreStep>,
) -> Result<RestoreReport> {
    let namespace = &backup.header.namespace;
    let mut session = session.clone();
    let asked = session.options.system_namespace.replace(namespace.clone());
    ensure!(
        asked.is_none_or(|asked| asked == *namespace),
        "the backup is of the control plane in namespace {namespace:?}; leave out --kubefed-namespace"
    );
    let host = session.host().await?;
    let restore = Restore {
        session: &session,
        host: &host,
        stored: Stored::read(&host, namespace).await?,
        settings: saved_settings(&backup)?,
        backup,
    };
    restore.run(options, on_step).await?;
    if session.options.dry_run {
        return Ok(RestoreReport::Rehearsed);
    }
    finish_in(&session, &host, options, on_step).await
}

impl Restore<'_> {
    async fn run(
        self,
        options: &RestoreOptions,
        on_step: &mut OnStep<'_, RestoreStep>,
    ) -> Result<()> {
        const INCOMPLETE: &str =
            "the restore is incomplete, and may hold the controller; mend this and run it again";
        self.check().await?;
        let installation = self.installation().context("nothing was changed")?;
        if self.session.options.dry_run {
            return on_step(&RestoreStep::PutBack(self.rehearse().await?));
        }
        if self.stored.config.is_some() {
            self.rehearse().await?;
        }
        self.ask(options)?;
        let outcomes = self.write(&installation).await.context(INCOMPLETE)?;
        on_step(&RestoreStep::PutBack(outcomes))
    }

    async fn check(&self) -> Result<()> {
        let Self {
            session,
            host,
            stored,
            ..
        } = self;
        let header = &self.backup.header;
        let name = host.name();
        check_host(host).await?;
        let kubefed = KubeFed::find(host, &header.namespace, stored.scope()).await?;
        ensure!(
            !kubefed.is_at_work(),
            "KubeFed itself runs in cluster {name:?}; run `kubefedctl init --take-over` first"
        );
        let Some(config) = &stored.config else {
            return Ok(());
        };
        ensure!(
            config.spec.scope == header.scope,
            "the control plane in cluster {name:?} has another scope than the backup's; run `kubefedctl uninstall` first"
        );
        ensure!(
            stored.lock() == Stored::lock_of(self.settings.as_ref()),
            "the leaderElect.resourceLock of cluster {name:?} is not the backup's; set it back first"
        );
        let is_another = Epoch::of(&config.metadata).control_plane != header.epoch.control_plane;
        if is_another && !session.members(host).await?.is_empty() {
            bail!(
                "cluster {name:?} is the host of another federation; check --context, or run `kubefedctl uninstall` there first"
            );
        }
        Ok(())
    }

    fn ask(&self, options: &RestoreOptions) -> Result<()> {
        let question = format!(
            "Restore the {} objects that were saved from {:?} at {} into cluster {:?}?",
            self.backup.count(),
            self.backup.header.host,
            self.backup.header.taken_at,
            self.host.name()
        );
        // A pipe leaves no way to answer, and --hold changes no member.
        let is_piped_to_hold = options.hold && !self.session.audience.can_ask();
        self.session
            .confirm(&question, options.yes || is_piped_to_hold)
    }

    /// The host keeps its own number until it takes over, so that a later backup of its successor is newer too.
    fn epoch_meanwhile(&self) -> Epoch {
        let saved = &self.backup.header.epoch;
        let config = self.stored.config.as_ref();
        match config.map(|config| Epoch::of(&config.metadata)) {
            Some(own) if own.control_plane == saved.control_plane => own,
            _ => saved.clone(),
        }
    }

    fn restorer(&self, is_dry: bool) -> Restorer<'_> {
        let is_of_a_successor = self.backup.header.epoch.number > self.epoch_meanwhile().number;
        let newer = if is_of_a_successor {
            Newer::Backup
        } else {
            Newer::Host
        };
        Restorer::new(self.host, newer, is_dry)
    }

    async fn rehearse(&self) -> Result<BTreeMap<Outcome, usize>> {
        let rehearsed = self.put_all_back("Checking", self.restorer(true)).await;
        rehearsed.context("nothing was changed")
    }

    async fn write(&self, installation: &Installation) -> Result<BTreeMap<Outcome, usize>> {
        self.install(installation).await?;
        let lock = Stored::lock_of(self.settings.as_ref());
        let (fence, ousted) =
            Fence::raise(self.host, &lock, &installation.namespace, Purpose::Restore).await?;
        ousted.outwait(self.session).await;
        let outcomes = self.put_all_back("Restoring", self.restorer(false)).await?;
        fence.mark_complete().await?;
        Ok(outcomes)
    }

    /// Returns how many objects had each outcome.
    async fn put_all_back(
        &self,
        doing: &str,
        restorer: Restorer<'_>,
    ) -> Result<BTreeMap<Outcome, usize>> {
        let progress = self
            .session
            .progress(doing, Some(self.backup.count() as u64));
        let mut counts = BTreeMap::new();
        for section in AFTER_THE_FENCE {
            let mut outcomes = stream::iter(self.backup.objects(section))
                .map_ok(|(resource, object)| self.put_back(&restorer, section, resource, object))
                .try_buffer_unordered(WRITES_AT_ONCE)
                .boxed();
            while let Some(outcome) = outcomes.try_next().await? {
                *counts.entry(outcome).or_default() += 1;
                progress.advance(1);
            }
        }
        Ok(counts)
    }

    async fn put_back(
        &self,
        restorer: &Restorer<'_>,
        section: Section,
        resource: Resource,
        mut object: Value,
    ) -> Result<Outcome> {
        if resource == kinds::CONFIG {
            let annotations = self.epoch_meanwhile().annotations();
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"annotations": annotations}}),
            );
        }
        restorer.put_back(section, &resource, object).await
    }

    /// The backup's types, with this version's CRDs.
    fn installation(&self) -> Result<Installation> {
        let header = &self.backup.header;
        let mut installation = Installation::new(&header.namespace, header.scope);
        if let Some(settings) = &self.settings {
            installation.stored_gates = settings.spec.gate_names();
        }
        let mut definitions: Vec<CustomResourceDefinition> = Vec::new();
        for saved in self.backup.objects(Section::FederatedType) {
            definitions.push(decode(saved?.1)?);
        }
        installation.types.clear();
        for config in saved_of(&self.backup, &kinds::TYPE_CONFIG) {
            let kind = FederatedType::from(&decode::<TypeConfig>(config)?);
            if let Some(crd) = definitions
                .iter()
                .find(|crd| crds::resource_of(crd).is(&kind.federated))
            {
                let refreshed = crds::refreshed(&kind, crd);
                installation.types.push((kind, refreshed));
            }
        }
        Ok(installation)
    }

    /// The part of `init`'s work that the backup does not replace: the namespace, the CRDs and the controller's rights.
    async fn install(&self, installation: &Installation) -> Result<()> {
        let _progress = self.session.progress("Installing", None);
        // As they were saved, since they may have fields of a fork, or be of types that are disabled.
        let mut definitions = Vec::new();
        for saved in self.backup.objects(Section::FederatedType) {
            let (resource, mut crd) = saved?;
            let metadata: Meta = decode(&crd["metadata"])?;
            crd["metadata"] =
                json!({"labels": metadata.labels, "annotations": metadata.annotations});
            definitions.push(Part::new(resource, metadata.key(), crd));
        }
        definitions.extend(installation.definitions());
        for part in definitions.iter().chain(&installation.access()) {
            part.apply(self.host, false).await?;
        }
        wait_until_served(self.session, self.host, &definitions).await
    }
}

/// The backup's settings of one kind.
fn saved_of(backup: &Backup, kind: &Resource) -> Vec<Value> {
    let settings = backup.objects(Section::Setting).filter_map(Result::ok);
    settings
        .filter(|(resource, _)| resource == kind)
        .map(|(_, object)| object)
        .collect()
}

fn saved_settings(backup: &Backup) -> Result<Option<Settings>> {
    saved_of(backup, &kinds::CONFIG)
        .pop()
        .map(decode)
        .transpose()
}
