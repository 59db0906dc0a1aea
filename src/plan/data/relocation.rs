//! Which objects a move takes, and how their placements read once it is over.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use super::lookup::{beside, copy_in};
use super::{
    lookup::must_stay, object_name::ObjectName, refusals, together::own_content, under_way::Frozen,
};
use crate::{
    api::{
        Meta,
        code::Code,
        kinds,
        moves::{DataChoice, Memory, Move, MoveSpec, MoveStatus, Phase},
        names,
        selector::Placement,
    },
    plan::{
        Hold, Verdict, Why,
        preview::{Planned, Snapshot, Usages},
        rollout::Due,
        scheduling::{dependencies, is_workload},
        wanted::{classes_after_move, mapped_classes},
    },
};

/// A move, as far as the host's objects are concerned. It is stored in the Move's status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Relocation {
    /// Empty if no member is known to have the data.
    pub from: String,
    pub to: String,
    pub data: DataChoice,
    /// Whether it only gives the workloads a second member, which starts empty.
    pub source_stays: bool,
    /// Those that have claims.
    pub workloads: Vec<ObjectName>,
    pub others: Vec<ObjectName>,
    pub frozen: Vec<Frozen>,
    replacements: Vec<Replacement>,
}

/// An object whose placement is to name the destination.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Replacement {
    object: ObjectName,
    /// The members that it is then to name no more.
    leaves: BTreeSet<String>,
}

/// Working it out.
impl Relocation {
    /// Of the `chosen` objects, among the `plans` of the host as it is. `None` if there is nothing to do.
    pub fn of(plans: &[Planned], chosen: &[&Planned], spec: &MoveSpec) -> Result<Option<Self>> {
        ensure!(spec.from != spec.to, "--from and --to name the same member");
        let mut chosen = chosen.to_vec();
        chosen.retain(|planned| !planned.object.metadata.is_terminating());
        let leaders = leaders(&chosen, spec)?;
        let from = match source(&leaders, spec)? {
            None if !spec.keep_placement => source_of_the_rest(&chosen, &leaders, spec)?,
            from => from,
        };
        let Some(from) = from else {
            return Ok(None);
        };
        let mut relocation = Self {
            source_stays: spec.data == DataChoice::LeaveBehind
                && only_adds(&leaders, &from, &spec.to),
            from,
            to: spec.to.clone(),
            data: spec.data,
            ..Self::default()
        };
        for planned in relocation.taken(plans, &chosen, &leaders, spec) {
            relocation.take(planned).with_context(|| planned.title())?;
        }
        relocation.freeze_stamps(plans, spec)?;
        Ok(Some(relocation))
    }

