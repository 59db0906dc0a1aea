//! What the controller would do about one object in one member, found out by dry runs.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Finding, State, finding::Runs};
use crate::{
    api::{Meta, ObjectKey, Partial, Resource, config::Switch, member::Member, names},
    client::members::Link,
    cluster::{Api, Cluster, Error},
    copies::overwrite::{Obstacle, Overwrite, may_adopt},
    plan::{
        Wanted,
        copy::{Change, History, change, replacing_could_help, unserved},
        health,
        preview::{Difference, Goal, Planned, additions},
        removal::{Fate, Release, Removal, obstacle_to_replacing, replacements::WITHOUT_DATA},
        scheduling::images,
        update::update,
    },
};

/// How often a copy that changes under a dry run is read again.
const ATTEMPTS: usize = 3;

/// An object in a member, unparsed but for its metadata.
pub struct Live {
    pub metadata: Meta,
    json: Box<RawValue>,
}

#[derive(Deserialize)]
struct Written {
    metadata: Writers,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Writers {
    managed_fields: Vec<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
    subresource: String,
}

impl Live {
    pub fn read(member: &Cluster, json: Box<RawValue>) -> Result<Self, Error> {
        Ok(Self {
            metadata: member.parse::<Partial>(json.get().as_bytes())?.metadata,
            json,
        })
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }

    /// `None` unless it is a copy.
    pub fn runs(&self, kind: &Resource, judge: &health::Judge) -> Option<Box<Runs>> {
        let copy = serde_json::from_str(self.json.get())
            .ok()
            .filter(|_| self.metadata.is_managed())?;
        let health = judge.health(&copy);
        let has_containers = self.json.get().contains("\"containers\"");
        let images = if has_containers {
            images(kind, &self.value())
        } else {
            Vec::new()
        };
        Some(Box::new(Runs {
            health: health.given(None),
            replicas: health.replicas,
            images,
        }))
    }

    /// Whether nobody else has written anything but its status.
    fn is_all_ours(&self) -> bool {
        let is_ours = |writer: &Writer| {
            writer.manager == names::FIELD_MANAGER || writer.subresource == "status"
        };
        serde_json::from_str(self.json.get())
            .is_ok_and(|it: Written| it.metadata.managed_fields.iter().all(is_ours))
    }
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub host: &'a Cluster,
    pub link: &'a Link,
    pub member: &'a Member,
}

impl<'a> Judge<'a> {
    /// The finding, if the record of the last write proves the copy to be in sync.
    pub fn at_a_glance(self, planned: &'a Planned<'a>, live: &Live) -> Option<Finding<'a>> {
        let Goal::Copy(wanted) = planned.goal(self.member) else {
            return None;
        };
        let (proof, holds) = planned.proof(&self.link.name, &wanted, &live.metadata);
        if !holds || planned.doubt.is_some() {
            return None;
        }
        let mut finding = self.finding(planned, State::InSync);
        if !live.is_all_ours() {
            let live = live.value();
            finding.added = additions(&wanted, &live, &update(&wanted, &live, proof).carried);
        }
        Some(finding)
    }

