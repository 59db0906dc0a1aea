//! [`Planner`]: which plans a change outdates, and making them again.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use super::{
    applications::Applications,
    dependencies::Dependencies,
    object_plan::ObjectPlan,
    observer::{Observer, observe},
    phase::Phase,
    relations::Relations,
    stale::Stale,
};
use crate::{
    api::{
        ObjectKey,
        code::Reason,
        data::ClaimNames,
        federated::{FederatedObject, FederatedSpec},
        hook::run_of,
        kinds,
        member::Member,
    },
    plan::{
        autoscaling::Following,
        data::{company::Company, records::RecordNews, source::DataSource},
        host::{Gone, Host, Stored, Touched},
        ids::{ObjectId, ObjectMap},
        key::Key,
        label_set::LabelSet,
        placement::{self, pod_selector},
        restart::is_setting,
        rollout::{self, Staging},
        scheduling,
        services::Backend,
        subject::{Observed, Subject},
        verdict::Plan,
        wanted::{Dependency, Wanted},
    },
};

/// Each object's plan, and each wanted copy.
pub struct Planner {
    purpose: Purpose,
    plans: ObjectMap<Arc<ObjectPlan>>,
    phases: ObjectMap<Phase>,
    stale: Stale,
    dependencies: Dependencies,
    /// What the workloads need where their data is.
    needs_with_data: Dependencies,
    applications: Applications,
    relations: Relations,
}

/// What the plans are made for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A first decision is acted on before it is stored, and so holds from then on.
    Act,
    /// The reasoning behind each decision is kept.
    Explain,
}

/// What became of one outdated plan.
pub enum Step {
    /// It waits for something to load.
    Blocked(ObjectId),
    Planned {
        id: ObjectId,
        before: Option<Arc<ObjectPlan>>,
    },
}

/// What a workload takes along.
struct Needs {
    by_policy: Vec<Dependency>,
    with_data: Vec<Dependency>,
}

/// What is planned.
impl Planner {
    pub fn of(&self, id: ObjectId) -> Option<&ObjectPlan> {
        self.shared(id).map(Arc::as_ref)
    }

    pub fn shared(&self, id: ObjectId) -> Option<&Arc<ObjectPlan>> {
        self.plans.get(id)
    }

    pub fn plan(&self, id: ObjectId) -> Option<&Plan> {
        self.of(id).map(|planned| &*planned.plan)
    }

    pub fn phase(&self, id: ObjectId) -> Phase {
        self.phases.get(id).copied().unwrap_or_default()
    }

    pub fn is_stale(&self, stored: Stored) -> bool {
        self.stale.contains(stored)
    }

    pub fn wants_capacity(&self) -> bool {
        self.plans
            .values()
            .any(|planned| planned.plan.ruling.wants_capacity)
    }

    /// Whether some workload restarts when a ConfigMap or Secret changes.
    pub fn has_restarts(&self) -> bool {
        self.relations.any_restarts()
    }

    /// The workloads that a change of this object restarts.
    pub fn restarted_by(&self, setting: &Key) -> &BTreeSet<Key> {
        self.relations.restarted_by(setting)
    }

    /// The objects that are in a rollout, or that its policy selects.
    pub fn staged_by(&self, unit: &ObjectKey) -> &BTreeSet<Key> {
        self.relations.staged_by(unit)
    }

    /// The types of the workloads that need an object in a member.
    pub fn types_needing(&self, key: &Key, member: &str) -> BTreeSet<String> {
        let mut types = self.dependencies.types_needing(key, member);
        types.extend(self.needs_with_data.types_needing(key, member));
        types
    }

