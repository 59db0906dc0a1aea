//! What the host stores about reaching a member, and connections made from it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::config::{AuthInfo, NamedAuthInfo, NamedCluster, NamedContext};
use secrecy::ExposeSecret;

use super::{
    Cluster,
    kubeconfig::{Access, Kubeconfig},
    transport,
};
use crate::api::{
    member::{Member, MemberSpec, TlsValidation},
    names,
    token::{Claims, CredentialKind, Validity},
};

/// Makes a client from a KubeFedCluster and the Secret that it names, without contacting the member.
pub async fn connect(member: &Member, secret: &Secret, deadline: Duration) -> Result<Cluster> {
    let spec = &member.spec;
    Cluster::new(
        &member.metadata.name,
        config(spec, secret)?,
        &spec.disabled_tls_validations,
        deadline,
    )
    .await
}

/// The Secret's `token`, without the line break that a file often adds.
pub fn token(secret: &Secret) -> Option<&str> {
    Some(
        str::from_utf8(value(secret, names::TOKEN_KEY)?)
            .ok()?
            .trim(),
    )
    .filter(|token| !token.is_empty())
}

/// `None` for credentials that do not run out, or do not say.
pub fn validity(secret: &Secret) -> Option<Validity> {
    if let Some(token) = token(secret) {
        return Claims::of(token)?.validity();
    }
    let user = Kubeconfig::parse(value(secret, names::KUBECONFIG_KEY)?)
        .ok()?
        .access(None)
        .ok()?
        .user;
    if let Some(token) = user.token {
        return Claims::of(token.expose_secret())?.validity();
    }
    let pem =
        transport::inline_or_file("", user.client_certificate_data.as_deref(), None).ok()??;
    let chain = transport::certificates("", &pem).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let dates = certificate.validity();
    Some(Validity {
        kind: CredentialKind::ClientCertificate,
        issued_at: Timestamp::from_second(dates.not_before.timestamp()).ok()?,
        expires_at: Timestamp::from_second(dates.not_after.timestamp()).ok()?,
    })
}

/// The Secret with another token, in its kubeconfig too.
pub fn with_token(secret: &Secret, new: &str) -> Option<Secret> {
    let old = token(secret)?;
    let mut renewed = secret.clone();
    for (key, value) in renewed.data.as_mut()? {
        if [names::TOKEN_KEY, names::KUBECONFIG_KEY].contains(&key.as_str()) {
            value.0 = String::from_utf8_lossy(&value.0)
                .replace(old, new)
                .into_bytes();
        }
    }
    Some(renewed)
}

fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(secret.data.as_ref()?.get(key)?.0.as_slice()).filter(|value| !value.is_empty())
}

/// The proxy that a member is reached through, be it its own or the environment's.
pub fn proxy(spec: &MemberSpec) -> Option<String> {
    transport::proxy_in_use(&address(spec).ok()?)
}

fn address(spec: &MemberSpec) -> Result<kube::Config> {
    let mut config =
        kube::Config::new(transport::server_url(&spec.api_endpoint).context("spec.apiEndpoint")?);
    if !spec.proxy_url.is_empty() {
        config.proxy_url = Some(transport::proxy_url(&spec.proxy_url).context("spec.proxyURL")?);
    }
    Ok(config)
}

fn config(spec: &MemberSpec, secret: &Secret) -> Result<kube::Config> {
    let mut config = address(spec)?;
    if let Some(bundle) = spec
        .ca_bundle
        .as_ref()
        .filter(|bundle| !bundle.0.is_empty())
    {
        config.root_cert = Some(transport::certificates("spec.caBundle", &bundle.0)?);
    }

    let stored =
        value(secret, names::KUBECONFIG_KEY).map(|text| Kubeconfig::parse(text)?.access(None));
    // A KubeFedCluster has no field for this.
    config.tls_server_name = stored
        .iter()
        .flatten()
        .find_map(|access| access.cluster.tls_server_name.clone());
    let name = &spec.secret_ref.name;
    match (token(secret), stored) {
        (Some(token), _) => config.auth_info.token = Some(token.into()),
        (None, Some(stored)) => stored
            .and_then(|access| use_inline_credentials(access, &mut config))
            .with_context(|| format!("the kubeconfig in Secret {name:?}"))?,
        (None, None) => bail!(
            "Secret {name:?} has neither a token nor a kubeconfig; run `kubefedctl join` again"
        ),
    }
    Ok(config)
}

