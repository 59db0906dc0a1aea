//! The demo, and that it leaves nothing behind.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
};

use rustix::process::Signal;
use serde_json::Value;

use super::tutorial;
use crate::support::{Run, eventually, kubefedctl, with_own_clusters};

fn demo(words: &str, programs: &Path, temporary: &Path) -> Run {
    kubefedctl(words)
        .env("KUBE_BIN", programs)
        .env("TMPDIR", temporary)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

/// The `host:port` of each cluster of the one sandbox in `temporary`.
fn addresses(temporary: &Path) -> Vec<String> {
    let config: Value =
        serde_json::from_slice(&fs::read(entries(temporary)[0].join("kubeconfig")).unwrap())
            .unwrap();
    let servers = config["clusters"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["cluster"]["server"].as_str().unwrap());
    servers
        .map(|server| server.replace("https://", ""))
        .collect()
}

fn listening(addresses: &[String]) -> usize {
    addresses
        .iter()
        .filter(|address| TcpStream::connect(address).is_ok())
        .count()
}

#[test]
fn the_demo_stops_a_bad_release_and_fails_over_and_then_the_tutorial_works_on_it() {
    with_own_clusters(|programs| {
        let (temporary, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let own = home.path().join("config");
        fs::write(&own, "not a kubeconfig").unwrap();

        let mut running = demo("demo --keep", programs, temporary.path())
            .env("KUBECONFIG", &own)
            .spawn();
        for milestone in [
            "$ kubefedctl init",
            "$ kubectl apply",
            "# A member goes down",
            "export KUBECONFIG=",
        ] {
            running.wait_for(milestone);
        }
        let addresses = addresses(temporary.path());
        assert_eq!(listening(&addresses), 3);
        let kubeconfig = running.stdout().rsplit('\'').nth(1).unwrap().to_owned();
        tutorial::follow(programs, Path::new(&kubeconfig));

        running.signal(Signal::INT);
        let output = running.wait();
        assert_eq!(output.code, 0, "{output:?}");
        output.says("Pods are simulated");
        let rows = output
            .stdout
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        let counts: Vec<_> = rows
            .filter(|row| matches!(row[..], ["us" | "eu", "web" | "worker", _, ..]))
            .map(|row| format!("{}:{}={}", row[0], row[1], row[2]))
            .collect();
        let tables = [
            "eu:web=5/5 eu:worker=6/6 us:web=3/3 us:worker=6/6",
            "eu:web=5/5 eu:worker=2/2 us:web=3/3 us:worker=4/4",
            "us:web=3/3 us:worker=6/6",
        ];
        assert_eq!(counts.join(" "), tables.join(" "));
        output.says("RolledBack");
        assert_eq!(
            (listening(&addresses), entries(temporary.path())),
            (0, vec![])
        );
        assert_eq!(fs::read_to_string(own).unwrap(), "not a kubeconfig");
    });
}

#[test]
fn a_killed_demo_takes_its_servers_and_files_with_it() {
    with_own_clusters(|programs| {
        let temporary = tempfile::tempdir().unwrap();
        let mut running = demo("demo --keep", programs, temporary.path()).spawn();
        running.wait_for("$ kubefedctl init");
        let addresses = addresses(temporary.path());
        assert_eq!(listening(&addresses), 3);

        running.signal(Signal::KILL);
        eventually("the servers and files to go", || {
            listening(&addresses) == 0 && entries(temporary.path()).is_empty()
        });
    });
}

#[test]
fn the_demo_says_what_it_lacks() {
    let empty = tempfile::tempdir().unwrap();
    kubefedctl("demo")
        .env("KUBE_BIN", empty.path())
        .fails()
        .says("KUBE_BIN is incomplete")
        .says("has no etcd");
    kubefedctl("demo")
        .env("PATH", empty.path())
        .fails()
        .says("micromamba or python3")
        .says("set KUBE_BIN");
    kubefedctl("demo --context production")
        .fails()
        .says("only on clusters of its own");
    kubefedctl("demo --dry-run")
        .env("PATH", empty.path())
        .ok()
        .says("$ kubefedctl join eu");
}
