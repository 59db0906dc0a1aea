//! The user's kubeconfig, read as kubectl reads it.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{MAIN_SEPARATOR, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::config::{AuthInfo, ExecAuthCluster};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::transport;
use crate::api::{decode, or_default};

/// Settings of ours on an auth provider, which exist only in memory: where its user is defined.
pub(super) const ORIGIN_FILE: &str = "kubefedctl-file";
pub(super) const ORIGIN_USER: &str = "kubefedctl-user";
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// The merged files. An entry is decoded only when it is used, so that an odd one harms no other.
#[derive(Default)]
pub struct Kubeconfig {
    current: Option<String>,
    contexts: Entries,
    clusters: Entries,
    users: Entries,
}

type Entries = BTreeMap<String, Entry>;

struct Entry {
    fields: Map<String, Value>,
    /// Relative paths start beside it.
    file: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", expecting = "a kubeconfig")]
struct File {
    kind: Option<String>,
    current_context: Option<String>,
    #[serde(deserialize_with = "or_default")]
    contexts: Vec<Named>,
    #[serde(deserialize_with = "or_default")]
    clusters: Vec<Named>,
    #[serde(deserialize_with = "or_default")]
    users: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    #[serde(
        default,
        rename = "context",
        alias = "cluster",
        alias = "user",
        deserialize_with = "or_default"
    )]
    fields: Map<String, Value>,
}

/// A context with its cluster and its user looked up.
pub struct Access {
    pub name: String,
    pub cluster: kube::config::Cluster,
    pub user: AuthInfo,
    namespace: Option<String>,
}

impl Kubeconfig {
    /// Reads `path`, else those files of `$KUBECONFIG` that exist, else `~/.kube/config` if it exists.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let named = path.filter(|path| !path.as_os_str().is_empty());
        let paths: Vec<PathBuf> = match (
            named,
            env::var_os("KUBECONFIG").filter(|list| !list.is_empty()),
        ) {
            (Some(path), _) => vec![path.to_owned()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => env::home_dir()
                .map(|home| home.join(".kube").join("config"))
                .into_iter()
                .collect(),
        };
        let mut merged = Self::default();
        for path in &paths {
            let added = match fs::read(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => {
                    continue;
                }
                Err(error) => Err(error.into()),
                Ok(text) => merged.add(&text, path),
            };
            added.map_err(|error| {
                anyhow!("cannot read the kubeconfig {path:?}: {error}; correct it, or name another with --kubeconfig")
            })?;
        }
        Ok(merged)
    }

    /// Reads a kubeconfig that is no file.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut parsed = Self::default();
        parsed.add(text, Path::new(""))?;
        Ok(parsed)
    }

    /// The first file to set something wins. Of a file, only the first document counts.
    fn add(&mut self, mut text: &[u8], file_path: &Path) -> Result<()> {
        let options = serde_saphyr::options! {
            // The lines around a fault may hold a token.
            with_snippet: false,
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        };
        let document: Option<Value> = serde_saphyr::read_with_options(&mut text, options)
            .next()
            .transpose()?;
        let file: File = decode::<Option<File>>(document.unwrap_or_default())?.unwrap_or_default();
        if let Some(kind) = file
            .kind
            .filter(|kind| !matches!(kind.as_str(), "" | "Config"))
        {
            bail!("its kind is {kind:?}, not \"Config\"");
        }
        self.current = self
            .current
            .take()
            .or(file.current_context.filter(|name| !name.is_empty()));
        for (merged, entries) in [
            (&mut self.contexts, file.contexts),
            (&mut self.clusters, file.clusters),
            (&mut self.users, file.users),
        ] {
            let mut own = Entries::new();
            for Named { name, mut fields } in entries {
                // To kubectl, a blank field is an absent one.
                fields.retain(|_, value| !value.is_null() && value != "");
                ensure!(
                    !own.contains_key(&name),
                    "two entries of one list are named {name:?}"
                );
                own.insert(
                    name,
                    Entry {
                        fields,
                        file: file_path.to_owned(),
                    },
                );
            }
            own.append(merged);
            *merged = own;
        }
        Ok(())
    }

    pub fn contexts(&self) -> impl Iterator<Item = &str> {
        self.contexts.keys().map(String::as_str)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.current.is_none() && self.contexts.is_empty()
    }

    /// Looks up a context, or the current one. It reads no file and runs no plugin.
    pub fn access(&self, context: Option<&str>) -> Result<Access> {
        let Some(name) = context.or(self.current.as_deref()) else {
            bail!(
                "the kubeconfig has no current context; choose one with --context. {}",
                self.choices("")
            );
        };
        let Some(entry) = self.contexts.get(name) else {
            bail!(
                "the kubeconfig has no context {name:?}. {}",
                self.choices(name)
            );
        };
        self.look_up(name, entry)
            .map_err(|error| unusable(name, &error))
    }

    fn look_up(&self, name: &str, entry: &Entry) -> Result<Access> {
        let context: kube::config::Context = entry.decode()?;
        let entry = self.clusters.get(&context.cluster);
        let entry =
            entry.with_context(|| format!("its cluster {:?} is not defined", context.cluster))?;
        let mut cluster: kube::config::Cluster = entry.decode()?;
        entry.anchor(cluster.certificate_authority.as_mut());

        let user = context
            .user
            .map(|name| self.user(&name))
            .transpose()?
            .unwrap_or_default();
        Ok(Access {
            name: name.to_owned(),
            cluster,
            user,
            namespace: context.namespace,
        })
    }

    /// One that is not defined has no credentials.
    pub(super) fn user(&self, name: &str) -> Result<AuthInfo> {
        let Some(entry) = self.users.get(name) else {
            return Ok(AuthInfo::default());
        };
        let mut user: AuthInfo = entry.decode()?;
        let plugin = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        entry.anchor(plugin.filter(|command| command.contains(['/', MAIN_SEPARATOR])));
        for path in [
            &mut user.client_certificate,
            &mut user.client_key,
            &mut user.token_file,
        ] {
            entry.anchor(path.as_mut());
        }
        remember_origin(&mut user, name, &entry.file);
        Ok(user)
    }

    /// The contexts to choose from, those most like `wanted` first.
    fn choices(&self, wanted: &str) -> String {
        const SHOWN: usize = 8;
        let mut names: Vec<&str> = self.contexts().collect();
        let likeness = |name: &str| strsim::jaro(name, wanted);
        names.sort_by(|first, second| likeness(second).total_cmp(&likeness(first)));
        let more = if names.len() > SHOWN {
            ", and more that `kubectl config get-contexts` lists"
        } else {
            ""
        };
        names.truncate(SHOWN);
        match names.as_slice() {
            [] => "It has no contexts at all; check --kubeconfig and KUBECONFIG".to_owned(),
            names => format!("Use one of: {}{more}", names.join(", ")),
        }
    }
}

