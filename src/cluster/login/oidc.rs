//! A kubeconfig's `oidc` provider. A refresh token may be good for one use, so the next goes back into the file.

use std::{
    collections::HashMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use http::Method;
use jiff::{SignedDuration, Timestamp};

use serde::{Deserialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use super::credential::Credential;
use crate::{
    api::{Resource, token::Claims},
    cluster::{
        Cluster,
        client::JSON,
        kubeconfig::{Kubeconfig, ORIGIN_FILE, ORIGIN_USER},
        transport::{certificates, fixed, inline_or_file, server_url},
    },
};

type Settings = HashMap<String, String>;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
struct Provider {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

pub(super) async fn credential(settings: &Settings) -> Result<Credential> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    // Another client, or kubectl, may have refreshed it since the file was read.
    let file = Path::new(setting(settings, ORIGIN_FILE)?);
    let user = Kubeconfig::load(Some(file))?.user(setting(settings, ORIGIN_USER)?)?;
    let settings = &user
        .auth_provider
        .context("its user has no auth-provider any more")?
        .config;
    let expiry = |token: &str| Some(Claims::of(token)?.expires_at()? - MARGIN);
    let token = match settings
        .get(ID_TOKEN)
        .filter(|token| expiry(token) > Some(Timestamp::now()))
    {
        Some(token) => token.clone(),
        None => {
            let cannot_store = || format!("cannot store new OIDC tokens in {file:?}");
            // Before the refresh, which may use up the only token.
            let next = Replacement::of(file).with_context(cannot_store)?;
            let tokens = refresh(settings)
                .await
                .context("cannot refresh the OIDC token; log in again")?;
            next.store(settings, &tokens).with_context(cannot_store)?;
            tokens.id_token
        }
    };
    Ok(Credential {
        expiration_timestamp: expiry(&token),
        token: Some(token),
        ..Credential::default()
    })
}

fn setting<'a>(settings: &'a Settings, name: &str) -> Result<&'a str> {
    settings
        .get(name)
        .map(String::as_str)
        .with_context(|| format!("the oidc provider has no {name}"))
}

async fn refresh(settings: &Settings) -> Result<Tokens> {
    let issuer = setting(settings, "idp-issuer-url")?.trim_end_matches('/');
    let provider: Provider = ask(
        settings,
        &format!("{issuer}/.well-known/openid-configuration"),
        None,
    )
    .await?;
    let mut form = "grant_type=refresh_token".to_owned();
    setting(settings, REFRESH_TOKEN)?;
    for (field, name) in [
        ("refresh_token", REFRESH_TOKEN),
        ("client_id", "client-id"),
        ("client_secret", "client-secret"),
    ] {
        form.extend(
            settings
                .get(name)
                .map(|value| format!("&{field}={}", Resource::escape(value))),
        );
    }
    ask(settings, &provider.token_endpoint, Some(form)).await
}

async fn ask<T: DeserializeOwned>(
    settings: &Settings,
    url: &str,
    form: Option<String>,
) -> Result<T> {
    const AUTHORITY: &str = "idp-certificate-authority";
    let url = server_url(url)?;
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let origin = url.to_string();
    let origin = origin.strip_suffix(path).unwrap_or(&origin);
    let mut config = kube::Config::new(server_url(origin)?);
    let authority = inline_or_file(
        AUTHORITY,
        setting(settings, &format!("{AUTHORITY}-data")).ok(),
        setting(settings, AUTHORITY).ok(),
    )?;
    config.root_cert = authority
        .map(|pem| certificates(AUTHORITY, &pem))
        .transpose()?;
    let provider = Cluster::over(origin, fixed(config, &[])?, DEADLINE);
    let method = if form.is_some() {
        Method::POST
    } else {
        Method::GET
    };
    let body = form.map(|form| ("application/x-www-form-urlencoded", form.into_bytes()));
    Ok(provider.parse(&provider.call(method, path, JSON, body).await?)?)
}

/// A new file beside a kubeconfig, which is to take its place.
struct Replacement {
    file: PathBuf,
    next: NamedTempFile,
}

impl Replacement {
    fn of(file: &Path) -> Result<Self> {
        let file = file.canonicalize()?;
        let next = NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        next.as_file()
            .set_permissions(fs::metadata(&file)?.permissions())?;
        Ok(Self { file, next })
    }

    /// Replaces the tokens in the text, so that the file's comments and layout stay.
    fn store(mut self, old: &Settings, new: &Tokens) -> Result<()> {
        let mut text = fs::read_to_string(&self.file)?;
        for (name, token) in [
            (ID_TOKEN, Some(&new.id_token)),
            (REFRESH_TOKEN, new.refresh_token.as_ref()),
        ] {
            if let Some((old, new)) = old.get(name).filter(|old| !old.is_empty()).zip(token) {
                let is_plain = new.chars().all(|character| {
                    character.is_ascii_graphic() && !"\"'\\,{}[]#".contains(character)
                });
                anyhow::ensure!(
                    is_plain,
                    "the provider's {name} has characters that a token does not"
                );
                text = replace_word(&text, old, new);
            }
        }
        self.next.write_all(text.as_bytes())?;
        self.next.persist(&self.file)?;
        Ok(())
    }
}

fn replace_word(text: &str, old: &str, new: &str) -> String {
    let ends_a_word = |character: char| character.is_whitespace() || "\"',}".contains(character);
    let replaced = |piece: &str| match piece.trim_end_matches(ends_a_word) == old {
        true => piece.replacen(old, new, 1),
        false => piece.to_owned(),
    };
    text.split_inclusive(ends_a_word).map(replaced).collect()
}
