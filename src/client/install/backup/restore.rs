//! `restore`: puts a backup into a host while no controller can act on it.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{TryStreamExt, stream};
use serde_json::json;

use super::{
    file::{Backup, Role},
    finish::finish,
    put_back::{Newer, Restorer},
};
use crate::{
    api::{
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
            init::{SERVING_TIMEOUT, check_version, wait_until_served},
            installation::Installation,
            part::Part,
            stored::{Settings, Stored},
            takeover::KubeFed,
        },
    },
    cluster::Cluster,
    commands::member_flags::MemberFlags,
};

const WRITES_AT_ONCE: usize = 16;
const AFTER_THE_FENCE: [Role; 7] = [
    Role::Container,
    Role::Setting,
    Role::Secret,
    Role::Member,
    Role::Object,
    Role::Record,
    Role::Controller,
];

/// Put a backup into this host, or into an empty cluster
///
/// It holds the controller while it works, shows what would then change in the members, and asks. From your yes on, the
/// host that the backup came from no longer writes to them. It deletes nothing, and can be run again after a crash.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Into a new cluster
  kubefedctl restore -f federation.backup --context new-hub

  # From a pipe, where it cannot ask: look first, and then let the controller go
  age --decrypt federation.backup.age | kubefedctl restore -f - --hold
  kubefedctl restore --finish")]
pub struct Args {
    /// The backup, or - for stdin
    #[arg(short, long, value_name = "FILE", required_unless_present = "finish")]
    filename: Option<PathBuf>,
    /// Show what would change in the members, and leave the controller held
    #[arg(long)]
    pub(super) hold: bool,
    /// Only let go of the controller that an earlier restore has left held
    #[arg(long, conflicts_with_all = ["filename", "hold"])]
    finish: bool,
    /// Do not ask
    #[arg(short, long)]
    pub(super) yes: bool,
    #[command(flatten)]
    pub(super) members: MemberFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let Some(path) = &args.filename else {
        return finish(&args, session, &session.host().await?).await;
    };
    let backup = open(path)
        .with_context(|| format!("cannot restore {}, so nothing was changed", path.display()))?;
    let namespace = &backup.header.namespace;
    let mut session = session.clone();
    let asked = session.options.system_namespace.replace(namespace.clone());
    ensure!(
        asked.is_none_or(|it| it == *namespace),
        "the backup is of the control plane in namespace {namespace:?}; leave out --kubefed-namespace"
    );
    let session = &session;
    let host = session.host().await?;
    let stored = Stored::read(&host, namespace).await?;
    check(session, &host, &stored, &backup).await?;
    let epochs = Epochs::new(&stored, &backup);
    if !session.options.dry_run {
        if stored.config.is_some() {
            let rehearsal = put_all_back(session, &host, &backup, &epochs, true).await;
            rehearsal.context("nothing was changed")?;
        }
        ask(&args, session, &host, &backup)?;
    }
    let written = write(session, &host, backup, &epochs).await;
    written.context(
        "the restore is incomplete, and may hold the controller; mend this and run it again",
    )?;
    if session.options.dry_run {
        return Ok(());
    }
    finish(&args, session, &host).await
}

fn open(path: &Path) -> Result<Backup> {
    if path == Path::new("-") {
        Backup::read(io::stdin())
    } else {
        Backup::read(File::open(path)?)
    }
}

async fn check(session: &Session, host: &Cluster, stored: &Stored, backup: &Backup) -> Result<()> {
    let (header, name) = (&backup.header, host.name());
    check_version(&host.version().await?)
        .with_context(|| format!("cluster {name:?} cannot be a host"))?;
    ensure!(
        !KubeFed::find(host, &header.namespace, stored.scope())
            .await?
            .is_at_work(),
        "KubeFed itself runs in cluster {name:?}; run `kubefedctl init --take-over` first"
    );
    if let Some(config) = &stored.config {
        ensure!(
            config.spec.scope == header.scope,
            "the control plane in cluster {name:?} has another scope than the backup's; run `kubefedctl uninstall` first"
        );
        ensure!(
            stored.lock() == Stored::lock_of(saved_settings(backup)?.as_ref()),
            "the leaderElect.resourceLock of cluster {name:?} is not the backup's; set it back first"
        );
        let is_another = Epoch::of(&config.metadata).control_plane != header.epoch.control_plane;
        if is_another && !session.members(host).await?.is_empty() {
            bail!(
                "cluster {name:?} is the host of another federation; check --context, or run `kubefedctl uninstall` there first"
            );
        }
    }
    Ok(())
}

fn ask(args: &Args, session: &Session, host: &Cluster, backup: &Backup) -> Result<()> {
    let question = format!(
        "Restore the {} objects that were saved from {:?} at {} into cluster {:?}?",
        backup.count(),
        backup.header.host,
        backup.header.taken_at,
        host.name()
    );
    // A pipe leaves no way to answer, and --hold changes no member.
    let is_piped_to_hold = args.hold && !session.ui.is_interactive();
    session.ui.confirm(&question, args.yes || is_piped_to_hold)
}

