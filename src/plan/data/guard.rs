//! Putting a workload's placement to [`decide`], and the decision into its plan.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    case::{Ask, Case, Freeze, Recording, Side},
    claim_names,
    decide::{Decision, decide},
    hook_runs,
    records::Listing,
    sight::Reading,
    source::DataSource,
    stop::StopReason,
    together::is_hook,
    wait::Wait,
    whereabouts::Whereabouts,
};
use crate::{
    api::{
        code::Code,
        condition::Condition,
        data::{ClaimNames, DataRecordSpec, DataStatus, Moved},
        federated::{FederatedObject, Share},
        kinds,
        mark::Home,
        member::Member,
        moves::ObjectName,
        names,
        preference::{Preference, SCHEDULED},
    },
    plan::{
        hold::Hold,
        pause::Pause,
        rollout::Due,
        scheduling::{self, Written},
        subject::Subject,
        verdict::{Plan, Verdict},
        why::Why,
        world::World,
    },
};

/// Keeps a workload with its data: it is selected where that is, waits elsewhere, and is stopped on superseded claims.
pub fn guard(world: &World, subject: &Subject, source: DataSource, plan: &mut Plan) {
    let mut claims = claim_names::of_plan(world, subject, plan);
    if claims.is_empty() {
        return;
    }
    let metadata = &subject.object.metadata;
    let workload = ObjectName {
        kind: subject.kind.name(),
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone(),
    };
    let record = source.records.of(&workload).map(|record| &record.spec);
    // A member that is due an older revision may still mount what that named.
    if plan.is_held_by_a_rollout()
        && let Some(record) = record
    {
        claims.add(record.claims.clone());
    }
    let others = source.records.in_namespace(&workload.namespace);
    let others = others.map(|other| &other.spec);
    let company = plan.company.as_ref();
    let failover = company.and_then(|company| company.failover.as_ref());
    let case = Case {
        seed: &metadata.uid,
        record,
        other_records: others
            .filter(|other| other.workload != workload && other.claims.overlaps(&claims))
            .collect(),
        remembered: remembered(subject.object),
        moved: Moved::on(metadata).unwrap_or_default(),
        sides: sides(world, subject, source, plan, &claims),
        asks_for_one_member: asks_for_one_member(world, subject),
        asks_for_members: plan.asks_for_members,
        app_failed_over_from: failover
            .map(|failover| failover.from.clone())
            .unwrap_or_default(),
        failed_over: plan.ruling.failed_over.clone(),
        recording: match source.records.listing() {
            _ if source.is_preview => Recording::Assumed,
            Listing::Unserved => Recording::Impossible,
            _ => Recording::Awaited,
        },
        freeze: freeze(subject, source),
    };
    let mut decision = decide(&case);
    let refusal = match source.records.listing() {
        Listing::Failed(cause) => Some(cause.as_str()),
        _ => source.records.refusal(&workload),
    };
    if let Some(cause) = refusal {
        let checking = decision.waits.values_mut();
        for wait in checking.filter(|wait| **wait == Wait::Checking) {
            *wait = Wait::Unrecorded(cause.to_owned());
        }
    }
    if metadata.is_terminating() {
        // Only a rollout still writes a copy of it.
        decision
            .waits
            .retain(|member, _| plan.due(member).is_some());
    }
    overrule(subject, &case, &mut decision, plan);
    plan.mounts_claims = true;
    let arguments = arguments(subject);
    let whereabouts = Whereabouts {
        ways_on: ways_on(subject, &case, &decision, plan, &arguments),
        arguments,
        ..whereabouts(subject, &case, decision, workload, claims)
    };
    plan.data = Some(Box::new(whereabouts));
}

