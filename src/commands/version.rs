//! `version`.

use std::env::consts::{ARCH, OS};

/// Print the version
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kubefedctl version")]
pub struct Version {}

/// In KubeFed's form, which scripts match. A release build sets the `KUBEFED_*` variables.
pub fn info() -> String {
    let [commit, tree, date] = [
        option_env!("KUBEFED_GIT_COMMIT"),
        option_env!("KUBEFED_GIT_TREE_STATE"),
        option_env!("KUBEFED_BUILD_DATE"),
    ]
    .map(|stamp| stamp.unwrap_or("unknown"));
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    format!(
        r#"version.Info{{Version:"v{}", GitCommit:{commit:?}, GitTreeState:{tree:?}, BuildDate:{date:?}, GoVersion:"none", Compiler:"rustc", Platform:"{os}/{arch}"}}"#,
        env!("CARGO_PKG_VERSION")
    )
}
