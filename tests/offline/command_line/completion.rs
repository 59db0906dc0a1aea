//! Completion, through a real shell.

use super::Home;

const KUBECONFIG: &str =
    "contexts: [{name: eu-west}, {name: eu-north}, {name: us-east}, {name: \"eu\\e[2J\"}]";

#[test]
fn bash_completes_commands_flags_and_contexts() {
    let home = Home::new();
    home.link("kubefedctl");
    home.file(".kube/config", KUBECONFIG);
    home.file("other", "contexts: [{name: elsewhere}]");
    let script = r#"source <(kubefedctl completion bash)
        COMP_WORDS=(kubefedctl "$@") COMP_CWORD=$# COMP_TYPE=9
        _clap_complete_kubefedctl kubefedctl "${!#}"
        echo "${COMPREPLY[@]}""#;
    for (line, offered) in [
        ("unj", "unjoin"),
        ("join a --rot", "--rotate-token"),
        ("join eu", "eu-north eu-west"),
        ("unjoin a --cluster-context us", "us-east"),
        ("--kubeconfig other join a --context e", "elsewhere"),
        ("unjoin e", ""),
    ] {
        let completed = home.run_as(
            "bash".into(),
            ["-c", script, "bash"].into_iter().chain(line.split(' ')),
        );
        assert_eq!(
            (completed.stdout.trim(), &*completed.stderr),
            (offered, ""),
            "{line}"
        );
    }
}

#[test]
fn kubectl_is_answered_in_its_own_form() {
    let home = Home::new();
    home.file(".kube/config", KUBECONFIG);
    assert_eq!(
        home.run_as(home.link("kubectl_complete-kubefed"), ["join", "us"])
            .stdout,
        "us-east\n:4\n"
    );
}
