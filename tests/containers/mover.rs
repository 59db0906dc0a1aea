//! The mover on real Pods: where it may run, who it runs as, and what arrives.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
};

use rustix::fs::XattrFlags;
use serde_json::{Value, json};

use crate::{
    counter::{Counter, ONCE},
    image,
    lab::{BUSYBOX, lab},
    node::run,
    support::{Run, eventually},
    volumes::{claim, install, offer, open_folder, workload},
};

/// The StatefulSet `db` in a namespace of its own, and the folders of its volume in `a` and in `b`.
struct Database {
    ns: String,
    here: PathBuf,
    there: PathBuf,
}

impl Database {
    fn new() -> Self {
        let ns = lab().namespace("mover");
        let [here, there] = ["a", "b"].map(|member| offer(member, &ns, 1, ONCE).remove(0));
        Self { ns, here, there }
    }

    /// It runs as root.
    fn manifest(&self, container: Value) -> Value {
        let claims = [claim("data", &self.ns, ONCE)];
        workload(
            "StatefulSet",
            0,
            container,
            json!({"volumeClaimTemplates": claims}),
        )
    }

    fn move_with(&self, flags: &str) -> Run {
        lab().kubefedctl(&format!("move --app db -n {} --yes {flags}", self.ns))
    }

    /// Changes if the source is ever stopped.
    fn source_pod(&self) -> Value {
        lab()
            .cluster("a")
            .api("Pod", &self.ns)
            .field("db-0", "/metadata/uid")
    }

    fn delete(&self) {
        lab()
            .kubefedctl(&format!("delete --app db -n {} --yes", self.ns))
            .ok();
    }
}

fn mount(member: &str, file_system: &str, folder: &Path) {
    run(lab()
        .on_node(member, "mount")
        .args(["-t", file_system, "none"])
        .arg(folder));
}