/// Whoever can write a Secret must not thereby run programs, or read files, where it is used.
fn use_inline_credentials(access: Access, config: &mut kube::Config) -> Result<()> {
    let user = &access.user;
    for (field, is_set) in [
        ("exec", user.exec.is_some()),
        ("auth-provider", user.auth_provider.is_some()),
        ("tokenFile", user.token_file.is_some()),
        ("client-certificate", user.client_certificate.is_some()),
        ("client-key", user.client_key.is_some()),
        (
            "certificate-authority",
            access.cluster.certificate_authority.is_some(),
        ),
    ] {
        ensure!(
            !is_set,
            "{field} is refused, as it runs a program or reads a file; store inline credentials"
        );
    }
    ensure!(
        user.token.is_some() || user.client_certificate_data.is_some(),
        "its user has no token and no client-certificate-data; store one of them"
    );
    if config.root_cert.is_none() {
        let authority = access.authority()?;
        config.root_cert = authority
            .map(|pem| transport::certificates("certificate-authority", &pem))
            .transpose()?;
    }
    let AuthInfo {
        token,
        client_certificate_data,
        client_key_data,
        ..
    } = access.user;
    config.auth_info = AuthInfo {
        token,
        client_certificate_data,
        client_key_data,
        ..AuthInfo::default()
    };
    Ok(())
}

/// A complete kubeconfig with the one context `name`, for people and other tools.
pub fn kubeconfig(
    name: &str,
    spec: &MemberSpec,
    tls_server_name: Option<&str>,
    token: &str,
) -> Result<String> {
    let insecure = spec.disabled_tls_validations.contains(&TlsValidation::All);
    // kubectl refuses an authority beside insecure-skip-tls-verify.
    let authority = if insecure {
        None
    } else {
        spec.ca_bundle.as_ref()
    };
    let cluster = kube::config::Cluster {
        server: Some(transport::with_scheme(&spec.api_endpoint)),
        insecure_skip_tls_verify: insecure.then_some(true),
        certificate_authority_data: authority.map(|pem| BASE64_STANDARD.encode(&pem.0)),
        proxy_url: Some(spec.proxy_url.clone()).filter(|url| !url.is_empty()),
        tls_server_name: tls_server_name.map(str::to_owned),
        ..Default::default()
    };
    let user = AuthInfo {
        token: Some(token.into()),
        ..AuthInfo::default()
    };
    let context = kube::config::Context {
        cluster: name.into(),
        user: Some(name.into()),
        ..Default::default()
    };
    Ok(serde_saphyr::to_string(&kube::config::Kubeconfig {
        api_version: Some("v1".into()),
        kind: Some("Config".into()),
        current_context: Some(name.into()),
        clusters: vec![NamedCluster {
            name: name.into(),
            cluster: Some(cluster),
            ..Default::default()
        }],
        auth_infos: vec![NamedAuthInfo {
            name: name.into(),
            auth_info: Some(user),
            ..Default::default()
        }],
        contexts: vec![NamedContext {
            name: name.into(),
            context: Some(context),
            ..Default::default()
        }],
        ..Default::default()
    })?)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use secrecy::ExposeSecret;

    use super::*;

    fn config_from(token: &str, cluster: &str, user: &str) -> Result<kube::Config> {
        let kubeconfig = format!(
            "{{current-context: m, contexts: [{{name: m, context: {{cluster: m, user: m}}}}],
              clusters: [{{name: m, cluster: {{{cluster}}}}}], users: [{{name: m, user: {{{user}}}}}]}}"
        );
        let data = [
            (names::TOKEN_KEY, token),
            (names::KUBECONFIG_KEY, &kubeconfig),
        ];
        let data = data.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let spec = MemberSpec {
            api_endpoint: "member.test:6443".into(),
            proxy_url: "socks5://proxy.test:1080".into(),
            disabled_tls_validations: vec![TlsValidation::SubjectName],
            ..MemberSpec::default()
        };
        config(
            &spec,
            &Secret {
                data: Some(data.into()),
                ..Secret::default()
            },
        )
    }

    #[test]
    fn the_token_comes_first_and_the_spec_says_where_it_goes() {
        let config = config_from(
            "own\n",
            "server: http://other.test, tls-server-name: api",
            "exec: {command: x}",
        )
        .unwrap();
        assert_eq!(config.auth_info.token.unwrap().expose_secret(), "own");
        assert!(config.auth_info.exec.is_none());
        assert_eq!(config.cluster_url, "https://member.test:6443/");
        assert_eq!(config.proxy_url.unwrap(), "socks5://proxy.test:1080/");
        assert_eq!(config.tls_server_name.as_deref(), Some("api"));
    }

    #[test]
    fn a_stored_kubeconfig_gives_only_inline_credentials() {
        let config = config_from("", "", "token: inline, as: someone").unwrap();
        assert_eq!(config.auth_info.token.unwrap().expose_secret(), "inline");
        assert_eq!(config.auth_info.impersonate, None);
        for (cluster, user, cause) in [
            ("", "token: t, exec: {command: x}", "exec is refused"),
            ("", "auth-provider: {name: gcp}", "auth-provider is refused"),
            ("", "tokenFile: f", "tokenFile is refused"),
            ("", "client-certificate: f", "client-certificate is refused"),
            (
                "",
                "client-certificate-data: eA==, client-key: f",
                "client-key is refused",
            ),
            (
                "certificate-authority: f",
                "token: t",
                "certificate-authority is refused",
            ),
            ("", "", "no token"),
        ] {
            let error = format!("{:#}", config_from("", cluster, user).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
