//! A standby's pass beside `rsync -a` through kubectl, between the same two members.
//!
//! `SHRINK=100` makes the volumes a hundredth as large, to try the benchmark itself.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Figures,
    carry::{CHANGE_OF_LARGE, CHANGE_OF_SMALL, changing_as_it_stops, fill},
    image,
    lab::lab,
    node::run,
    reads::Reads,
    seconds,
    support::{fleet::programs, wait::eventually},
    volumes::{claim, install, offer, open_folder, workload},
    watched,
};

const ONCE: &str = "ReadWriteOnce";
const IMAGE: &str = "images.test/rsync:1";
/// The remote shell of rsync. It tells the other side what to run, and joins it to the streams of its own `kubectl exec`.
const RELAY: &str = r#"shift; echo "$@" >&4; exec 5<&0; dd bs=64k status=none <&5 >&4 & dd bs=64k status=none <&3; kill $! 2>/dev/null; true"#;
/// A file is read until it has been read at rest, and an interval is far longer than this.
const REST: Duration = Duration::from_secs(3);

const LONGEST_PASS: Duration = Duration::from_secs(180);
/// As in PostgreSQL.
const PAGE: usize = 8192;

pub fn measure() -> Figures {
    let archive = image::archive(lab().folder(), IMAGE, |root| {
        let script = r#"cd "$0"; cp /usr/bin/rsync bin; cp --parents --dereference $(ldd bin/rsync | grep -o '/[^ ]*\.so[^ :]*') ."#;
        run(Command::new("sh").args(["-ec", script]).arg(root));
        fs::write(root.join("relay"), RELAY).unwrap();
    });
    lab().import(&["a", "b"], &archive);
    fs::remove_dir_all(archive.parent().unwrap()).unwrap();

    let shrink: usize = env::var("SHRINK").map_or(1, |by| by.parse().expect("SHRINK is a number"));
    let large = Case {
        title: "2 GB",
        files: 4,
        size: (512 << 20) / shrink,
        change_at_the_stop: CHANGE_OF_LARGE,
    };
    let small = Case {
        title: "100,000 files",
        files: 100_000 / shrink,
        size: 2048,
        change_at_the_stop: CHANGE_OF_SMALL,
    };
    [large, small].into_iter().flat_map(compare).collect()
}

struct Case {
    title: &'static str,
    files: usize,
    size: usize,
    change_at_the_stop: &'static str,
}

fn compare(case: Case) -> Figures {
    let mut bench = Bench::new(case);
    bench.change_a_hundredth();
    bench.rsync_and_pass("1% changed");
    expect_alike(&bench.source, &bench.mirror);
    // The standby reads once more what it has written, since that was not at rest when it was verified.
    bench.rsync_and_pass("the pass after it");
    bench.rsync_and_pass("unchanged");
    bench.move_to("b", "a move to the standby");
    // With no policy, the claim that was left behind is no standby.
    bench.move_to("a", "an ordinary move");

    let ns = &bench.ns;
    lab()
        .kubefedctl(&format!("delete --app db -n {ns} --yes"))
        .ok();
    // It writes as it stops.
    lab().cluster("a").api("Pod", ns).wait_gone("db-0");
    for folder in [bench.source, bench.standby, bench.mirror] {
        fs::remove_dir_all(folder).unwrap();
    }
    bench.figures
}

struct Bench {
    case: Case,
    ns: String,
    source: PathBuf,
    standby: PathBuf,
    /// Where rsync copies to.
    mirror: PathBuf,
    figures: Figures,
}