    /// `live` is the object of that name if the list had one.
    pub async fn examine(
        self,
        planned: &'a Planned<'a>,
        live: Option<Live>,
    ) -> Option<Finding<'a>> {
        let managed = live.as_ref().filter(|live| live.metadata.is_managed());
        let unknown = |cause: String| self.finding(planned, State::Unknown).noting(cause);
        let judged = match (&planned.doubt, planned.goal(self.member)) {
            (Some(doubt), _) => return Some(unknown(doubt.clone())),
            (_, Goal::Fail(cause)) => {
                return Some(unknown(format!("no copy can be planned: {cause}")));
            }
            (_, Goal::Copy(wanted)) => {
                let judged = self.wanted(planned, &wanted, live).await;
                judged.map_err(|error| wanted.redact(&error.cause.to_string()))
            }
            (_, Goal::Keep(why)) => {
                return managed.map(|_| self.finding(planned, State::Kept).noting(why));
            }
            (_, Goal::Remove(why, removal)) => self
                .remove(planned, managed?, why, &removal)
                .await
                .map_err(|error| error.to_string()),
        };
        let mut finding = judged.unwrap_or_else(unknown);
        finding.notes.extend(
            planned
                .hold(self.member)
                .map(|hold| hold.to_string())
                .filter(|_| finding.state != State::InSync),
        );
        Some(finding)
    }

    fn finding(self, planned: &'a Planned<'a>, state: State) -> Finding<'a> {
        let mut finding = Finding::of(planned, &self.link.name, state);
        finding
            .notes
            .extend(planned.staging_remark(&self.link.name));
        finding
    }

    async fn wanted(
        self,
        planned: &'a Planned<'a>,
        wanted: &Wanted,
        live: Option<Live>,
    ) -> Result<Finding<'a>, Error> {
        // The list may lack unlabelled objects, and a template may name another version than was listed.
        let mut live = match live.filter(|_| wanted.resource == planned.kind.target) {
            Some(live) => Some(live),
            None => self.get(planned, &wanted.resource).await?,
        };
        let mut attempt = 1;
        loop {
            let judged = match &live {
                Some(live) => self.update(planned, wanted, live).await,
                None => self.create(planned, wanted).await,
            };
            match judged {
                Err(error) if matches!(error.code(), Some(404 | 409)) && attempt < ATTEMPTS => {
                    attempt += 1
                }
                judged => return judged,
            }
            live = self.get(planned, &wanted.resource).await?;
        }
    }

    async fn get(self, planned: &Planned<'_>, kind: &Resource) -> Result<Option<Live>, Error> {
        let ObjectKey { namespace, name } = &planned.copy_key();
        let read = async |member: &Cluster| {
            let json = member.api(kind, namespace.as_str()).get(name).await?;
            json.map(|json| Live::read(member, json)).transpose()
        };
        self.link.call(read).await
    }

    /// Has the member check a write, and store nothing.
    async fn dry_run<T>(
        self,
        planned: &Planned<'_>,
        wanted: &Wanted,
        write: impl AsyncFnOnce(&Api) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let namespace = planned.object.metadata.namespace.as_str();
        let call = async |member: &Cluster| {
            write(&member.api(&wanted.resource, namespace).dry_run(true)).await
        };
        self.link.call(call).await
    }

    async fn create(self, planned: &'a Planned<'a>, wanted: &Wanted) -> Result<Finding<'a>, Error> {
        if planned.has_finished(&self.link.name, wanted) {
            return Ok(self
                .finding(planned, State::InSync)
                .noting("the Job finished and was removed"));
        }
        let mut missing = self.finding(planned, State::Missing);
        if planned.starts_without_data(&self.link.name) {
            missing = missing.noting(WITHOUT_DATA);
        }
        let created = |copy| Difference::between(&wanted.resource, &Value::Null, copy);
        match self
            .dry_run(planned, wanted, async |api| {
                api.create(&wanted.object).await
            })
            .await
        {
            Ok(stored) => Ok(missing.showing(&created(&stored))),
            Err(error) if error.is_already_exists() => Err(error),
            Err(error) => Ok(missing
                .showing(&created(&wanted.object))
                .noting(unverified(wanted, &error))),
        }
    }

    async fn update(
        self,
        planned: &'a Planned<'a>,
        wanted: &Wanted,
        live: &Live,
    ) -> Result<Finding<'a>, Error> {
        let (proof, holds) = planned.proof(&self.link.name, wanted, &live.metadata);
        let adopts = planned.snapshot.config.sync_controller.adopt_resources == Switch::Enabled;
        let history = History {
            proof,
            is_last_write: false,
            may_adopt: may_adopt(self.host, adopts, &wanted.resource, &live.metadata).await?,
        };
        let (metadata, live) = (&live.metadata, live.value());
        let adopting = !metadata.is_managed();
        let (update, is_due) = match change(wanted, &live, metadata, history) {
            Change::Refuse(refusal) => {
                return Ok(self
                    .finding(planned, State::Conflicting)
                    .noting(refusal.message));
            }
            Change::Skip(update) => (update, false),
            Change::Update(update) | Change::Adopt(update) => (update, !holds),
        };
        let mut finding = self.finding(planned, State::InSync);
        finding.added = additions(wanted, &live, &update.carried);
        if !is_due {
            return Ok(finding);
        }
        let may_replace = replacing_could_help(metadata, proof)
            && obstacle_to_replacing(&wanted.resource, &planned.object.metadata).is_none();
        let mut is_replaced = false;
        let write = async |api: &Api| {
            let overwrite = Overwrite {
                api,
                wanted,
                live: &live,
                proof,
            };
            let answer = overwrite.send(&update).await;
            if let Err(refusal) = &answer
                && may_replace
            {
                is_replaced = matches!(overwrite.obstacle(refusal).await, Obstacle::TheOldCopy);
            }
            answer
        };
        let difference = match self.dry_run(planned, wanted, write).await {
            Ok(stored) => Difference::between(&wanted.resource, &live, &stored),
            Err(error) if matches!(error.code(), Some(404 | 409)) => return Err(error),
            Err(error) => {
                finding.state = if error.is_invalid() || is_replaced {
                    State::Drifted
                } else {
                    State::Unknown
                };
                finding.notes.push(unverified(wanted, &error));
                if is_replaced {
                    finding.notes.push(format!(
                        "{} lets an immutable copy be deleted and created again",
                        names::REPLACE
                    ));
                }
                Difference::unverified(&wanted.resource, &live, &update.body)
            }
        };
        if finding.state == State::InSync && !difference.is_empty() {
            finding.state = State::Drifted;
        }
        finding.notes.extend(
            adopting.then(|| "an object of that name exists, and would be adopted".to_owned()),
        );
        Ok(Finding {
            fields: difference.fields(&live),
            ..finding.showing(&difference)
        })
    }

    async fn remove(
        self,
        planned: &'a Planned<'a>,
        live: &Live,
        why: String,
        removal: &Removal,
    ) -> Result<Finding<'a>, Error> {
        let copy = live.value();
        let evidence = self.link.evidence(planned.kind, removal, &copy).await?;
        let difference = Difference::between(&planned.kind.target, &copy, &Value::Null);
        let deleted = self.finding(planned, State::ToDelete).showing(&difference);
        let mut finding = match removal.fate(&evidence) {
            Fate::Release(release) => {
                return Ok(self
                    .release(planned, &copy, &release)
                    .noting(why)
                    .noting(release.to_string()));
            }
            Fate::Held(hold) if hold.is_lasting() => {
                return Ok(self
                    .finding(planned, State::Kept)
                    .noting(why)
                    .noting(hold.to_string()));
            }
            Fate::Held(hold) if hold.says_why() => deleted.noting(hold.to_string()),
            Fate::Held(hold) => deleted.noting(why).noting(hold.to_string()),
            Fate::Delete => deleted.noting(why),
        };
        finding.notes.extend(
            planned
                .kind
                .is_namespaces()
                .then(|| "everything in the namespace goes too".to_owned()),
        );
        finding.notes.extend(
            live.metadata
                .is_terminating()
                .then(|| "it is already being deleted".to_owned()),
        );
        Ok(finding)
    }

    fn release(self, planned: &'a Planned<'a>, live: &Value, release: &Release) -> Finding<'a> {
        let mut released = live.clone();
        json_patch::merge(&mut released, &release.patch());
        let difference = Difference::between(&planned.kind.target, live, &released);
        Finding {
            fields: difference.fields(live),
            ..self.finding(planned, State::Drifted).showing(&difference)
        }
    }
}

/// Why a dry run gave no object.
fn unverified(wanted: &Wanted, error: &Error) -> String {
    let cause = wanted.redact(&error.cause.to_string());
    match error.code() {
        _ if error.is_unserved() => format!("unverified: {}", unserved(&wanted.resource)),
        Some(404) => "unverified: the namespace does not exist there yet".to_owned(),
        _ if error.is_invalid() => format!("the member refuses it: {cause}"),
        _ => format!("unverified: {cause}"),
    }
}
