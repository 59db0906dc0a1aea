//! What every visit to a copy has, whether it writes, stops or removes it.

use serde_json::Value;

use crate::{
    api::{Meta, Partial, code::Code},
    cluster::{Api, Cause, Cluster, Error, MayConflict},
    copies::retention::LiveSet,
    engine::{RunningType, basis::Basis, visit::VisitResult},
};

pub const LONGEST_MESSAGE: usize = 1000;

/// One copy, and the way to it.
pub struct Visitor<'a> {
    pub host: &'a Cluster,
    pub member: &'a Cluster,
    pub api: &'a Api,
    pub kind: &'a RunningType,
    pub name: &'a str,
}

/// Why a visit did not reach its goal.
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// Whether the copy changed, came or went meanwhile, so that another attempt may succeed.
    pub is_overtaken: bool,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            is_overtaken: false,
        }
    }

    pub fn overtaken_if(self, is_overtaken: bool) -> Self {
        Self {
            is_overtaken,
            ..self
        }
    }
}

impl MayConflict for Failure {
    fn lost_a_race(&self) -> bool {
        self.is_overtaken
    }
}

/// Names a failure by what was tried, and by whether time ran out.
pub fn failed(refused: Code, timed_out: Code) -> impl Fn(Error) -> Failure {
    move |error| {
        let code = match error.cause {
            Cause::TimedOut(_) => &timed_out,
            _ => &refused,
        };
        Failure::new(code.clone(), error.cause.to_string())
    }
}

impl From<Failure> for VisitResult {
    fn from(failure: Failure) -> Self {
        Self::Failed {
            code: failure.code,
            message: failure.message.chars().take(LONGEST_MESSAGE).collect(),
        }
    }
}

impl Visitor<'_> {
    pub fn set<'a>(&'a self, metadata: &'a Meta, copy: &'a Value) -> LiveSet<'a> {
        LiveSet {
            member: self.member,
            kind: &self.kind.spec.target,
            metadata,
            copy,
        }
    }

    /// Whether the host still says what the decision was made from.
    pub async fn still_holds(&self, basis: &Basis) -> Result<bool, Error> {
        for fact in basis {
            let api = self
                .host
                .api(&fact.resource, &*fact.namespace)
                .metadata_only();
            let found: Vec<Partial> = match &fact.name {
                Some(name) => api.get(name).await?.into_iter().collect(),
                None => match api.list().await {
                    // A host with KubeFed's CRDs and RBAC has no policies.
                    Err(error) if fact.matches([]) && matches!(error.code(), Some(403 | 404)) => {
                        Vec::new()
                    }
                    list => list?,
                },
            };
            if !fact.matches(found.iter().map(|object| &object.metadata)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
