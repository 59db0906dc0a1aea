//! Extended attributes, which hold capabilities and ACLs too.

use std::{fs::File, io, path::Path};

use anyhow::{Context, Result};
use rustix::{fs::XattrFlags, io::Errno};

use super::records::Xattr;

/// The kernel's limit for a value, and for the list of names.
const LARGEST: usize = 64 * 1024;
/// Of all the values of one file, so that its entry fits into a record.
const MOST_BYTES: usize = 256 * 1024;
const NFS_ACL: &[u8] = b"system.nfs4_acl";

/// What has attributes. A link or a pipe cannot be opened.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Open(&'a File),
    Named(&'a Path),
}

impl Holder<'_> {
    /// Those that are carried, in the order of their names.
    pub fn read(self) -> io::Result<Vec<Xattr>> {
        let names = match filled(|buffer| self.list(buffer)) {
            Err(Errno::NOTSUP) => return Ok(Vec::new()),
            names => names?,
        };
        let mut all = Vec::new();
        let mut bytes = 0;
        for name in names
            .split(|byte| *byte == 0)
            .filter(|name| is_carried(name))
        {
            let value = match filled(|buffer| self.get(name, buffer)) {
                Err(Errno::NODATA) => continue,
                value => value?,
            };
            bytes += value.len();
            if bytes > MOST_BYTES {
                return Err(io::Error::other("they are larger than 256 KiB"));
            }
            if name != NFS_ACL || !only_repeats_the_mode(&value) {
                let name = name.to_vec();
                all.push(Xattr { name, value });
            }
        }
        all.sort();
        Ok(all)
    }

    /// Removes all others, such as an ACL that a new file has from its folder. Says whether anything had to change.
    pub fn replace(self, wanted: &[Xattr]) -> Result<bool> {
        let present = self.read()?;
        for Xattr { name, .. } in &present {
            if !wanted.iter().any(|xattr| xattr.name == *name) {
                let removed = self.remove(name);
                removed.with_context(|| {
                    format!("cannot remove its attribute {}", name.escape_ascii())
                })?;
            }
        }
        self.add(wanted, &present)?;
        Ok(present != wanted)
    }

    pub fn add(self, wanted: &[Xattr], present: &[Xattr]) -> Result<()> {
        // Backwards, so that `user.*` is set before an ACL can take away the right to write.
        for xattr in wanted.iter().rev().filter(|xattr| !present.contains(xattr)) {
            let set = self.set(xattr);
            set.with_context(|| format!("cannot set its attribute {}", xattr.name.escape_ascii()))?;
        }
        Ok(())
    }

    fn list(self, buffer: &mut [u8]) -> Result<usize, Errno> {
        match self {
            Self::Open(file) => rustix::fs::flistxattr(file, buffer),
            Self::Named(path) => rustix::fs::llistxattr(path, buffer),
        }
    }

    fn get(self, name: &[u8], buffer: &mut [u8]) -> Result<usize, Errno> {
        match self {
            Self::Open(file) => rustix::fs::fgetxattr(file, name, buffer),
            Self::Named(path) => rustix::fs::lgetxattr(path, name, buffer),
        }
    }

    fn set(self, Xattr { name, value }: &Xattr) -> Result<(), Errno> {
        match self {
            Self::Open(file) => rustix::fs::fsetxattr(file, &**name, value, XattrFlags::empty()),
            Self::Named(path) => rustix::fs::lsetxattr(path, &**name, value, XattrFlags::empty()),
        }
    }

    fn remove(self, name: &[u8]) -> Result<(), Errno> {
        match self {
            Self::Open(file) => rustix::fs::fremovexattr(file, name),
            Self::Named(path) => rustix::fs::lremovexattr(path, name),
        }
    }
}

/// What a call writes into a buffer. Most files need only a small one.
fn filled(fill: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let mut small = [0; 256];
    match fill(&mut small) {
        Err(Errno::RANGE) => {}
        length => return Ok(small[..length?].to_vec()),
    }
    let mut large = vec![0; LARGEST];
    let length = fill(&mut large)?;
    Ok(large[..length].to_vec())
}

/// The rest are the node's, as SELinux labels are, or the file system's own.
fn is_carried(name: &[u8]) -> bool {
    let carried: [&[u8]; 5] = [
        b"user.",
        b"trusted.",
        b"system.posix_acl_",
        NFS_ACL,
        b"security.capability",
    ];
    // XFS shows each ACL a second time.
    carried.iter().any(|start| name.starts_with(start)) && !name.starts_with(b"trusted.SGI_ACL_")
}

/// NFS 4 shows an ACL on every file. It is a count, and for each entry three numbers and a padded name.
fn only_repeats_the_mode(acl: &[u8]) -> bool {
    let mut rest = acl.get(4..).unwrap_or_default();
    while let Some((head, tail)) = rest.split_first_chunk::<16>() {
        let length = u32::from_be_bytes([head[12], head[13], head[14], head[15]]) as usize;
        if !matches!(
            tail.get(..length),
            Some(b"OWNER@" | b"GROUP@" | b"EVERYONE@")
        ) {
            return false;
        }
        rest = tail.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acl_of_nfs_counts_only_if_it_names_someone() {
        let acl = |names: &[&str]| {
            let mut bytes = (names.len() as u32).to_be_bytes().to_vec();
            for name in names {
                bytes.extend([0; 12]);
                bytes.extend((name.len() as u32).to_be_bytes());
                bytes.extend(name.bytes());
                bytes.resize(bytes.len().next_multiple_of(4), 0);
            }
            bytes
        };
        assert!(only_repeats_the_mode(&acl(&[
            "OWNER@",
            "GROUP@",
            "EVERYONE@"
        ])));
        assert!(!only_repeats_the_mode(&acl(&[
            "OWNER@",
            "EVERYONE@",
            "1001"
        ])));
    }
}
