//! The processes in the lab's containers. The tests have a process namespace of their own, so they see no others.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal, kill_process};

use crate::lab::lab;

/// The lab's processes whose file of this name in /proc holds the text.
fn processes(file: &str, text: &str) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let matching = entries.filter(|entry| {
        let content = fs::read(entry.path().join(file)).unwrap_or_default();
        String::from_utf8_lossy(&content).contains(text)
    });
    matching
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .collect()
}

/// The movers that have this folder mounted: the first process of each, and those that do its jobs.
pub fn movers_on(folder: &Path) -> Vec<Pid> {
    let name = folder.file_name().unwrap().to_str().unwrap();
    let mounting = processes("mountinfo", name);
    let mut movers = processes("cmdline", "kubefedctl\0mover");
    movers.retain(|mover| mounting.contains(mover));
    movers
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
