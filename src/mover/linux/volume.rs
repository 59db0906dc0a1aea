//! A volume, as one mover has it.

use std::{
    fs::{self, File, TryLockError},
    path::{Component, Path, PathBuf},
    sync::atomic::AtomicU64,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::rights::Rights;
use crate::mover::Rules;

/// Where a probe makes its files.
pub const PROBE: &str = ".kubefed-probe";
/// For a job that was hung up on to end.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub struct Volume {
    pub root: PathBuf,
    /// A folder outside the volume, for what may be lost at any time.
    pub cache: PathBuf,
    pub rights: Rights,
    pub no_owners: bool,
    left_alone: Vec<PathBuf>,
    /// For whoever reports progress.
    pub bytes_read: AtomicU64,
}

impl Volume {
    pub fn at(root: &Path, cache: &Path, rules: Rules) -> Result<Self> {
        let root = root
            .canonicalize()
            .with_context(|| format!("there is no volume at {root:?}"))?;
        fs::create_dir_all(cache).with_context(|| format!("cannot make {cache:?}"))?;
        let excluded = rules.exclude.iter().map(String::as_str);
        let left_alone = excluded.chain(["lost+found", PROBE]).map(Path::new);
        Ok(Self {
            root,
            cache: cache.to_owned(),
            rights: Rights::of_process()?,
            no_owners: rules.no_owners,
            left_alone: left_alone.map(plain).collect(),
            bytes_read: AtomicU64::new(0),
        })
    }

    pub fn open(&self) -> Result<File> {
        File::open(&self.root).context("cannot open the volume")
    }

    /// Whether this very name is neither read, written nor deleted. Nothing gets at what lies below it.
    pub fn leaves_alone(&self, name: &Path) -> bool {
        let mut paths = self.left_alone.iter();
        paths.any(|path| path.as_os_str() == name.as_os_str())
    }

    /// Keeps other jobs of this Pod off the volume, until the result is dropped.
    pub fn lock(&self) -> Result<File> {
        let lock = File::create(self.cache.join("lock"))?;
        let began = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
            }
            ensure!(
                began.elapsed() < LOCK_PATIENCE,
                "an earlier job of its mover does not end"
            );
        }
    }
}

/// A path without `.`, `..` or a needless slash.
pub fn plain(path: &Path) -> PathBuf {
    let parts = path.components();
    parts
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect()
}

/// A name in the volume, for a message.
pub fn shown(name: &Path) -> String {
    format!("{:?}", Path::new("/").join(name))
}
