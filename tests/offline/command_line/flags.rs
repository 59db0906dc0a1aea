//! Parsing, exit codes and logging.

use super::Home;

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}";

#[test]
fn help_goes_to_stdout_and_is_no_failure() {
    for (words, usage) in [
        ("", "Usage: kubefedctl [OPTIONS] <COMMAND>"),
        ("-v 2", "Usage: kubefedctl [OPTIONS] <COMMAND>"),
        ("help", "Usage: kubefedctl [OPTIONS] <COMMAND>"),
        ("help join -v2", "Usage: kubefedctl join"),
        ("-h join", "Usage: kubefedctl join"),
        (
            "help orphaning-deletion status",
            "Usage: kubefedctl orphaning-deletion status",
        ),
        ("orphaning-deletion", "Usage: kubefedctl orphaning-deletion"),
        (
            "orphaning-deletion bogus",
            "Usage: kubefedctl orphaning-deletion",
        ),
    ] {
        Home::new().run(words).prints(usage);
    }
}

#[test]
fn a_mistake_exits_1_except_where_1_means_a_difference() {
    for (words, code, text) in [
        ("jion a", 1, "'join'"),
        ("joi", 1, "unrecognized subcommand"),
        ("--version", 1, "--version"),
        ("unjoin", 1, "CLUSTER_NAME"),
        ("unjoin a --for", 1, "--for"),
        ("join a --dry-run=client", 1, "use true or false"),
        (
            "join a --error-on-existing false",
            1,
            "write --error-on-existing=false",
        ),
        ("join a --error-on-existing 0", 1, "unexpected argument '0'"),
        ("join a surplus", 1, "unexpected argument 'surplus'"),
        (
            "join a --host-cluster-name arn:aws",
            1,
            "may not contain : or /",
        ),
        ("join a --timeout 0", 1, "above 0"),
        ("join a --kubefed-namespace=", 1, "--kubefed-namespace"),
        ("join a --kubeconfig", 1, "--kubeconfig"),
        ("version --kubeconfig k", 1, "version takes no --kubeconfig"),
        ("version --log-flush-frequency often", 1, "not a duration"),
        ("diff --bogus", 2, "--bogus"),
        ("--dry-run=maybe audit", 2, "use true or false"),
        ("--context diff join a", 1, "no context \"diff\""),
        ("audit", 2, "no kubeconfig"),
    ] {
        Home::new().run(words).fails_with(code, text);
    }
}

#[test]
fn flags_are_read_as_kubefed_reads_them() {
    let home = Home::new();
    home.file("web.yaml", CONFIG_MAP);
    let plain = home.run("federate --filename web.yaml --output json");
    plain.prints(r#""kind": "FederatedConfigMap""#);
    for words in [
        "-f web.yaml -ojson federate",
        "federate -fweb.yaml -o yaml -o=json",
        "federate -f=web.yaml --output=json --contents --contents=0 --apply=FALSE",
        "-v2 federate -tc=f -t=False -f web.yaml -o json --",
    ] {
        assert_eq!(home.run(words).stdout, plain.stdout, "{words}");
    }
    let underscored = home.run("federate -f web.yaml -o json --dry_run=false");
    assert!(
        underscored
            .prints(&plain.stdout)
            .stderr
            .contains("Warning: --dry_run is read as --dry-run\n")
    );
}

#[test]
fn version_is_one_line_and_takes_every_logging_flag() {
    let printed = Home::new().run(
        "version -v=-1 --vmodule= --logtostderr --alsologtostderr=false --stderrthreshold ERROR --log-dir= --log-file= \
         --log-file-max-size 1800 --log-flush-frequency 5s --log-backtrace-at :0 --add-dir-header --one-output=true \
         --skip-headers --skip-log-headers",
    );
    printed.prints(concat!(
        "kubefedctl version: version.Info{Version:\"v",
        env!("CARGO_PKG_VERSION"),
        "\", GitCommit:\""
    ));
    assert_eq!((printed.stdout.lines().count(), &*printed.stderr), (1, ""));
}

#[test]
fn a_name_stays_text_in_the_log_and_in_errors() {
    let home = Home::new();
    let context = "x\u{1b}[2J\nE0101forged";
    let logged = |flags: &str| {
        home.run(&format!("join a --context {context} {flags}"))
            .stderr
    };

    let text = logged("-v 2");
    assert!(
        text.starts_with('I') && text.contains(" session.rs:"),
        "{text}"
    );
    assert_eq!(
        (text.lines().count(), text.contains('\u{1b}')),
        (2, false),
        "{text}"
    );
    assert!(logged("-v 2 --skip-headers").starts_with("connect to context x"));
    assert!(logged("").starts_with("Error: "));

    let json: serde_json::Value =
        serde_json::from_str(logged("-v 2 --log-format json").lines().next().unwrap()).unwrap();
    assert_eq!(json["level"], "DEBUG");
    assert_eq!(json["message"], format!("connect to context {context}"));

    assert!(logged("-v 2 --logtostderr=false --log-file log").starts_with("Error: "));
    assert!(
        std::fs::read_to_string(home.0.path().join("log"))
            .unwrap()
            .contains("connect to context")
    );
}

#[test]
fn a_link_makes_it_a_kubectl_plugin_or_the_controller() {
    let home = Home::new();
    home.run_as(home.link("kubectl-kubefed"), ["join", "--help"])
        .prints("Usage: kubectl kubefed join");
    home.run_as(home.link("controller-manager"), ["--help"])
        .prints("Usage: kubefedctl controller");
}