impl Entry {
    fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.fields)
    }

    fn anchor(&self, path: Option<&mut String>) {
        if let Some(path) = path {
            *path = self
                .file
                .parent()
                .unwrap_or(&self.file)
                .join(&path)
                .to_string_lossy()
                .into_owned();
        }
    }
}

impl Access {
    /// The PEM of the cluster's certificate authority, whether it is inline or in a file.
    pub fn authority(&self) -> Result<Option<Vec<u8>>> {
        let data = self.cluster.certificate_authority_data.as_deref();
        let file = self.cluster.certificate_authority.as_deref();
        transport::inline_or_file("certificate-authority", data, file)
    }

    /// The same way to another address, with no credentials.
    pub fn anonymous_at(&self, server: &str) -> Self {
        let cluster = kube::config::Cluster {
            server: Some(server.to_owned()),
            ..self.cluster.clone()
        };
        Self {
            name: self.name.clone(),
            cluster,
            user: AuthInfo::default(),
            namespace: None,
        }
    }

    pub(super) fn config(&self) -> Result<kube::Config> {
        let cluster = &self.cluster;
        let server = cluster
            .server
            .as_deref()
            .context("its cluster has no server")?;
        let authority = self.authority()?;
        let mut config = kube::Config::new(transport::server_url(server)?);
        config.root_cert = authority
            .as_deref()
            .map(|pem| transport::certificates("certificate-authority", pem))
            .transpose()?;
        config.proxy_url = cluster
            .proxy_url
            .as_deref()
            .map(transport::proxy_url)
            .transpose()?;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
        config.disable_compression = cluster.disable_compression.unwrap_or_default();
        config.tls_server_name = cluster.tls_server_name.clone();
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        config.auth_info = self.user.clone();
        if let Some(plugin) = config
            .auth_info
            .exec
            .as_mut()
            .filter(|plugin| plugin.provide_cluster_info)
        {
            let extension = cluster
                .extensions
                .iter()
                .flatten()
                .find(|extension| extension.name == PLUGIN_EXTENSION);
            plugin.cluster = Some(ExecAuthCluster {
                server: cluster.server.clone(),
                insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
                certificate_authority_data: authority,
                proxy_url: cluster.proxy_url.clone(),
                tls_server_name: cluster.tls_server_name.clone(),
                config: extension.map(|extension| extension.extension.clone()),
            });
        }
        Ok(private(config))
    }
}

/// As with kubectl, the user's credentials never travel over plain HTTP.
pub(super) fn private(mut config: kube::Config) -> kube::Config {
    if config.cluster_url.scheme_str() == Some("http") {
        config.auth_info = AuthInfo::default();
    }
    config
}

pub(super) fn unusable(context: &str, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("context {context:?} cannot be used: {error:#}; check its entries in the kubeconfig")
}

/// Notes where a user with a provider is defined.
fn remember_origin(user: &mut AuthInfo, name: &str, file: &Path) {
    if let Some(provider) = &mut user.auth_provider {
        provider.config.extend([
            (ORIGIN_USER.into(), name.into()),
            (ORIGIN_FILE.into(), file.to_string_lossy().into()),
        ]);
    }
}
