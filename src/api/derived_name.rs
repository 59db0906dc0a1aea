//! The names of federated objects whose copies have names that a custom resource may not, such as `acme:reader`.
//!
//! The template then holds the real name. It counts only if the object's name is derived from it, so the right to
//! write one federated object is never the right to write a second object in a member.

use std::borrow::Cow;

use md5::{Digest, Md5};

use super::selector::is_dns_subdomain;

const MARK: &str = ".h-";
const DIGEST_DIGITS: usize = 16;
/// Leaves room for the mark, the digest, and the kind that a PropagatedVersion's name starts with.
const LONGEST_STEM: usize = 180;

/// The name of the federated object for a copy of this name.
pub fn federated_name(name: &str) -> Cow<'_, str> {
    if !needs_deriving(name) {
        return name.into();
    }
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("-").to_ascii_lowercase();
    stem.truncate(LONGEST_STEM);
    let stem = match stem.trim_end_matches('-') {
        "" => "x",
        stem => stem,
    };
    let digest = format!("{:x}", Md5::digest(name));
    format!("{stem}{MARK}{}", &digest[..DIGEST_DIGITS]).into()
}

/// Whether a member may take the name, though the host would not. No server takes one that is not a segment of a path.
pub fn needs_deriving(name: &str) -> bool {
    !is_dns_subdomain(name) && !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

pub fn is_derived(name: &str) -> bool {
    name.rsplit_once(MARK).is_some_and(|(_, digest)| {
        digest.len() == DIGEST_DIGITS && digest.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_derivation_is_a_stored_format() {
        assert_eq!(
            federated_name("acme:report-reader"),
            "acme-report-reader.h-eb46ff366e4f3087"
        );
        for name in ["web", "a.b", "", "..", "pod/exec", "a%2Fb"] {
            assert_eq!(federated_name(name), name);
        }
    }

    proptest! {
        #[test]
        fn a_derived_name_suits_the_host_and_tells_names_apart(name in "[-a:Z.é_ ]{0,300}:") {
            let derived = federated_name(&name);
            prop_assert!(is_dns_subdomain(&derived) && is_derived(&derived), "{derived}");
            let other = format!("{name}:");
            prop_assert_ne!(derived, federated_name(&other));
        }
    }
}
