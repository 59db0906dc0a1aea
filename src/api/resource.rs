//! A type that an API server serves, and the paths of its objects.

use std::{borrow::Cow, fmt};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Names are users' text: nothing in one may act as part of the URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Resource {
    /// Empty for the core group.
    pub group: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Resource {
    pub const fn namespaced(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self::known(group, version, kind, plural, true)
    }

    pub const fn cluster_scoped(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self::known(group, version, kind, plural, false)
    }

    const fn known(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
        namespaced: bool,
    ) -> Self {
        Self {
            group: Cow::Borrowed(group),
            version: Cow::Borrowed(version),
            kind: Cow::Borrowed(kind),
            plural: Cow::Borrowed(plural),
            namespaced,
        }
    }

    pub fn api_version(&self) -> String {
        match &*self.group {
            "" => self.version.to_string(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Whether both name one kind, whatever the version.
    pub fn is(&self, other: &Resource) -> bool {
        self.group == other.group && self.kind == other.kind
    }

    /// The path of the collection: in `namespace`, or across all when there is none.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = match &*self.group {
            "" => "/api".to_owned(),
            group => format!("/apis/{}", Self::escape(group)),
        };
        let version = Self::escape(&self.version);
        let plural = Self::escape(&self.plural);
        match namespace.filter(|namespace| self.namespaced && !namespace.is_empty()) {
            Some(namespace) => format!(
                "{root}/{version}/namespaces/{}/{plural}",
                Self::escape(namespace)
            ),
            None => format!("{root}/{version}/{plural}"),
        }
    }

    /// Text as one segment of a path, or one value of a query.
    pub fn escape(text: &str) -> impl fmt::Display {
        utf8_percent_encode(text, ESCAPED)
    }
}

/// `plural.group`, as kubectl and FederatedTypeConfigs name a type.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.group {
            "" => write!(f, "{}", self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::api::kinds;

    #[test]
    fn paths_follow_scope_and_keep_names_as_text() {
        assert_eq!(
            kinds::SECRET.path(Some("a/../b?x")),
            "/api/v1/namespaces/a%2F..%2Fb%3Fx/secrets"
        );
        assert_eq!(kinds::DEPLOYMENT.path(None), "/apis/apps/v1/deployments");
        assert_eq!(kinds::NAMESPACE.path(Some("shop")), "/api/v1/namespaces");
    }
}
