use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::api::{Meta, dns::RecordStatus, member::Member};

fn record(namespace: &str, spec: Value) -> Record {
    serde_json::from_value(
        json!({"metadata": {"namespace": namespace, "name": "web"}, "spec": spec}),
    )
    .unwrap()
}

fn entry(cluster: &str, region: &str, zones: &[&str], ingress: Value) -> MemberAddresses {
    let entry = json!({"cluster": cluster, "region": region, "zones": zones, "loadBalancer": {"ingress": ingress}});
    serde_json::from_value(entry).unwrap()
}

/// What a controller carries from one pass to the next.
#[derive(Default)]
struct World {
    holders: Holders,
    lookups: Lookups,
    endpoints: BTreeMap<String, DnsEndpoint>,
}

impl World {
    /// The records as lines of text, and the reason of the condition.
    fn publish(
        &mut self,
        record: &Record,
        entries: &[MemberAddresses],
    ) -> Option<(Vec<String>, String)> {
        let source = if record.spec.domain_ref.is_empty() {
            Source::Ingress
        } else {
            Source::Service
        };
        let key = source.endpoint_key(&record.metadata.key());
        let mut claims = Claims::new(std::mem::take(&mut self.holders), self.endpoints.values());
        let object = self.endpoints.entry(key.namespace.clone()).or_default();
        (object.metadata.namespace, object.metadata.name) = (key.namespace, key.name);
        let request = Request {
            source,
            record,
            domain: "example.com.",
            entries,
            published: Some(&object.metadata),
        };
        let mut problems = Problems::default();
        let planned = publication(&request, &self.lookups, &mut claims, &mut problems);
        self.holders = claims.into_holders();
        planned?.write_into(object);
        let line = |set: &Endpoint| {
            format!(
                "{} {} {}",
                set.dns_name,
                set.record_type,
                set.targets.join(" ")
            )
        };
        Some((
            object.spec.endpoints.iter().map(line).collect(),
            problems.condition().reason.to_string(),
        ))
    }

    #[track_caller]
    fn expect(
        &mut self,
        record: &Record,
        entries: &[MemberAddresses],
        lines: &[&str],
        reason: &str,
    ) {
        let (published, said) = self.publish(record, entries).unwrap();
        assert_eq!(
            (published.iter().map(String::as_str).collect(), &*said),
            (lines.to_vec(), reason)
        );
    }
}

fn one_address() -> [MemberAddresses; 1] {
    [entry("c1", "", &[], json!([{"ip": "192.0.2.1"}]))]
}

#[test]
fn a_member_feeds_only_the_levels_that_it_has_and_each_family_has_its_record() {
    let entries = [
        entry(
            "c1",
            "",
            &["lost-a"],
            json!([{"ip": "192.0.2.1"}, {"ip": "2001:DB8:0::1"}]),
        ),
        entry("c2", "us", &[], json!([{"ip": "::ffff:192.0.2.2"}])),
    ];
    let lines = [
        "web.shop.prod.svc.example.com A 192.0.2.1 192.0.2.2",
        "web.shop.prod.svc.example.com AAAA 2001:db8::1",
        "web.shop.prod.svc.us.example.com A 192.0.2.2",
    ];
    World::default().expect(
        &record("shop", json!({"domainRef": "prod"})),
        &entries,
        &lines,
        "Published",
    );
}

#[test]
fn an_external_name_labels_all_but_the_prefix() {
    let mut world = World::default();
    let record = record(
        "shop",
        json!({"domainRef": "prod", "externalName": "store", "dnsPrefix": "www"}),
    );
    let lines = [
        "store.shop.prod.svc.example.com A 192.0.2.1",
        "www.example.com CNAME store.shop.prod.svc.example.com",
    ];
    world.expect(&record, &one_address(), &lines, "Published");
    let labels: Vec<_> = world.endpoints["shop"]
        .spec
        .endpoints
        .iter()
        .map(|set| &set.labels)
        .collect();
    assert_eq!(json!(labels), json!([{"serviceName": "web"}, {}]));
}

#[test]
fn a_bad_name_harms_only_itself() {
    let long_part = "a".repeat(64);
    let long_name = vec!["a".repeat(63); 4].join(".");
    for bad in [
        "",
        "a..example.com",
        "-a.example.com",
        "a b.com",
        "a,b.com",
        "a.*.com",
        "é.com",
        &long_part,
        &long_name,
    ] {
        let record = record(
            "shop",
            json!({"hosts": [bad, "*.example.com.", "*.Example.com"]}),
        );
        World::default().expect(
            &record,
            &one_address(),
            &["*.example.com A 192.0.2.1"],
            "InvalidName",
        );
    }
}

