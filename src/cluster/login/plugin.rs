//! A kubeconfig's `exec` credential plugin, run as kubectl runs it.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, ensure};
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::credential::Credential;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

pub(super) async fn run(plugin: &ExecConfig) -> Result<Credential> {
    let program = plugin.command.as_deref().context("exec has no command")?;
    let interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    ensure!(
        interactive || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "the credential plugin {program:?} needs a terminal, by its interactiveMode"
    );
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = serde_json::to_value(cluster)?;
    }
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| Some((entry.get("name")?, entry.get("value")?)));
    let started = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let child = started.map_err(|error| {
        let hint = plugin
            .install_hint
            .as_ref()
            .map(|hint| format!(". {}", hint.trim()))
            .unwrap_or_default();
        anyhow!("cannot run the credential plugin {program:?}: {error}{hint}")
    })?;
    let output = child.wait_with_output().await?;
    ensure!(
        output.status.success(),
        "the credential plugin {program:?} failed ({})",
        output.status
    );
    // A parser's message could quote the credential.
    let reply = serde_saphyr::from_slice::<ExecCredential>(&output.stdout).ok();
    let issued = reply
        .with_context(|| format!("the credential plugin {program:?} printed no ExecCredential"))?
        .status;
    ensure!(
        issued.token.is_some()
            || (issued.client_certificate_data.is_some() && issued.client_key_data.is_some()),
        "the credential plugin gave neither a token nor a certificate with its key"
    );
    Ok(issued)
}