    /// The chosen objects that have to move, and all that cannot stay without them.
    fn taken<'a>(
        &self,
        plans: &'a [Planned<'a>],
        chosen: &[&Planned],
        leaders: &[&Planned],
        spec: &MoveSpec,
    ) -> Vec<&'a Planned<'a>> {
        let Self { from, to, .. } = self;
        let chosen = names_of(chosen);
        let leaders = names_of(leaders);
        let is_asked_for = |planned: &Planned| {
            let name = ObjectName::of(planned);
            if leaders.contains(&name) {
                return is_in(planned, from) || (from.is_empty() && !runs_in(planned, to));
            }
            let has_to_go = if spec.keep_placement || self.source_stays {
                planned.plan.waits_for_data(to)
            } else {
                !runs_in(planned, to)
            };
            chosen.contains(&name) && is_in(planned, from) && has_to_go
        };
        let (mut taken, mut left): (Vec<_>, Vec<_>) = plans
            .iter()
            .filter(|planned| !planned.object.metadata.is_terminating())
            .partition(|planned| is_asked_for(planned));
        left.retain(|planned| is_in(planned, from) || from.is_empty());
        let mut next = 0;
        while let Some(&leader) = taken.get(next) {
            let needed = self.needed_by(leader, plans);
            taken.extend(left.extract_if(.., |other| {
                self.belongs_with(other, leader)
                    || (needed.contains(&ObjectName::of(other)) && self.gets_there(other, &chosen))
            }));
            next += 1;
        }
        taken
    }

    /// Whether it names the same claims, or is in the source only for their sake.
    fn belongs_with(&self, other: &Planned, workload: &Planned) -> bool {
        let Some(data) = &workload.plan.data else {
            return false;
        };
        let its_claims = other.plan.data.as_ref().map(|data| &data.claims);
        let shares_a_claim = other.key().namespace == workload.key().namespace
            && its_claims.is_some_and(|claims| claims.overlaps(&data.claims));
        let company = other.plan.company.as_ref();
        let kept_by = company.and_then(|company| company.beside.as_ref());
        let is_kept_by_it = kept_by
            .is_some_and(|key| *key.kind == workload.kind.name() && key.object() == workload.key());
        if self.source_stays {
            return shares_a_claim && other.plan.waits_for_data(&self.to);
        }
        shares_a_claim || is_kept_by_it
    }

    fn needed_by(&self, workload: &Planned, plans: &[Planned]) -> BTreeSet<ObjectName> {
        let Ok(copy) = copy_in(workload, &self.from) else {
            return BTreeSet::new();
        };
        let named = dependencies(&workload.kind.target, &copy).into_iter();
        let federated = named.filter_map(|(kind, name)| beside(workload, plans, &kind, &name));
        federated.map(ObjectName::of).collect()
    }

    /// Whether something that a workload needs is in the destination without an edit, and must have the source's
    /// revision or storage class there.
    fn gets_there(&self, needed: &Planned, chosen: &BTreeSet<ObjectName>) -> bool {
        let may_differ = needed.plan.staging.is_some()
            || needed.kind.target.is(&kinds::PERSISTENT_VOLUME_CLAIM)
            || chosen.contains(&ObjectName::of(needed));
        follows(needed, &self.from) || (may_differ && needed.plan.is_placed_in(&self.to))
    }

    fn take(&mut self, planned: &Planned) -> Result<()> {
        let Self { from, to, .. } = &*self;
        let plan = &planned.plan;
        let name = ObjectName::of(planned);
        ensure!(
            !plan.mounts_claims || !runs_in(planned, to) || self.data == DataChoice::UseDestination,
            "it runs in {to} already, with data of its own there; take that member out of its placement first"
        );
        if self.data == DataChoice::Carry {
            refusals::check_at_rest(planned, from)?;
        }
        let is_placed_anew = !plan.is_placed_in(to) || plan.keeps_data_in(from);
        if is_placed_anew && !self.source_stays && !follows(planned, from) {
            ensure!(
                !plan.has_preference,
                "a ReplicaSchedulingPreference places it; change that instead"
            );
            let waiting = plan.selected().filter(|member| plan.waits_for_data(member));
            let source = (!must_stay(planned)).then_some(from.as_str());
            let leaves = waiting.chain(source).filter(|member| member != to);
            self.replacements.push(Replacement {
                object: name.clone(),
                leaves: leaves.map(str::to_owned).collect(),
            });
        }
        self.frozen.extend(self.freeze(planned)?);
        if plan.mounts_claims {
            self.workloads.push(name);
        } else {
            self.others.push(name);
        }
        Ok(())
    }

    /// `None` for an object without Pods, and for one of which the source is due nothing.
    fn freeze(&self, planned: &Planned) -> Result<Option<Frozen>> {
        if !is_workload(planned.kind, &planned.object) && !planned.plan.mounts_claims {
            return Ok(None);
        }
        let spec = planned.object.read_spec()?;
        let world = planned.world();
        let subject = planned.subject(&spec);
        let own = own_content(&world, &subject);
        let own_digest = own.digest();
        let source = planned.snapshot.member(&self.from);
        let model = if source.is_some() {
            &self.from
        } else {
            &self.to
        };
        let is_withheld = source
            .and_then(|member| planned.hold(member))
            .is_some_and(|hold| matches!(hold, Hold::Rollout { .. }));
        if is_withheld || matches!(planned.plan.due(model), Some(Due::Withdrawn)) {
            return Ok(None);
        }
        let former = planned.plan.former_content(&world, &subject, model);
        let mut content = former.map_err(anyhow::Error::msg)?.unwrap_or(own);
        // A tenant may read the Move, and is to learn no more of a policy than its Pods there do.
        let sides = [source, planned.snapshot.member(&self.to)];
        for (_, rules) in &mut content.policies {
            rules.retain(|rule| {
                let mut members = sides.iter().flatten();
                members.any(|member| rule.target_clusters.selects(&member.metadata) != Some(false))
            });
        }
        Ok(Some(Frozen {
            object: ObjectName::of(planned),
            content,
            own_digest,
            stamps: BTreeMap::new(),
        }))
    }

    /// Those of the destination follow from what it is due once the move is under way.
    fn freeze_stamps(&mut self, plans: &[Planned], spec: &MoveSpec) -> Result<()> {
        let Some(restarting) = plans.iter().find(|planned| !planned.plan.stamps.is_empty()) else {
            return Ok(());
        };
        let snapshot = self.applied_to(restarting.snapshot, spec)?;
        let plans = snapshot.plans(&Usages::default());
        for frozen in &mut self.frozen {
            let stamps = &frozen.object.find(&plans)?.plan.stamps;
            for member in [&self.from, &self.to] {
                let Some(stamps) = stamps.get(member) else {
                    continue;
                };
                let known = stamps
                    .iter()
                    .filter_map(|stamp| Some((stamp.annotation(), stamp.value.clone()?)));
                frozen.stamps.insert(member.clone(), known.collect());
            }
        }
        Ok(())
    }
}