fn sides<'a>(
    world: &World<'a>,
    subject: &Subject,
    source: DataSource,
    plan: &Plan,
    claims: &ClaimNames,
) -> BTreeMap<&'a str, Side> {
    let object = subject.object;
    let written = source.preference.map(|_| Written::of(subject.spec));
    let side = |member: &Member| {
        let name = &member.metadata.name;
        let ask = match plan.members.get(name) {
            Some(Verdict::Selected { replicas, .. }) => {
                let by_preference = source
                    .preference
                    .and_then(|preference| share_of(preference, name));
                let written = written.as_ref().and_then(|written| written.share(name));
                ask(written.or(*replicas), plan.share(name).or(by_preference))
            }
            _ => Ask::Nothing,
        };
        let mut sight = (source.sight)(member, claims);
        // A Job that has run is not started, although the member may have removed it.
        let entry = object.status.entry(name);
        if sight.has_copy == Some(false)
            && !sight.claims.is_empty()
            && entry.is_some_and(|entry| !entry.finished.is_empty())
        {
            sight.has_copy = Some(true);
        }
        Side {
            sight,
            ask,
            is_paused: Pause::of(&object.metadata, &member.metadata).is_some(),
        }
    };
    let members = world.members.iter();
    members
        .map(|member| (member.metadata.name.as_str(), side(member)))
        .collect()
}

/// For a selected member that is to run these replicas now.
fn ask(replicas: Option<i64>, share: Option<&Share>) -> Ask {
    match (replicas, share) {
        (Some(0), _) => Ask::NoReplicas,
        (_, Some(share)) if share.leaving || share.target == Some(0) => Ask::Leave,
        (Some(_), Some(share)) => Ask::Run(Some(scheduling::goal(share))),
        _ => Ask::Run(replicas),
    }
}

fn share_of<'a>(preference: &'a Preference, member: &str) -> Option<&'a Share> {
    let mut shares = preference.status.as_ref()?.clusters.iter();
    shares.find(|share| share.name == member)
}

fn freeze(subject: &Subject, source: DataSource) -> Option<Freeze> {
    let is_listed = matches!(
        source.records.listing(),
        Listing::Listed | Listing::Unserved
    );
    if !is_listed && !source.is_preview {
        Some(Freeze::Checking)
    } else if source.is_moving {
        Some(Freeze::Move)
    } else if subject.object.metadata.annotation(names::MOVING).is_some() {
        Some(Freeze::InterruptedMove)
    } else if source
        .preference
        .is_some_and(|preference| is_behind(preference, subject))
    {
        Some(Freeze::Checking)
    } else {
        None
    }
}

/// A preference writes its split first, and then its status, which alone tells a replacement from an addition.
fn is_behind(preference: &Preference, subject: &Subject) -> bool {
    let Some(status) = &preference.status else {
        return false;
    };
    let written = Written::of(subject.spec);
    let mut members = written.members();
    Condition::find(&status.conditions, SCHEDULED).is_some_and(Condition::holds)
        && members.any(|member| {
            written.share(member) != share_of(preference, member).and_then(|share| share.replicas)
        })
}

fn asks_for_one_member(world: &World, subject: &Subject) -> bool {
    if subject.has_preference {
        return false;
    }
    let own = subject.spec.placement.as_ref();
    if let Some(listed) = own.and_then(|placement| placement.clusters.as_ref()) {
        return listed.len() == 1;
    }
    world
        .policies
        .governing(subject.object)
        .is_some_and(|policy| {
            let placement = &policy.spec.placement;
            let listed = placement.members.clusters.as_ref();
            placement.max_clusters == Some(1) || listed.is_some_and(|listed| listed.len() == 1)
        })
}

/// Where the status has the data. That of KubeFed, or of a workload that was never guarded, only lists its copies.
fn remembered(object: &FederatedObject) -> DataStatus {
    let status = &object.status;
    let mut data = status.data.as_deref().cloned().unwrap_or_else(|| {
        let entries = status.clusters.iter();
        let some_wait = entries
            .clone()
            .any(|entry| entry.has_code(Code::WaitingForData));
        let holders = entries.filter(|entry| {
            !matches!(entry.status, Code::WaitingForData | Code::CreationFailed)
                && (some_wait || !entry.is_deselected())
        });
        DataStatus {
            members: holders.map(|entry| entry.name.clone()).collect(),
            ..DataStatus::default()
        }
    });
    if let Some(moved) = Moved::on(&object.metadata)
        && moved.id != data.last_move
    {
        data.last_move = moved.id;
        data.members.remove(&moved.from);
        data.left_behind.insert(moved.from);
        data.left_behind.remove(&moved.to);
        data.waiting.remove(&moved.to);
        data.members.insert(moved.to);
    }
    data
}

