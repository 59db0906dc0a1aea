//! What the demo does and says.

use Step::{Background, Explain, Run, Show, Stop, Until};
use anstyle::{AnsiColor, Style};
use anyhow::Result;

use super::Ui;

/// The host comes first.
pub const CLUSTERS: [&str; 3] = [HOST, "us", LOST];
pub const HOST: &str = "host";
/// The member that fails.
pub const LOST: &str = "eu";

pub struct File {
    pub name: &'static str,
    pub text: &'static str,
}

const TIMINGS: File = File {
    name: "timings.yaml",
    text: include_str!("timings.yaml"),
};
const SHOP: File = File {
    name: "shop.yaml",
    text: include_str!("shop.yaml"),
};
const OVERRIDE: File = File {
    name: "override.yaml",
    text: include_str!("override.yaml"),
};
const POLICY: File = File {
    name: "policy.yaml",
    text: include_str!("policy.yaml"),
};
pub const FILES: [File; 4] = [TIMINGS, SHOP, OVERRIDE, POLICY];

/// A command line is words with spaces between them, so a shell would run it the same way.
pub enum Step {
    Explain(&'static str),
    Show(File),
    Run(&'static str),
    /// Leaves the command running.
    Background(&'static str),
    /// Repeats the command until its output has these rows.
    Until(&'static str, &'static [&'static str]),
    /// Kills a cluster's API server.
    Stop(&'static str),
}

const IN_US: &str = "kubectl --context us -n shop get deploy -o custom-columns=NAME:.metadata.name,REPLICAS:.spec.replicas,READY:.status.readyReplicas";
const IN_EU: &str = "kubectl --context eu -n shop get deploy -o custom-columns=NAME:.metadata.name,REPLICAS:.spec.replicas,READY:.status.readyReplicas";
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
    Run("kubefedctl join us"),
    Run("kubefedctl join eu"),
    Run("kubectl -n kube-federation-system label clusters us eu environment=production"),
    Run("kubectl -n kube-federation-system wait clusters us eu --for condition=Ready --timeout 2m"),
    Run(MEMBERS),
    Explain("Create an ordinary application in the host, and federate it."),
    Run("kubectl apply -f shop.yaml"),
    Run("kubefedctl federate namespace shop --contents"),
    Explain("Give one member more replicas of web, and read the counts back from the members."),
    Show(OVERRIDE),
    Run("kubectl -n shop patch federateddeployment web --type merge --patch-file override.yaml"),
    Until(IN_US, &["web 3 3", "worker 6 6"]),
    Until(IN_EU, &["web 5 5", "worker 6 6"]),
    Explain("Let a policy divide the 6 workers between the members."),
    Show(POLICY),
    Run("kubectl apply -f policy.yaml"),
    Until(IN_US, &["worker 4 4"]),
    Until(IN_EU, &["worker 2 2"]),
    Explain("Wait until all of it is ready, as a pipeline would."),
    Run(WAIT),
    Explain("A member goes down, and its workers become ready in the other."),
    Stop(LOST),
    Until(IN_US, &["web 3 3", "worker 6 6"]),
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
            Run(line) | Until(line, _) => ui.styled(typed, format_args!("$ {line}")),
            Background(line) => ui.styled(typed, format_args!("$ {line} &")),
            Stop(cluster) => ui.styled(
                typed,
                format_args!("(the API server of {cluster} is killed)"),
            ),
        }
    }
}
