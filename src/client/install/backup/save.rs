//! `backup`: reads the host a page at a time, and writes each object as it comes.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::file::{Header, Role, Writer};
use crate::{
    api::{
        Meta, Resource,
        application::Application,
        crds::{self, deployment},
        decode,
        epoch::Epoch,
        kinds, names, now,
    },
    client::{
        Session,
        install::{
            fence::Fence,
            inventory::{federated_definitions, is_within_reach},
            stored::Stored,
        },
    },
    cluster::{Api, Cluster},
};

const RECORDS: [Resource; 3] = [
    kinds::PROPAGATED_VERSION,
    kinds::CLUSTER_PROPAGATED_VERSION,
    kinds::DNS_ENDPOINT,
];

/// Save all of the federation's state in one file
///
/// The file holds the members' credentials and every FederatedSecret, so guard it as you would those. It appears whole
/// or not at all, and only you can read it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl backup -f federation.backup

  # Encrypted, with nothing in the clear on the disk
  kubefedctl backup -f - | age --recipient \"$KEY\" > federation.backup.age")]
pub struct Args {
    /// The file to write, or - for stdout
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let (host, path) = (session.host().await?, &args.filename);
    let count = if session.options.dry_run {
        save(session, &host, io::sink()).await?
    } else if path == Path::new("-") {
        ensure!(
            session.ui.width().is_none(),
            "a backup holds credentials, so it is not written to a terminal; name a file, or pipe it"
        );
        save(session, &host, BufWriter::new(session.ui.strict_stdout())).await?
    } else {
        let folder = path
            .parent()
            .filter(|it| !it.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let unwritable = || format!("cannot write {}", path.display());
        let file = NamedTempFile::new_in(folder).with_context(unwritable)?;
        let count = save(session, &host, BufWriter::new(file.as_file())).await?;
        file.as_file().sync_all().with_context(unwritable)?;
        file.persist(path).with_context(unwritable)?;
        count
    };
    session.ui.note(format_args!(
        "{count} objects of cluster {:?} {}",
        host.name(),
        session.outcome("saved")
    ));
    Ok(())
}

struct Saver<'a, W> {
    host: &'a Cluster,
    system: &'a str,
    stored: &'a Stored,
    confinement: Option<&'a str>,
    writer: Writer<W>,
    namespaces: BTreeSet<String>,
}

async fn save(session: &Session, host: &Cluster, output: impl Write) -> Result<usize> {
    let (system, config) = (session.system_namespace(), session.config(host).await?);
    let stored = &Stored::read(host, system).await?;
    ensure!(
        Fence::of_restore(host, &stored.lock(), system)
            .await?
            .is_none(),
        "a restore of this host is not finished, so its state may be partial; finish that first"
    );
    let _progress = session.ui.progress("Saving", None);
    let header = Header {
        taken_at: now(),
        host: host.name().to_owned(),
        namespace: system.to_owned(),
        scope: config.spec.scope,
        epoch: Epoch::of(&config.metadata),
    };
    let writer = Writer::new(output, &header)?;
    let mut saver = Saver {
        host,
        system,
        stored,
        confinement: config.spec.confinement(system),
        writer,
        namespaces: BTreeSet::new(),
    };

    saver
        .one(Role::Setting, &kinds::CONFIG, names::CONFIG)
        .await?;
    for (role, kind) in [
        (Role::Setting, kinds::TYPE_CONFIG),
        (Role::Member, kinds::MEMBER),
        (Role::Object, kinds::SCHEDULER),
        (Role::Object, kinds::DOMAIN),
    ] {
        saver
            .each(role, &kind, host.api(&kind, system), |_| true)
            .await?;
    }
    saver.controller_and_secrets(session).await?;
    for (kind, _) in &stored.types {
        saver
            .one(Role::Container, &kinds::CRD, &kind.target.to_string())
            .await?;
    }
    for crd in federated_definitions(host, system, stored).await? {
        saver.writer.add(
            Role::FederatedType,
            &kinds::CRD,
            serde_json::to_value(&crd)?,
        )?;
        saver.all(Role::Object, &crds::resource_of(&crd)).await?;
    }
    for (role, kind) in kinds::POLICIES_AND_DNS_RECORDS
        .map(|it| (Role::Object, it))
        .into_iter()
        .chain(RECORDS.map(|it| (Role::Record, it)))
    {
        saver.all(role, &kind).await?;
    }
    let records = host
        .api(&kinds::CONFIG_MAP, saver.confinement)
        .labelled(names::APP);
    saver
        .each(Role::Object, &kinds::CONFIG_MAP, records, |it| {
            Application::recorded_by(it).is_some()
        })
        .await?;
    if saver.confinement.is_none() {
        let wanted = std::mem::take(&mut saver.namespaces);
        saver
            .each(
                Role::Container,
                &kinds::NAMESPACE,
                host.api(&kinds::NAMESPACE, None),
                |it| wanted.contains(&it.name),
            )
            .await?;
    }
    saver.writer.finish()
}

