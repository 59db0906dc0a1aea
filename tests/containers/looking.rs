//! `logs` and `exec` on real Pods, and the way to them from `status`.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    lab::{BUSYBOX, lab},
    node::run,
    support::eventually,
};

fn apply(namespace: &str, script: &str, flags: &str) {
    let labels = json!({"app": "web"});
    let member =
        json!({"name": "MEMBER", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    let ready = json!({"exec": {"command": ["test", "-e", "/ready"]}, "periodSeconds": 1});
    let container = json!({"name": "web", "image": BUSYBOX, "command": ["sh", "-c", script], "env": [member], "readinessProbe": ready});
    let pods = json!({"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}});
    let web: Value = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": labels}, "template": pods}});
    lab()
        .kubefedctl(&format!("apply -f - --app shop -n {namespace} {flags}"))
        .stdin(web.to_string())
        .ok();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn transcripts() {
    let (lab, ns) = (lab(), lab().namespace("look"));
    apply(
        &ns,
        r"printf 'one\n\033[2Jtwo in %s\n' $MEMBER; touch /ready; sleep 999",
        "--clusters a,b --wait",
    );
    let lines = [
        "logs deployment/web --cluster a",
        "logs -l app=web --cluster b --tail 1 --all-containers",
        "logs deployment/web --previous",
        "logs deployment/absent",
        "exec deployment/web --cluster b -- hostname",
        "exec deployment/web --cluster a -- cat /absent",
        "exec deployment/web -- true",
    ];
    let text: String = lines.iter().map(|line| lab.transcript(line, &ns)).collect();
    insta::with_settings!({ prepend_module_to_snapshot => false, filters => vec![(r"web-\w+-\w{5}", "web-POD")] }, {
        insta::assert_snapshot!("logs_and_exec", text);
    });
    let input = "line\n".repeat(200_000);
    assert!(
        lab.kubefedctl(&format!("exec deploy/web -n {ns} --cluster a -i -- cat"))
            .stdin(&input)
            .ok()
            .stdout
            == input
    );
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn exec_has_a_terminal_that_can_be_resized() {
    let (lab, ns) = (lab(), lab().namespace("terminal"));
    apply(&ns, "touch /ready; sleep 999", "--clusters a --wait");
    let tmux = |words: &[&str]| {
        run(Command::new("tmux")
            .arg("-S")
            .arg(lab.folder().join("tmux"))
            .args(words)
            .env("KUBECONFIG", lab.kubeconfig()))
    };
    let expect = |keys: &str, text: &str| {
        eventually(text, || {
            tmux(&["send-keys", keys, "Enter"]);
            let screen = tmux(&["capture-pane", "-p"]);
            screen.contains(text).then_some(()).ok_or(screen)
        })
    };
    let script = format!(
        "{} exec deploy/web -n {ns} -it -- sh; echo ended with $?; stty -a; sleep 999",
        env!("CARGO_BIN_EXE_kubefedctl")
    );
    tmux(&["new-session", "-d", "-x", "100", "-y", "30", &script]);
    expect("stty size", "30 100");
    tmux(&["resize-window", "-x", "120", "-y", "50"]);
    expect("stty size", "50 120");
    expect("exit 7", "ended with 7");
    expect("", " icanon");
    tmux(&["kill-server"]);
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn disruptive_a_bad_night_leads_to_the_previous_log_and_a_followed_log_loses_nothing() {
    let lab = lab();
    let ns = lab.namespace("night");
    let script = "[ $MEMBER != b ] || { echo cannot open /etc/shop/key; exit 1; }; touch /ready; for n in $(seq 9999); do echo $n; sleep 0.2; done";
    apply(&ns, script, "");
    let mut following = lab
        .kubefedctl(&format!("logs deploy/web -n {ns} --follow"))
        .spawn();
    following.wait_for("c/web-");

    lab.hang("c");
    let walk = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut output = eventually("the troubles", || {
            let output = lab.kubefedctl(&format!("status -n {ns}")).ok();
            (output.stdout.starts_with("Member c is down")
                && output.stdout.contains("exited with code 1"))
            .then_some(output)
        });
        // Each command ends by naming the next.
        for _ in 0..2 {
            let next = output
                .stderr
                .rsplit_once("kubefedctl ")
                .unwrap()
                .1
                .to_owned();
            println!("{}{}$ kubefedctl {next}", output.stdout, output.stderr);
            output = eventually("the next step", || {
                Some(lab.kubefedctl(&next).output())
                    .filter(|it| it.code == 0 && !it.stdout.contains("unable to retrieve"))
            });
        }
        println!("{}", output.says("cannot open /etc/shop/key").stdout);
    }));
    // The hung server is killed, so that the stream breaks too.
    lab.restart("c");
    lab.wait_ready("c", true);
    walk.unwrap();

    let pods = lab.cluster("a").api("Pod", &ns);
    let old = pods.names().remove(0);
    pods.delete(&old);
    let new = eventually("a new Pod", || {
        pods.names().into_iter().find(|it| *it != old)
    });
    following.wait_for(&format!("a/{new} 1\n"));
    let of_c = || {
        Vec::from_iter(
            following
                .stdout()
                .lines()
                .filter(|it| it.starts_with("c/"))
                .map(|it| it.split_once(' ').unwrap().1.to_owned()),
        )
    };
    let so_far = of_c().len();
    let numbers = eventually("more lines", || {
        Some(of_c())
            .filter(|it| it.len() > so_far + 5)
            .ok_or_else(|| following.stderr())
    });
    assert_eq!(
        numbers,
        Vec::from_iter((1..=numbers.len()).map(|it| it.to_string()))
    );
    lab.kubefedctl(&format!("delete --app shop -n {ns} --yes"))
        .ok();
}
