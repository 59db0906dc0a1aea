//! Why a call to a cluster failed.

use std::{sync::Arc, time::Duration};

use kube::core::Status;

use super::duration::GoDuration;

/// A failed call, with the cluster that it went to.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cluster {cluster:?}: {cause}")]
pub struct Error {
    pub cluster: Arc<str>,
    pub cause: Cause,
}

/// How far the call got.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    /// The server answered with an error, in its own words.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("no answer within {}", GoDuration(*.0))]
    TimedOut(Duration),
    /// A request could not be written, or a reply was not what the API promises.
    #[error("{0}")]
    Malformed(String),
}

impl Error {
    pub fn status(&self) -> Option<&Status> {
        match &self.cause {
            Cause::Refused(status) => Some(status),
            _ => None,
        }
    }

    /// The HTTP code, if the server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// The object is absent, or its type is not served.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A write was answered that its type is not served, not that its namespace is absent.
    pub fn is_unserved(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        self.is_not_found() && details.is_none_or(|details| details.kind != "namespaces")
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 422))
    }

    /// The fields that the server found invalid, such as `spec.ports[1].name`.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let details = self.status().and_then(|status| status.details.as_ref());
        details
            .into_iter()
            .flat_map(|details| &details.causes)
            .map(|cause| cause.field.as_str())
    }

    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// A precondition failed: the object changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    /// The server gave no answer at all.
    pub fn is_unreachable(&self) -> bool {
        matches!(self.cause, Cause::Unreachable(_) | Cause::TimedOut(_))
    }

    /// The same, and not because of TLS either, whose failures show that a server is there.
    pub fn is_silence(&self) -> bool {
        let is_of_tls = |why: &str| why.contains("certificate") || why.contains("fatal alert");
        match &self.cause {
            Cause::Unreachable(why) => !is_of_tls(why),
            Cause::TimedOut(_) => true,
            Cause::Refused(_) | Cause::Malformed(_) => false,
        }
    }
}

impl Cause {
    /// The layers of a transport error repeat each other; the innermost says what happened.
    pub fn unreachable(error: &(dyn std::error::Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |error| error.source())
            .last()
            .unwrap_or(error);
        Self::Unreachable(innermost.to_string())
    }

    pub fn refused(code: u16, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Status>(body)
            .ok()
            .filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| {
            // A failed health check lists every check that passed, too.
            let text = String::from_utf8_lossy(body);
            let lines: Vec<_> = text
                .trim()
                .lines()
                .filter(|line| !line.starts_with("[+]"))
                .collect();
            let text: String = lines.join("; ").chars().take(300).collect();
            Status::failure(&format!("HTTP {code}: {text}"), "")
        });
        Self::Refused(status.with_code(code).boxed())
    }
}

#[cfg(test)]
mod tests {
    use super::{Cause, Error};

    #[test]
    fn an_answer_of_any_kind_is_no_silence() {
        let unreachable = |why: &str| Cause::Unreachable(format!("192.0.2.1:6443: {why}"));
        let unknown_issuer = rustls::Error::from(rustls::CertificateError::UnknownIssuer);
        let alert = rustls::Error::AlertReceived(rustls::AlertDescription::UnknownCA);
        for (cause, is_silence) in [
            (unreachable("Connection refused (os error 111)"), true),
            (Cause::TimedOut(std::time::Duration::from_secs(3)), true),
            (unreachable(&unknown_issuer.to_string()), false),
            (unreachable(&alert.to_string()), false),
            (Cause::refused(401, b""), false),
            (Cause::refused(403, b""), false),
            (Cause::refused(503, b""), false),
        ] {
            let cluster = "a".into();
            let error = Error { cluster, cause };
            assert_eq!(error.is_silence(), is_silence, "{error}");
        }
    }

    #[test]
    fn a_failed_health_check_names_what_failed_in_one_line() {
        let cause = super::Cause::refused(
            500,
            b"[+]ping ok\n[-]etcd failed: reason withheld\nhealthz check failed\n",
        );
        assert_eq!(
            cause.to_string(),
            "HTTP 500: [-]etcd failed: reason withheld; healthz check failed"
        );
    }
}
