//! PostgreSQL moves under load, whatever becomes of the command or of the controller.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::chown,
    path::Path,
};

use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::{
    counter::ONCE,
    lab::lab,
    orders::{Database, USER},
    processes::{leader, movers_on, signal},
    support::eventually,
    volumes::offer,
};

/// More than the controller may hold in memory.
const BALLAST_MEGABYTES: usize = 160;
const MEMORY_LIMIT_MEGABYTES: u64 = 100;

/// With bytes that cannot be compressed.
fn add_ballast(folder: &Path) {
    let path = folder.join("ballast");
    let mut file = File::create(&path).unwrap();
    let mut megabyte = vec![0; 1 << 20];
    for _ in 0..BALLAST_MEGABYTES {
        fastrand::fill(&mut megabyte);
        file.write_all(&megabyte).unwrap();
    }
    chown(path, Some(USER), Some(USER)).unwrap();
}

/// Waits until files arrive in the folder, and freezes the mover that writes them. So the pass cannot end.
fn freeze_pass_into(folder: &Path) -> Vec<Pid> {
    eventually("the first files", || {
        fs::read_dir(folder).unwrap().next().is_some()
    });
    let movers = movers_on(folder);
    assert!(!movers.is_empty(), "no mover has {}", folder.display());
    signal(&movers, Signal::STOP);
    movers
}

fn peak_megabytes(process: Pid) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kilobytes = peak.unwrap().trim().trim_end_matches(" kB");
    kilobytes.parse::<u64>().unwrap() / 1024
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn disruptive_it_keeps_every_row_when_the_command_is_killed_and_when_the_leader_is() {
    let lab = lab();
    let ns = lab.namespace("postgresql");
    let [in_a, in_b, in_c] = ["a", "b", "c"].map(|member| offer(member, &ns, 1, ONCE).remove(0));
    let database = Database::start("c", &ns, &ns);
    add_ballast(&in_c);

    let drain = "drain c --to b --with-data --ignore-add-ons --yes";
    let killed = lab.kubefedctl(drain).spawn();
    let frozen = freeze_pass_into(&in_b);
    killed.signal(Signal::KILL);
    killed.wait();

    let other = lab.namespace("beside");
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}});
    let edit = format!("apply -f - --app web -n {other} --clusters a,b --wait --timeout 60s");
    lab.kubefedctl(&edit).stdin(settings.to_string()).ok();

    // With no command at all, it goes on to its end.
    signal(&frozen, Signal::CONT);
    let pods = lab.cluster("b").api("Pod", &database.ns);
    pods.wait_condition("db-0", "Ready", "True");
    database.expect_every_row_in("b");
    lab.kubefedctl(drain).ok();
    lab.kubefedctl("uncordon c").ok();
    let first_leader = leader();
    let peak = peak_megabytes(first_leader);
    println!("the controller's peak memory: {peak} MB");
    assert!(peak < MEMORY_LIMIT_MEGABYTES, "{peak} MB");

    let words = "move --app db --to a --yes";
    let killed = database.run(words).spawn();
    let frozen = freeze_pass_into(&in_a);
    killed.signal(Signal::KILL);
    killed.wait();
    let mut follower = database.run(words).spawn();
    follower.wait_for("Resuming the move from b to a");
    signal(&[first_leader], Signal::KILL);
    signal(&frozen, Signal::CONT);
    assert_eq!(follower.wait().says("Moved from b to a").code, 0);
    database.expect_every_row_in("a");
    assert!(fs::read(in_a.join("ballast")).unwrap() == fs::read(in_c.join("ballast")).unwrap());
    database.run("delete --app db --yes").ok();
}
