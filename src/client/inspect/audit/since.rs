//! What changed between two reports: each is reduced to facts, and the facts are compared.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Aspect, Change, Id, Report, Since, State};

/// What a fact is about. The order of the fields is that of the changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Topic<'a> {
    object: Option<&'a Id>,
    member: Option<&'a str>,
    what: Aspect,
    path: Option<&'a str>,
}

type Facts<'a> = BTreeMap<Topic<'a>, String>;

pub fn compare(old: &Report, new: &Report) -> Since {
    let (before, after) = (facts(old), facts(new));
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
            before: before.get(topic).cloned(),
            after: after.get(topic).cloned(),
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
            .all(|state| *state == State::InSync.to_string())
}

/// What a report did not look at has not gone away, and what came or went whole has no details to compare.
fn could_tell(report: &Report, facts: &Facts, topic: &Topic) -> bool {
    if facts.contains_key(topic) {
        return true;
    }
    let is_left_out =
        |member: &str| !report.clusters.is_empty() && report.clusters.iter().all(|it| it != member);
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
        Aspect::Drift | Aspect::Addition => state.is_some_and(|state| {
            [State::InSync, State::Drifted]
                .iter()
                .any(|seen| seen.to_string() == *state)
        }),
        _ => true,
    };
    in_scope
        && has_details
        && !report.has_gap(None, &id.kind)
        && !report.has_gap(topic.member, &id.kind)
}

fn facts(report: &Report) -> Facts<'_> {
    let mut facts = BTreeMap::new();
    let mut note = |topic, fact: Option<String>| facts.extend(fact.map(|fact| (topic, fact)));
    let paused = |reason: &Option<String>| reason.as_ref().map(|_| "paused".to_owned());
    for member in &report.members {
        let topic = |what| Topic {
            object: None,
            member: Some(&member.name),
            what,
            path: None,
        };
        let labels: Vec<_> = member
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        note(
            topic(Aspect::Member),
            Some(if member.ready { "ready" } else { "not ready" }.to_owned()),
        );
        note(topic(Aspect::Version), member.version.clone());
        note(
            topic(Aspect::Labels),
            (!labels.is_empty()).then(|| labels.join(", ")),
        );
        note(
            topic(Aspect::Token),
            // One that is renewed would be news every time.
            member.token_issued.map(|time| {
                member
                    .credentials_expire
                    .map_or(format!("issued {time}"), |_| "one that runs out".to_owned())
            }),
        );
        note(
            topic(Aspect::Tls),
            Some(
                if member.tls_verified {
                    "verified"
                } else {
                    "not verified"
                }
                .to_owned(),
            ),
        );
        note(topic(Aspect::Paused), paused(&member.paused));
    }
    for object in &report.objects {
        let topic = |what| Topic {
            object: Some(&object.id),
            member: None,
            what,
            path: None,
        };
        note(
            topic(Aspect::Object),
            object
                .generation
                .map(|generation| format!("generation {generation}")),
        );
        note(topic(Aspect::Owner), object.owner.clone());
        note(topic(Aspect::Paused), paused(&object.paused));
    }
    for (object, member, finding) in report.findings() {
        let topic = |what, path| Topic {
            object: Some(&object.id),
            member: Some(member),
            what,
            path,
        };
        note(topic(Aspect::State, None), Some(finding.state.to_string()));
        for field in &finding.drift {
            let found = field
                .found
                .as_ref()
                .map_or("absent".to_owned(), ToString::to_string);
            note(topic(Aspect::Drift, Some(&field.path)), Some(found));
        }
        let images = finding.runs.as_ref().map(|it| it.images.join(", "));
        note(
            topic(Aspect::Image, None),
            images.filter(|it| !it.is_empty()),
        );
        for field in finding
            .additions
            .iter()
            .filter(|it| !object.id.is_binding(&it.path))
        {
            let added = field
                .manager
                .as_ref()
                .map_or("added".to_owned(), |manager| format!("added by {manager}"));
            note(topic(Aspect::Addition, Some(&field.path)), Some(added));
        }
    }
    for unmanaged in &report.unmanaged {
        let (object, member) = (Some(&unmanaged.id), Some(unmanaged.member.as_str()));
        note(
            Topic {
                object,
                member,
                what: Aspect::Unmanaged,
                path: None,
            },
            Some("present".to_owned()),
        );
    }
    facts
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