    /// The workloads that a Service selects.
    pub fn backends<'a>(
        &'a self,
        host: &'a Host,
        service: &Key,
        selector: &LabelSet,
    ) -> Vec<Backend<'a>> {
        let possible = self
            .relations
            .possible_backends(&service.namespace, selector);
        possible
            .into_iter()
            .flatten()
            .filter_map(|key| self.backend(host, key))
            .filter(|backend| selector.selects(&backend.plan.pod_labels))
            .collect()
    }

    fn backend<'a>(&'a self, host: &'a Host, key: &Key) -> Option<Backend<'a>> {
        let stored = host.find(key)?;
        Some(Backend {
            object: stored.object,
            plan: self.plan(stored.id)?,
        })
    }

    /// What a planned object's copies are built from.
    pub fn subject<'a>(
        &'a self,
        host: &'a Host,
        stored: Stored<'a>,
        spec: &'a FederatedSpec,
    ) -> Subject<'a> {
        static NOWHERE: BTreeSet<String> = BTreeSet::new();
        let namespace = host.namespace_of(stored);
        let autoscaler = self.relations.autoscaler_of(stored);
        Subject {
            kind: stored.kind,
            object: stored.object,
            spec,
            namespace: namespace.and_then(|namespace| self.plan(namespace.id)),
            has_preference: host.preference_of(stored.object).is_some(),
            needed_in: self
                .of(stored.id)
                .map_or(&NOWHERE, |planned| &planned.needed_in),
            autoscaled_from: autoscaler.map(|following| following.min_replicas),
            autoscaler_absences: autoscaler.map_or(&[], |following| &following.absences),
            backends: &[],
        }
    }

    /// Builds again the copy that the current plan wants in a member, or says why there is none.
    pub fn wanted(&self, host: &Host, stored: Stored, member: &Member) -> Result<Wanted, String> {
        let plan = self.plan(stored.id).ok_or("it has yet to be planned")?;
        let spec = stored
            .object
            .read_spec()
            .map_err(|error| error.to_string())?;
        let subject = self.subject(host, stored, &spec);
        let wanted = plan.wanted(&host.world(), &subject, member);
        wanted.map_err(|refusal| refusal.message)
    }

    /// What a member is due of a ConfigMap or a Secret, if that is known.
    fn due_setting(&self, host: &Host, key: &Key, member: &Member) -> Option<Wanted> {
        let stored = host.find(key)?;
        let plan = self.plan(stored.id)?;
        if !plan.gives_content_to(stored.object, &member.metadata.name) {
            return None;
        }
        self.wanted(host, stored, member).ok()
    }
}