impl Bench {
    /// With a copy in the standby and one in the mirror. Neither is measured, so their files do not go through the API servers.
    fn new(case: Case) -> Self {
        let ns = lab().namespace("bench");
        let [source, standby] = ["a", "b"].map(|member| offer(member, &ns, 1, ONCE).remove(0));
        let mirror = open_folder(&format!("{ns}-mirror"));
        let container = json!({"name": "rsync", "image": IMAGE, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        let spec = json!({"containers": [container], "volumes": [{"name": "data", "hostPath": {"path": mirror}}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "rsync"}, "spec": spec});
        let claims = json!({"volumeClaimTemplates": [claim("data", &ns, ONCE)]});
        let container = changing_as_it_stops(IMAGE, case.change_at_the_stop);
        install(&ns, &[workload("StatefulSet", 0, container, claims)]);
        lab().cluster("b").create(&ns, &pod);

        // This makes the standby's claim. Without its record, the next pass is a first copy, and keeps what it finds there.
        fs::write(source.join("first"), "a file").unwrap();
        pass(&ns);
        let secrets = lab().cluster("b").api("Secret", &ns);
        let records = secrets.labelled("kubefed.io/standby-copy");
        records.delete(&records.names()[0]);
        fill(&source, case.files, case.size);
        for copy in [&standby, &mirror] {
            run(Command::new("cp").arg("-a").arg(source.join(".")).arg(copy));
        }
        let_files_rest();
        pass(&ns);
        let pods = lab().cluster("b").api("Pod", &ns);
        pods.wait_condition("rsync", "Ready", "True");
        Self {
            case,
            ns,
            source,
            standby,
            mirror,
            figures: Figures::new(),
        }
    }

    /// Pages that are picked at random, or whole files if those are smaller.
    fn change_a_hundredth(&self) {
        let Case { files, size, .. } = self.case;
        let mut bytes = vec![0; size.min(PAGE)];
        let pages_of_a_file = size / bytes.len();
        let pages = files * pages_of_a_file;
        let mut random = fastrand::Rng::with_seed(2);
        for page in random.choose_multiple(0..pages, pages / 100) {
            let number = page / pages_of_a_file;
            let path = self.source.join(format!("{}/{number}", number / 1000));
            let file = File::options().write(true).open(path).unwrap();
            random.fill(&mut bytes);
            let start = page % pages_of_a_file * bytes.len();
            file.write_all_at(&bytes, start as u64).unwrap();
        }
    }

    fn rsync_and_pass(&mut self, when: &str) {
        let_files_rest();
        let took = seconds(|| rsync(&self.ns));
        self.note(when, "rsync, s", took);
        // A pass would flush what rsync has written, since they share a disk.
        run(&mut Command::new("sync"));
        let [source, standby] = [&self.source, &self.standby].map(|volume| Reads::watch(volume));
        let (took, figures) = pass(&self.ns);
        let figure = |field: &str| figures[field].as_f64().unwrap();
        let volume = (self.case.files * self.case.size) as f64;
        self.note(when, "the whole pass, s", took);
        self.note(when, "its rounds alone, s", figure("lastPassSeconds"));
        self.note(
            when,
            "sent, % of the volume",
            100.0 * figure("bytes") / volume,
        );
        self.note(when, "bytes read in the source", source.bytes());
        self.note(when, "bytes read in the standby", standby.bytes());
    }

    fn move_to(&mut self, member: &str, when: &str) {
        let words = format!("move --app db -n {} --to {member} --yes -o json", self.ns);
        let (report, _) = watched(lab().kubefedctl(&words), || ());
        let report: Value = serde_json::from_str(&report).unwrap();
        let figure = |field: &str| report[field].as_f64().unwrap();
        let downtime = figure("downtimeSeconds");
        self.note(when, "downtime, s", downtime);
        self.note(
            when,
            "less start-up, s",
            downtime - figure("startUpSeconds"),
        );
        expect_alike(&self.source, &self.standby);
    }

    /// Prints it at once, since a later step may fail.
    fn note(&mut self, when: &str, what: &str, value: f64) {
        let name = format!("{}, {when}: {what}", self.case.title);
        eprintln!("  {name:<62} {value:>9.3}");
        self.figures.push((&*name.leak(), value));
    }
}

fn let_files_rest() {
    run(&mut Command::new("sync"));
    thread::sleep(REST);
}

fn expect_alike(one: &Path, other: &Path) {
    run(Command::new("diff").arg("-rq").args([one, other]));
}

fn rsync(ns: &str) {
    let send = "exec 3<&0 4>&1; rsync -a --blocking-io -e 'sh /relay' /data/ b:/data >&2";
    let script = format!(
        r#"rm -f back; mkfifo back
        $0 --context a -n {ns} exec -i db-0 -- sh -c "$1" <back | $0 --context b -n {ns} exec -i rsync -- sh -c 'read -r words; exec $words' >back"#
    );
    run(Command::new("sh")
        .args(["-ec", &script])
        .arg(programs(0).path("kubectl"))
        .arg(send)
        .current_dir(lab().folder())
        .env("KUBECONFIG", lab().kubeconfig()));
}

/// Has a new policy make one pass. Returns the seconds until its status says so, and the figures of its Move.
fn pass(ns: &str) -> (f64, Value) {
    let host = lab().host();
    let policies = host.api("StandbyPolicy", ns);
    let moves = format!("/apis/policy.kubefed.io/v1alpha1/namespaces/{ns}/moves");
    let before = host.get(&moves).unwrap()["metadata"]["resourceVersion"].take();
    let spec = json!({"app": "db", "cluster": "b", "interval": "1h"});
    let policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "StandbyPolicy", "metadata": {"name": "db"}, "spec": spec});
    let mut status = Value::Null;
    let took = seconds(|| {
        host.create(ns, &policy);
        let began = Instant::now();
        while status["lastPass"].is_null() {
            assert!(
                began.elapsed() < LONGEST_PASS,
                "no pass has ended: {status}"
            );
            thread::sleep(Duration::from_millis(50));
            status = policies.require("db")["status"].take();
        }
    });
    assert!(status["lastPass"]["failure"].is_null(), "{status}");
    let is_gone = || host.get(&moves).unwrap()["items"][0].is_null();
    eventually("the pass to be deleted", is_gone);
    policies.delete("db");
    policies.wait_gone("db");

    // A watch tells its history.
    let since = before.as_str().unwrap();
    let watch = format!("{moves}?watch=true&timeoutSeconds=1&resourceVersion={since}");
    let events = host.read(&watch).unwrap();
    let mut last: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    (took, last["object"]["status"]["figures"].take())
}
