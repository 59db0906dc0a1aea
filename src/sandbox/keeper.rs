//! Processes and a folder that end with this process, however it ends.
//!
//! The kernel closes a pipe even when its writer is killed. So one shell waits on a pipe from this process and
//! then kills its own process group, which every kept process joins. A second, outside the group, waits on a
//! pipe from the first and then removes the folder.

use std::{
    fs::{self, File, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

// A group with a stopped member is sent HUP when its parent dies.
const KILL_GROUP: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";
// A dying process may still finish a write, hence the second try.
const REMOVE_FOLDER: &str =
    r#"trap '' HUP INT TERM; read _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;

const START_PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(100);
const TAIL_LINES: usize = 15;

pub struct Keeper {
    folder: PathBuf,
    leader: Child,
    sweeper: Child,
}

impl Keeper {
    pub fn new() -> Result<Self> {
        Self::inside(&std::env::temp_dir())
    }

    pub(super) fn inside(parent: &Path) -> Result<Self> {
        let shell = |script| {
            let mut shell = Command::new("/bin/sh");
            shell
                .args(["-c", script])
                .process_group(0)
                .stderr(Stdio::null());
            shell
        };
        let folder = tempfile::Builder::new()
            .prefix("kubefedctl-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::path::absolute(parent)?)
            .context("cannot make a temporary folder")?;
        let (reader, writer) = std::io::pipe()?;
        let leader = shell(KILL_GROUP)
            .stdin(Stdio::piped())
            .stdout(writer)
            .spawn()
            .context("cannot run /bin/sh")?;
        let sweeper = shell(REMOVE_FOLDER)
            .arg(folder.path())
            .stdin(reader)
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self {
            folder: folder.keep(),
            leader,
            sweeper,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Makes whatever `command` starts end with the keeper.
    pub fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(Pid::from_child(&self.leader).as_raw_nonzero().get())
    }

    /// Starts a program in the folder, with its output in `NAME.log` there.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.folder.join(format!("{name}.log"));
        let output = File::create(&log)?;
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        let child = self.adopt(command).spawn();
        let child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Process {
            name: name.to_owned(),
            child: Mutex::new(child),
            log,
        })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // Waiting closes the leader's stdin. If it fails, the shells still do their work when this process ends.
        let _ = self.leader.wait();
        let _ = self.sweeper.wait();
    }
}

/// A running program, killed when dropped.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child().id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child().try_wait().ok().flatten()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let mut child = self.child();
        // The id of a process that has been waited for may belong to another by now.
        ensure!(child.try_wait()?.is_none(), "{} has ended", self.name);
        Ok(kill_process(Pid::from_child(&child), signal)?)
    }

    pub fn kill(&self) {
        let mut child = self.child();
        // Either fails only if the process is gone already.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Waits for a program's work to end, and fails with its last words if it does.
    pub(super) fn finish(self) -> Result<()> {
        let status = self.child().wait()?;
        ensure!(
            status.success(),
            "{} failed ({status}):\n{}",
            self.name,
            self.tail()
        );
        Ok(())
    }

    /// Waits for something that this program brings about, and fails with its last words if it ends first.
    pub(super) async fn wait_until(&self, mut done: impl AsyncFnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        while !done().await {
            if let Some(status) = self.exit_status() {
                bail!("{} ended ({status}):\n{}", self.name, self.tail());
            }
            ensure!(
                start.elapsed() < START_PATIENCE,
                "{} did not become ready:\n{}",
                self.name,
                self.tail()
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// The last lines of its log.
    pub fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
