//! The controller's account in a member: a ServiceAccount, its tokens and its RBAC, and who relies on each.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use k8s_openapi::api::{core::v1::Secret, rbac::v1::Subject};

use serde_json::{Value, json};

use super::changes::{Change, Release, Slot};
use crate::{
    api::{
        Meta, Partial, Resource,
        config::Scope,
        decode,
        duration::GoDuration,
        kinds,
        token::{Binding, Reference},
    },
    cluster::{Cluster, credentials, waiting::until_some},
};

/// On each object of an account: the control planes that rely on it, comma-separated.
const HOLDERS: &str = "kubefed.io/joined-by";
/// The holder of an object that was there before any join claimed it.
const STRANGER: &str = "unknown";
/// A Secret of this type is empty. Tokens that run out are bound to it, and so are revoked by its deletion.
const ANCHOR_TYPE: &str = "kubefed.io/token-anchor";
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
pub const TOKEN_OWNER: &str = "kubernetes.io/service-account.name";
const RBAC: &str = "rbac.authorization.k8s.io";

/// One control plane's ServiceAccount in one member, whether or not it exists yet.
pub struct Account {
    pub member: Cluster,
    pub namespace: String,
    pub name: String,
    /// How this control plane signs the objects that it relies on.
    pub holder: String,
    /// Whether objects that nobody has signed are this registration's, as they are when KubeFed made it.
    pub owns_unsigned: bool,
}

/// A role, and the binding of the same name.
struct Grant {
    role: Slot,
    binding: Slot,
}

/// What a grant allows.
#[derive(Clone, Copy)]
enum Reach {
    Cluster,
    Namespace,
    Health,
}

impl Reach {
    const ALL: [Self; 3] = [Self::Cluster, Self::Health, Self::Namespace];

    fn needed_for(scope: Scope) -> &'static [Self] {
        match scope {
            Scope::Cluster => &[Self::Cluster],
            Scope::Namespaced => &[Self::Namespace, Self::Health],
        }
    }

    fn rules(self) -> Value {
        let everything = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]});
        match self {
            Self::Cluster => json!([everything, {"verbs": ["get"], "nonResourceURLs": ["*"]}]),
            Self::Namespace => json!([everything]),
            Self::Health => json!([
                {"verbs": ["get"], "nonResourceURLs": ["/healthz"]},
                {"verbs": ["list"], "apiGroups": [""], "resources": ["nodes"]},
            ]),
        }
    }
}

impl Account {
    pub async fn slot(&self, resource: &Resource, name: &str) -> Result<Slot> {
        Slot::read(&self.member, resource, &self.namespace, name).await
    }

    async fn grant(&self, reach: Reach) -> Result<Grant> {
        let name = match reach {
            Reach::Health => format!(
                "kubefed-controller-manager:{}:healthcheck-{}",
                self.namespace, self.name
            ),
            _ => format!("kubefed-controller-manager:{}", self.name),
        };
        let (role, binding) = match reach {
            Reach::Namespace => (kinds::ROLE, kinds::ROLE_BINDING),
            Reach::Cluster | Reach::Health => (kinds::CLUSTER_ROLE, kinds::CLUSTER_ROLE_BINDING),
        };
        Ok(Grant {
            role: self.slot(&role, &name).await?,
            binding: self.slot(&binding, &name).await?,
        })
    }

    /// The Secrets that hold a token of this ServiceAccount, or that one is bound to.
    pub async fn tokens(&self) -> Result<Vec<Slot>> {
        let secrets = self
            .member
            .api(&kinds::SECRET, self.namespace.as_str())
            .metadata_only();
        let mut tokens = Vec::new();
        for kind in [TOKEN_TYPE, ANCHOR_TYPE] {
            let of_type = secrets.clone().with_fields(&format!("type={kind}"));
            for secret in of_type.list::<Partial>().await? {
                if secret.metadata.annotation(TOKEN_OWNER) == Some(&self.name) {
                    tokens.push(self.slot(&kinds::SECRET, &secret.metadata.name).await?);
                }
            }
        }
        Ok(tokens)
    }

    /// What gives the account a token in the Secret `token`, and the access that `scope` calls for.
    pub async fn changes(
        &self,
        service_account: Slot,
        token: Slot,
        runs_out: bool,
        scope: Scope,
    ) -> Result<Vec<Change>> {
        let account_fields = json!({
            "metadata": {"annotations": {"kubernetes.io/enforce-mountable-secrets": "true"}},
            "automountServiceAccountToken": false,
        });
        let token_fields = json!({
            "metadata": {"annotations": {TOKEN_OWNER: self.name}},
            "type": secret_type(runs_out),
        });
        let mut changes = vec![
            self.claim(service_account, account_fields),
            self.claim(token, token_fields),
        ];
        for &reach in Reach::needed_for(scope) {
            let Grant { role, binding } = self.grant(reach).await?;
            let role_ref =
                json!({"apiGroup": RBAC, "kind": role.resource.kind, "name": role.metadata.name});
            let mut subjects = self.namesakes(&binding)?;
            subjects.push(self.subject());
            subjects.sort_by_key(|subject| subject.namespace.clone());
            changes.push(self.claim(role, json!({"rules": reach.rules()})));
            changes.push(self.claim(binding, json!({"roleRef": role_ref, "subjects": subjects})));
        }
        Ok(changes)
    }

