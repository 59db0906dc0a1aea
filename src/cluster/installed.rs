//! The one check that a host's CRDs and roles are those of this version. Its failure asks for `init`.
//!
//! Nothing else allows for what an earlier version of this program installed.

use anyhow::{Result, bail};
use k8s_openapi::api::{
    authorization::v1::{
        ResourceAttributes, ResourceRule, SelfSubjectAccessReview, SelfSubjectRulesReview,
    },
    rbac::v1::PolicyRule,
};
use serde_json::json;

use super::{Cluster, Error};
use crate::api::{
    Resource,
    config::Scope,
    crds::{self, CustomResourceDefinition, rbac},
    kinds,
};

const AUTHORIZATION: &str = "authorization.k8s.io";
const RULES_REVIEW: Resource = Resource::cluster_scoped(
    AUTHORIZATION,
    "v1",
    "SelfSubjectRulesReview",
    "selfsubjectrulesreviews",
);
const ACCESS_REVIEW: Resource = Resource::cluster_scoped(
    AUTHORIZATION,
    "v1",
    "SelfSubjectAccessReview",
    "selfsubjectaccessreviews",
);

/// Something that this version needs, and that `init` would add.
#[derive(Debug, thiserror::Error)]
enum Gap {
    #[error("it has no CRD {0}")]
    Kind(Resource),
    #[error("its CRD {0} has no field {1}")]
    Field(Resource, String),
    #[error("this account may not {verb} {resource}")]
    Right { verb: String, resource: String },
}

/// Fails unless the host can store all that this version writes. It is for a command that writes what KubeFed's
/// CRDs, or older ones of ours, would drop without a word.
pub async fn require_current_crds(host: &Cluster) -> Result<()> {
    ask_for_init(host, gap_in_crds(host).await?)
}

/// The same for a controller that starts, whose own rights are checked too.
pub async fn require_fit_for_controller(
    host: &Cluster,
    namespace: &str,
    scope: Scope,
) -> Result<()> {
    // A host that `init` has never touched has KubeFed's CRDs and roles, and the controller stands in for KubeFed's.
    if !host.serves(&kinds::PROPAGATED_POLICY).await? {
        return Ok(());
    }
    require_current_crds(host).await?;
    let needed = [rbac::controller_rules(scope), rbac::system_rules()].concat();
    ask_for_init(host, gap_in_rights(host, namespace, &needed).await?)
}

fn ask_for_init(host: &Cluster, gap: Option<Gap>) -> Result<()> {
    match gap {
        Some(gap) => bail!(
            "the control plane in cluster {:?} is older than this program: {gap}; run `kubefedctl init` to upgrade it",
            host.name()
        ),
        None => Ok(()),
    }
}

/// The CRDs of federated types do not count: one bad type must harm only itself.
async fn gap_in_crds(host: &Cluster) -> Result<Option<Gap>, Error> {
    let definitions = host.api(&kinds::CRD, None);
    for wanted in crds::fixed(&[]) {
        let kind = crds::resource_of(&wanted);
        let gap = match definitions
            .get::<CustomResourceDefinition>(&kind.to_string())
            .await
        {
            Ok(Some(stored)) => {
                crds::missing_field(&stored, &wanted).map(|field| Gap::Field(kind, field))
            }
            Ok(None) => Some(Gap::Kind(kind)),
            // An account that is confined to a namespace reads no CRD, but discovery tells it the kinds.
            Err(error) if error.is_forbidden() => {
                let is_served = host.serves(&kind).await?;
                (!is_served).then_some(Gap::Kind(kind))
            }
            Err(error) => return Err(error),
        };
        if gap.is_some() {
            return Ok(gap);
        }
    }
    Ok(None)
}

/// The list of an account's rules may be incomplete, so the server is asked about each request that it leaves out.
async fn gap_in_rights(
    host: &Cluster,
    namespace: &str,
    needed: &[PolicyRule],
) -> Result<Option<Gap>, Error> {
    let question = json!({"spec": {"namespace": namespace}});
    let review: SelfSubjectRulesReview = match host.api(&RULES_REVIEW, None).create(&question).await
    {
        // A host may forbid the question itself.
        Err(error) if error.is_forbidden() => return Ok(None),
        review => review?,
    };
    let held = review
        .status
        .map(|status| status.resource_rules)
        .unwrap_or_default();
    let requests: Vec<_> = needed.iter().flat_map(requests_of).collect();
    for request in requests {
        if !held.iter().any(|rule| request.is_granted_by(rule))
            && !request.is_allowed(host, namespace).await?
        {
            let resource = format!("{}.{}", request.resource, request.group);
            return Ok(Some(Gap::Right {
                verb: request.verb.to_owned(),
                resource: resource.trim_end_matches('.').to_owned(),
            }));
        }
    }
    Ok(None)
}

/// One thing that a rule allows.
struct Request<'a> {
    verb: &'a str,
    group: &'a str,
    /// With its subresource, if any.
    resource: &'a str,
    name: Option<&'a String>,
}

/// A rule for a whole group of federated types is left out: a role may name only those that are enabled.
fn requests_of(rule: &PolicyRule) -> Vec<Request<'_>> {
    let mut requests = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for resource in rule
            .resources
            .iter()
            .flatten()
            .filter(|resource| *resource != "*")
        {
            requests.extend(rule.verbs.iter().map(|verb| Request {
                verb,
                group,
                resource,
                name: rule.resource_names.iter().flatten().next(),
            }));
        }
    }
    requests
}

impl Request<'_> {
    fn is_granted_by(&self, rule: &ResourceRule) -> bool {
        let covers = |listed: &[String], wanted: &str| {
            listed.iter().any(|entry| entry == "*" || entry == wanted)
        };
        let names = rule.resource_names.as_deref().unwrap_or_default();
        covers(&rule.verbs, self.verb)
            && covers(rule.api_groups.as_deref().unwrap_or_default(), self.group)
            && covers(rule.resources.as_deref().unwrap_or_default(), self.resource)
            && (names.is_empty() || self.name.is_some_and(|name| names.contains(name)))
    }

    async fn is_allowed(&self, host: &Cluster, namespace: &str) -> Result<bool, Error> {
        let mut parts = self.resource.split('/').map(str::to_owned);
        let attributes = ResourceAttributes {
            verb: Some(self.verb.to_owned()),
            group: Some(self.group.to_owned()),
            resource: parts.next(),
            subresource: parts.next(),
            namespace: Some(namespace.to_owned()),
            name: self.name.cloned(),
            ..ResourceAttributes::default()
        };
        let question = json!({"spec": {"resourceAttributes": attributes}});
        let review: SelfSubjectAccessReview =
            host.api(&ACCESS_REVIEW, None).create(&question).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
