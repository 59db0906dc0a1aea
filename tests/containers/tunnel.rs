//! A member that the controller cannot dial, behind a tunnel that OpenSSH opens from the member's side.

use std::{env, fs, net::TcpStream, os::unix::fs::chown, process::Command};

use serde_json::json;

use crate::{
    lab::lab,
    node::{GATEWAY, run},
    support::{Fleet, eventually},
};

/// The tunnel's account, which only its own two processes know of.
const USER: u32 = 65533;

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_member_behind_nat_is_reached_through_its_own_tunnel() {
    // The controller runs in the network of one of the lab's nodes. It reaches the gateway, and not this loopback.
    lab();
    let (hub, shop) = (
        Fleet::for_real_nodes(GATEWAY, &["hub"]),
        Fleet::new(&["shop"]),
    );
    let both = env::join_paths([hub.kubeconfig(), shop.kubeconfig()]).unwrap();
    let kubefedctl = |words: &str| hub.kubefedctl(words).env("KUBECONFIG", &both);
    let spawn =
        |name: &str, command: &mut Command| hub.sandbox.keeper.spawn(name, command).unwrap();
    kubefedctl("init").ok();
    let mut controller = Command::new("nsenter");
    controller
        .args([
            "--net=/run/netns/c",
            env!("CARGO_BIN_EXE_kubefedctl"),
            "controller",
        ])
        .env("KUBECONFIG", hub.kubeconfig());
    let _controller = spawn("controller", &mut controller);
    kubefedctl("join shop").ok();
    hub.host()
        .api("KubeFedCluster", "kube-federation-system")
        .wait_condition("shop", "Offline", "True");

    fs::create_dir("/run/tunnel").unwrap();
    run(Command::new("ssh-keygen").args([
        "-q",
        "-N",
        "",
        "-t",
        "ed25519",
        "-f",
        "/run/tunnel/key",
    ]));
    chown("/run/tunnel/key", Some(USER), None).unwrap();
    fs::copy(
        concat!(env!("CARGO_TARGET_TMPDIR"), "/openssh/usr/sbin/sshd"),
        "/run/tunnel/sshd",
    )
    .unwrap();
    let settings = format!(
        "ListenAddress {GATEWAY}:2222\nHostKey /run/tunnel/key\nAuthorizedKeysFile /run/tunnel/key.pub\nStrictModes no\nPidFile none\nGatewayPorts clientspecified\n"
    );
    fs::write("/run/tunnel/settings", settings).unwrap();
    fs::write(
        "/run/tunnel/passwd",
        format!("tunnel:*:{USER}:{USER}::/run/tunnel:/bin/sh\n"),
    )
    .unwrap();
    let as_user = |words: &str| {
        let script = format!(
            "mount --bind /run/tunnel/passwd /etc/passwd && exec setpriv --reuid {USER} --regid {USER} --clear-groups {words}"
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", &script]);
        command
    };
    let server = spawn(
        "sshd",
        &mut as_user("/run/tunnel/sshd -D -e -f /run/tunnel/settings"),
    );
    eventually("sshd", || {
        server
            .log()
            .contains("listening")
            .then_some(())
            .ok_or_else(|| server.log())
    });
    let options = "-F none -o BatchMode=yes -i /run/tunnel/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
    let tunnel = spawn(
        "ssh",
        &mut as_user(&format!(
            "ssh {options} -N -R {GATEWAY}:1080 -p 2222 tunnel@{GATEWAY}"
        )),
    );

    eventually("the tunnel", || {
        TcpStream::connect((GATEWAY, 1080))
            .map(drop)
            .map_err(|_| tunnel.log())
    });

    kubefedctl(&format!(
        "join shop --controller-proxy socks5://{GATEWAY} --wait"
    ))
    .ok();
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "prices"}});
    kubefedctl("apply -f - --app till -n till --wait")
        .stdin(map.to_string())
        .ok();
    shop.host().api("ConfigMap", "till").require("prices");
}