/// What it comes to.
impl Relocation {
    pub fn objects(&self) -> impl Iterator<Item = &ObjectName> {
        self.workloads.iter().chain(&self.others)
    }

    /// The host as it is while the move prepares, but with the placements that it ends with.
    pub fn applied_to(&self, snapshot: &Snapshot, spec: &MoveSpec) -> Result<Snapshot> {
        let plans = snapshot.plans(&Usages::default());
        let mut after = snapshot.clone();
        for planned in self.objects().filter_map(|name| name.find(&plans).ok()) {
            let mut collections = after.collections.iter_mut();
            if let Some(patch) = self.conclusion(planned, &spec.storage_classes)?
                && let Some(all) = collections.find(|all| all.kind == *planned.kind)
                && let Some(object) = all.objects.get_mut(&planned.key())
            {
                let mut json = json!(object);
                json_patch::merge(&mut json, &patch);
                *object = serde_json::from_str(&json.to_string())?;
            }
        }
        let metadata = Meta::named(&snapshot.system_namespace, "this move");
        let mut preparing = Move::new(&kinds::MOVE, metadata, spec.clone());
        preparing.status = Some(MoveStatus {
            phase: Phase::Preparing,
            from: self.from.clone(),
            workloads: self.workloads.clone(),
            others: self.others.clone(),
            memory: Memory {
                relocation: Some(json!(self)),
                ..Memory::default()
            },
            ..MoveStatus::default()
        });
        after
            .moves
            .retain(|other| !self.objects().any(|name| other.takes(name)));
        after.moves.push(preparing);
        Ok(after)
    }

    /// Refuses a move that would change more than where its objects are. `plans` are those of [`Self::applied_to`].
    pub fn check(&self, plans: &[Planned]) -> Result<()> {
        let Self { from, to, .. } = self;
        let carries_data = self.data == DataChoice::Carry && !self.workloads.is_empty();
        for name in self.objects() {
            let planned = name.find(plans)?;
            let mut checked = refusals::check_destination(planned, plans, from, to);
            if carries_data && planned.plan.frozen_in(to).is_some() {
                checked =
                    checked.and_then(|()| refusals::check_overrides(planned, plans, from, to));
            }
            checked.with_context(|| planned.title())?;
        }
        Ok(())
    }

    /// The members that an object is placed in once the move is over.
    pub fn members_after(&self, planned: &Planned) -> Vec<String> {
        let plan = &planned.plan;
        // A policy chooses among the members of a list, and might not choose the destination.
        let mut members = match listed(planned) {
            Some(members) if plan.ruling.decision.is_none() => members,
            _ => plan.placed().map(str::to_owned).collect(),
        };
        if let Some(replacement) = self.replacement_of(planned) {
            members.retain(|member| !replacement.leaves.contains(member));
            if !members.contains(&self.to) {
                members.push(self.to.clone());
            }
        }
        members
    }

    /// Whether the move edits the object's placement.
    pub fn places_anew(&self, planned: &Planned) -> bool {
        self.replacement_of(planned).is_some()
    }

    fn replacement_of(&self, planned: &Planned) -> Option<&Replacement> {
        let name = ObjectName::of(planned);
        let mut all = self.replacements.iter();
        all.find(|replacement| replacement.object == name)
    }

    /// The merge patch after which an object says by itself what the move has made of it. `None` once it does. What
    /// others have added to its placement meanwhile stays.
    pub fn conclusion(
        &self,
        planned: &Planned,
        classes: &BTreeMap<String, String>,
    ) -> Result<Option<Value>> {
        let mut patch = Value::Null;
        let members = self.members_after(planned);
        if self.places_anew(planned) && listed(planned).as_ref() != Some(&members) {
            patch["spec"]["placement"] = json!(Placement::named(&members));
        }
        let metadata = &planned.object.metadata;
        let states_classes =
            planned.plan.mounts_claims || planned.kind.target.is(&kinds::PERSISTENT_VOLUME_CLAIM);
        let mut by_member = mapped_classes(metadata);
        let mapped = classes_after_move(metadata, &self.from, &self.to, classes);
        if states_classes && !mapped.is_empty() && by_member.get(&self.to) != Some(&mapped) {
            by_member.insert(self.to.clone(), mapped);
            let json = serde_json::to_string(&by_member)?;
            patch["metadata"]["annotations"][names::STORAGE_CLASSES] = json.into();
        }
        Ok((!patch.is_null()).then_some(patch))
    }

