//! `move` beside a pipe of tar through kubectl, between the same two members.

use std::{
    fs::{self, DirEntry},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Figures,
    lab::{BUSYBOX, lab},
    node::run,
    seconds,
    support::fleet::programs,
    try_peak_megabytes,
    volumes::{claim, install, offer, workload},
    watched,
};

const ONCE: &str = "ReadWriteOnce";
/// Each changes a hundredth of the data.
pub const CHANGE_OF_LARGE: &str = "for it in 0 1 2 3; do dd if=/dev/urandom of=/data/0/$it bs=1M count=5 seek=100 conv=notrunc; done";
pub const CHANGE_OF_SMALL: &str = "for it in /data/7/*; do echo changed >>$it; done";

pub fn measure() -> Figures {
    let large = compare(4, 512 << 20, CHANGE_OF_LARGE);
    let small = compare(100_000, 2048, CHANGE_OF_SMALL);
    let names = [
        ["2 GB: the pipe, s", "100,000 files: the pipe, s"],
        [
            "2 GB: first pass over the pipe",
            "100,000 files: first pass over the pipe",
        ],
        [
            "2 GB: last pass over the pipe",
            "100,000 files: last pass over the pipe",
        ],
        [
            "2 GB: downtime less start-up, over the pipe",
            "100,000 files: downtime less start-up, over the pipe",
        ],
        [
            "2 GB: peak memory of the controller, MB",
            "100,000 files: peak memory of the controller, MB",
        ],
        [
            "2 GB: peak memory of a mover, MB",
            "100,000 files: peak memory of a mover, MB",
        ],
    ];
    [large, small]
        .iter()
        .enumerate()
        .flat_map(|(case, figures)| names.iter().map(move |pair| pair[case]).zip(*figures))
        .collect()
}

fn compare(files: usize, size: usize, change: &str) -> [f64; 6] {
    let (lab, ns) = (lab(), lab().namespace("bench"));
    let [source, destination] = ["a", "b"].map(|member| offer(member, &ns, 1, ONCE).remove(0));
    fill(&source, files, size);
    let container = changing_as_it_stops(BUSYBOX, change);
    install(
        &ns,
        &[workload(
            "StatefulSet",
            0,
            container,
            json!({"volumeClaimTemplates": [claim("data", &ns, ONCE)]}),
        )],
    );

    let scratch = crate::volumes::open_folder(&format!("{ns}-piped"));
    let container = json!({"name": "tar", "image": BUSYBOX, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let spec = json!({"containers": [container], "volumes": [{"name": "data", "hostPath": {"path": scratch}}]});
    lab.cluster("b").create(
        &ns,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tar"}, "spec": spec}),
    );
    lab.cluster("b")
        .api("Pod", &ns)
        .wait_condition("tar", "Ready", "True");
    let script = format!(
        "$0 --context a -n {ns} exec db-0 -- tar c -C /data . | $0 --context b -n {ns} exec -i tar -- tar x -C /data"
    );
    let pipe = seconds(|| {
        drop(run(Command::new("sh")
            .args(["-c", &script])
            .arg(programs(0).path("kubectl"))
            .env("KUBECONFIG", lab.kubeconfig())))
    });
    run(&mut Command::new("sync"));

    let mut mover = 0.0_f64;
    let mut looked = Instant::now();
    let (report, _) = watched(
        lab.kubefedctl(&format!("move statefulset db -n {ns} --to b --yes -o json")),
        || {
            if looked.elapsed() > Duration::from_millis(250) {
                mover = mover.max(peak_of("mover"));
                looked = Instant::now();
            }
        },
    );
    // Of the leader, since it started.
    let controller = peak_of("controller");
    assert!(
        controller > 0.0 && mover > 0.0,
        "their processes were not found"
    );
    run(Command::new("diff").arg("-r").args([&source, &destination]));
    lab.kubefedctl(&format!("delete --app db -n {ns} --yes"))
        .ok();
    for folder in [source, destination, scratch] {
        fs::remove_dir_all(folder).unwrap();
    }
    let report: Value = serde_json::from_str(&report).unwrap();
    let share = |field: &str| report[field].as_f64().unwrap() / pipe;
    [
        pipe,
        share("firstPassSeconds"),
        share("lastPassSeconds"),
        share("downtimeSeconds") - share("startUpSeconds"),
        controller,
        mover,
    ]
}

/// The container of a workload.
pub fn changing_as_it_stops(image: &str, change: &str) -> Value {
    json!({"image": image, "command": ["sh", "-c", format!("trap '{change}; exit' TERM; sleep 9999 & wait")]})
}

/// With bytes that cannot be compressed, in folders of a thousand files.
pub fn fill(root: &Path, files: usize, size: usize) {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(1), vec![0; size]);
    for number in 0..files {
        let folder = root.join((number / 1000).to_string());
        fs::create_dir_all(&folder).unwrap();
        random.fill(&mut bytes);
        fs::write(folder.join(number.to_string()), &bytes).unwrap();
    }
    run(&mut Command::new("sync"));
}

/// The highest peak of the processes that run this command of the program, in any Pod.
fn peak_of(command: &str) -> f64 {
    let runs_it = |process: &DirEntry| {
        let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        let mut words = line.split('\0');
        words
            .next()
            .is_some_and(|program| program.ends_with("kubefedctl"))
            && words.next() == Some(command)
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(runs_it)
        .filter_map(|process| try_peak_megabytes(process.file_name().to_str()?))
        .fold(0.0, f64::max)
}
