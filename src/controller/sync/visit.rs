//! One visit to one copy: the only code that writes to members.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::{Value, json, value::RawValue};

use super::{
    basis::Basis,
    copy::{Reader, Seen},
};
use crate::controller::overwrite::{Obstacle, Overwrite, unserved};
use crate::{
    api::{
        Meta, Partial, Resource, federated::Code, kinds, names, type_config::FederatedType,
        version::ClusterVersion,
    },
    cluster::{Api, Cause, Cluster, Error, Ignored},
    controller::evidence::Surveyor,
    plan::{
        Proof, SpecVersions, Wanted,
        health::Vitals,
        removal::{Fate, Release, Removal},
        scheduling::copy_takes_its_volumes,
        update::{Ownership, Role, update},
    },
};

/// How often a write is built anew at once because the copy changed under it.
const CONFLICT_RETRIES: usize = 3;
const LONGEST_MESSAGE: usize = 1000;

pub struct Visit {
    pub host: Cluster,
    pub api: Api,
    pub target: Resource,
    pub name: String,
    pub reader: Arc<Reader>,
}

pub struct Write {
    pub wanted: Wanted,
    pub digest: String,
    pub versions: SpecVersions,
    /// The record's entry, if it is about this wanted copy.
    pub last: Option<ClusterVersion>,
    /// Whether that entry is known to be about our last write.
    pub confirmed: bool,
    pub expected: bool,
    pub may_adopt: bool,
    pub replace: Replace,
}

/// Whether a copy that cannot be updated may be deleted and made again.
pub enum Replace {
    /// With the way to allow it.
    Never(String),
    While(Basis),
}

pub enum Remove {
    /// Take the label off.
    Orphan,
    /// Delete it, if its fate says so.
    Delete(Box<Deletion>),
}

pub struct Deletion {
    pub kind: Arc<FederatedType>,
    pub removal: Removal,
    pub surveyor: Surveyor,
    pub options: Result<DeleteOptions, String>,
}

