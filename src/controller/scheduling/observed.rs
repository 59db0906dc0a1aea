//! What the preferences depend on, kept current by watches that run only while a preference needs them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::sync::mpsc;

use super::{
    collection::{Collection, Concerns, News},
    job::{Job, Sight},
};
use crate::{
    api::{
        ObjectKey, Resource,
        federated::FederatedObject,
        kinds, names,
        preference::Preference,
        type_config::{FederatedType, TypeConfig},
    },
    cluster::Error,
    controller::context::{Context, Roster},
    plan::scheduling::{Running, scheduled_type},
};

/// A member, its connection, and a type there.
type CopiesKey = (String, u64, Resource);

pub struct Observed {
    context: Context,
    inbox: mpsc::UnboundedSender<News<Observed>>,
    roster: Arc<Roster>,
    preferences: Collection<Preference>,
    type_configs: Option<Collection<TypeConfig>>,
    types: Vec<FederatedType>,
    /// Targets and FederatedNamespaces, by federated type.
    federated: BTreeMap<Resource, Collection<FederatedObject>>,
    copies: BTreeMap<CopiesKey, Collection<Running>>,
}

impl Observed {
    pub fn start(context: Context) -> (Self, mpsc::UnboundedReceiver<News<Observed>>) {
        let (inbox, news) = mpsc::unbounded_channel::<News<Self>>();
        let api = context.host.api(&kinds::PREFERENCE, context.confinement());
        let preferences = Collection::start(
            api,
            &inbox,
            |it| Some(&mut it.preferences),
            |concerns| concerns,
        );
        let roster = context.members.borrow().clone();
        let (federated, copies) = Default::default();
        (
            Self {
                context,
                inbox,
                roster,
                preferences,
                type_configs: None,
                types: Vec::new(),
                federated,
                copies,
            },
            news,
        )
    }

    pub fn set_roster(&mut self, roster: Arc<Roster>) {
        self.roster = roster;
    }

    /// Starts the watches that the preferences need, and ends the others.
    pub fn adjust_watches(&mut self) {
        let (context, inbox) = (&self.context, &self.inbox);
        let kinds: BTreeSet<_> = self
            .preferences
            .objects
            .values()
            .map(|it| it.spec.target_kind.as_str())
            .collect();
        let configs = (!kinds.is_empty()).then(|| {
            let api = context
                .host
                .api(&kinds::TYPE_CONFIG, context.system_namespace.as_str());
            let start = || Collection::start(api, inbox, |it| it.type_configs.as_mut(), everything);
            self.type_configs.take().unwrap_or_else(start)
        });
        self.types = configs
            .iter()
            .flat_map(|it| it.objects.values())
            .map(|it| FederatedType::from(&**it))
            .collect();
        self.type_configs = configs;

        let targets: Vec<_> = kinds
            .iter()
            .filter_map(|kind| scheduled_type(kind, &self.types))
            .collect();
        let namespaces = self.types.iter().find(|each| each.is_namespaces());
        let mut before = std::mem::take(&mut self.federated);
        for each in targets.iter().copied().chain(namespaces) {
            let (key, api) = (
                each.federated.clone(),
                context.host.api(&each.federated, context.confinement()),
            );
            let concerns: fn(_) -> _ = if each.is_namespaces() {
                whole_namespace
            } else {
                |concerns| concerns
            };
            let start =
                || Collection::start(api, inbox, move |it| it.federated.get_mut(&key), concerns);
            self.federated.insert(
                each.federated.clone(),
                before.remove(&each.federated).unwrap_or_else(start),
            );
        }

        let mut before = std::mem::take(&mut self.copies);
        for (name, connection) in self
            .roster
            .members
            .iter()
            .filter_map(|(name, it)| Some((name, it.connection.as_ref()?)))
        {
            for each in &targets {
                let key = (name.clone(), connection.id, each.target.clone());
                let running = before.remove(&key).unwrap_or_else(|| {
                    let (key, api) = (
                        key.clone(),
                        connection.cluster.api(&each.target, context.confinement()),
                    );
                    let api = api.labelled(names::MANAGED_SELECTOR);
                    Collection::start(
                        api,
                        inbox,
                        move |it| it.copies.get_mut(&key),
                        |concerns| concerns,
                    )
                });
                self.copies.insert(key, running);
            }
        }
    }

