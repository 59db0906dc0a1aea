//! PostgreSQL moves under load, whatever becomes of the command or of the controller.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    counter::ONCE,
    image,
    lab::lab,
    support::{Run, eventually},
    volumes::{claim, offer, open_folder, workload},
};

const IMAGE: &str = "images.test/postgresql:1";
const USER: u32 = 70;
/// Beside the server runs a client, which writes the ID of each committed row to a folder that does not move.
const SERVER: &str = r#"
    [ -d $PGDATA ] || initdb --no-sync --no-locale
    (
        until psql -qc 'create table if not exists orders (id uuid default gen_random_uuid())'; do sleep 0.2; done
        while :; do
            psql -Atqc 'insert into orders default values returning id' >>/acknowledged/rows || true
            sleep 0.05
        done
    ) 2>/dev/null &
    exec postgres -k '' -c dynamic_shared_memory_type=mmap -c timezone=UTC"#;
/// More than the controller may hold in memory.
const BALLAST_MEGABYTES: usize = 160;
const MEMORY_LIMIT_MEGABYTES: u64 = 100;

struct Database {
    ns: String,
    acknowledged: PathBuf,
}

impl Database {
    /// It starts in `c`. Returns the folders of its volumes in `a`, `b` and `c`.
    fn start() -> (Self, [PathBuf; 3]) {
        let lab = lab();
        let members = ["a", "b", "c"];
        let archive = image::archive(lab.folder(), IMAGE, image::add_postgresql);
        lab.import(&members, &archive);
        let ns = lab.namespace("postgresql");
        let folders = members.map(|member| offer(member, &ns, 1, ONCE).remove(0));
        let acknowledged = open_folder(&ns);
        let container = json!({
            "image": IMAGE,
            "command": ["sh", "-ec", SERVER],
            "env": [{"name": "PGDATA", "value": "/data/cluster"}, {"name": "PGHOST", "value": "127.0.0.1"}],
            "readinessProbe": {"exec": {"command": ["psql", "-c", ""]}, "periodSeconds": 1},
            "volumeMounts": [{"name": "acknowledged", "mountPath": "/acknowledged"}],
        });
        let more = json!({
            "volumeClaimTemplates": [claim("data", &ns, ONCE)],
            "template": {"spec": {"volumes": [{"name": "acknowledged", "hostPath": {"path": acknowledged}}]}},
        });
        let manifest = workload("StatefulSet", USER, container, more);
        let database = Self { ns, acknowledged };
        let install = database.run("apply -f - --app db --clusters c --wait");
        install.stdin(manifest.to_string()).ok();
        database.expect_every_row_in("c");
        (database, folders)
    }

    fn run(&self, words: &str) -> Run {
        lab().kubefedctl(&format!("{words} -n {}", self.ns))
    }

    fn acknowledged_rows(&self) -> BTreeSet<String> {
        let log = fs::read_to_string(self.acknowledged.join("rows")).unwrap_or_default();
        let whole_lines = log.split_inclusive('\n');
        let ids = whole_lines.filter_map(|line| line.strip_suffix('\n'));
        ids.map(str::to_owned).collect()
    }

    /// Waits until it takes new rows, and looks there for all that were ever acknowledged.
    #[track_caller]
    fn expect_every_row_in(&self, member: &str) {
        let before = self.acknowledged_rows().len();
        let acknowledged = eventually("new rows", || {
            Some(self.acknowledged_rows()).filter(|rows| rows.len() > before + 2)
        });
        let psql = format!("--context {member} exec db-0 -n {} -- psql -At -c", self.ns);
        let stored = lab().kubectl(&psql).arg("select id from orders").ok();
        let stored: BTreeSet<_> = stored.stdout.lines().map(str::to_owned).collect();
        assert_eq!(&acknowledged - &stored, BTreeSet::new(), "rows were lost");
    }
}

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

/// Waits until files arrive in the folder, and freezes the mover that writes them. So the pass cannot end.
fn freeze_pass_into(folder: &Path) -> Vec<Pid> {
    eventually("the first files", || {
        fs::read_dir(folder).unwrap().next().is_some()
    });
    let name = folder.file_name().unwrap().to_str().unwrap();
    let mounting = processes("mountinfo", name);
    let mut movers = processes("cmdline", "kubefedctl\0mover");
    movers.retain(|mover| mounting.contains(mover));
    assert!(!movers.is_empty(), "no mover has {name}");
    signal(&movers, Signal::STOP);
    movers
}

/// Some may have ended since they were found.
fn signal(processes: &[Pid], signal: Signal) {
    for process in processes {
        let _ = kill_process(*process, signal);
    }
}

fn leader() -> Pid {
    let status = lab().kubefedctl("status -o json").ok().json();
    let holder = status["controller"]["holder"].as_str().unwrap();
    let (pod, _) = holder.split_once('_').unwrap();
    let controllers = processes("cmdline", "\0controller");
    let mut in_pod = processes("environ", &format!("HOSTNAME={pod}\0")).into_iter();
    in_pod
        .find(|process| controllers.contains(process))
        .unwrap()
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
    let (database, [in_a, in_b, in_c]) = Database::start();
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