/// Outdating plans.
impl Planner {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            plans: ObjectMap::default(),
            phases: ObjectMap::default(),
            stale: Stale::default(),
            dependencies: Dependencies::default(),
            needs_with_data: Dependencies::default(),
            applications: Applications::default(),
            relations: Relations::default(),
        }
    }

    /// Outdates the plans that a change could alter, and no others.
    pub fn follow(&mut self, host: &Host, touched: &Touched) {
        match touched {
            Touched::Edited(id, _) => {
                if let Some(stored) = host.get(*id) {
                    self.follow_edit(host, stored);
                }
            }
            Touched::Status(id) => {
                if let Some(stored) = host.get(*id)
                    && self.reads_status(stored)
                {
                    self.outdate(stored);
                }
            }
            Touched::Gone(gone) => self.forget(host, gone),
            Touched::Listing => {
                let blocked = self.stale.take_blocked();
                self.outdate_keys(host, blocked);
                if !host.kinds().are_loading() {
                    self.outdate_where(host, |_, plan| plan.awaits_company());
                }
            }
            Touched::Types | Touched::Members | Touched::AllRules => {
                self.outdate_where(host, |_, _| true);
            }
            Touched::Member { before, after } => self.outdate_where(host, |object, plan| {
                plan.is_affected(host.policies(), object, before, after)
            }),
            Touched::Absences => self.outdate_where(host, |_, plan| {
                let decision = plan.ruling.decision.as_ref();
                decision.is_some_and(|decision| decision.reason == Reason::MemberMissing)
            }),
            Touched::Policies(policies) => self.outdate_where(host, |object, _| {
                let mut policies = policies.iter();
                policies.any(|(policy, selectors)| scheduling::selects(policy, selectors, object))
            }),
            Touched::RolloutPolicies(news) if news.changed.is_empty() => {}
            Touched::RolloutPolicies(news) => self.outdate_where(host, |object, _| {
                news.changed
                    .iter()
                    .any(|policy| rollout::selects(policy, object))
            }),
            Touched::Rollout(unit) => {
                // A revived object is part of no unit while no member is due a revision that names it.
                let mut keys = host.revived().clone();
                let staged = self.staged_by(unit).iter();
                keys.extend(staged.filter(|key| !self.stays_at_rest(host, key)).cloned());
                self.outdate_keys(host, keys);
            }
            Touched::DataRecords(RecordNews::All) => self.all_claims_changed(host),
            Touched::DataRecords(RecordNews::Claims(namespace, names)) => {
                self.claims_changed(host, namespace, |claims| claims.overlaps(names));
            }
            Touched::Schedulers => self.outdate_where(host, |_, plan| plan.ruling.ask.is_some()),
            Touched::Preferences(keys) | Touched::Moves(keys) => {
                self.outdate_keys(host, keys.clone())
            }
        }
    }

    /// For what the host does not tell: time that has passed, an answer, or a change in a member.
    pub fn outdate(&mut self, stored: Stored) {
        self.stale.add(stored);
    }

    pub fn capacity_changed(&mut self, host: &Host) {
        self.outdate_where(host, |_, plan| plan.ruling.wants_capacity);
    }

    /// Outdates the workloads in a namespace whose claims are meant.
    pub fn claims_changed(
        &mut self,
        host: &Host,
        namespace: &str,
        are_meant: impl Fn(&ClaimNames) -> bool,
    ) {
        let with_claims = self.relations.with_claims_in(&namespace.into()).iter();
        for stored in with_claims.filter_map(|key| host.find(key)) {
            let data = self
                .plans
                .get(stored.id)
                .and_then(|planned| planned.plan.data.as_ref());
            if data.is_some_and(|data| are_meant(&data.claims)) {
                self.stale.add(stored);
            }
        }
    }

    pub fn all_claims_changed(&mut self, host: &Host) {
        self.outdate_where(host, |_, plan| plan.data.is_some());
    }

    /// An object without a plan is stale already.
    fn outdate_where(
        &mut self,
        host: &Host,
        is_affected: impl Fn(&FederatedObject, &Plan) -> bool,
    ) {
        for stored in host.objects() {
            if self
                .plan(stored.id)
                .is_none_or(|plan| is_affected(stored.object, plan))
            {
                self.outdate(stored);
            }
        }
    }

    fn outdate_keys(&mut self, host: &Host, keys: impl IntoIterator<Item = Key>) {
        for stored in keys.into_iter().filter_map(|key| host.find(&key)) {
            self.outdate(stored);
        }
    }

    /// Whether every member was due the object's own content before a rollout's step, and still is. Most of a unit's
    /// objects are not part of any one change.
    fn stays_at_rest(&self, host: &Host, key: &Key) -> bool {
        let is_at_rest =
            |staging: &Staging| staging.members.is_empty() && staging.unproven.is_none();
        if let Some(stored) = host.find(key)
            && let Some(old) = self
                .plan(stored.id)
                .and_then(|plan| plan.staging.as_deref())
            && is_at_rest(old)
            && let Ok(spec) = stored.object.read_spec()
            && let Some(new) = rollout::stage(&host.world(), &self.subject(host, stored, &spec))
        {
            return is_at_rest(&new) && new.unit == old.unit && new.going_back == old.going_back;
        }
        false
    }

    /// Its dependencies are needed wherever its status shows a copy. That also tells where it stays with data, and
    /// whether a Job that moves or has claims has run, and which members have an install.
    fn reads_status(&self, stored: Stored) -> bool {
        let bears_on_data = |plan: &Plan| {
            plan.company.is_some()
                || plan.moving.is_some()
                || (plan.mounts_claims && stored.kind.target.is(&kinds::JOB))
        };
        run_of(&stored.object.metadata) > 0
            || self.dependencies.takes_any(stored.key)
            || self.plan(stored.id).is_some_and(bears_on_data)
    }

    fn follow_edit(&mut self, host: &Host, stored: Stored) {
        self.outdate(stored);
        self.applications.follow_edit(stored);
        let following = if stored.object.metadata.is_terminating() {
            None
        } else {
            Following::of(&stored.kind.target, stored.object)
        };
        let workloads = self
            .relations
            .follow_autoscaler(host, stored.key, following);
        self.outdate_keys(host, workloads);
    }

    fn forget(&mut self, host: &Host, gone: &Gone) {
        let before = self.plans.remove(gone.id);
        self.phases.remove(gone.id);
        self.stale.forget(&gone.key);
        self.relations.follow_plan(&gone.key, &Plan::default());
        let mut followers = self.relations.follow_autoscaler(host, &gone.key, None);
        followers.extend(self.dependencies.set(&gone.key, Vec::new()));
        followers.extend(self.needs_with_data.set(&gone.key, Vec::new()));
        followers.extend(self.applications.forget(&gone.key));
        self.outdate_keys(host, followers);
        self.outdate_what_follows(host, &gone.key, before.as_ref().map(|old| &*old.plan), None);
    }

    /// The contents of a namespace, a workload's Services and autoscalers, and the workloads that a setting restarts.
    fn outdate_what_follows(
        &mut self,
        host: &Host,
        key: &Key,
        old: Option<&Plan>,
        new: Option<&Plan>,
    ) {
        let mut followers = self.services_following(host, key, old, new);
        // Autoscalers that name each other would otherwise be planned for ever.
        if self.relations.following(key).is_none() {
            let follows_it = |autoscaler: &&Key| {
                self.relations.followed_workload(host, autoscaler).as_ref() == Some(key)
            };
            let naming = self.relations.autoscalers_naming(key).iter();
            followers.extend(naming.filter(follows_it).cloned());
        }
        let [were, are] = [old, new]
            .map(|plan| plan.map(|plan| (&plan.members, &plan.problem, plan.awaits_company())));
        if key.is_of_namespaces() && were != are {
            followers.extend(host.contents_of(&key.namespace));
        }
        self.outdate_keys(host, followers);
        // So would a ConfigMap that is shaped like a workload, and names itself.
        if new.is_none_or(|plan| plan.stamps.is_empty()) {
            for workload in self.relations.restarted_by(key) {
                self.stale.add_for_restart(workload);
            }
        }
    }

    fn services_following(
        &self,
        host: &Host,
        workload: &Key,
        old: Option<&Plan>,
        new: Option<&Plan>,
    ) -> Vec<Key> {
        // A Service also stays while its workload is leaving, whether or not a policy sends it along.
        let has_moved = old
            .zip(new)
            .is_some_and(|(old, new)| old.members != new.members);
        let leads = |plan: &&Plan| has_moved || plan.takes_along_under.is_some();
        let leading = [old.filter(leads), new.filter(leads)];
        let [was, is] = leading.map(|plan| {
            plan.map(|plan| (&plan.members, &plan.takes_along_under, &plan.pod_labels))
        });
        if was == is {
            return Vec::new();
        }
        let mut services = Vec::new();
        for plan in leading.into_iter().flatten() {
            let selects_it = |service: &&Key| {
                let service = host.find(service).and_then(|stored| self.plan(stored.id));
                service.is_some_and(|service| service.pod_selector.selects(&plan.pod_labels))
            };
            let possible = self
                .relations
                .possible_services(&workload.namespace, &plan.pod_labels);
            services.extend(possible.into_iter().filter(selects_it).cloned());
        }
        services
    }
}

