//! The keys and certificates of a sandbox.

use std::{fs, net::Ipv4Addr, path::Path};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};

/// Writes `ca.crt`, `ca.key`, and the servers' `tls.crt` and `tls.key`. Returns the CA's certificate as PEM.
pub(super) fn write(folder: &Path, addresses: impl Iterator<Item = Ipv4Addr>) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "sandbox-ca");
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let key = new_key()?;
    let mut names: Vec<_> = addresses.map(|address| address.to_string()).collect();
    names.push("localhost".to_owned());
    let mut server = CertificateParams::new(names)?;
    server
        .distinguished_name
        .push(DnType::CommonName, "kube-apiserver");

    fs::write(folder.join("ca.crt"), authority.pem())?;
    fs::write(folder.join("ca.key"), authority.key().serialize_pem())?;
    fs::write(
        folder.join("tls.crt"),
        server.signed_by(&key, &authority)?.pem(),
    )?;
    fs::write(folder.join("tls.key"), key.serialize_pem())?;
    Ok(authority.pem())
}

/// Writes `NAME-tokens.key` and `NAME-tokens.pub`, which sign and check one cluster's ServiceAccount tokens.
pub(super) fn write_token_keys(folder: &Path, name: &str) -> Result<()> {
    let key = new_key()?;
    fs::write(
        folder.join(format!("{name}-tokens.key")),
        key.serialize_pem(),
    )?;
    fs::write(
        folder.join(format!("{name}-tokens.pub")),
        key.public_key_pem(),
    )?;
    Ok(())
}

/// P-256 is the curve that the servers sign and verify fastest.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}