fn overrule(subject: &Subject, case: &Case, decision: &mut Decision, plan: &mut Plan) {
    let is_divided = plan.is_divided() || subject.has_preference;
    for replicas in decision.pins.values_mut() {
        replicas.take_if(|_| !is_divided);
    }
    // The claim of one Pod of a divided set has no counterpart in another member.
    let is_a_divided_set = is_divided && subject.kind.target.is(&kinds::STATEFUL_SET);
    for wait in decision.waits.values_mut() {
        if let Wait::Elsewhere { can_carry, .. } = wait {
            *can_carry &= !is_a_divided_set;
        }
    }
    let may_be_written = |member: &str| {
        case.freeze != Some(Freeze::InterruptedMove)
            && !plan.lacks(member)
            && subject
                .namespace
                .is_none_or(|namespace| namespace.selects(member))
    };
    let members = plan.members.map(|member, verdict| {
        let is_withdrawn = matches!(plan.due(member), Some(Due::Withdrawn));
        match decision.pins.get(member) {
            Some(_) if is_withdrawn => verdict.clone(),
            Some(replicas) if may_be_written(member) => Verdict::Selected {
                why: Why::HoldsData,
                replicas: *replicas,
            },
            Some(_) => Verdict::Kept(Why::HoldsData),
            None if decision.dismissed.contains(member) => {
                Verdict::Excluded(Why::NotChosenByPolicy)
            }
            None if decision.spared.contains(member) && matches!(verdict, Verdict::Excluded(_)) => {
                Verdict::Kept(Why::MayHoldData)
            }
            None => verdict.clone(),
        }
    });
    plan.members = members;
    let stops = decision.stops.iter();
    plan.stops
        .extend(stops.map(|member| (member.clone(), StopReason::Superseded)));
}

/// How `move` is told of the workload.
fn arguments(subject: &Subject) -> String {
    let metadata = &subject.object.metadata;
    let kind = subject.kind.target.kind.to_lowercase();
    format!("{kind} {} -n {}", metadata.name, metadata.namespace)
}

/// For each member that is down with current data, how to run the workload without that member.
fn ways_on(
    subject: &Subject,
    case: &Case,
    decision: &Decision,
    plan: &Plan,
    arguments: &str,
) -> BTreeMap<String, String> {
    let status = &decision.status;
    let is_down = |side: &Side| side.sight.reading == Reading::Down;
    let spare = || {
        let mut sides = case.sides.iter();
        sides.find(|(member, side)| {
            !is_down(side)
                && !side.is_paused
                && !status.members.contains(**member)
                && subject
                    .namespace
                    .is_none_or(|namespace| namespace.selects(member))
        })
    };
    let is_scheduled = subject.has_preference || plan.ruling.decision.is_some();
    let mut ways = BTreeMap::new();
    for member in status
        .members
        .iter()
        .filter(|member| case.is_wanted(member))
    {
        if !is_down(&case.sides[member.as_str()]) || !status.waiting.is_empty() {
            continue;
        }
        let way = match (case.standby(None), spare()) {
            (Some(standby), _) => format!(
                "`kubefedctl failover {arguments}` goes on with the standby's copy in {standby}"
            ),
            (None, Some((other, _))) if status.home == Some(Home::One) => format!(
                "`kubefedctl move {arguments} --to {other} --without-data` goes on without that"
            ),
            _ if is_scheduled
                && (plan.is_divided() || subject.has_preference || spare().is_some()) =>
            {
                format!("`kubefedctl drain {member}` goes on without that")
            }
            _ => continue,
        };
        ways.insert(member.clone(), way);
    }
    ways
}

