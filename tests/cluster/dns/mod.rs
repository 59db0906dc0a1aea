//! Multi-cluster DNS, from load balancers in members to DNSEndpoints in the host.

use std::{collections::BTreeSet, net::ToSocketAddrs};

use serde_json::{Value, json};

use crate::support::{Api, Cluster, Federation, SYSTEM, eventually, eventually_eq};

const SERVICE_EXAMPLE: &str = include_str!("../../../testdata/dns/service.yaml");
const INGRESS_EXAMPLE: &str = include_str!("../../../testdata/dns/ingress.yaml");
const OURS: &str = "multiclusterdns.kubefed.io/v1alpha1/DNSEndpoint";
const EXTERNAL: &str = "externaldns.k8s.io/v1alpha1/DNSEndpoint";
const GLOBAL: &str = "web.shop.prod.svc.example.com";
/// Each member's name, region, zone and load balancer address.
const MEMBERS: [[&str; 4]; 3] = [
    ["c1", "us", "us-a", "192.0.2.1"],
    ["c2", "us", "us-b", "192.0.2.2"],
    ["c3", "eu", "eu-a", "192.0.2.3"],
];
const ALL_BUT_C3_SERVE: [&str; 7] = [
    "web.shop.prod.svc.eu-a.eu.example.com 180 CNAME web.shop.prod.svc.eu.example.com",
    "web.shop.prod.svc.eu.example.com 180 CNAME web.shop.prod.svc.example.com",
    "web.shop.prod.svc.example.com 180 A 192.0.2.1 192.0.2.2",
    "web.shop.prod.svc.us-a.us.example.com 180 A 192.0.2.1",
    "web.shop.prod.svc.us-b.us.example.com 180 A 192.0.2.2",
    "web.shop.prod.svc.us.example.com 180 A 192.0.2.1 192.0.2.2",
    "www.example.com 180 CNAME web.shop.prod.svc.example.com",
];
const ONLY_C1_SERVES: [&str; 7] = [
    ALL_BUT_C3_SERVE[0],
    ALL_BUT_C3_SERVE[1],
    "web.shop.prod.svc.example.com 180 A 192.0.2.1",
    ALL_BUT_C3_SERVE[3],
    "web.shop.prod.svc.us-b.us.example.com 180 CNAME web.shop.prod.svc.us.example.com",
    "web.shop.prod.svc.us.example.com 180 A 192.0.2.1",
    ALL_BUT_C3_SERVE[6],
];

#[test]
fn names_follow_the_workload() {
    let gates = ["CrossClusterServiceDiscovery", "FederatedIngress"];
    let gates = gates.map(|name| json!({"name": name, "configuration": "Enabled"}));
    let mut fed = Federation::of(&["c1", "c2", "c3"])
        .config(json!({"featureGates": gates, "leaderElect": {"leaseDuration": "60s", "renewDeadline": "50s"}}))
        .start();
    fed.host().apply(
        "",
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
    );
    for [name, region, zone, ip] in MEMBERS {
        serve(fed.cluster(name), region, zone, ip);
        set_ready(fed.cluster(name), name != "c3");
    }
    let idle = slice_watches(fed.cluster("c1"));

    fed.host().apply("", SERVICE_EXAMPLE);
    expect(&endpoints(&fed, OURS), "service-web", &ALL_BUT_C3_SERVE);
    eventually("the first record to start a watch", || {
        slice_watches(fed.cluster("c1")) > idle
    });
    fed.host()
        .api("ServiceDNSRecord", "shop")
        .wait_condition("web", "Ready", "True");
    fed.kubefedctl("status")
        .output()
        .says(GLOBAL)
        .says("192.0.2.2");

    an_ingress_is_published_with_its_host_names_resolved(&fed);
    a_held_name_passes_on_only_when_it_is_let_go(&fed);
    external_dns_gets_its_own_kind_and_edits_are_undone(&fed);
    addresses_leave_with_a_member_and_return_with_it(&fed);
    the_last_addresses_outlast_an_outage_of_every_member(&mut fed);
    a_missing_domain_is_reported_and_changes_nothing(&fed);

    let watching = slice_watches(fed.cluster("c1"));
    fed.host().api("ServiceDNSRecord", "shop").delete("web");
    endpoints(&fed, OURS).wait_gone("service-web");
    endpoints(&fed, EXTERNAL).wait_gone("service-web");
    eventually_eq("the watches of c1's EndpointSlices", watching - 1, || {
        slice_watches(fed.cluster("c1"))
    });
}

