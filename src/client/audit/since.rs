//! What changed between two reports: each is reduced to facts, and the facts are compared.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Aspect, Change, Id, Member, Report, Since, State};

/// What a fact is about. The order of the fields is that of the changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Topic<'a> {
    object: Option<&'a Id>,
    member: Option<&'a str>,
    what: Aspect,
    path: Option<&'a str>,
}

type Facts<'a> = BTreeMap<Topic<'a>, Fact>;

/// What a report says on one topic.
#[derive(PartialEq)]
enum Fact {
    State(State),
    Text(String),
}

impl Fact {
    fn text(&self) -> String {
        match self {
            Self::State(state) => state.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

pub fn compare(old: &Report, new: &Report) -> Since {
    let before = facts(old);
    let after = facts(new);
    let topics: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changes = topics
        .into_iter()
        .filter(|topic| before.get(topic) != after.get(topic))
        .filter(|topic| topic.what != Aspect::Owner || old.owner_label == new.owner_label)
        .filter(|topic| !goes_without_saying(topic, &before, &after))
        .filter(|topic| could_tell(old, &before, topic) && could_tell(new, &after, topic))
        .map(|topic| Change {
            what: topic.what,
            object: topic.object.cloned(),
            member: topic.member.map(str::to_owned),
            path: topic.path.map(str::to_owned),
            before: before.get(topic).map(Fact::text),
            after: after.get(topic).map(Fact::text),
        });
    Since {
        generated_at: old.generated_at,
        changes: changes.collect(),
    }
}

/// That a healthy copy came or went with its federated object.
fn goes_without_saying(topic: &Topic, before: &Facts, after: &Facts) -> bool {
    let object = Topic {
        what: Aspect::Object,
        member: None,
        ..*topic
    };
    topic.what == Aspect::State
        && before.contains_key(&object) != after.contains_key(&object)
        && [before, after]
            .iter()
            .filter_map(|facts| facts.get(topic))
            .all(|fact| *fact == Fact::State(State::InSync))
}

/// What a report did not look at has not gone away, and what came or went whole has no details to compare.
fn could_tell(report: &Report, facts: &Facts, topic: &Topic) -> bool {
    if facts.contains_key(topic) {
        return true;
    }
    let is_left_out = |member: &str| {
        !report.clusters.is_empty() && report.clusters.iter().all(|audited| audited != member)
    };
    if topic
        .member
        .map_or(!report.clusters.is_empty(), is_left_out)
    {
        return false;
    }
    let Some(id) = topic.object else {
        let is_member = facts.contains_key(&Topic {
            what: Aspect::Member,
            ..*topic
        });
        return topic.what == Aspect::Member
            || (is_member && !matches!(topic.what, Aspect::Version | Aspect::Token));
    };
    let home = if id.kind == "Namespace" {
        &id.name
    } else {
        &id.namespace
    };
    let in_scope = report
        .namespace
        .as_ref()
        .is_none_or(|audited| audited == home);
    let state = facts.get(&Topic {
        what: Aspect::State,
        path: None,
        ..*topic
    });
    let has_details = match topic.what {
        Aspect::Owner | Aspect::Paused => facts.contains_key(&Topic {
            what: Aspect::Object,
            ..*topic
        }),
        // A copy that came or went, or a report that knew no images, has none to compare.
        Aspect::Image => false,
        Aspect::Drift | Aspect::Addition => {
            matches!(state, Some(Fact::State(State::InSync | State::Drifted)))
        }
        _ => true,
    };
    in_scope
        && has_details
        && !report.has_gap(None, &id.kind)
        && !report.has_gap(topic.member, &id.kind)
}

fn facts(report: &Report) -> Facts<'_> {
    let mut facts = Facts::new();
    for member in &report.members {
        let topic = Topic::of(None, Some(&member.name));
        add(&mut facts, topic, facts_of_member(member));
    }
    for object in &report.objects {
        let texts = [
            (
                Aspect::Object,
                object
                    .generation
                    .map(|generation| format!("generation {generation}")),
            ),
            (Aspect::Owner, object.owner.clone()),
            (Aspect::Paused, paused(&object.paused)),
        ];
        add(&mut facts, Topic::of(Some(&object.id), None), texts);
    }
    for (object, member, finding) in report.findings() {
        let copy = Topic::of(Some(&object.id), Some(member));
        facts.insert(copy, Fact::State(finding.state));
        let images = finding.runs.as_ref().map(|runs| runs.images.join(", "));
        add(
            &mut facts,
            copy,
            [(Aspect::Image, images.filter(|images| !images.is_empty()))],
        );
        for field in &finding.drift {
            let found = field
                .found
                .as_ref()
                .map_or("absent".to_owned(), ToString::to_string);
            add(
                &mut facts,
                copy.at(&field.path),
                [(Aspect::Drift, Some(found))],
            );
        }
        for field in finding
            .additions
            .iter()
            .filter(|field| !object.id.is_binding(&field.path))
        {
            let added = field
                .manager
                .as_ref()
                .map_or("added".to_owned(), |manager| format!("added by {manager}"));
            add(
                &mut facts,
                copy.at(&field.path),
                [(Aspect::Addition, Some(added))],
            );
        }
    }
    for unmanaged in &report.unmanaged {
        let topic = Topic::of(Some(&unmanaged.id), Some(&unmanaged.member));
        add(
            &mut facts,
            topic,
            [(Aspect::Unmanaged, Some("present".to_owned()))],
        );
    }
    facts
}

fn facts_of_member(member: &Member) -> [(Aspect, Option<String>); 6] {
    let readiness = if member.ready { "ready" } else { "not ready" };
    let tls = if member.tls_verified {
        "verified"
    } else {
        "not verified"
    };
    let labels: Vec<_> = member
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let token = member
        .token_issued
        .map(|time| match member.credentials_expire {
            // One that is renewed would be news every time.
            Some(_) => "one that runs out".to_owned(),
            None => format!("issued {time}"),
        });
    [
        (Aspect::Member, Some(readiness.to_owned())),
        (Aspect::Version, member.version.clone()),
        (
            Aspect::Labels,
            (!labels.is_empty()).then(|| labels.join(", ")),
        ),
        (Aspect::Token, token),
        (Aspect::Tls, Some(tls.to_owned())),
        (Aspect::Paused, paused(&member.paused)),
    ]
}

/// A change of the reason is no news.
fn paused(reason: &Option<String>) -> Option<String> {
    reason.is_some().then(|| "paused".to_owned())
}

/// Adds what is known of some aspects of one subject.
fn add<'a>(
    facts: &mut Facts<'a>,
    subject: Topic<'a>,
    texts: impl IntoIterator<Item = (Aspect, Option<String>)>,
) {
    for (what, text) in texts {
        if let Some(text) = text {
            facts.insert(Topic { what, ..subject }, Fact::Text(text));
        }
    }
}

impl<'a> Topic<'a> {
    /// The state of an object, a member or a copy.
    fn of(object: Option<&'a Id>, member: Option<&'a str>) -> Self {
        Self {
            object,
            member,
            what: Aspect::State,
            path: None,
        }
    }

