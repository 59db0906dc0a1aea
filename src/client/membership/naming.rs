//! The names of a member, and of the objects that are made for it.

use md5::{Digest, Md5};

use crate::api::selector::is_dns_subdomain;

/// Which cluster is meant, and what it and the objects in it are called.
#[derive(Clone, Default)]
pub struct ClusterName {
    /// Its name as a member.
    pub member: String,
    /// Its context, if that has another name.
    pub context: Option<String>,
    /// What the names of objects in it call the host, in place of the host's context.
    pub host_alias: Option<String>,
}

impl ClusterName {
    pub fn context(&self) -> &str {
        self.context.as_deref().unwrap_or(&self.member)
    }

    /// The name that a new ServiceAccount gets.
    pub(super) fn account(&self, host_context: &str) -> String {
        let host = self.host_alias.as_deref().unwrap_or(host_context);
        format!("{}-{}", self.member, valid_name(host))
    }
}

/// `text` itself if it can be part of an object's name; else one that can, the same each time.
pub fn valid_name(text: &str) -> String {
    const READABLE: usize = 40;
    if text.len() <= 180 && is_dns_subdomain(text) {
        return text.to_owned();
    }
    let lower = text.to_lowercase();
    let words: Vec<_> = lower
        .split(|letter: char| !letter.is_ascii_lowercase() && !letter.is_ascii_digit())
        .filter(|word| !word.is_empty())
        .collect();
    let words = words.join("-");
    // The end of an ARN says more than its start. The digest keeps two such names apart.
    let end = &words[words.len().saturating_sub(READABLE)..];
    let digest = format!("{:x}", Md5::digest(text));
    let name = format!("{end}-{}", &digest[..8]);
    name.trim_start_matches('-').to_owned()
}

/// `stem` with a random ending, as the server makes from a `generateName`.
pub fn fresh_name(stem: &str) -> String {
    let ending = std::iter::repeat_with(|| fastrand::choice(*b"bcdfghjklmnpqrstvwxz2456789"))
        .flatten()
        .take(5)
        .map(char::from);
    format!("{stem}-{}", String::from_iter(ending))
}