impl<W: Write> Saver<'_, W> {
    async fn controller_and_secrets(&mut self, session: &Session) -> Result<()> {
        let members = session.members(self.host).await?;
        let mut wanted: BTreeSet<_> = members
            .into_iter()
            .map(|it| it.spec.secret_ref.name)
            .collect();
        self.one(
            Role::Controller,
            &kinds::SERVICE,
            deployment::METRICS_SERVICE,
        )
        .await?;
        if let Some(controller) = self
            .one(Role::Controller, &kinds::DEPLOYMENT, deployment::NAME)
            .await?
        {
            let pull_secrets = controller["spec"]["template"]["spec"]["imagePullSecrets"]
                .as_array()
                .into_iter()
                .flatten();
            wanted.extend(pull_secrets.filter_map(|it| Some(it["name"].as_str()?.to_owned())));
        }
        let is_ours =
            |it: &Meta| wanted.contains(&it.name) || it.labels.contains_key(names::ROLLOUT);
        self.each(
            Role::Secret,
            &kinds::SECRET,
            self.host.api(&kinds::SECRET, self.system),
            is_ours,
        )
        .await
    }

    async fn one(&mut self, role: Role, kind: &Resource, name: &str) -> Result<Option<Value>> {
        let object: Option<Value> = self.host.api(kind, self.system).get(name).await?;
        if let Some(object) = &object {
            self.writer.add(role, kind, object.clone())?;
        }
        Ok(object)
    }

    /// Those that are this control plane's, in every namespace.
    async fn all(&mut self, role: Role, kind: &Resource) -> Result<()> {
        if self.confinement.is_some() && !kind.namespaced {
            return Ok(());
        }
        let (system, stored) = (self.system, self.stored);
        self.each(role, kind, self.host.api(kind, self.confinement), |it| {
            is_within_reach(it, system, stored)
        })
        .await
    }

    /// What is being deleted is left out: a restore could only bring it back to life.
    async fn each(
        &mut self,
        role: Role,
        kind: &Resource,
        api: Api,
        is_wanted: impl Fn(&Meta) -> bool,
    ) -> Result<()> {
        let mut add = |json: &serde_json::value::RawValue| {
            let object: Value = api.parse(json)?;
            let metadata: Meta = decode(&object["metadata"])?;
            if is_wanted(&metadata) && (!metadata.is_terminating() || role == Role::Container) {
                self.namespaces.insert(metadata.namespace);
                self.writer.add(role, kind, object)?;
            }
            anyhow::Ok(())
        };
        let mut written = Ok(());
        let listed = api.list_pages(|page: Vec<Box<serde_json::value::RawValue>>| {
            if written.is_ok() {
                written = page.iter().try_for_each(|it| add(it));
            }
        });
        match listed.await {
            // A host that `init` has not upgraded lacks the newer kinds.
            Err(error) if error.is_not_found() => Ok(()),
            listed => listed
                .map_err(Into::into)
                .and(written)
                .with_context(|| format!("cannot save the {kind}, so no backup was made")),
        }
    }
}