/// Making plans.
impl Planner {
    /// Makes the first outdated plan again, which may outdate others. `None` once all are up to date.
    pub fn plan_next(&mut self, host: &Host, observer: &dyn Observer) -> Option<Step> {
        let stored =
            std::iter::from_fn(|| self.stale.take_next()).find_map(|key| host.find(&key))?;
        let Stored { id, key, .. } = stored;
        if !host.can_plan(&key.kind) {
            self.stale.block(key.clone());
            return Some(Step::Blocked(id));
        }
        let object = self.with_first_decision(stored);
        let decided = Stored {
            object: &object,
            ..stored
        };
        let (planned, needs) = self.make_plan(host, decided, observer);

        let plan = planned.plan.clone();
        let before = self.plans.remove(id);
        self.plans.insert(id, Arc::new(planned));
        self.relations.follow_plan(key, &plan);
        let mut followers = self.dependencies.set(key, needs.by_policy);
        followers.extend(self.needs_with_data.set(key, needs.with_data));
        followers.extend(self.applications.follow_plan(stored, &plan));
        self.outdate_keys(host, followers);
        self.outdate_what_follows(
            host,
            key,
            before.as_ref().map(|old| &*old.plan),
            Some(&plan),
        );
        Some(Step::Planned { id, before })
    }

