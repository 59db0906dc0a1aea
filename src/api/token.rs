//! What a member's credentials say of themselves. Nothing here checks a signature: that is the member's business.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// However long credentials last, a warning comes no earlier than this.
const LONGEST_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// When a token was issued, and when it runs out.
#[derive(Deserialize)]
pub struct Claims {
    iat: Option<i64>,
    exp: Option<i64>,
}

/// Of a token from the TokenRequest API: whose it is, and the Secret without which it is void.
#[derive(Deserialize)]
pub struct Binding {
    pub namespace: String,
    pub serviceaccount: Reference,
    pub secret: Reference,
}

/// An object that a token is bound to.
#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    pub uid: String,
}

/// The middle part of a JSON Web Token.
pub fn payload<T: DeserializeOwned>(token: &str) -> Option<T> {
    serde_json::from_slice(
        &BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?,
    )
    .ok()
}

impl Claims {
    pub fn of(token: &str) -> Option<Self> {
        payload(token)
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.exp?).ok()
    }

    pub fn validity(&self) -> Option<Validity> {
        Some(Validity {
            kind: CredentialKind::Token,
            issued_at: Timestamp::from_second(self.iat?).ok()?,
            expires_at: self.expires_at()?,
        })
    }
}

impl Binding {
    pub fn of(token: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Bound {
            #[serde(rename = "kubernetes.io")]
            binding: Binding,
        }
        payload::<Bound>(token).map(|bound| bound.binding)
    }
}

/// Of credentials that run out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Validity {
    pub kind: CredentialKind,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CredentialKind {
    Token,
    ClientCertificate,
}

impl Validity {
    /// By the life that the member granted, which may be shorter than was asked.
    pub fn is_half_over(&self, now: Timestamp) -> bool {
        self.expires_at.duration_since(now) <= self.life() / 2
    }

    /// A token that is renewed never gets this far.
    pub fn is_running_out(&self, now: Timestamp) -> bool {
        self.expires_at.duration_since(now) <= LONGEST_NOTICE.min(self.life() / 3)
    }

    pub fn warning(&self, member: &str, now: Timestamp) -> Option<String> {
        let what = match self.kind {
            CredentialKind::Token => "token",
            CredentialKind::ClientCertificate => "client certificate",
        };
        let verb = if self.expires_at <= now {
            "ran"
        } else {
            "runs"
        };
        let time = self.expires_at.strftime("%F %R UTC");
        self.is_running_out(now)
            .then(|| format!("its {what} {verb} out at {time}; {}", mending(member)))
    }

    fn life(&self) -> SignedDuration {
        self.expires_at.duration_since(self.issued_at)
    }
}

/// Why a member answers 401, as far as is known, and what to do.
pub fn lock_out(member: &str, validity: Option<Validity>, now: Timestamp) -> String {
    let expired = validity
        .filter(|validity| validity.expires_at <= now)
        .and_then(|validity| validity.warning(member, now));
    expired.unwrap_or_else(|| {
        format!(
            "it rejects the stored credentials (Unauthorized); {}",
            mending(member)
        )
    })
}

fn mending(member: &str) -> String {
    format!("run `kubefedctl join {member} --rotate-token`")
}