    pub fn concerned(&self, concerns: &Concerns) -> Vec<ObjectKey> {
        match concerns {
            Concerns::None => Vec::new(),
            Concerns::All => self.preferences.objects.keys().cloned().collect(),
            Concerns::Namespace(namespace) => self
                .preferences
                .in_namespace(namespace)
                .map(|it| it.0.clone())
                .collect(),
            Concerns::Object(object) => {
                let neighbours = self.preferences.in_namespace(&object.namespace);
                let concerned = neighbours
                    .filter(|(key, it)| *key == object || it.target_name() == object.name);
                concerned.map(|(key, _)| key.clone()).collect()
            }
        }
    }

    fn host_health(&self) -> impl Iterator<Item = &Option<Result<(), Error>>> {
        let federated = self.federated.values().map(|it| &it.health);
        [&self.preferences.health]
            .into_iter()
            .chain(self.type_configs.iter().map(|it| &it.health))
            .chain(federated)
    }

    /// Whether a watch has yet to get its first reply.
    pub fn is_loading(&self) -> bool {
        self.host_health()
            .chain(self.copies.values().map(|it| &it.health))
            .any(Option::is_none)
    }

    /// Why the host cannot be read. A type that is not served has no objects, which is no failure.
    pub fn failure(&self) -> Option<&Error> {
        self.host_health()
            .filter_map(|health| health.as_ref()?.as_ref().err())
            .find(|error| !error.is_not_found())
    }

    /// Everything that one preference is judged by; `None` if it is gone, or something has yet to be read.
    pub fn job(&self, key: &ObjectKey) -> Option<Job> {
        let preference = self
            .preferences
            .objects
            .get(key)
            .filter(|_| self.preferences.is_current())?
            .clone();
        self.type_configs.as_ref().filter(|it| it.is_current())?;
        let target = ObjectKey::new(&key.namespace, preference.target_name());
        let rivals = self
            .preferences
            .in_namespace(&key.namespace)
            .filter(|(_, it)| it.target_name() == target.name);
        let mut job = Job::new(
            self.context.clone(),
            preference.clone(),
            rivals.map(|(_, it)| (**it).clone()).collect(),
        );
        job.absences = self.roster.absences.clone();
        let Some(kind) = scheduled_type(&preference.spec.target_kind, &self.types) else {
            return Some(job);
        };

        let objects = self
            .federated
            .get(&kind.federated)
            .filter(|it| it.is_current())?;
        job.kind = Some(kind.federated.clone());
        let Some(object) = objects.objects.get(&target) else {
            job.objects = objects
                .in_namespace(&key.namespace)
                .map(|(_, it)| it.clone())
                .collect();
            return Some(job);
        };
        job.objects = vec![object.clone()];
        if let Some(namespaces) = self.types.iter().find(|each| each.is_namespaces()) {
            let namespaces = self
                .federated
                .get(&namespaces.federated)
                .filter(|it| it.health.is_some())?;
            job.namespace = namespaces
                .objects
                .get(&ObjectKey::new(&key.namespace, &key.namespace))
                .cloned();
        }
        for (name, joined) in self.roster.members.iter() {
            let mut sight = Sight::Unknown;
            if let Some(connection) = &joined.connection {
                let copies =
                    self.copies
                        .get(&(name.clone(), connection.id, kind.target.clone()))?;
                if copies.health.as_ref()?.is_ok() {
                    let copy = copies.objects.get(&target).cloned();
                    sight = copy.map_or(Sight::Absent, |copy| {
                        Sight::Present(copy, connection.cluster.clone())
                    });
                }
            }
            job.members.push((joined.member.clone(), sight));
        }
        Some(job)
    }
}

fn everything(concerns: Concerns) -> Concerns {
    if matches!(concerns, Concerns::None) {
        concerns
    } else {
        Concerns::All
    }
}

fn whole_namespace(concerns: Concerns) -> Concerns {
    if let Concerns::Object(key) = concerns {
        Concerns::Namespace(key.namespace)
    } else {
        concerns
    }
}
