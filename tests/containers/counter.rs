//! A workload whose every write is accounted for.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    lab::{BUSYBOX, lab},
    support::{Run, eventually},
    volumes::{claim, install, offer, open_folder, workload},
};

pub const ONCE: &str = "ReadWriteOnce";
pub const USER: u32 = 1000;
/// Counts on from what its volume holds, and acknowledges each number in a folder that does not move.
///
/// It does not begin while that folder has a file `.closed-MEMBER`, and does not end while it has `.lingering`.
const COUNTER: &str = r#"
    trap 'while [ -e /acknowledged/.lingering ]; do sleep 0.1; done; exit' TERM
    while [ -e /acknowledged/.closed-$MEMBER ]; do sleep 0.1; done
    touch /data/count
    number=$(wc -l </data/count)
    while :; do
        number=$((number + 1))
        echo $number >>/data/count
        echo $number $MEMBER >>/acknowledged/${HOSTNAME%-*-*}
        sleep 0.1
    done"#;

/// The application `db` in a namespace of its own.
pub struct Counter {
    pub ns: String,
    acknowledged: PathBuf,
}

impl Counter {
    pub fn new() -> Self {
        let ns = lab().namespace("move");
        Self {
            acknowledged: open_folder(&ns),
            ns,
        }
    }

    pub fn workload(&self, kind: &str, mut more: Value) -> Value {
        let container = json!({
            "image": BUSYBOX,
            "command": ["sh", "-c", COUNTER],
            "env": [{"name": "MEMBER", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "volumeMounts": [{"name": "acknowledged", "mountPath": "/acknowledged"}],
        });
        let mut volumes =
            vec![json!({"name": "acknowledged", "hostPath": {"path": self.acknowledged}})];
        volumes.extend(
            (kind == "Deployment")
                .then(|| json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}})),
        );
        more["template"] = json!({"spec": {"volumes": volumes}});
        workload(kind, USER, container, more)
    }

    /// A Deployment with a federated claim, and the folders of that claim in `a` and in `b`.
    pub fn deployment(mode: &str) -> (Self, [PathBuf; 2]) {
        let counter = Self::new();
        let folders = ["a", "b"].map(|member| offer(member, &counter.ns, 1, mode).remove(0));
        install(
            &counter.ns,
            &[
                counter.workload("Deployment", json!({})),
                claim("data", &counter.ns, mode),
            ],
        );
        counter.expect_in("a", 1);
        (counter, folders)
    }

    /// A StatefulSet of one replica, with a volume on offer in `a` and in `b`. It is not applied yet.
    pub fn stateful_set(&self) -> Value {
        for member in ["a", "b"] {
            offer(member, &self.ns, 1, ONCE);
        }
        let claims = [claim("data", &self.ns, ONCE)];
        self.workload("StatefulSet", json!({"volumeClaimTemplates": claims}))
    }

    /// Makes or removes one of the files that hold the counter up.
    pub fn switch(&self, name: &str, is_on: bool) {
        let path = self.acknowledged.join(format!(".{name}"));
        if is_on {
            fs::write(path, "").unwrap();
        } else {
            fs::remove_file(path).unwrap();
        }
    }

    pub fn run(&self, words: &str) -> Run {
        lab().kubefedctl(&format!("{words} -n {}", self.ns))
    }

    /// Waits until each writer goes on in this member. A lost write, or a second writer, would have repeated a number.
    #[track_caller]
    pub fn expect_in(&self, member: &str, writers: usize) {
        let logs = || -> Vec<String> {
            let files = fs::read_dir(&self.acknowledged).unwrap().flatten();
            files
                .filter(|file| !file.file_name().to_string_lossy().starts_with('.'))
                .map(|file| fs::read_to_string(file.path()).unwrap())
                .collect()
        };
        let before = logs();
        let logs = eventually("new writes", || {
            let logs = logs();
            let goes_on =
                |log: &String| !before.contains(log) && log.ends_with(&format!(" {member}\n"));
            (logs.len() == writers && logs.iter().all(goes_on)).then_some(logs)
        });
        for (index, line) in logs.iter().flat_map(|log| log.lines().enumerate()) {
            assert_eq!(line.split(' ').next().unwrap(), (index + 1).to_string());
        }
    }

    /// The first number that a Pod of this name has acknowledged, once it has.
    pub fn first_number_of(&self, pod: &str) -> Option<usize> {
        let log = fs::read_to_string(self.acknowledged.join(pod)).ok()?;
        log.split_once(' ')?.0.parse().ok()
    }

    pub fn end(self) {
        for member in ["a", "b"] {
            eventually("the movers to go", || {
                lab()
                    .cluster(member)
                    .api("Pod", &self.ns)
                    .labelled("kubefed.io/mover")
                    .list()
                    .is_empty()
            });
        }
        self.run("delete --app db --yes").ok();
    }
}