    /// What an application is to remember in place of `remembered`, unless that can stay. `parts` are its objects.
    pub fn remembered_after(
        &self,
        remembered: Option<&Placement>,
        parts: &[&Planned],
    ) -> Option<Placement> {
        let first = parts.first()?;
        let Some(remembered) = remembered else {
            // A policy would send a new object to where the others have just been taken from.
            let by_policy = || {
                parts
                    .iter()
                    .filter(|part| part.plan.ruling.decision.is_some())
            };
            let members = by_policy().flat_map(|part| self.members_after(part));
            let is_overruled = by_policy().any(|part| self.places_anew(part));
            return is_overruled.then(|| Placement::named(BTreeSet::from_iter(members)));
        };
        let mut members: Vec<_> = match &remembered.clusters {
            Some(listed) => listed.iter().map(|member| &member.name).collect(),
            None => {
                let all = first.snapshot.members.iter().map(|member| &member.metadata);
                let matching = all.filter(|member| remembered.selects(member) == Some(true));
                matching.map(|member| &member.name).collect()
            }
        };
        let replacements = self.replacements.iter();
        let left = BTreeSet::from_iter(replacements.flat_map(|replacement| &replacement.leaves));
        if members.contains(&&self.to) || !members.iter().any(|member| left.contains(member)) {
            return None;
        }
        members.retain(|member| !left.contains(member));
        members.push(&self.to);
        Some(Placement::named(members))
    }
}

/// The objects that say where the move starts from: those with claims, or else those with Pods.
fn leaders<'a>(chosen: &[&'a Planned<'a>], spec: &MoveSpec) -> Result<Vec<&'a Planned<'a>>> {
    let waits = |planned: &Planned| waits_in(planned, &spec.to);
    let has_claims = |planned: &Planned| planned.plan.mounts_claims;
    let mut leaders = chosen.to_vec();
    if chosen.iter().any(|planned| has_claims(planned)) {
        leaders.retain(|planned| has_claims(planned));
    } else {
        leaders.retain(|planned| is_workload(planned.kind, &planned.object) || waits(planned));
    }
    if spec.keep_placement {
        leaders.retain(|planned| waits(planned));
        return Ok(leaders);
    }
    ensure!(
        !leaders.is_empty(),
        "no workload is chosen; to move other objects, edit their spec.placement"
    );
    Ok(leaders)
}

/// `None` if all is in the destination already.
fn source(leaders: &[&Planned], spec: &MoveSpec) -> Result<Option<String>> {
    let to = spec.to.as_str();
    let carries = spec.data == DataChoice::Carry;
    let given_up = leaders.iter().flat_map(|leader| leader.plan.data_sources());
    let mut candidates: BTreeSet<_> = given_up.filter(|member| *member != to).collect();
    let has_its_own = |leader: &&&Planned| !carries && leader.plan.keeps_data_in(to);
    if candidates.is_empty() || !spec.from.is_empty() {
        let homes = leaders.iter().filter(|leader| !has_its_own(leader));
        candidates.extend(homes.flat_map(|leader| homes_of(leader)));
        candidates.remove(to);
    }
    // One that waits for nothing is asked to move too, and must not be left out in silence.
    if !spec.keep_placement {
        let settled = leaders
            .iter()
            .filter(|leader| leader.plan.data_sources().next().is_none());
        let homes = settled.map(|leader| homes_of(leader));
        candidates.extend(homes.filter(|homes| !homes.contains(to)).flatten());
    }
    if !spec.from.is_empty() {
        candidates.retain(|member| *member == spec.from);
    }
    if candidates.len() > 1 {
        let all = Vec::from_iter(candidates).join(", ");
        bail!("it could leave any of {all}; choose one with --from");
    }
    if let Some(only) = candidates.first() {
        return Ok(Some((*only).to_owned()));
    }
    let has_arrived =
        |leader: &Planned| runs_in(leader, to) || (carries && homes_of(leader).contains(to));
    match leaders.iter().find(|leader| !has_arrived(leader)) {
        None => Ok(None),
        // No member has current data, or the one that had it has left.
        Some(leader) if !carries && leader.plan.mounts_claims && spec.from.is_empty() => {
            Ok(Some(String::new()))
        }
        Some(leader) => {
            let from = Some(spec.from.as_str()).filter(|from| !from.is_empty());
            bail!(
                "{} does not run in {}; see `kubefedctl explain`",
                leader.title(),
                from.unwrap_or("any member")
            )
        }
    }
}

