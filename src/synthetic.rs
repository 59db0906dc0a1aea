//! The engine alone, in a fleet whose servers answer every request at once. The benchmark measures it.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::{
    api::{
        Meta, change::Change, federated::FederatedObject, kinds, member::Member, names,
        type_config::FederatedType, version::ClusterVersion,
    },
    engine::{
        Effect, Engine, Input, Mode, Now, Settings,
        input::Roster,
        task::{ObjectWrite, RecordsWritten, Reply, Task},
        visit::{Operation, Purpose, Visit, VisitResult},
    },
    plan::host::{PolicyChange, Reach},
};

/// An engine, and stand-ins for the host and the members.
pub struct SyntheticFleet {
    engine: Engine,
    roster: Roster,
    now: Now,
    template: Value,
    objects: usize,
    version: u64,
    /// How many copies have been written.
    pub copies: usize,
}

fn listed<T>(objects: Vec<T>) -> Change<T> {
    Change::Listed {
        objects,
        unreadable: Vec::new(),
    }
}

impl SyntheticFleet {
    /// Propagates this many Deployments to every member, and returns when the engine is at rest.
    pub fn propagate(template: Value, objects: usize, members: usize) -> Result<Self> {
        let now = Now {
            instant: Instant::now(),
            date: jiff::Timestamp::now(),
        };
        let config = Arc::new(serde_json::from_value(json!({"scope": "Cluster"}))?);
        let settings = Settings {
            config,
            system_namespace: names::DEFAULT_SYSTEM_NAMESPACE.into(),
            mode: Mode::Continuous,
        };
        let member = |number| {
            let name = format!("member-{number:04}");
            let labels = [("env".to_owned(), "prod".to_owned())].into();
            let metadata = Meta {
                uid: name.clone(),
                labels,
                ..Meta::named("", &name)
            };
            (
                Arc::new(Member {
                    metadata,
                    ..Member::default()
                }),
                Some(1),
            )
        };
        let roster = Roster {
            members: (0..members).map(member).collect(),
            ..Roster::default()
        };
        let mut fleet = Self {
            engine: Engine::new(settings, now),
            roster,
            now,
            template,
            objects,
            version: 1,
            copies: 0,
        };

        let mut policies = vec![
            PolicyChange::Schedulers(listed(Vec::new())),
            PolicyChange::Preferences(listed(Vec::new())),
            PolicyChange::Moves(listed(Vec::new())),
        ];
        for reach in Reach::BOTH {
            policies.push(PolicyChange::Propagation(reach, listed(Vec::new())));
            policies.push(PolicyChange::Overrides(reach, listed(Vec::new())));
            policies.push(PolicyChange::Rollouts(reach, listed(Vec::new())));
        }
        for change in policies {
            fleet.settle(Input::Policies(Box::new(change)))?;
        }
        fleet.settle(Input::Members(fleet.roster.clone()))?;
        let types = [kinds::NAMESPACE, kinds::DEPLOYMENT].map(|target| {
            let kind = FederatedType::wrapping(
                &target,
                names::DEFAULT_FEDERATED_GROUP,
                names::DEFAULT_FEDERATED_VERSION,
            );
            (kind.name(), kind)
        });
        fleet.settle(Input::Types(types.into()))?;
        // The records are written in a pause.
        fleet.now.instant += Duration::from_secs(60);
        fleet.settle(Input::Tick)?;
        Ok(fleet)
    }

    /// Sets a label of the first member.
    pub fn relabel(&mut self, key: &str, value: &str) -> Result<()> {
        if let Some((member, _)) = self.roster.members.first_mut() {
            Arc::make_mut(member)
                .metadata
                .labels
                .insert(key.into(), value.into());
        }
        self.settle(Input::Members(self.roster.clone()))
    }

    fn settle(&mut self, input: Input) -> Result<()> {
        let mut effects = VecDeque::from(self.engine.handle(input, self.now));
        while let Some(effect) = effects.pop_front() {
            if let Effect::Start(id, task) = effect {
                let reply = Box::new(self.perform(*task)?);
                effects.extend(self.engine.handle(Input::Reply(id, reply), self.now));
            }
        }
        Ok(())
    }

    fn perform(&mut self, task: Task) -> Result<Reply> {
        self.version += 1;
        let stored = |metadata| Meta {
            resource_version: self.version.to_string(),
            ..metadata
        };
        Ok(match task {
            Task::WatchObjects(kind) => {
                Reply::Objects(kind.name.clone(), listed(self.objects_of(&kind.spec)?))
            }
            Task::WatchCopies(member, kind) => {
                Reply::Copies(member, kind.name.clone(), listed(Vec::new()))
            }
            Task::ReadLedgers { unit, .. } => Reply::Ledgers(unit, Default::default()),
            Task::ListRecords(_) => Reply::Records(Vec::new()),
            Task::WriteObject(key, _, ObjectWrite::Finalizers(object)) => {
                Reply::ObjectWritten(key, Ok(stored(object.metadata)))
            }
            Task::WriteObject(key, _, ObjectWrite::Status(write)) => {
                Reply::ObjectWritten(key, Ok(stored(write.0)))
            }
            Task::WriteRecords(write) => Reply::RecordsWritten(
                write.key,
                RecordsWritten {
                    versions: Some(Ok(stored(write.owner))),
                    collected: None,
                },
            ),
            Task::Visit(visit) => self.visit(visit)?,
            _ => bail!("the synthetic fleet does not perform such a task"),
        })
    }

    fn visit(
        &mut self,
        Visit {
            key,
            member,
            kind,
            purpose,
            ..
        }: Visit,
    ) -> Result<Reply> {
        let Purpose::Write(write) = purpose else {
            bail!("the synthetic fleet removes no copy");
        };
        self.copies += 1;
        let uid = uuid::Uuid::from_u128(self.version.into()).to_string();
        let copy = json!({
            "metadata": {"uid": uid, "generation": 1, "labels": write.wanted.object["metadata"]["labels"]},
            "spec": {"replicas": 2},
            "status": {"observedGeneration": 1, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2, "availableReplicas": 2},
        });
        let seen = kind.reduce(serde_json::from_str(&copy.to_string())?);
        let entry = ClusterVersion {
            version: seen.version.clone(),
            uid: seen.uid.clone(),
            digest: write.digest,
            ..ClusterVersion::default()
        };
        let operation = Some(Operation::Create);
        Ok(Reply::Visited(
            member,
            key,
            VisitResult::InPlace {
                seen,
                entry,
                versions: write.versions,
                operation,
                conflict: None,
            },
        ))
    }

    fn objects_of(&self, kind: &FederatedType) -> Result<Vec<FederatedObject>> {
        let object = |name: String, template: &Value| {
            let metadata = json!({"name": name, "namespace": "shop", "uid": name, "generation": 1, "resourceVersion": "1"});
            let spec = json!({"template": template, "placement": {"clusterSelector": {"matchLabels": {"env": "prod"}}}});
            Ok(serde_json::from_str(
                &json!({"kind": kind.federated.kind, "metadata": metadata, "spec": spec})
                    .to_string(),
            )?)
        };
        if kind.is_namespaces() {
            return Ok(vec![object("shop".into(), &json!({}))?]);
        }
        (0..self.objects)
            .map(|number| object(format!("app-{number}"), &self.template))
            .collect()
    }
}