fn attribute(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    let length = rustix::fs::getxattr(path, name, &mut value[..]).ok()?;
    Some(value[..length].to_vec())
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn attributes_and_links_arrive_or_are_refused_before_the_stop() {
    let database = Database::new();
    let Database { ns, here, there } = &database;
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    // As the kernel stores `u::rw,u:1234:rw,g::-,m::rw,o::-`, and `cap_net_bind_service=ep`.
    let acl = words(&[
        2, 0x6_0001, !0, 0x6_0002, 1234, 0x4, !0, 0x6_0010, !0, 0x20, !0,
    ]);
    let capability = words(&[0x200_0001, 1 << 10, 0, 0, 0]);
    let attributes = [
        ("tagged", "user.checksum", b"1234".to_vec()),
        ("key", "system.posix_acl_access", acl),
        ("server", "security.capability", capability),
    ];
    for (file, name, value) in &attributes {
        fs::write(here.join(file), file).unwrap();
        chown(here.join(file), Some(70), Some(70)).unwrap();
        rustix::fs::setxattr(here.join(file), *name, value, XattrFlags::empty()).unwrap();
    }
    // Each tmpfs numbers its inodes from the start, as each subvolume of Btrfs does.
    let mut inodes = Vec::new();
    for (folder, content) in [("one", "one"), ("one/inner", "two")] {
        let folder = here.join(folder);
        run(lab().on_node("a", "mkdir").arg(&folder));
        mount("a", "tmpfs", &folder);
        let script = format!("cd $0 && echo {content} >file && ln file twin && stat -c %i file");
        inodes.push(run(lab()
            .on_node("a", "sh")
            .args(["-c", &script])
            .arg(&folder)));
    }
    assert_eq!(inodes[0], inodes[1]);
    install(ns, &[database.manifest(json!({"image": BUSYBOX}))]);
    let pod = database.source_pod();

    mount("b", "ramfs", there);
    database
        .move_with("--to b")
        .fails()
        .says("cannot hold \"/key\"")
        .says("posix_acl_access");
    assert_eq!(database.source_pod(), pod);
    run(lab().on_node("b", "umount").arg(there));

    database.move_with("--to b").ok();
    for (file, name, value) in attributes {
        assert_eq!(attribute(&there.join(file), name), Some(value), "{name}");
        assert_eq!(there.join(file).metadata().unwrap().uid(), 70);
    }
    for (name, content) in [
        ("one/file", "one\n"),
        ("one/inner/file", "two\n"),
        ("one/inner/twin", "two\n"),
        ("one/twin", "one\n"),
    ] {
        assert_eq!(fs::read_to_string(there.join(name)).unwrap(), content);
        assert_eq!(there.join(name).metadata().unwrap().nlink(), 2);
    }
    database.delete();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn the_user_of_an_image_moves_a_sub_path_in_a_restricted_namespace_with_a_limit_range() {
    const IMAGE: &str = "images.test/of-a-user:1";
    // With no `id` to ask, only the files tell who that is.
    let archive = image::archive_of_user(lab().folder(), IMAGE, "999", |root| {
        fs::remove_file(root.join("bin/id")).unwrap();
    });
    lab().import(&["a", "b"], &archive);
    let database = Database::new();
    let Database { ns, here, there } = &database;
    let script = "umask 077; mkdir -p /data/rows; echo $MEMBER >>/data/rows/starts; trap exit TERM; sleep 9999 & wait";
    let mut set = database.manifest(json!({
        "image": IMAGE,
        "command": ["sh", "-ec", script],
        "env": [{"name": "MEMBER", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    }));
    let pod = &mut set["spec"]["template"]["spec"];
    pod["securityContext"] =
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    pod["containers"][0]["volumeMounts"][0]["subPath"] = "lib/db".into();
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns, "labels": restricted}});
    let limits = json!([{"type": "Container", "max": {"cpu": "1"}, "default": {"cpu": "100m"}, "maxLimitRequestRatio": {"cpu": "3"}}]);
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}});
    install(ns, &[namespace, range, set]);
    let expect_starts = |volume: &Path, members: &str| {
        let starts = volume.join("lib/db/rows/starts");
        eventually("the start", || {
            fs::read_to_string(&starts).is_ok_and(|text| text == members)
        });
        let found = starts.metadata().unwrap();
        assert_eq!(
            (found.uid(), found.gid(), found.mode() & 0o777),
            (999, 0, 0o600)
        );
    };
    expect_starts(here, "a\n");
    assert_eq!(here.join("lib/db").metadata().unwrap().uid(), 0);

    database.move_with("--to b").ok();
    expect_starts(there, "a\nb\n");
    let in_b = lab().cluster("b");
    assert_eq!(in_b.api("LimitRange", ns).names(), ["small"]);
    let labels = in_b.api("Namespace", "").field(ns, "/metadata/labels");
    assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");

    // Back into the folders that the kubelet made.
    database.move_with("--to a --run-as 999").ok();
    expect_starts(here, "a\nb\na\n");
    database.delete();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn storage_that_forces_owners_and_shows_snapshots_is_found_before_the_stop() {
    let database = Database::new();
    let Database { ns, here, there } = &database;
    // The source's volume is like NFS: its node caches sizes, and the last write comes from elsewhere.
    let server = open_folder(&format!("{ns}-server"));
    fs::write(server.join("rows"), "first\n").unwrap();
    chown(server.join("rows"), Some(70), Some(70)).unwrap();
    fs::set_permissions(server.join("rows"), Permissions::from_mode(0o600)).unwrap();
    let caching = ["-o", "attr_timeout=600,entry_timeout=600"];
    run(lab()
        .on_node("a", "bindfs")
        .args(caching)
        .args([&server, here]));
    fs::create_dir_all(there.join(".snapshot/hourly")).unwrap();
    let forcing = "--force-user=2000 --force-group=2000 --chown-ignore --chgrp-ignore -o nonempty";
    run(lab()
        .on_node("b", "bindfs")
        .args(forcing.split(' '))
        .args([there, there]));
    // It is root only by its image, so the mover has to ask.
    let mut set = database.manifest(json!({
        "image": BUSYBOX,
        "command": ["sh", "-c", "trap 'echo last >>/server/rows; exit' TERM; sleep 9999 & wait"],
        "volumeMounts": [{"name": "server", "mountPath": "/server"}],
    }));
    set["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "server", "hostPath": {"path": server}}]);
    set["spec"]["template"]["spec"]["securityContext"] = json!({});
    install(ns, &[set]);
    let pod = database.source_pod();

    database
        .move_with("--to b")
        .fails()
        .says(".snapshot")
        .says("--exclude");
    database
        .move_with("--to b --exclude .snapshot")
        .fails()
        .says("70:70 into 2000:2000")
        .says("--no-owners");
    assert_eq!(database.source_pod(), pod);

    database
        .move_with("--to b --exclude .snapshot --no-owners")
        .ok();
    assert_eq!(
        fs::read_to_string(there.join("rows")).unwrap(),
        "first\nlast\n"
    );
    assert_eq!(there.join("rows").metadata().unwrap().mode() & 0o777, 0o600);
    assert!(there.join(".snapshot/hourly").exists());
    database.delete();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn movers_keep_the_workloads_spread_so_no_two_volumes_land_in_one_zone() {
    let counter = Counter::new();
    let ns = &counter.ns;
    for member in ["a", "b"] {
        offer(member, ns, 2, ONCE);
    }
    let more = json!({"replicas": 2, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim("data", ns, ONCE)]});
    install(ns, &[counter.workload("StatefulSet", more)]);
    // Its one node stands for the one zone that `b` has room in.
    let spread = json!([{"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "minDomains": 2,
        "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "db"}}}]);
    let change = json!({"op": "add", "path": "/spec/template/spec/topologySpreadConstraints", "value": spread});
    let overrides =
        json!({"spec": {"overrides": [{"clusterName": "b", "clusterOverrides": [change]}]}});
    lab()
        .host()
        .api("FederatedStatefulSet", ns)
        .merge("db", overrides);
    counter.run("status --app db --wait").ok();

    let moving = counter.run("move --app db --to b --yes").spawn();
    let movers = lab()
        .cluster("b")
        .api("Pod", ns)
        .labelled("kubefed.io/mover");
    let waiting = eventually("a mover that finds no other zone", || {
        let mut pods = movers.list().into_iter();
        pods.find(|pod| {
            pod["status"]["conditions"]
                .to_string()
                .contains("topology spread")
        })
    });
    assert_eq!(
        waiting["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"],
        "true"
    );
    assert_eq!(
        waiting["metadata"]["labels"]["sidecar.istio.io/inject"],
        "false"
    );
    counter.expect_in("a", 2);
    counter.run("move --app db --abort").ok();
    assert_ne!(moving.wait().code, 0);
    counter.end();
}
