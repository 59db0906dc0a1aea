//! What the demo does and says.

use Step::{Background, Explain, Fail, Run, Show, Stop, Until};
use anstyle::{AnsiColor, Style};
use anyhow::Result;

use super::Ui;

/// The host comes first.
pub const CLUSTERS: [&str; 3] = [HOST, "us", LOST];
pub const HOST: &str = "host";
/// The member that fails.
pub const LOST: &str = "eu";
/// Its containers crash in every member. The tutorial uses it too.
pub const BROKEN_IMAGE: &str = "nginx:broken";

pub struct File {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! file_named {
    ($name:literal) => {
        File {
            name: $name,
            text: include_str!($name),
        }
    };
}

const OVERRIDE: File = file_named!("override.yaml");
const POLICY: File = file_named!("policy.yaml");
const ROLLOUT: File = file_named!("rollout.yaml");
pub const FILES: [File; 7] = [
    file_named!("timings.yaml"),
    file_named!("shop.yaml"),
    file_named!("web.yaml"),
    file_named!("web-broken.yaml"),
    OVERRIDE,
    POLICY,
    ROLLOUT,
];

/// A command line is words with spaces between them, so a shell would run it the same way.
pub enum Step {
    Explain(&'static str),
    Show(File),
    Run(&'static str),
    /// Runs a command that is meant to fail.
    Fail(&'static str),
    /// Leaves the command running.
    Background(&'static str),
    /// Repeats the command until its output has rows that start like these.
    Until(&'static str, &'static [&'static str]),
    /// Kills a cluster's API server.
    Stop(&'static str),
}

const APPLY: &str = "kubefedctl apply -f shop.yaml -f web.yaml --app shop -n shop --wait";
const DEPLOYMENTS: &str = "kubefedctl get deployments -n shop";
const IN_US: &str = "kubefedctl get deployments -n shop --cluster us";
const WAIT: &str = "kubefedctl status -n shop --wait";
const MEMBERS: &str = "kubectl -n kube-federation-system get clusters";

pub const STEPS: &[Step] = &[
    Explain("Install the control plane in the host, and have it notice a failure within seconds."),
    Run("kubefedctl init"),
    Run(
        "kubectl -n kube-federation-system patch kubefedconfig kubefed --type merge --patch-file timings.yaml",
    ),
    Background("kubefedctl controller --healthz-addr 127.0.0.1:0 --metrics-addr 127.0.0.1:0"),
    Explain("Join two members, and label them."),
    Run("kubefedctl join us --labels environment=production --wait"),
    Run("kubefedctl join eu --labels environment=production --wait"),
    Run(MEMBERS),
    Explain("Ship an application from plain manifests."),
    Run(APPLY),
    Explain("Give one member more replicas of web, and read the counts back from the members."),
    Show(OVERRIDE),
    Run("kubectl -n shop patch federateddeployment web --type merge --patch-file override.yaml"),
    Until(DEPLOYMENTS, &["us web 3/3", "eu web 5/5"]),
    Explain("Let a policy divide the 6 workers between the members."),
    Show(POLICY),
    Run("kubectl apply -f policy.yaml"),
    Until(DEPLOYMENTS, &["us worker 4/4", "eu worker 2/2"]),
    Explain("From now on, a release must work in us before it reaches eu."),
    Show(ROLLOUT),
    Run("kubectl apply -f rollout.yaml"),
    Run("kubefedctl rollout status shop -n shop"),
    Explain("Release an image that crashes. It stops in us, and is rolled back there."),
    Fail("kubefedctl apply -f shop.yaml -f web-broken.yaml --app shop -n shop --wait"),
    Run("kubefedctl rollout history shop -n shop"),
    Explain("Take the release back in the manifests too."),
    Run(APPLY),
    Explain("A member goes down, and its workers become ready in the other."),
    Stop(LOST),
    Until(IN_US, &["us web 3/3", "us worker 6/6"]),
    Run(MEMBERS),
];

/// With `--keep`, once the lost member's API server runs again.
pub const RECOVERY: &[Step] = &[
    Explain("The member comes back."),
    Run("kubectl -n kube-federation-system wait clusters eu --for condition=Ready --timeout 2m"),
    Run(WAIT),
];

impl Step {
    /// Prints the step as a person at a shell would type it.
    pub fn announce(&self, ui: &Ui) -> Result<()> {
        let typed = Style::new().bold();
        match self {
            Explain(text) => ui.styled(AnsiColor::Cyan.on_default(), format_args!("\n# {text}")),
            Show(file) => {
                ui.styled(typed, format_args!("$ cat {}", file.name))?;
                file.text.lines().try_for_each(|line| ui.result(line))
            }
            Run(line) | Fail(line) | Until(line, _) => ui.styled(typed, format_args!("$ {line}")),
            Background(line) => ui.styled(typed, format_args!("$ {line} &")),
            Stop(cluster) => ui.styled(
                typed,
                format_args!("(the API server of {cluster} is killed)"),
            ),
        }
    }
}

/// What becomes of the clusters after the last step.
pub enum Ending {
    Remove,
    Keep,
}