/// Whether the destination is a second member for the workloads, or the data in the source is not theirs at all, but
/// that of a workload which names a claim of the same name.
fn only_adds(leaders: &[&Planned], from: &str, to: &str) -> bool {
    let is_in_both =
        |leader: &&Planned| leader.plan.is_placed_in(to) && leader.plan.keeps_data_in(from);
    let is_a_stranger = |leader: &&Planned| {
        let plan = &leader.plan;
        let is_left_out = matches!(plan.members.get(from), Some(Verdict::Excluded(_)));
        plan.is_placed_in(to) && is_left_out && plan.data_homes().any(|home| home == from)
    };
    leaders.iter().any(is_in_both) || leaders.iter().all(is_a_stranger)
}

/// The data is in the destination already. An earlier move may have left other workloads where it was.
fn source_of_the_rest(
    chosen: &[&Planned],
    leaders: &[&Planned],
    spec: &MoveSpec,
) -> Result<Option<String>> {
    let to = &spec.to;
    let is_misplaced = |planned: &&&Planned| {
        let plan = &planned.plan;
        plan.selects(to)
            && !plan.is_placed_in(to)
            && plan.placed().any(|member| plan.waits_for_data(member))
    };
    if let Some(planned) = chosen.iter().find(is_misplaced) {
        let placed = Vec::from_iter(planned.plan.placed()).join(", ");
        bail!(
            "{} is with its data in {to} already, but its placement asks for {placed}; correct that where it is written, as with `kubefedctl apply --clusters {to}`",
            planned.title()
        );
    }
    let data = leaders.iter().flat_map(|leader| &leader.plan.data);
    let mut former = BTreeSet::from_iter(data.flat_map(|data| &data.status.left_behind));
    if !spec.from.is_empty() {
        former = [&spec.from].into();
    }
    let has_some = |member: &&String| {
        chosen.iter().any(|planned| {
            !planned.plan.mounts_claims
                && is_workload(planned.kind, &planned.object)
                && runs_in(planned, member)
                && !runs_in(planned, to)
        })
    };
    Ok(former.into_iter().find(has_some).cloned())
}

/// The controller also goes by the marks on the claims, which these plans have not seen.
fn waits_in(planned: &Planned, member: &str) -> bool {
    let plan = &planned.plan;
    let entry = planned.object.status.entry(member);
    let is_reported = entry.is_some_and(|entry| entry.has_code(Code::WaitingForData));
    plan.waits_for_data(member) || (plan.mounts_claims && plan.selects(member) && is_reported)
}

fn runs_in(planned: &Planned, member: &str) -> bool {
    let plan = &planned.plan;
    plan.selects(member) && !waits_in(planned, member) && !plan.stops.contains_key(member)
}

/// The members in which it has its data or, without any, runs.
fn homes_of<'a>(planned: &'a Planned) -> BTreeSet<&'a str> {
    let with_data = BTreeSet::from_iter(planned.plan.data_homes());
    if !with_data.is_empty() {
        return with_data;
    }
    let selected = planned.plan.selected();
    selected.filter(|member| runs_in(planned, member)).collect()
}

/// The member may have left the federation, and be no more than a name in a list.
fn is_in(planned: &Planned, member: &str) -> bool {
    let plan = &planned.plan;
    let is_listed = || listed(planned).is_some_and(|all| all.iter().any(|name| name == member));
    homes_of(planned).contains(member)
        || runs_in(planned, member)
        || (plan.is_placed_in(member) && !plan.waits_for_data(member))
        || (!plan.members.contains_key(member) && is_listed())
}

/// Whether it is in the member because a workload is, and so goes along by itself.
fn follows(planned: &Planned, member: &str) -> bool {
    let why = planned.plan.members.get(member).map(Verdict::why);
    matches!(why, Some(Why::Dependency | Why::FollowsWorkload))
}

fn listed(planned: &Planned) -> Option<Vec<String>> {
    let clusters = planned.object.read_spec().ok()?.placement?.clusters?;
    Some(clusters.into_iter().map(|member| member.name).collect())
}

fn names_of(plans: &[&Planned]) -> BTreeSet<ObjectName> {
    plans
        .iter()
        .map(|planned| ObjectName::of(planned))
        .collect()
}
