//! A standby's pass beside `rsync -a` through kubectl, between the same two members.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
    path::Path,
    process::Command,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    Figures,
    carry::{CHANGE_OF_LARGE, CHANGE_OF_SMALL, changing_as_it_stops, fill},
    image,
    lab::lab,
    node::run,
    seconds,
    support::fleet::programs,
    volumes::{claim, install, offer, open_folder, workload},
    watched,
};

const ONCE: &str = "ReadWriteOnce";
const IMAGE: &str = "images.test/rsync:1";
/// The remote shell of rsync. It tells the other side what to run, and joins it to the streams of its own `kubectl exec`.
const RELAY: &str = r#"shift; echo "$@" >&4; exec 5<&0; dd bs=64k status=none <&5 >&4 & dd bs=64k status=none <&3; kill $! 2>/dev/null; true"#;
/// A file is read until it has been read at rest, and an interval is far longer than this.
const REST: Duration = Duration::from_secs(3);

pub fn measure() -> Figures {
    let archive = image::archive(lab().folder(), IMAGE, |root| {
        let script = r#"cd "$0"; cp /usr/bin/rsync bin; cp --parents --dereference $(ldd bin/rsync | grep -o '/[^ ]*\.so[^ :]*') ."#;
        run(Command::new("sh").args(["-ec", script]).arg(root));
        fs::write(root.join("relay"), RELAY).unwrap();
    });
    lab().import(&["a", "b"], &archive);
    fs::remove_dir_all(archive.parent().unwrap()).unwrap();

    let large = compare(4, 512 << 20, CHANGE_OF_LARGE, |root| {
        let mut bytes = vec![0; 5 << 20];
        for number in 0..4 {
            fastrand::fill(&mut bytes);
            let file = File::options()
                .write(true)
                .open(root.join(format!("0/{number}")));
            file.unwrap().write_all_at(&bytes, 100 << 20).unwrap();
        }
    });
    let small = compare(100_000, 2048, CHANGE_OF_SMALL, |root| {
        let mut bytes = [0; 2048];
        for number in (0..100_000).step_by(100) {
            fastrand::fill(&mut bytes);
            let file = File::create(root.join(format!("{}/{number}", number / 1000)));
            file.unwrap().write_all(&bytes).unwrap();
        }
    });
    macro_rules! names {
        ($case:literal) => {
            [
                concat!($case, ", 1% changed: rsync, s"),
                concat!($case, ", 1% changed: a pass, s"),
                concat!($case, ", 1% changed: sent, % of the volume"),
                concat!($case, ", unchanged: rsync, s"),
                concat!($case, ", unchanged: a pass, s"),
                concat!($case, ", unchanged: sent, % of the volume"),
                concat!($case, ": a move to it, downtime less start-up, s"),
            ]
        };
    }
    let large = names!("2 GB").into_iter().zip(large);
    let small = names!("100,000 files").into_iter().zip(small);
    large.chain(small).collect()
}

/// `change` rewrites a hundredth of the data.
fn compare(files: usize, size: usize, at_the_stop: &str, change: fn(&Path)) -> [f64; 7] {
    let ns = lab().namespace("bench");
    let [source, standby] = ["a", "b"].map(|member| offer(member, &ns, 1, ONCE).remove(0));
    fill(&source, files, size);
    let claims = json!({"volumeClaimTemplates": [claim("data", &ns, ONCE)]});
    install(
        &ns,
        &[workload(
            "StatefulSet",
            0,
            changing_as_it_stops(IMAGE, at_the_stop),
            claims,
        )],
    );

    let mirror = open_folder(&format!("{ns}-mirror"));
    run(Command::new("cp")
        .arg("-a")
        .arg(source.join("."))
        .arg(&mirror));
    let container = json!({"name": "rsync", "image": IMAGE, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let spec = json!({"containers": [container], "volumes": [{"name": "data", "hostPath": {"path": mirror}}]});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "rsync"}, "spec": spec});
    lab().cluster("b").create(&ns, &pod);
    let pods = lab().cluster("b").api("Pod", &ns);
    pods.wait_condition("rsync", "Ready", "True");

    let both = || {
        run(&mut Command::new("sync"));
        thread::sleep(REST);
        let rsync = seconds(|| rsync(&ns));
        run(&mut Command::new("sync"));
        let (took, bytes) = pass(&ns);
        [rsync, took, 100.0 * bytes / (files * size) as f64]
    };
    pass(&ns);
    both();
    change(&source);
    let changed = both();
    run(Command::new("diff").arg("-r").args([&source, &mirror]));
    both();
    let unchanged = both();

    let moving = lab().kubefedctl(&format!("move --app db -n {ns} --to b --yes -o json"));
    let (report, _) = watched(moving, || ());
    let report: Value = serde_json::from_str(&report).unwrap();
    let figure = |field: &str| report[field].as_f64().unwrap();
    let downtime = figure("downtimeSeconds") - figure("startUpSeconds");
    run(Command::new("diff").arg("-r").args([&source, &standby]));
    lab()
        .kubefedctl(&format!("delete --app db -n {ns} --yes"))
        .ok();
    for folder in [source, standby, mirror] {
        fs::remove_dir_all(folder).unwrap();
    }
    [&changed[..], &unchanged, &[downtime]]
        .concat()
        .try_into()
        .unwrap()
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

/// Has a new policy make one pass. Returns the seconds until its status says so, and the bytes that were sent.
fn pass(ns: &str) -> (f64, f64) {
    let policies = lab().host().api("StandbyPolicy", ns);
    let spec = json!({"app": "db", "cluster": "b", "interval": "1h"});
    let policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "StandbyPolicy", "metadata": {"name": "db"}, "spec": spec});
    let mut status = Value::Null;
    let took = seconds(|| {
        lab().host().create(ns, &policy);
        while status["lastPass"].is_null() {
            thread::sleep(Duration::from_millis(100));
            status = policies.require("db")["status"].take();
        }
    });
    assert!(status["lastPass"]["failure"].is_null(), "{status}");
    policies.delete("db");
    policies.wait_gone("db");
    (took, status["workloads"][0]["bytesSent"].as_f64().unwrap())
}