pub enum Outcome {
    /// The copy is as wanted. The entry has no digest while the template's annotations are dormant.
    InPlace {
        seen: Seen,
        entry: ClusterVersion,
        versions: SpecVersions,
        did: Option<Did>,
        undid: Option<String>,
    },
    /// There is no copy, or only one that is being deleted.
    Removed {
        remains: Option<Seen>,
        did: Option<Did>,
    },
    /// A Namespace or a CRD was only unlabelled, for the sake of what it holds.
    Spared(String),
    /// Something in the member keeps the copy there.
    Held {
        code: Code,
        message: String,
    },
    /// The host has moved on from what was cached.
    Outdated,
    Failed {
        code: Code,
        message: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Did {
    Create,
    Adopt,
    Update,
    Delete,
    Unlabel,
}

struct Failure(Code, String);

/// Names a failure by what was tried, and by whether time ran out.
fn failed(refused: Code, timed_out: Code) -> impl Fn(Error) -> Failure {
    move |error| {
        Failure(
            if matches!(error.cause, Cause::TimedOut(_)) {
                timed_out
            } else {
                refused
            },
            error.cause.to_string(),
        )
    }
}

fn conclude(result: Result<Outcome, Failure>, redact: impl Fn(&str) -> String) -> Outcome {
    result.unwrap_or_else(|Failure(code, message)| Outcome::Failed {
        code,
        message: redact(&message).chars().take(LONGEST_MESSAGE).collect(),
    })
}

impl Visit {
    pub async fn write(self, write: Write) -> Outcome {
        conclude(self.try_write(&write).await, |message| {
            write.wanted.redact(message)
        })
    }

    async fn try_write(&self, write: &Write) -> Result<Outcome, Failure> {
        let (not_created, not_updated) = (
            failed(Code::CreationFailed, Code::CreationTimedOut),
            failed(Code::UpdateFailed, Code::UpdateTimedOut),
        );
        let (mut expected, mut retries) = (write.expected, 0..CONFLICT_RETRIES);
        loop {
            let live: Option<Box<RawValue>> = if expected {
                self.api
                    .get(&self.name)
                    .await
                    .map_err(failed(Code::RetrievalFailed, Code::UpdateTimedOut))?
            } else {
                None
            };
            let error = match live {
                Some(live) => match self.update(write, &live).await? {
                    Ok(outcome) => return Ok(outcome),
                    Err(error)
                        if (error.is_conflict() || error.is_not_found())
                            && retries.next().is_some() =>
                    {
                        continue;
                    }
                    Err(error) => return Err(not_updated(error)),
                },
                None => match self.api.create(&write.wanted.object).await {
                    Ok(created) => {
                        let undid = write
                            .last
                            .as_ref()
                            .map(|_| "something keeps deleting the copy".to_owned());
                        return Ok(self.in_place(
                            write,
                            created,
                            Proof::None,
                            Some(Did::Create),
                            undid,
                        ));
                    }
                    Err(error) if error.is_unserved() => {
                        return Err(Failure(Code::CreationFailed, unserved(&self.target)));
                    }
                    Err(error) => error,
                },
            };
            // A quota or a webhook can refuse a create before the server notices that the object exists.
            let may_exist = error.is_already_exists() || (!expected && !error.is_unreachable());
            if !may_exist || retries.next().is_none() {
                return Err(not_created(error));
            }
            if !error.is_already_exists()
                && !matches!(self.api.get::<Ignored>(&self.name).await, Ok(Some(_)))
            {
                return Err(not_created(error));
            }
            expected = true;
        }
    }

    /// The inner error is the member's answer to the PUT.
    async fn update(
        &self,
        write: &Write,
        live: &RawValue,
    ) -> Result<Result<Outcome, Error>, Failure> {
        let unreadable = |_| {
            Failure(
                Code::RetrievalFailed,
                "the copy is nested too deeply to be read".to_owned(),
            )
        };
        let (vitals, live): (Vitals, Value) = (
            serde_json::from_str(live.get()).map_err(unreadable)?,
            serde_json::from_str(live.get()).map_err(unreadable)?,
        );
        let metadata = vitals.metadata.clone();
        if !metadata.is_managed() {
            self.check_adoption(write, &metadata).await?;
        }
        let proof = match &write.last {
            Some(entry) if entry.digest.is_empty() => Proof::KubeFeds(entry),
            Some(entry) => Proof::Ours(entry),
            None => Proof::None,
        };
        let update = update(&write.wanted, &live, proof);
        if update.needless && write.confirmed {
            return Ok(Ok(self.in_place(write, vitals, proof, None, None)));
        }
        let overwrite = Overwrite {
            api: &self.api,
            wanted: &write.wanted,
            live: &live,
            proof,
        };
        match overwrite.send::<Vitals>(&update).await {
            Ok(stored) if stored.metadata.resource_version == metadata.resource_version => {
                Ok(Ok(self.in_place(write, stored, proof, None, None)))
            }
            Ok(stored) => {
                let undid = update
                    .differs_at
                    .filter(|_| proof.is_about(&metadata.uid))
                    .and_then(|path| match Ownership::of(&live).writer(&live, &path) {
                        Some(writer) if writer.role == Role::Program => {
                            Some(format!("{:?} keeps changing {path}", writer.name))
                        }
                        Some(_) => None,
                        None => Some(format!("something keeps removing {path}")),
                    });
                Ok(Ok(self.in_place(
                    write,
                    stored,
                    proof,
                    Some(if metadata.is_managed() {
                        Did::Update
                    } else {
                        Did::Adopt
                    }),
                    undid,
                )))
            }
            // If this very copy was made from this very template, a new one would be refused just the same.
            Err(error) if metadata.is_managed() && !proof.is_about(&metadata.uid) => {
                match (overwrite.obstacle(&error).await, &write.replace) {
                    (Obstacle::TheOldCopy, _) => {
                        self.recreate(write, &metadata, &live, error).await
                    }
                    (Obstacle::TheNewCopy(error), Replace::While(_)) => Ok(Err(error)),
                    _ => Ok(Err(error)),
                }
            }
            Err(error) => Ok(Err(error)),
        }
    }

    async fn check_adoption(&self, write: &Write, found: &Meta) -> Result<(), Failure> {
        if found
            .labels
            .get(names::MANAGED)
            .is_some_and(|value| value == "false")
        {
            return Err(Failure(
                Code::ManagedLabelFalse,
                format!(
                    "an object of this name is labelled {}=false",
                    names::MANAGED
                ),
            ));
        }
        if !write.may_adopt
            && !self
                .is_hosts_namespace(found)
                .await
                .map_err(failed(Code::RetrievalFailed, Code::RetrievalFailed))?
        {
            return Err(Failure(
                Code::AlreadyExists,
                "an object of this name exists, and adoptResources is Disabled".to_owned(),
            ));
        }
        Ok(())
    }

    async fn recreate(
        &self,
        write: &Write,
        copy: &Meta,
        live: &Value,
        refusal: Error,
    ) -> Result<Result<Outcome, Error>, Failure> {
        let basis = match &write.replace {
            Replace::While(basis) => basis,
            Replace::Never(advice) => {
                let words = write.wanted.redact(&refusal.cause.to_string());
                let words = abridge(&words, LONGEST_MESSAGE - advice.len());
                return Err(Failure(Code::UpdateFailed, format!("{words}; {advice}")));
            }
        };
        let not_deleted = failed(Code::DeletionFailed, Code::DeletionTimedOut);
        if !basis.holds().await.map_err(&not_deleted)? {
            return Ok(Ok(Outcome::Outdated));
        }
        if copy.is_terminating() {
            return Err(Failure(
                Code::UpdateFailed,
                "the old copy is still being deleted".to_owned(),
            ));
        }
        // Its Pods and claims wait for the new copy, which adopts them.
        let options = DeleteOptions {
            propagation_policy: copy_takes_its_volumes(live).then(|| "Orphan".to_owned()),
            ..DeleteOptions::default()
        };
        self.delete_exactly(copy, options)
            .await
            .map_err(&not_deleted)?;
        let created = self
            .api
            .create(&write.wanted.object)
            .await
            .map_err(failed(Code::CreationFailed, Code::CreationTimedOut))?;
        Ok(Ok(self.in_place(
            write,
            created,
            Proof::None,
            Some(Did::Create),
            None,
        )))
    }

    fn in_place(
        &self,
        write: &Write,
        copy: Vitals,
        proof: Proof,
        did: Option<Did>,
        undid: Option<String>,
    ) -> Outcome {
        let seen = Seen {
            vouched: true,
            ..self.seen(copy)
        };
        let mut entry = ClusterVersion {
            version: seen.version.to_string(),
            ..ClusterVersion::default()
        };
        if !proof.is_dormant() {
            (entry.uid, entry.digest) = (seen.uid.to_string(), write.digest.clone());
        }
        Outcome::InPlace {
            seen,
            entry,
            versions: write.versions.clone(),
            did,
            undid,
        }
    }

    fn seen(&self, copy: Vitals) -> Seen {
        self.reader.seen(copy)
    }

    pub async fn remove(self, remove: Remove, basis: Basis) -> Outcome {
        let failure = match remove {
            Remove::Delete(_) => failed(Code::DeletionFailed, Code::DeletionTimedOut),
            Remove::Orphan => failed(Code::LabelRemovalFailed, Code::LabelRemovalTimedOut),
        };
        let mut retries = 0..CONFLICT_RETRIES;
        let result = loop {
            match self.try_remove(&remove, &basis).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                result => break result.map_err(&failure),
            }
        };
        conclude(result, str::to_owned)
    }

    async fn try_remove(&self, remove: &Remove, basis: &Basis) -> Result<Outcome, Error> {
        let gone = Outcome::Removed {
            remains: None,
            did: None,
        };
        let Some(json) = self.api.get::<Box<RawValue>>(&self.name).await? else {
            return Ok(gone);
        };
        let copy: Vitals = self.api.parse(&json)?;
        if !copy.metadata.is_managed() {
            return Ok(gone);
        }
        let Remove::Delete(deletion) = remove else {
            return self
                .release(
                    &copy.metadata,
                    Release::Orphan("it has no federated object"),
                    basis,
                )
                .await;
        };
        let Deletion {
            kind,
            removal,
            surveyor,
            options,
        } = &**deletion;
        let evidence = surveyor
            .evidence(kind, removal, &self.api.parse(&json)?)
            .await?;
        if copy.metadata.is_terminating() && !evidence.is_hosts_namespace {
            return Ok(Outcome::Removed {
                remains: Some(self.seen(copy)),
                did: None,
            });
        }
        let fate = removal.fate(&evidence);
        if let Some((code, why)) = fate.hold() {
            return Ok(Outcome::Held {
                code,
                message: why.to_owned(),
            });
        }
        if let Fate::Release(release) = fate {
            return self.release(&copy.metadata, release, basis).await;
        }
        let options = match options.clone() {
            Ok(options) => options,
            Err(message) => {
                return Ok(Outcome::Failed {
                    code: Code::DeletionFailed,
                    message,
                });
            }
        };
        if !basis.holds().await? {
            return Ok(Outcome::Outdated);
        }
        self.delete_exactly(&copy.metadata, options).await?;
        let remains = self.managed_copy().await?.map(|copy| self.seen(copy));
        Ok(Outcome::Removed {
            remains,
            did: Some(Did::Delete),
        })
    }

    async fn release(
        &self,
        copy: &Meta,
        release: Release,
        basis: &Basis,
    ) -> Result<Outcome, Error> {
        if !basis.holds().await? {
            return Ok(Outcome::Outdated);
        }
        let mut patch = release.patch();
        patch["metadata"]["resourceVersion"] = json!(copy.resource_version);
        self.api.merge::<Ignored>(&self.name, &patch).await?;
        Ok(match release {
            Release::Holds(_) => Outcome::Spared(release.to_string()),
            _ => Outcome::Removed {
                remains: None,
                did: Some(Did::Unlabel),
            },
        })
    }

    async fn managed_copy(&self) -> Result<Option<Vitals>, Error> {
        Ok(self
            .api
            .get::<Vitals>(&self.name)
            .await?
            .filter(|copy| copy.metadata.is_managed()))
    }

    /// Deletes the copy only if it is still exactly what was read, label included.
    async fn delete_exactly(&self, copy: &Meta, options: DeleteOptions) -> Result<(), Error> {
        let asked = options.preconditions.unwrap_or_default();
        let options = DeleteOptions {
            preconditions: Some(Preconditions {
                uid: asked.uid.or_else(|| Some(copy.uid.clone())),
                resource_version: asked
                    .resource_version
                    .or_else(|| Some(copy.resource_version.clone())),
            }),
            // The server's default for a Job would leave its Pods running.
            propagation_policy: options
                .propagation_policy
                .or_else(|| Some("Background".to_owned())),
            grace_period_seconds: options.grace_period_seconds,
            ..DeleteOptions::default()
        };
        self.api.delete_with(&self.name, options).await.map(drop)
    }

    /// The host may be its own member, and the namespace that holds the federated objects must never go.
    async fn is_hosts_namespace(&self, found: &Meta) -> Result<bool, Error> {
        if !self.target.is(&kinds::NAMESPACE) {
            return Ok(false);
        }
        let own: Option<Partial> = self
            .host
            .api(&kinds::NAMESPACE, None)
            .get(&self.name)
            .await?;
        Ok(own.is_some_and(|own| own.metadata.uid == found.uid))
    }
}

/// Cuts out the middle, where a server quotes the whole field between its name and what is wrong with it.
fn abridge(text: &str, longest: usize) -> String {
    let (length, half) = (text.chars().count(), longest / 4);
    if length <= longest / 2 {
        text.to_owned()
    } else {
        text.chars()
            .take(half)
            .chain(" ... ".chars())
            .chain(text.chars().skip(length - half))
            .collect()
    }
}