fn an_ingress_is_published_with_its_host_names_resolved(fed: &Federation) {
    for (member, address) in [
        ("c1", json!({"ip": "198.51.100.7"})),
        ("c2", json!({"hostname": "localhost"})),
    ] {
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "front"},
            "spec": {"defaultBackend": backend}});
        fed.cluster(member).apply("shop", ingress);
        fed.cluster(member)
            .api("Ingress", "shop")
            .merge_status("front", json!({"loadBalancer": {"ingress": [address]}}));
    }
    fed.host().apply("", INGRESS_EXAMPLE);
    let local: BTreeSet<_> = ("localhost", 0)
        .to_socket_addrs()
        .unwrap()
        .map(|socket| socket.ip().to_string())
        .collect();
    let mut expected = vec!["shop.example.com 300 A 127.0.0.1 198.51.100.7"];
    expected.extend(
        local
            .contains("::1")
            .then_some("shop.example.com 300 AAAA ::1"),
    );
    expect(&endpoints(fed, OURS), "ingress-front", &expected);
    let entries = json!([
        {"cluster": "c1", "loadBalancer": {"ingress": [{"ip": "198.51.100.7"}]}},
        {"cluster": "c2", "loadBalancer": {"ingress": [{"hostname": "localhost"}]}},
        {"cluster": "c3", "loadBalancer": {}},
    ]);
    eventually_eq("the entries", entries, || {
        fed.host()
            .api("IngressDNSRecord", "shop")
            .field("front", "/status/dns")
    });
}

fn a_held_name_passes_on_only_when_it_is_let_go(fed: &Federation) {
    let tenant = fed.host().namespace("tenant");
    fed.host()
        .apply(&tenant, INGRESS_EXAMPLE.replace(", namespace: shop", ""));
    let (first, second) = (
        fed.host().api("IngressDNSRecord", "shop"),
        fed.host().api("IngressDNSRecord", &tenant),
    );
    wait_reason(&second, "front", "NameTaken");
    first.merge("front", json!({"spec": {"hosts": ["store.example.com"]}}));
    wait_reason(&second, "front", "NoAddresses");
    // Being the older record, and the only one with addresses, gives no right to it.
    first.merge("front", json!({"spec": {"hosts": ["shop.example.com"]}}));
    wait_reason(&first, "front", "NameTaken");
    assert_eq!(lines(&endpoints(fed, OURS), "ingress-front"), [""; 0]);
    second.delete("front");
    wait_reason(&first, "front", "Published");
}

fn external_dns_gets_its_own_kind_and_edits_are_undone(fed: &Federation) {
    fed.host().apply(
        "",
        include_str!("../../../testdata/dns/external-dns-crd.yaml"),
    );
    for kind in [EXTERNAL, OURS] {
        let api = endpoints(fed, kind);
        expect(&api, "service-web", &ALL_BUT_C3_SERVE);
        api.merge("service-web", json!({"spec": {"endpoints": []}}));
        expect(&api, "service-web", &ALL_BUT_C3_SERVE);
        api.delete("service-web");
        expect(&api, "service-web", &ALL_BUT_C3_SERVE);
    }
    let theirs = json!({"apiVersion": "externaldns.k8s.io/v1alpha1", "kind": "DNSEndpoint", "metadata": {"name": "ingress-own"}});
    let theirs = fed.host().create("shop", &theirs);
    fed.host().apply(
        "",
        INGRESS_EXAMPLE
            .replace("front", "own")
            .replace("shop.example", "own.example"),
    );
    wait_reason(
        &fed.host().api("IngressDNSRecord", "shop"),
        "own",
        "PublishFailed",
    );
    fed.host().api("IngressDNSRecord", "shop").delete("own");
    endpoints(fed, OURS).wait_gone("ingress-own");
    assert_eq!(endpoints(fed, EXTERNAL).require("ingress-own"), theirs);
}