#[test]
fn a_name_stays_with_its_holder_through_an_outage_a_restart_and_a_deleted_endpoint() {
    let mut world = World::default();
    let holder = record("shop", json!({"hosts": ["www.example.com"]}));
    let rival = record("other", json!({"hosts": ["WWW.example.com."]}));
    world.expect(&holder, &[], &[], "NoAddresses");
    world.holders.clear();
    world.expect(&rival, &one_address(), &[], "NameTaken");
    world.expect(
        &holder,
        &one_address(),
        &["www.example.com A 192.0.2.1"],
        "Published",
    );
    world.endpoints.clear();
    world.expect(&rival, &one_address(), &[], "NameTaken");
    let moved = record("shop", json!({"hosts": ["new.example.com"]}));
    world.expect(
        &moved,
        &one_address(),
        &["new.example.com A 192.0.2.1"],
        "Published",
    );
    world.expect(
        &rival,
        &one_address(),
        &["WWW.example.com A 192.0.2.1"],
        "Published",
    );
}

#[test]
fn no_cname_leads_to_a_name_of_another_namespace() {
    let mut world = World::default();
    world.publish(
        &record(
            "other",
            json!({"hosts": ["web.shop.prod.svc.us.example.com"]}),
        ),
        &one_address(),
    );
    let lines = ["web.shop.prod.svc.us-a.us.example.com CNAME web.shop.prod.svc.example.com"];
    let entries = [entry("c1", "us", &["us-a"], json!([]))];
    world.expect(
        &record("shop", json!({"domainRef": "prod"})),
        &entries,
        &lines,
        "NameTaken",
    );
}

#[test]
fn a_failed_lookup_affects_one_target_and_keeps_its_last_addresses() {
    let mut world = World::default();
    let record = record("shop", json!({"hosts": ["a.test"]}));
    let entries = [entry(
        "c1",
        "",
        &[],
        json!([{"ip": "192.0.2.1"}, {"hostname": "lb.test"}]),
    )];
    assert_eq!(world.publish(&record, &entries), None);
    let failed = Lookups::from([("lb.test".to_owned(), Err("no answer".to_owned()))]);
    let found =
        |ip: &str| Lookups::from([("lb.test".to_owned(), Ok([ip.parse().unwrap()].into()))]);
    for (lookups, line, reason) in [
        (failed.clone(), "a.test A 192.0.2.1", "AddressUnusable"),
        (
            found("192.0.2.7"),
            "a.test A 192.0.2.1 192.0.2.7",
            "Published",
        ),
        (
            found("192.0.2.8"),
            "a.test A 192.0.2.1 192.0.2.8",
            "Published",
        ),
        (Lookups::new(), "a.test A 192.0.2.1 192.0.2.8", "Published"),
        (failed, "a.test A 192.0.2.1 192.0.2.8", "AddressUnusable"),
    ] {
        world.lookups = lookups;
        world.expect(&record, &entries, &[line], reason);
    }
}

#[test]
fn addresses_change_only_on_news_and_the_location_stays() {
    let member = Member {
        metadata: Meta::named("", "c1"),
        ..Member::default()
    };
    let old = json!([{"ip": "192.0.2.1"}]);
    let new = json!([{"ip": "192.0.2.2"}]);
    let addresses: Vec<Address> = serde_json::from_value(new.clone()).unwrap();
    let seen = |serving| Sight::Seen {
        addresses: &addresses,
        serving,
    };
    for (sight, without_endpoints, ingress) in [
        (seen(true), false, &new),
        (seen(false), false, &json!([])),
        (seen(false), true, &new),
        (Sight::Lost, true, &json!([])),
        (Sight::Awaited, false, &old),
        (Sight::Unknown("forbidden".to_owned()), false, &old),
    ] {
        let mut record = record(
            "shop",
            json!({"allowServiceWithoutEndpoints": without_endpoints}),
        );
        let dns = vec![
            entry("c1", "us", &["us-a"], old.clone()),
            entry("unjoined", "", &[], old.clone()),
        ];
        record.status = Some(RecordStatus {
            dns,
            ..RecordStatus::default()
        });
        let entries = collect(
            Source::Service,
            &record,
            [(&member, sight.clone())],
            &Default::default(),
            &mut Problems::default(),
        );
        assert_eq!(
            entries,
            [entry("c1", "us", &["us-a"], ingress.clone())],
            "{sight:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_name_leads_to_an_address_while_any_member_serves(
        members in prop::collection::vec(("[ab]?", prop::collection::vec("[abc]", 0..3), any::<bool>()), 0..6),
    ) {
        let mut entries = one_address().to_vec();
        for (index, (region, zones, serving)) in members.iter().enumerate() {
            let zones: Vec<_> = zones.iter().map(String::as_str).collect();
            let ingress = if *serving { json!([{"ip": format!("198.51.100.{index}")}]) } else { json!([]) };
            entries.push(entry(&format!("m{index}"), region, &zones, ingress));
        }
        let mut world = World::default();
        world.publish(&record("shop", json!({"domainRef": "prod", "dnsPrefix": "www"})), &entries);
        let sets = &world.endpoints["shop"].spec.endpoints;
        prop_assert!(sets.is_sorted_by(|a, b| a.dns_name < b.dns_name));
        for set in sets {
            let next = |set: &&Endpoint| sets.iter().find(|next| set.targets == [next.dns_name.clone()]);
            let end = std::iter::successors(Some(set), next).take(3).last().unwrap();
            prop_assert_eq!(&end.record_type, "A");
        }
    }
}