    fn subject(&self) -> Subject {
        Subject {
            kind: kinds::SERVICE_ACCOUNT.kind.into(),
            name: self.name.clone(),
            namespace: Some(self.namespace.clone()),
            api_group: None,
        }
    }

    /// The accounts of this name in other namespaces: other control planes, whose binding has the same name.
    fn namesakes(&self, binding: &Slot) -> Result<Vec<Subject>> {
        let ours = self.subject();
        let mut subjects =
            decode::<Option<Vec<Subject>>>(binding.field("subjects"))?.unwrap_or_default();
        subjects.retain(|other| {
            other.kind == ours.kind && other.name == ours.name && other.namespace != ours.namespace
        });
        Ok(subjects)
    }

    fn claim(&self, slot: Slot, mut fields: Value) -> Change {
        let mut holders = self.holders(&slot);
        holders.insert(self.holder.clone());
        if slot.live.is_some() && slot.resource.is(&kinds::SERVICE_ACCOUNT) {
            fields = json!({});
        }
        json_patch::merge(&mut fields, &signed_by(holders));
        slot.with(fields)
    }

    /// Marks an object as this control plane's, so that a later run still knows it.
    pub fn sign(&self, slot: Slot) -> Change {
        self.claim(slot, json!({}))
    }

    fn holders(&self, slot: &Slot) -> BTreeSet<String> {
        match slot.metadata.annotation(HOLDERS) {
            Some(holders) => holders.split(',').map(str::to_owned).collect(),
            None if slot.live.is_none() => BTreeSet::new(),
            None if self.owns_unsigned => [self.holder.clone()].into(),
            None => [STRANGER.to_owned()].into(),
        }
    }

    pub fn holds(&self, slot: &Slot) -> bool {
        self.holders(slot).contains(&self.holder)
    }

    pub fn has_signed(&self, slot: &Slot) -> bool {
        slot.metadata.annotation(HOLDERS).is_some() && self.holds(slot)
    }

    /// How this control plane stops relying on an object; `None` if it never did.
    pub fn release(&self, slot: Slot) -> Option<Release> {
        let mut holders = self.holders(&slot);
        if !holders.remove(&self.holder) {
            None
        } else if holders.is_empty() {
            Some(Release::Delete(slot))
        } else {
            Some(Release::Leave(slot, signed_by(holders)))
        }
    }

    /// The releases of the whole account, in an order that takes away access first.
    pub async fn releases(&self) -> Result<Vec<Release>> {
        let service_account = self.release(self.slot(&kinds::SERVICE_ACCOUNT, &self.name).await?);
        let stays = matches!(service_account, Some(Release::Leave(..)));
        let mut releases = Vec::new();
        for reach in Reach::ALL {
            let Grant { role, binding } = self.grant(reach).await?;
            let namesakes = self.namesakes(&binding)?;
            if namesakes.is_empty() {
                releases.extend(self.release(binding));
                releases.extend(self.release(role));
                continue;
            }
            // Another control plane's account is bound too, so ours alone is taken out.
            for (slot, is_binding) in [(binding, true), (role, false)] {
                let (slot, mut patch) = match self.release(slot) {
                    Some(Release::Leave(slot, patch)) => (slot, patch),
                    Some(Release::Delete(slot)) => {
                        (slot, json!({"metadata": {"annotations": {HOLDERS: null}}}))
                    }
                    None => continue,
                };
                if is_binding && !stays {
                    patch["subjects"] = json!(namesakes);
                }
                releases.push(Release::Leave(slot, patch));
            }
        }
        for token in self.tokens().await? {
            releases.extend(self.release(token));
        }
        releases.extend(service_account);
        Ok(releases)
    }

    /// A token that is void once this Secret is gone.
    pub async fn request_token(&self, anchor: &Meta, lifetime: Duration) -> Result<String> {
        let anchor = self.slot(&kinds::SECRET, &anchor.name).await?.metadata;
        let binding = Binding {
            namespace: self.namespace.clone(),
            serviceaccount: Reference {
                name: self.name.clone(),
                uid: String::new(),
            },
            secret: Reference {
                name: anchor.name,
                uid: anchor.uid,
            },
        };
        Ok(self.member.request_token(&binding, lifetime).await?)
    }

    /// Waits for the member's token controller to fill a Secret.
    pub async fn await_token(&self, secret: &Meta, patience: Duration) -> Result<Secret> {
        let secrets = self.member.api(&kinds::SECRET, self.namespace.as_str());
        let filled = until_some(patience, || async {
            let stored = secrets.get::<Secret>(&secret.name).await?;
            Ok(stored.filter(|stored| credentials::token(stored).is_some()))
        });
        match filled.await? {
            Some(secret) => Ok(secret),
            None => bail!(
                "cluster {:?} put no token in Secret {} within {}; check that its kube-controller-manager runs the serviceaccount-token controller, or raise --timeout",
                self.member.name(),
                secret.key(),
                GoDuration(patience)
            ),
        }
    }
}

pub fn secret_type(runs_out: bool) -> &'static str {
    if runs_out { ANCHOR_TYPE } else { TOKEN_TYPE }
}

fn signed_by(holders: BTreeSet<String>) -> Value {
    json!({"metadata": {"annotations": {HOLDERS: Vec::from_iter(holders).join(",")}}})
}
