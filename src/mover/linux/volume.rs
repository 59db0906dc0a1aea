//! A volume, as one mover has it.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Component, Path, PathBuf},
    sync::atomic::AtomicU64,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::rights::Rights;
use crate::mover::{Rules, Summary};

/// Where a probe makes its files.
pub const PROBE: &str = ".kubefed-probe";
/// Where a standby keeps a pass until it is applied, and what it knows of its source.
pub const STAGING: &str = ".kubefed-standby";
/// For a job that was hung up on to end by itself.
const LOCK_GRACE: Duration = Duration::from_secs(1);
/// A job that was killed while it flushed the volume ends only once that is done.
const LOCK_PATIENCE: Duration = Duration::from_secs(300);

pub struct Volume {
    pub root: PathBuf,
    /// A folder outside the volume, for what may be lost at any time.
    pub cache: PathBuf,
    pub rights: Rights,
    pub no_owners: bool,
    left_alone: Vec<PathBuf>,
    /// For whoever reports progress.
    pub bytes_read: AtomicU64,
    /// What a pass has brought.
    pub bytes_written: AtomicU64,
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
            bytes_written: AtomicU64::new(0),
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

    /// The rules by which it is read, as text to compare. Jobs with and without the staging folder count as alike.
    pub fn rules(&self) -> String {
        let paths = self.left_alone.iter();
        let paths = Vec::from_iter(paths.filter(|path| path.as_os_str() != STAGING));
        format!("{} {paths:?}", self.no_owners)
    }

    /// Whether this name cannot be deleted, since something at or below it is left alone.
    pub fn must_keep(&self, name: &Path) -> bool {
        let mut paths = self.left_alone.iter();
        paths.any(|path| path.starts_with(name) && self.has(path))
    }

    pub fn has(&self, name: &Path) -> bool {
        self.root.join(name).symlink_metadata().is_ok()
    }

    /// A summary that tells only how much is free.
    pub fn room(&self) -> Result<Summary> {
        let room = rustix::fs::fstatvfs(self.open()?)?;
        Ok(Summary {
            // One that tells no size has no limit to tell.
            free_bytes: if room.f_blocks == 0 {
                u64::MAX
            } else {
                room.f_bavail.saturating_mul(room.f_frsize)
            },
            free_files: (room.f_files > 0).then_some(room.f_ffree),
            ..Summary::default()
        })
    }

    /// Keeps other jobs of this Pod off the volume, until the result is dropped.
    ///
    /// The newest job wins. A controller whose node has died never hangs up, so its job would wait for ever.
    pub fn lock(&self) -> Result<File> {
        let path = self.cache.join("lock");
        let lock = File::options().append(true).create(true).open(&path)?;
        let began = Instant::now();
        let mut tries = 0;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
            }
            if began.elapsed() > LOCK_GRACE * (tries + 1) {
                // A job that waited too may have got the lock since. Of the two, the older has the lower ID.
                let is_older =
                    |holder: &i32| tries == 0 || holder.unsigned_abs() < std::process::id();
                let holder = fs::read_to_string(&path)?.parse().ok().filter(is_older);
                tries += 1;
                if let Some(holder) = holder.and_then(Pid::from_raw) {
                    kill_process(holder, Signal::KILL).ok();
                }
            }
            ensure!(
                began.elapsed() < LOCK_PATIENCE,
                "an earlier job of its mover does not end"
            );
        }
        lock.set_len(0)?;
        write!(&lock, "{}", std::process::id())?;
        Ok(lock)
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
