//! The files of volumes and of snapshots. Each is a folder, which appears whole or not at all.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::freeze::Frozen;

pub struct Folders {
    root: PathBuf,
}

impl Folders {
    pub fn create(root: PathBuf) -> io::Result<Self> {
        fs::create_dir(&root)?;
        Ok(Self { root })
    }

    /// Makes an empty volume, or one with the files of the snapshot that has this UID. One that exists stays as it is.
    pub async fn make_volume(&self, name: &str, snapshot: Option<&str>) -> Result<PathBuf> {
        let folder = self.root.join(name);
        if folder.exists() {
            return Ok(folder);
        }
        match snapshot {
            Some(uid) => self.copy(&self.snapshot(uid), &folder).await?,
            None => {
                fs::create_dir(&folder)?;
                // A kubelet gives no `hostPath` to the Pod's group.
                fs::set_permissions(&folder, Permissions::from_mode(0o777))?;
            }
        }
        Ok(folder)
    }

    pub fn remove_volume(&self, name: &str) -> io::Result<()> {
        remove(&self.root.join(name))
    }

    /// Copies a volume as it is at one moment, since nothing that has it mounted runs meanwhile.
    pub async fn take_snapshot(&self, volume: &str, uid: &str) -> Result<()> {
        let snapshot = self.snapshot(uid);
        if snapshot.exists() {
            return Ok(());
        }
        let _writers = Frozen::users_of(volume).await?;
        self.copy(&self.root.join(volume), &snapshot).await
    }

    pub fn remove_snapshot(&self, uid: &str) -> io::Result<()> {
        remove(&self.snapshot(uid))
    }

    fn snapshot(&self, uid: &str) -> PathBuf {
        self.root.join(format!("snapshot-{uid}"))
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        let unfinished = self.root.join("unfinished");
        remove(&unfinished)?;
        let mut cp = Command::new("cp");
        let output = cp.arg("-a").args([from, &unfinished]).output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(fs::rename(unfinished, to)?)
    }
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
