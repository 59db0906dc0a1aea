//! The flags that every command takes, and the session that follows from them.

use std::{path::PathBuf, sync::Arc};

use clap::{
    ValueHint,
    builder::{NonEmptyStringValueParser, OsStringValueParser, TypedValueParser},
};

use super::Ui;
use crate::{
    api::duration::GoDuration,
    client::{Network, Options, Session},
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct CommonFlags {
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    // Unlike clap's parser of paths, this takes the empty value of a script's unset variable.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The host's context, in place of the current one
    #[arg(long, visible_alias = "context", global = true, value_name = "CONTEXT")]
    pub host_cluster_context: Option<String>,
    /// The control plane's namespace [default: kube-federation-system]
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = NonEmptyStringValueParser::new())]
    pub kubefed_namespace: Option<String>,
    /// Say what would be done, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// How long to wait for a server or a result, such as 30s or 5m
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<GoDuration>,
}

impl CommonFlags {
    pub fn session(&self, ui: &Ui) -> Session {
        let options = Options {
            kubeconfig: self.kubeconfig.clone(),
            host_context: self.host_cluster_context.clone(),
            system_namespace: self.kubefed_namespace.clone(),
            dry_run: self.dry_run,
            timeout: self.timeout.map(|timeout| timeout.0),
        };
        let network = Network {
            kubeconfig: self.kubeconfig.clone(),
        };
        Session::new(options, Arc::new(network), Arc::new(ui.clone()))
    }
}

fn timeout(text: &str) -> Result<GoDuration, String> {
    let timeout: GoDuration = text.parse()?;
    if timeout.0.is_zero() {
        return Err("it must be above 0".to_owned());
    }
    Ok(timeout)
}
