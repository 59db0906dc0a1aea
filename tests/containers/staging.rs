//! A standby's movers as bare processes of a user who is not root, on a small disk of their own.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::node::run;

const USER: u32 = 999;
const PROTOCOL: &str = "3";
const FILES: usize = 600;

/// The volumes `from` and `to`. Each has the folder `data`, as the kubelet makes it for a `subPath`.
struct Volumes(TempDir);

impl Volumes {
    fn new() -> Self {
        let volumes = Self(TempDir::new().unwrap());
        // The user may have no way to where it was built.
        fs::copy(env!("CARGO_BIN_EXE_kubefedctl"), volumes.at("kubefedctl")).unwrap();
        fs::create_dir(volumes.at("to")).unwrap();
        run(Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=16m", "none"])
            .arg(volumes.at("to")));
        for folder in ["", "from", "to", "from/data", "to/data"] {
            fs::create_dir_all(volumes.at(folder)).unwrap();
            fs::set_permissions(volumes.at(folder), Permissions::from_mode(0o777)).unwrap();
        }
        volumes
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// Makes so many files, each of which begins with the version.
    fn write(&self, version: u8, files: usize) {
        for number in 0..files {
            let path = self.at(&format!("from/data/{number:04}"));
            fs::write(&path, format!("{version}{number:4000}")).unwrap();
            chown(path, Some(USER), Some(USER)).unwrap();
        }
    }

    fn has(&self, version: u8, number: usize) -> bool {
        let content = fs::read_to_string(self.at(&format!("to/data/{number:04}")));
        content.is_ok_and(|content| content == format!("{version}{number:4000}"))
    }

    fn job(&self, job: &str, side: &str) -> Command {
        let mut command = Command::new(self.at("kubefedctl"));
        command
            .args(["mover", PROTOCOL, job])
            .args([self.at(side), self.at(&format!("cache-{side}"))])
            .arg("--exclude=filler")
            .uid(USER)
            .gid(USER)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// Returns the digest to commit, or why the standby has refused.
    fn stage(&self) -> Result<String, String> {
        let mut source = self.job("list", "from").spawn().unwrap();
        let mut standby = self.job("stage", "to");
        standby
            .arg("--pass=1")
            .stdin(source.stdout.take().unwrap())
            .stdout(source.stdin.take().unwrap());
        let process = standby.spawn().unwrap();
        drop(standby);
        let summary = summary_of(process);
        end(source);
        let summary = summary?;
        assert_eq!(summary["is_verified"], true);
        Ok(summary["digest"].as_str().unwrap().to_owned())
    }

    fn begin_settling(&self, digest: &str) -> Child {
        let mut command = self.job("settle", "to");
        command.args(["--committed", digest]).spawn().unwrap()
    }

    #[track_caller]
    fn expect_copy(&self, digest: &str, version: u8, files: usize) {
        let summary = summary_of(self.begin_settling(digest)).unwrap();
        assert_eq!(summary["is_verified"], true);
        assert_eq!(fs::read_dir(self.at("to/data")).unwrap().count(), files);
        assert!((0..files).all(|number| self.has(version, number)));
    }

    fn fill_the_disk(&self, but_for: u64) {
        let mut filler = File::create(self.at("to/filler")).unwrap();
        let error = io::copy(&mut io::repeat(1).take(1 << 30), &mut filler).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        let length = filler.metadata().unwrap().len();
        filler.set_len(length - but_for).unwrap();
    }
}

impl Drop for Volumes {
    fn drop(&mut self) {
        Command::new("umount").arg(self.at("to")).status().ok();
    }
}

/// Or else all that the job has said.
fn summary_of(mut job: Child) -> Result<Value, String> {
    let mut said = String::new();
    let lines = BufReader::new(job.stderr.take().unwrap()).lines();
    let mut lines = lines
        .map(Result::unwrap)
        .inspect(|line| said.push_str(line));
    let summary = lines.find(|line| line.starts_with('{'));
    end(job);
    summary
        .map(|line| serde_json::from_str(&line).unwrap())
        .ok_or(said)
}

fn end(mut job: Child) {
    job.kill().unwrap();
    job.wait().unwrap();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_standby_stays_whole_when_its_disk_fills_or_its_mover_is_killed() {
    let volumes = Volumes::new();
    summary_of(volumes.job("settle", "to").spawn().unwrap()).unwrap();
    assert_eq!(volumes.at("to/data").metadata().unwrap().uid(), USER);
    volumes.write(1, FILES / 2);
    let first = volumes.stage().unwrap();
    volumes.expect_copy(&first, 1, FILES / 2);

    // The last has room to stage the pass, and none to apply it too.
    volumes.write(2, FILES);
    for free in [0, 4096, 1 << 20, 3 << 20] {
        volumes.fill_the_disk(free);
        let refusal = volumes.stage().unwrap_err();
        assert!(refusal.contains("enlarge it"), "{refusal}");
        volumes.expect_copy(&first, 1, FILES / 2);
    }

    // The room for applying it is held from the round on.
    fs::remove_file(volumes.at("to/filler")).unwrap();
    let second = volumes.stage().unwrap();
    volumes.fill_the_disk(0);
    volumes.expect_copy(&second, 2, FILES);
    fs::remove_file(volumes.at("to/filler")).unwrap();

    // The mover can read this file, and could not make its copy.
    volumes.write(3, FILES);
    chown(volumes.at("from/data/0300"), Some(70), Some(70)).unwrap();
    fs::set_permissions(volumes.at("from/data/0300"), Permissions::from_mode(0o644)).unwrap();
    let refusal = volumes.stage().unwrap_err();
    assert!(refusal.contains("belongs to 70:70"), "{refusal}");
    volumes.expect_copy(&second, 2, FILES);

    volumes.write(3, FILES);
    let third = volumes.stage().unwrap();
    for number in (0..FILES).step_by(100) {
        let mut settling = volumes.begin_settling(&third);
        // It then ends by itself, should it never get that far.
        drop(settling.stdin.take());
        while !volumes.has(3, number) && settling.try_wait().unwrap().is_none() {}
        end(settling);
    }
    fs::remove_dir_all(volumes.at("cache-to")).unwrap();
    volumes.expect_copy(&third, 3, FILES);
}
