//! Holds still the containers that have a volume mounted. It finds their processes in Linux's `/proc`.

use std::{
    fs, io,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// A process cannot stop while it waits for a child that has, so the caller must let go and try again.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(2);

/// The processes that it stopped go on when it is dropped.
pub struct Frozen(Vec<Pid>);

impl Frozen {
    /// Returns once none runs that has this volume mounted. Its name has a claim's UID, so no other mount matches.
    pub async fn users_of(volume: &str) -> Result<Self> {
        let start = Instant::now();
        let mut frozen = Self(Vec::new());
        let mut quiet_looks = 0;
        // A process that stops during one look may have forked a child that only the next one lists.
        while quiet_looks < 2 {
            let running = running_users_of(volume)?;
            if running.is_empty() {
                quiet_looks += 1;
                continue;
            }
            quiet_looks = 0;
            ensure!(
                frozen.0.is_empty() || start.elapsed() < PATIENCE,
                "the writers of {volume} do not stop"
            );
            for process in running {
                // It may have ended.
                if kill_process(process, Signal::STOP).is_ok() {
                    frozen.0.push(process);
                }
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(frozen)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for process in &self.0 {
            let _ = kill_process(*process, Signal::CONT);
        }
    }
}

fn running_users_of(volume: &str) -> io::Result<Vec<Pid>> {
    let mut users = Vec::new();
    for entry in fs::read_dir("/proc")?.flatten() {
        let Ok(id) = entry.file_name().to_string_lossy().parse() else {
            continue;
        };
        let mounts = fs::read_to_string(entry.path().join("mountinfo")).unwrap_or_default();
        if mounts.contains(volume) && has_running_thread(&entry.path()) {
            users.extend(Pid::from_raw(id));
        }
    }
    Ok(users)
}

fn has_running_thread(process: &Path) -> bool {
    let Ok(threads) = fs::read_dir(process.join("task")) else {
        return false;
    };
    threads.flatten().any(|thread| {
        let stat = fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
        // The state follows the program's name, which is in brackets.
        let after_name = stat.rsplit_once(") ");
        after_name.is_some_and(|(_, state)| !state.starts_with(['T', 'Z', 'X']))
    })
}