fn addresses_leave_with_a_member_and_return_with_it(fed: &Federation) {
    let api = endpoints(fed, OURS);
    set_ready(fed.cluster("c2"), false);
    expect(&api, "service-web", &ONLY_C1_SERVES);
    set_ready(fed.cluster("c2"), true);
    expect(&api, "service-web", &ALL_BUT_C3_SERVE);
    fed.stop("c2");
    expect(&api, "service-web", &ONLY_C1_SERVES);
    fed.restart("c2");
    expect(&api, "service-web", &ALL_BUT_C3_SERVE);
}

fn the_last_addresses_outlast_an_outage_of_every_member(fed: &mut Federation) {
    let (api, records) = (
        endpoints(fed, OURS),
        fed.host().api("ServiceDNSRecord", "shop"),
    );
    let before = api.require("service-web");
    // c2 is found not ready at once, while the two that hang still count as ready.
    fed.hang("c1");
    fed.hang("c3");
    fed.stop("c2");
    MEMBERS
        .iter()
        .for_each(|[name, ..]| fed.wait_ready(name, false));
    wait_reason(&records, "web", "MemberUnknown");
    fed.restart_controller();
    let edited = records.merge("web", json!({"spec": {"recordTTL": 180}}));
    records.wait_until("web", "be seen", |record| {
        record["status"]["observedGeneration"] == edited["metadata"]["generation"]
    });
    assert_eq!(api.require("service-web"), before);

    fed.resume("c1");
    expect(&api, "service-web", &ONLY_C1_SERVES);
}

fn a_missing_domain_is_reported_and_changes_nothing(fed: &Federation) {
    fed.host().api("Domain", SYSTEM).delete("prod");
    wait_reason(
        &fed.host().api("ServiceDNSRecord", "shop"),
        "web",
        "DomainNotFound",
    );
    assert_eq!(lines(&endpoints(fed, OURS), "service-web"), ONLY_C1_SERVES);
}

fn serve(member: &Cluster, region: &str, zone: &str, ip: &str) {
    let labels =
        json!({"topology.kubernetes.io/region": region, "topology.kubernetes.io/zone": zone});
    member.apply(
        "",
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node", "labels": labels}}),
    );
    member.apply(
        "",
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
    );
    member.apply(
        "shop",
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
    );
    member
        .api("v1/Service", "shop")
        .merge_status("web", json!({"loadBalancer": {"ingress": [{"ip": ip}]}}));
}

fn set_ready(member: &Cluster, ready: bool) {
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": "web-1", "labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["10.0.0.1"], "conditions": {"ready": ready}}],
    });
    member.apply("shop", slice);
}

/// Those of the member's own programs included.
fn slice_watches(member: &Cluster) -> u64 {
    let metrics = member.read("/metrics").unwrap();
    let open = metrics.lines().filter(|line| {
        // Its name ends in `gauge` or `requests`, by version.
        [
            "apiserver_longrunning_",
            "resource=\"endpointslices\"",
            "verb=\"WATCH\"",
        ]
        .iter()
        .all(|part| line.contains(part))
    });
    open.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

fn endpoints(fed: &Federation, kind: &str) -> Api {
    fed.host().api(kind, "shop")
}

/// The records as a zone file has them.
fn lines(api: &Api, name: &str) -> Vec<String> {
    let line = |set: &Value| {
        let targets: Vec<String> = serde_json::from_value(set["targets"].clone()).unwrap();
        format!(
            "{} {} {} {}",
            set["dnsName"],
            set["recordTTL"],
            set["recordType"],
            targets.join(" ")
        )
        .replace('"', "")
    };
    api.field(name, "/spec/endpoints")
        .as_array()
        .into_iter()
        .flatten()
        .map(line)
        .collect()
}

#[track_caller]
fn expect(api: &Api, name: &str, records: &[&str]) {
    eventually_eq(name, records, || lines(api, name));
}

#[track_caller]
fn wait_reason(records: &Api, name: &str, reason: &str) {
    eventually(&format!("{name} to report {reason}"), || {
        let condition = records.field(name, "/status/conditions/0");
        if condition["reason"] == reason {
            Ok(())
        } else {
            Err(condition)
        }
    });
}
