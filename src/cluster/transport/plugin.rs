//! A kubeconfig's `exec` credential plugin, run as kubectl runs it: once, and again when its token expires.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, sync::Mutex};

pub(super) struct Plugin {
    config: ExecConfig,
    issued: Mutex<Token>,
}

struct Token {
    authorization: HeaderValue,
    expiry: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

impl Plugin {
    /// Runs the user's plugin, if any. A certificate that it issues goes into `user`; a token stays with the plugin.
    pub(super) async fn take_from(user: &mut AuthInfo) -> Result<Option<Self>> {
        let has_own = user.token.is_some() || user.token_file.is_some();
        let Some(config) = user.exec.take().filter(|_| !has_own) else {
            return Ok(None);
        };
        let issued = run(&config).await?;
        if let (Some(certificate), Some(key)) =
            (&issued.client_certificate_data, &issued.client_key_data)
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            if issued.token.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(Self {
            config,
            issued: Mutex::new(issued.token()?),
        }))
    }

    pub(super) async fn authorization(&self) -> Result<HeaderValue> {
        let mut issued = self.issued.lock().await;
        if issued
            .expiry
            .is_some_and(|expiry| expiry <= Timestamp::now())
        {
            *issued = run(&self.config).await?.token()?;
        }
        Ok(issued.authorization.clone())
    }

    /// The server has rejected the token, so the next request gets another.
    pub(super) async fn expire(&self) {
        self.issued.lock().await.expiry = Some(Timestamp::MIN);
    }
}

impl Credential {
    fn token(self) -> Result<Token> {
        let token = self
            .token
            .context("the credential plugin gave neither a token nor a certificate with its key")?;
        Ok(Token {
            authorization: super::bearer(&token)?,
            expiry: self.expiration_timestamp,
        })
    }
}

async fn run(plugin: &ExecConfig) -> Result<Credential> {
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
    Ok(reply
        .with_context(|| format!("the credential plugin {program:?} printed no ExecCredential"))?
        .status)
}
