//! Extended attributes and ACLs. Those that need root, or another user, are tested on real Pods.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use rustix::fs::XattrFlags;

use super::{Pair, contents};
use crate::mover::linux::{probe::probe, survey::survey};

const ACCESS: &str = "system.posix_acl_access";
const DEFAULT: &str = "system.posix_acl_default";

/// `u::rwx,u:1234:rw,g::-,m::rw,o::-`, as the kernel stores it.
fn acl() -> Vec<u8> {
    let mut bytes = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in [
        (1_u16, 7_u16, !0_u32),
        (2, 6, 1234),
        (4, 0, !0),
        (0x10, 6, !0),
        (0x20, 0, !0),
    ] {
        bytes.extend([tag.to_le_bytes(), rights.to_le_bytes()].concat());
        bytes.extend(id.to_le_bytes());
    }
    bytes
}

fn set(path: &Path, name: &str, value: &[u8]) {
    rustix::fs::setxattr(path, name, value, XattrFlags::empty()).unwrap();
}

fn get(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 1024];
    let length = rustix::fs::getxattr(path, name, &mut value[..]).ok()?;
    Some(value[..length].to_vec())
}

#[test]
fn attributes_and_acls_are_carried_changed_and_verified() {
    let pair = Pair::new();
    fs::create_dir(pair.at("from/shared")).unwrap();
    fs::write(pair.at("from/shared/key"), "secret").unwrap();
    set(&pair.at("from/shared/key"), "user.checksum", &[b'x'; 300]);
    set(&pair.at("from/shared/key"), ACCESS, &acl());
    set(&pair.at("from/shared"), DEFAULT, &acl());
    set(&pair.at("from"), "user.volume", b"ours");
    pair.pass();
    assert_eq!(
        get(&pair.at("to/shared/key"), "user.checksum"),
        Some(vec![b'x'; 300])
    );
    assert_eq!(get(&pair.at("to/shared/key"), ACCESS), Some(acl()));
    assert_eq!(get(&pair.at("to/shared"), DEFAULT), Some(acl()));
    assert_eq!(get(&pair.at("to"), "user.volume"), Some(b"ours".to_vec()));

    // A file that is moved into the folder has no ACL, and its copy must not inherit one.
    fs::write(pair.at("from/plain"), "").unwrap();
    fs::rename(pair.at("from/plain"), pair.at("from/shared/plain")).unwrap();
    rustix::fs::removexattr(pair.at("from/shared/key"), "user.checksum").unwrap();
    pair.pass();
    assert_eq!(get(&pair.at("to/shared/plain"), ACCESS), None);
    assert_eq!(get(&pair.at("to/shared/key"), "user.checksum"), None);

    set(&pair.at("to/shared/plain"), "user.stray", b"");
    assert!(!pair.exchange().0.is_verified);
}

#[test]
fn a_probe_tries_every_sort_of_file_and_leaves_nothing() {
    let pair = Pair::new();
    fs::create_dir(pair.at("from/folder")).unwrap();
    fs::write(pair.at("from/file"), "data").unwrap();
    set(&pair.at("from/file"), ACCESS, &acl());
    set(&pair.at("from/folder"), DEFAULT, &acl());
    fs::hard_link(pair.at("from/file"), pair.at("from/twin")).unwrap();
    symlink("file", pair.at("from/link")).unwrap();
    let samples = survey(&pair.volume("from")).unwrap().samples;

    assert_eq!(probe(&pair.volume("to"), &samples).unwrap().files, 0);
    assert!(contents(&pair.at("to")).is_empty());

    // No file system takes an ACL of another version.
    let mut broken = samples.clone();
    let start = samples
        .windows(acl().len())
        .position(|bytes| bytes == acl());
    broken[start.unwrap()] = 9;
    let refusal = format!("{:#}", probe(&pair.volume("to"), &broken).unwrap_err());
    assert!(
        refusal.starts_with(
            "it cannot hold \"/file\": cannot set its attribute system.posix_acl_access"
        ),
        "{refusal}"
    );
    assert!(contents(&pair.at("to")).is_empty());
}

#[test]
fn without_its_owner_a_program_lends_no_rights() {
    let mut pair = Pair::new();
    pair.rules.no_owners = true;
    fs::write(pair.at("from/program"), "").unwrap();
    fs::set_permissions(pair.at("from/program"), Permissions::from_mode(0o6751)).unwrap();
    assert!(pair.exchange().0.is_verified);
    let mode = pair
        .at("to/program")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o7777, 0o751);
}
