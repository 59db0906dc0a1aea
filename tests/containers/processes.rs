//! The processes in the lab's containers. The tests have a process namespace of their own, so they see no others.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal, kill_process};

use crate::lab::lab;

/// Whether the process's file of this name in /proc holds the text.
fn has(process: Pid, file: &str, text: &str) -> bool {
    let content = fs::read(format!("/proc/{}/{file}", process.as_raw_nonzero()));
    String::from_utf8_lossy(&content.unwrap_or_default()).contains(text)
}

fn processes(file: &str, text: &str) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(|process| has(*process, file, text)).collect()
}

/// The movers that have this folder mounted: the first process of each, and those that do its jobs.
pub fn movers_on(folder: &Path) -> Vec<Pid> {
    let name = folder.file_name().unwrap().to_str().unwrap();
    let mut movers = processes("cmdline", "kubefedctl\0mover");
    movers.retain(|mover| has(*mover, "mountinfo", name));
    movers
}

pub fn does_job(mover: Pid, job: &str, claim: &str) -> bool {
    has(mover, "cmdline", &format!("\0{job}\0")) && has(mover, "cmdline", claim)
}

/// Some may have ended since they were found.
pub fn signal(processes: &[Pid], signal: Signal) {
    for process in processes {
        let _ = kill_process(*process, signal);
    }
}

pub fn leader() -> Pid {
    let status = lab().kubefedctl("status -o json").ok().json();
    let holder = status["controller"]["holder"].as_str().unwrap();
    let (pod, _) = holder.split_once('_').unwrap();
    let controllers = processes("cmdline", "\0controller");
    let mut in_pod = processes("environ", &format!("HOSTNAME={pod}\0")).into_iter();
    in_pod
        .find(|process| controllers.contains(process))
        .unwrap()
}
