//! Which servers are believed, and the certificate that is shown to them.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{client::ConfigExt, config::AuthInfo};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;

use crate::api::member::TlsValidation;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses"
)]
fn provider() -> crypto::CryptoProvider {
    crypto::ring::default_provider()
}

/// The start of any TLS client's settings.
pub fn tls_builder() -> Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>> {
    Ok(ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?)
}

/// The content of a kubeconfig's `<field>-data`, else that of the file which `<field>` names.
pub fn inline_or_file(
    field: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>> {
    match (data, file) {
        (Some(data), _) => {
            let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).ok();
            decoded
                .with_context(|| format!("{field}-data is not base64"))
                .map(Some)
        }
        (None, Some(file)) => std::fs::read(file)
            .with_context(|| format!("cannot read {field} {file:?}"))
            .map(Some),
        (None, None) => Ok(None),
    }
}

/// Each certificate of a PEM bundle, as DER.
pub fn certificates(field: &str, pem: &[u8]) -> Result<Vec<Vec<u8>>> {
    let found: Vec<Vec<u8>> = CertificateDer::pem_slice_iter(pem)
        .flatten()
        .map(|der| der.to_vec())
        .collect();
    ensure!(!found.is_empty(), "{field} holds no PEM certificate");
    Ok(found)
}

pub(super) fn settings(config: &kube::Config, unchecked: &[TlsValidation]) -> Result<ClientConfig> {
    if config.root_cert_file.is_some() {
        // In a pod, kube follows the rotation of the mounted authority.
        return Ok(config.rustls_client_config()?);
    }
    let builder = tls_builder()?
        .dangerous()
        .with_custom_certificate_verifier(Verifier::new(config, unchecked));
    Ok(match identity(&config.auth_info)? {
        Some(identity) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        None => builder.with_no_client_auth(),
    })
}

fn identity(user: &AuthInfo) -> Result<Option<CertifiedKey>> {
    let data = user.client_certificate_data.as_deref();
    let file = user.client_certificate.as_deref();
    let Some(chain) = inline_or_file("client-certificate", data, file)? else {
        return Ok(None);
    };
    let chain = certificates("client-certificate", &chain)?
        .into_iter()
        .map(CertificateDer::from)
        .collect();
    let data = user
        .client_key_data
        .as_ref()
        .map(|data| data.expose_secret());
    let Some(key) = inline_or_file("client-key", data, user.client_key.as_deref())? else {
        bail!("client-certificate has no client-key");
    };
    let key = PrivateKeyDer::from_pem_slice(&key)
        .ok()
        .context("client-key holds no unencrypted PEM private key")?;
    let key = crypto::ring::sign::any_supported_type(&key).context(
        "client-key is not of a supported kind: RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
    )?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

/// Checks a server's chain, dates and name, each unless it is switched off.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The configured certificates. A server may present one of them as its own.
    pinned: Vec<CertificateDer<'static>>,
    unchecked: Vec<TlsValidation>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(config: &kube::Config, unchecked: &[TlsValidation]) -> Arc<Self> {
        let pinned: Vec<_> = config
            .root_cert
            .iter()
            .flatten()
            .cloned()
            .map(CertificateDer::from)
            .collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match config.root_cert {
            Some(_) => pinned.clone(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let unchecked = if config.accept_invalid_certs {
            vec![TlsValidation::All]
        } else {
            unchecked.to_vec()
        };
        let algorithms = provider().signature_verification_algorithms;
        Arc::new(Self {
            roots,
            pinned,
            unchecked,
            algorithms,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        mut now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};

        if self.unchecked.contains(&TlsValidation::All) {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
        let chain_at = |time| {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                time,
                self.algorithms.all,
            )
        };
        // The leaf's dates are judged before all else, so asking about 1970 tells when it became valid.
        if self.unchecked.contains(&TlsValidation::ValidityPeriod) {
            now = UnixTime::since_unix_epoch(Duration::ZERO);
            if let Err(Error::InvalidCertificate(NotValidYetContext { not_before, .. })) =
                chain_at(now)
            {
                now = UnixTime::since_unix_epoch(Duration::from_secs(not_before.as_secs() + 1));
            }
        }
        match chain_at(now) {
            out_of_date @ Err(Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => out_of_date?,
            Err(_) if self.pinned.iter().any(|pinned| pinned == leaf) => {}
            judged => judged?,
        }
        if !self.unchecked.contains(&TlsValidation::SubjectName) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
    };

    use super::{TlsValidation::*, *};

    fn params(name: &str, is_ca: bool, last_year: i32) -> CertificateParams {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = if is_ca {
            IsCa::Ca(BasicConstraints::Unconstrained)
        } else {
            IsCa::NoCa
        };
        (params.not_before, params.not_after) =
            (date_time_ymd(2001, 1, 1), date_time_ymd(last_year, 1, 1));
        params
    }

    fn authority(name: &str, last_year: i32) -> CertifiedIssuer<'static, KeyPair> {
        CertifiedIssuer::self_signed(params(name, true, last_year), KeyPair::generate().unwrap())
            .unwrap()
    }

    fn believes(
        trusted: &CertificateDer,
        leaf: &CertificateDer,
        unchecked: &[TlsValidation],
    ) -> bool {
        let mut config = kube::Config::new("https://api.test".parse().unwrap());
        config.root_cert = Some(vec![trusted.to_vec()]);
        let name = "api.test".try_into().unwrap();
        Verifier::new(&config, unchecked)
            .verify_server_cert(leaf, &[], &name, &[], UnixTime::now())
            .is_ok()
    }

    #[test]
    fn each_switch_leaves_out_its_own_check_and_no_other() {
        let ours = authority("ours", 2999);
        let theirs = authority("theirs", 2999);
        let key = KeyPair::generate().unwrap();
        for faults in 0..8 {
            let misnamed = faults & 1 != 0;
            let expired = faults & 2 != 0;
            let foreign = faults & 4 != 0;
            let leaf = params(
                if misnamed { "other.test" } else { "api.test" },
                false,
                if expired { 2002 } else { 2999 },
            );
            let leaf = leaf
                .signed_by(&key, if foreign { &theirs } else { &ours })
                .unwrap();
            for (unchecked, believed) in [
                (&[][..], !misnamed && !expired && !foreign),
                (&[SubjectName], !expired && !foreign),
                (&[ValidityPeriod], !misnamed && !foreign),
                (&[SubjectName, ValidityPeriod], !foreign),
                (&[All], true),
            ] {
                assert_eq!(
                    believes(ours.der(), leaf.der(), unchecked),
                    believed,
                    "{faults:03b} {unchecked:?}"
                );
            }
        }
    }

    #[test]
    fn a_servers_own_certificate_is_trusted_only_with_the_right_name_and_dates() {
        let issued = params("api.test", false, 2999)
            .signed_by(&KeyPair::generate().unwrap(), &authority("ca", 2999));
        let issued = issued.unwrap();
        assert!(believes(issued.der(), issued.der(), &[]));
        for (name, last_year, believed) in [
            ("api.test", 2999, true),
            ("api.test", 2002, false),
            ("b.test", 2999, false),
        ] {
            let own = authority(name, last_year);
            assert_eq!(
                believes(own.der(), own.der(), &[]),
                believed,
                "{name} {last_year}"
            );
            assert!(!believes(issued.der(), own.der(), &[]));
        }
    }
}