    fn at(self, path: &'a str) -> Self {
        Self {
            path: Some(path),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::report::SAVED, *};

    /// The changes from the saved report to an edited one.
    fn after(edit: impl FnOnce(&mut Value)) -> Vec<String> {
        let mut new = serde_json::from_str(SAVED).unwrap();
        edit(&mut new);
        let changes = compare(
            &Report::from_json(SAVED).unwrap(),
            &serde_json::from_value(new).unwrap(),
        )
        .changes;
        let line = |change: Change| {
            let parts = [
                change.object.map(|id| id.name),
                change.member,
                change.before,
                change.after,
            ];
            format!(
                "{}: {}",
                change.what,
                parts.map(|part| part.unwrap_or("-".into())).join(", ")
            )
        };
        changes.into_iter().map(line).collect()
    }

    #[test]
    fn each_change_is_listed_once() {
        let changes = after(|new| {
            new["members"][1]["version"] = json!("v1.33.1");
            new["objects"][1]["copies"] = json!({});
            new["objects"][2]["generation"] = json!(3);
            new["objects"][3]["copies"]["eu-west"]["drift"][0]["found"] = json!(9);
            new["objects"][4]["owner"] = json!("security");
            new["unmanaged"] = json!([]);
            new["objects"].as_array_mut().unwrap().remove(0);
        });
        let expected = [
            "version: -, us-east, v1.32.7, v1.33.1",
            "object: shop, -, generation 1, -",
            "unmanaged: debug, eu-west, present, -",
            "state: leftover, us-east, stray, -",
            "object: settings, -, generation 2, generation 3",
            "drift: web, eu-west, 5, 9",
            "owner: login, -, retail, security",
        ];
        assert_eq!(changes, expected);
    }

    #[test]
    fn what_was_not_looked_at_has_not_gone_away() {
        let unreachable = after(|new| {
            new["gaps"] = json!([{"member": "eu-west", "reason": "no answer"}]);
            new["objects"][3]["copies"]["eu-west"] = json!({"state": "unknown"});
            new["unmanaged"] = json!([]);
        });
        assert_eq!(unreachable, ["state: web, eu-west, drifted, unknown"]);

        let narrower = after(|new| {
            new["namespace"] = json!("shop");
            new["objects"].as_array_mut().unwrap().pop();
            new["ownerLabel"] = Value::Null;
            new["objects"][0]["owner"] = Value::Null;
        });
        assert_eq!(narrower, [""; 0]);
    }
}