    /// The object, with the decision that is being acted on if its status has none yet.
    fn with_first_decision<'a>(&self, stored: Stored<'a>) -> Cow<'a, FederatedObject> {
        let mut object = Cow::Borrowed(stored.object);
        if self.purpose == Purpose::Act
            && object.status.scheduling.is_none()
            && let Some(decision) = self
                .plan(stored.id)
                .and_then(|plan| plan.ruling.decision.as_ref())
        {
            object.to_mut().status.scheduling = Some(decision.clone());
        }
        object
    }

    fn make_plan(
        &self,
        host: &Host,
        stored: Stored,
        observer: &dyn Observer,
    ) -> (ObjectPlan, Needs) {
        let world = host.world();
        let spec = stored.object.read_spec();
        let empty = FederatedSpec::default();
        let subject = Subject {
            needed_in: &self.dependencies.members_needing(stored.key),
            ..self.subject(host, stored, spec.as_ref().unwrap_or(&empty))
        };
        let mut plan = match &spec {
            Ok(_) => {
                let sight =
                    |member: &Member, claims: &ClaimNames| observer.sight(stored, member, claims);
                let mut observed = if placement::is_decided_by_policy(&world, &subject) {
                    observe(observer, stored, world.members)
                } else {
                    Observed::default()
                };
                observed.data = Some(DataSource {
                    records: host.data_records(),
                    sight: &sight,
                    preference: host.preference_of(stored.object),
                    is_moving: (host.moves().of(stored.key))
                        .is_some_and(|moving| !moving.is_pass()),
                    is_preview: self.purpose == Purpose::Explain,
                });
                let subject = Subject {
                    backends: &self.followed_backends(host, stored.key, &subject),
                    ..subject
                };
                let alone = placement::plan(&world, &subject, &observed);
                match self.company(host, observer, stored, &alone, &subject) {
                    None => alone,
                    Some(company) => {
                        let observed = Observed {
                            company: Some(&company),
                            ..observed
                        };
                        placement::plan(&world, &subject, &observed)
                    }
                }
            }
            Err(error) => Plan::failed(&world, stored.object, error.to_string()),
        };
        plan.stamps = plan.stamps(&world, &subject, |target, name, member| {
            self.due_setting(host, &stored.key.beside(target, name), member)
        });
        if self.purpose == Purpose::Act {
            plan.ruling.explanation = Vec::new();
            plan.ruling.left_out.clear();
        }
        let needs = Needs {
            by_policy: plan.dependencies(&world, &subject),
            with_data: plan.needs_with_data(&world, &subject),
        };
        (ObjectPlan::new(plan, &world, &subject), needs)
    }

    /// How data overrules what an object gets `alone`: that of its application, or of a workload that needs it.
    fn company(
        &self,
        host: &Host,
        observer: &dyn Observer,
        stored: Stored,
        alone: &Plan,
        subject: &Subject,
    ) -> Option<Company> {
        let applications = &self.applications;
        let mut company = applications.company(host, observer, stored, alone, subject);
        let needed_in = self.needs_with_data.members_needing(stored.key);
        if let Some(company) = &mut company {
            let is_needed =
                |member: &String| needed_in.contains(member) || subject.needed_in.contains(member);
            company.waiting.retain(|member| !is_needed(member));
        }
        for member in needed_in {
            if !alone.selects(&member) {
                company.get_or_insert_default().kept_in.insert(member);
            }
        }
        company
    }

    /// An autoscaler's workload. Only a policy that takes dependencies along makes a Service's plan depend on its own.
    fn followed_backends<'a>(
        &'a self,
        host: &'a Host,
        key: &Key,
        subject: &Subject,
    ) -> Vec<Backend<'a>> {
        if subject.kind.target.is(&kinds::SERVICE)
            && let Some(policy) = host.policies().governing(subject.object)
            && policy.spec.propagate_dependencies
        {
            return self.backends(host, key, &pod_selector(subject.kind, subject.spec));
        }
        let workload = self.relations.followed_workload(host, key);
        Vec::from_iter(workload.and_then(|workload| self.backend(host, &workload)))
    }

    /// Works out where an object is in its life, once all plans are up to date.
    pub fn enter_phase(&mut self, host: &Host, stored: Stored) -> Phase {
        let phase = match self.plan(stored.id) {
            Some(plan) if self.is_whole(host, stored, plan) => Phase::of(host, stored, plan),
            _ => Phase::Unplanned,
        };
        self.phases.insert(stored.id, phase);
        phase
    }

    /// Whether nothing that is still loading could make the plan another.
    fn is_whole(&self, host: &Host, stored: Stored, plan: &Plan) -> bool {
        let following = self.relations.following(stored.key);
        let is_workload = !plan.scale_selector.is_empty();
        let entries = &stored.object.status.clusters;
        let awaits_a_type = host.kinds().loading().any(|kind| {
            let target = &kind.spec.target;
            let may_stamp_it = !plan.stamps.is_empty() && is_setting(target);
            // A workload would have its count put back.
            let may_scale_it = is_workload && target.is(&kinds::AUTOSCALER);
            let may_be_followed = following.is_some_and(|following| following.is_of_type(target));
            let took_it_along = entries
                .iter()
                .any(|entry| entry.needed_by.contains(&*kind.name));
            may_stamp_it || may_scale_it || may_be_followed || took_it_along
        });
        let namespace = host.namespace_of(stored);
        let namespace = namespace.and_then(|namespace| self.plan(namespace.id));
        let awaits_data = plan.awaits_company() || namespace.is_some_and(Plan::awaits_company);
        host.can_plan(&stored.key.kind) && !awaits_a_type && !awaits_data
    }
}