fn whereabouts(
    subject: &Subject,
    case: &Case,
    decision: Decision,
    workload: ObjectName,
    claims: ClaimNames,
) -> Whereabouts {
    let locations = decision.locations.iter().flatten();
    let without_data = locations.filter(|location| location.without_data);
    let without_data: BTreeSet<_> = without_data
        .map(|location| location.member.clone())
        .collect();
    let hook = is_hook(subject.kind, subject.object).then_some(subject.object);
    let runs = hook.and(decision.locations.as_ref());
    let runs = runs.map(|locations| hook_runs::by_member(case, locations));
    let record = decision.locations.map(|locations| DataRecordSpec {
        workload,
        claims: claims.clone(),
        home: decision.status.home.unwrap_or_default(),
        hook_runs: hook.map_or_else(Vec::new, |hook| {
            hook_runs::to_record(case, hook, &locations)
        }),
        locations,
    });
    let is_news = |record: &DataRecordSpec| match case.record {
        _ if case.recording != Recording::Awaited => false,
        Some(stored) => stored != record || record.locations.is_empty(),
        None => !record.locations.is_empty(),
    };
    let sides = case.sides.iter();
    let copies = sides
        .clone()
        .map(|(member, side)| (*member, side.sight.has_copy));
    let copies = copies.filter(|(_, has_copy)| *has_copy != Some(false));
    let homes = decision.status.members.iter();
    Whereabouts {
        claims,
        staying: homes
            .filter(|member| case.is_wanted(member))
            .cloned()
            .collect(),
        without_data,
        is_listing: case.freeze == Some(Freeze::Checking) || case.is_listing(),
        record: record.filter(is_news).map(Box::new),
        copies: copies
            .map(|(member, has_copy)| (member.to_owned(), has_copy))
            .collect(),
        status: decision.status,
        waits: decision.waits,
        pins: decision.pins,
        marks: decision.marks,
        hook_runs: runs.unwrap_or_default(),
        ..Whereabouts::default()
    }
}

impl Plan {
    /// Whether nothing is written to the member, and nothing deleted there, for the sake of data.
    pub fn waits_for_data(&self, member: &str) -> bool {
        let data = self.data.as_ref();
        data.is_some_and(|data| data.waits.contains_key(member))
            || self.placement_wait(member).is_some()
    }

    /// Whether that lasts only for a moment, so that no status need tell of it.
    pub fn is_checking_data_in(&self, member: &str) -> bool {
        let data = self.data.as_ref();
        data.is_some_and(|data| data.waits.get(member) == Some(&Wait::Checking))
    }

    /// Whether it waits there for longer than that.
    pub fn lacks_data_in(&self, member: &str) -> bool {
        self.waits_for_data(member) && !self.is_checking_data_in(member)
    }

    /// Whether claims or records are about to be listed, so that its data may turn out to be elsewhere.
    pub fn is_checking_data(&self) -> bool {
        self.data.as_ref().is_some_and(|data| data.is_listing)
    }

    /// The members that hold its current data.
    pub fn data_homes(&self) -> impl Iterator<Item = &str> {
        let homes = self.data.iter().flat_map(|data| &data.status.members);
        homes.map(String::as_str)
    }

    /// Whether the member holds current data, and the placement wants it there.
    pub fn keeps_data_in(&self, member: &str) -> bool {
        let data = self.data.as_ref();
        data.is_some_and(|data| data.staying.contains(member))
    }

    /// The members that the placement gives up, and whose data others wait for.
    pub fn data_sources(&self) -> impl Iterator<Item = &str> {
        let awaited = self
            .data
            .iter()
            .filter(|data| !data.status.waiting.is_empty());
        awaited
            .flat_map(|data| data.status.members.difference(&data.staying))
            .map(String::as_str)
    }

    /// That the member waits for its data, if it does.
    pub fn data_hold(&self, member: &str) -> Option<Hold> {
        match self.data.as_ref().and_then(|data| data.wait(member)) {
            Some(wait) => Some(Hold::Data(Box::new(wait))),
            None => self.placement_hold(member),
        }
    }

    /// Whether the workload began in this member without the data that it has, or had, in others.
    pub fn began_without_data(&self, member: &str) -> bool {
        let data = self.data.as_ref();
        data.is_some_and(|data| data.without_data.contains(member)) && !self.waits_for_data(member)
    }
}