/// How the backup stands to the host that it goes into.
struct Epochs {
    newer: Newer,
    /// The host keeps its own number until it takes over, so that a later backup of its successor is newer too.
    meanwhile: Epoch,
}

impl Epochs {
    fn new(stored: &Stored, backup: &Backup) -> Self {
        let saved = &backup.header.epoch;
        let own = stored.config.as_ref().map(|it| Epoch::of(&it.metadata));
        let own = own.filter(|it| it.control_plane == saved.control_plane);
        let meanwhile = own.unwrap_or_else(|| saved.clone());
        let newer = if saved.number > meanwhile.number {
            Newer::Backup
        } else {
            Newer::Host
        };
        Self { newer, meanwhile }
    }
}

async fn write(session: &Session, host: &Cluster, backup: Backup, epochs: &Epochs) -> Result<()> {
    let (installation, is_dry) = (installation(&backup)?, session.options.dry_run);
    let mut fence = None;
    if !is_dry {
        install(session, host, &installation, &backup).await?;
        let lock = Stored::lock_of(saved_settings(&backup)?.as_ref());
        let raised = Fence::raise(host, &lock, &installation.namespace, Purpose::Restore).await?;
        fence.insert(raised).outwait(&session.ui).await;
    }
    let outcomes = put_all_back(session, host, &backup, epochs, is_dry).await?;
    if let Some(fence) = fence {
        fence.mark_complete().await?;
    }
    for (outcome, count) in outcomes {
        session.ui.result(format_args!(
            "{count} objects {}",
            session.outcome(&outcome)
        ))?;
    }
    Ok(())
}

/// Returns how many objects had each outcome.
async fn put_all_back(
    session: &Session,
    host: &Cluster,
    backup: &Backup,
    epochs: &Epochs,
    is_dry: bool,
) -> Result<BTreeMap<String, usize>> {
    let restorer = Restorer::new(host, epochs.newer, is_dry);
    let title = if is_dry { "Checking" } else { "Restoring" };
    let progress = session.ui.progress(title, Some(backup.count() as u64));
    for role in AFTER_THE_FENCE {
        let put_back = async |(resource, mut object): (_, serde_json::Value)| {
            if resource == kinds::CONFIG {
                json_patch::merge(
                    &mut object,
                    &json!({"metadata": {"annotations": epochs.meanwhile.annotations()}}),
                );
            }
            restorer.put_back(role, &resource, object).await?;
            progress.inc(1);
            Ok(())
        };
        stream::iter(backup.objects(role))
            .try_for_each_concurrent(WRITES_AT_ONCE, put_back)
            .await?;
    }
    Ok(restorer.outcomes.take())
}

fn saved_settings(backup: &Backup) -> Result<Option<Settings>> {
    let mut all = backup.objects(Role::Setting).filter_map(Result::ok);
    all.find(|(resource, _)| *resource == kinds::CONFIG)
        .map(|(_, config)| decode(config))
        .transpose()
}

/// The backup's types, with this version's CRDs.
fn installation(backup: &Backup) -> Result<Installation> {
    let mut installation = Installation::new(&backup.header.namespace, backup.header.scope);
    installation.stored_gates = saved_settings(backup)?
        .into_iter()
        .flat_map(|it| it.spec.feature_gates)
        .map(|it| it.name)
        .collect();
    let definitions: Vec<CustomResourceDefinition> = backup
        .objects(Role::FederatedType)
        .map(|it| decode(it?.1))
        .collect::<Result<_>>()?;
    installation.types.clear();
    for (_, config) in backup
        .objects(Role::Setting)
        .filter_map(Result::ok)
        .filter(|(resource, _)| *resource == kinds::TYPE_CONFIG)
    {
        let kind = FederatedType::from(&decode::<TypeConfig>(config)?);
        if let Some(crd) = definitions
            .iter()
            .find(|it| crds::resource_of(it).is(&kind.federated))
        {
            let refreshed = crds::refreshed(&kind, crd);
            installation.types.push((kind, refreshed));
        }
    }
    Ok(installation)
}

/// The part of `init`'s work that the backup does not replace: the namespace, the CRDs and the controller's rights.
async fn install(
    session: &Session,
    host: &Cluster,
    installation: &Installation,
    backup: &Backup,
) -> Result<()> {
    let _progress = session.ui.progress("Installing", None);
    // As they were saved, since they may have fields of a fork, or be of types that are disabled.
    let mut definitions = Vec::new();
    for saved in backup.objects(Role::FederatedType) {
        let (resource, mut crd) = saved?;
        let metadata: crate::api::Meta = decode(&crd["metadata"])?;
        crd["metadata"] = json!({"labels": metadata.labels, "annotations": metadata.annotations});
        definitions.push(Part::new(resource, metadata.key(), crd));
    }
    definitions.extend(installation.definitions());
    for part in definitions.iter().chain(&installation.access()) {
        part.apply(host, false).await?;
    }
    for part in definitions.iter().filter(|it| it.resource == kinds::CRD) {
        wait_until_served(host, part, session.timeout_or(SERVING_TIMEOUT)).await?;
    }
    Ok(())
}
