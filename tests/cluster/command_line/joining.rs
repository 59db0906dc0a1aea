//! `join`, with no controller running.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    assert_no_traces, decoded, entry,
    front::{Front, Mishap},
    make_system_namespace, part, stored, traces, works,
};
use crate::support::{Controllers, Fleet, SYSTEM, eventually};

#[test]
fn join_makes_a_member_or_nothing() {
    let fleet = &Fleet::with(&[
        ("host", Controllers::Basic),
        ("a", Controllers::Basic),
        ("bare", Controllers::None),
    ]);
    fleet
        .kubefedctl("join a")
        .fails()
        .says("run `kubefedctl init`");
    fleet
        .kubefedctl("unjoin a")
        .fails()
        .says("run `kubefedctl init`");
    fleet.kubefedctl("init").ok();
    previews_and_refusals_write_nothing(fleet);
    a_member_with_no_token_controller_is_left_as_it_was(fleet);
    make_system_namespace(fleet.cluster("a"));
    makes_kubefeds_objects(fleet);
    is_safe_to_repeat(fleet);
    rotates_the_token(fleet);
    keeps_a_chosen_endpoint(fleet);
    derives_a_valid_and_stable_host_name(fleet);
    reuses_a_strangers_objects_only_when_told(fleet);
    survives_a_mishap_at_every_write(fleet);
}

fn previews_and_refusals_write_nothing(fleet: &Fleet) {
    let preview = fleet.kubefedctl("join a --dry-run").ok();
    assert_eq!(
        preview
            .says("Would create ClusterRoleBinding kubefed-controller-manager:a-host")
            .stdout,
        ""
    );
    let printed = fleet.kubefedctl("join a -o json").ok().json();
    let objects = printed["items"].as_array().unwrap();
    let kinds: Vec<&Value> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(
        kinds,
        [
            "Namespace",
            "ServiceAccount",
            "Secret",
            "ClusterRole",
            "ClusterRoleBinding",
            "Secret",
            "KubeFedCluster"
        ]
    );
    assert!(objects.iter().all(|object| object.get("data").is_none()));

    fleet
        .kubefedctl("join a --labels region=-")
        .fails()
        .says("metadata.labels");
    fleet
        .kubefedctl("join a --secret-name Not_A_Name")
        .fails()
        .says("Not_A_Name");
    fleet
        .kubefedctl("join a --api-endpoint ftp://127.0.0.1")
        .fails()
        .says("apiEndpoint");
    fleet
        .kubefedctl("join A_1 --cluster-context a")
        .fails()
        .says("cannot be a member's name");
    fleet
        .kubefedctl("join")
        .fails()
        .says("CLUSTER_NAME is required");
    let reader = fleet.cluster("a");
    reader.apply(
        "",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: all-but-rbac}, rules: [
        {verbs: [get, list], apiGroups: ['*'], resources: ['*']}, {verbs: ['*'], apiGroups: [''], resources: ['*']}]}",
    );
    fleet
        .kubectl(
            "--context a create clusterrolebinding junior --clusterrole all-but-rbac --user junior",
        )
        .ok();
    let junior = fleet.kubeconfig_with(|config| part(config, "user", "a")["as"] = json!("junior"));
    fleet
        .kubefedctl("join a --kubeconfig")
        .arg(junior)
        .fails()
        .says("cannot write ClusterRoleBinding")
        .says("permission");
    assert_eq!(reader.api("Namespace", "").get(SYSTEM), None);
    assert_no_traces(fleet);
}

fn a_member_with_no_token_controller_is_left_as_it_was(fleet: &Fleet) {
    fleet
        .kubefedctl("join bare --timeout 4s")
        .fails()
        .says("serviceaccount-token controller")
        .says("was undone");
    assert_no_traces(fleet);
    assert!(
        fleet
            .cluster("bare")
            .api("Namespace", "")
            .field(SYSTEM, "/metadata/deletionTimestamp")
            .is_string()
    );
}

fn makes_kubefeds_objects(fleet: &Fleet) {
    let joined = fleet
        .kubefedctl("join a --labels region=eu,tier=1 --paused --reason staging --v=9")
        .ok();
    let (member, role, token) = (
        fleet.cluster("a"),
        "kubefed-controller-manager:a-host",
        stored(fleet, "a", "token"),
    );
    assert_eq!(
        joined
            .says("create ServiceAccount kube-federation-system/a-host")
            .stdout,
        ""
    );
    assert!(!joined.stderr.contains(&token) && !joined.stderr.contains(fleet.server("a").token()));

    let account = member.api("ServiceAccount", SYSTEM).require("a-host");
    assert_eq!(account["automountServiceAccountToken"], false);
    assert_eq!(
        account["metadata"]["annotations"]["kubernetes.io/enforce-mountable-secrets"],
        "true"
    );
    assert_eq!(
        decoded(&member.api("Secret", SYSTEM).field("a-host", "/data/token")),
        token
    );
    assert_eq!(
        member.api("ClusterRole", "").field(role, "/rules"),
        json!([{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, {"verbs": ["get"], "nonResourceURLs": ["*"]}])
    );
    assert_eq!(
        member
            .api("ClusterRoleBinding", "")
            .field(role, "/subjects"),
        json!([{"kind": "ServiceAccount", "name": "a-host", "namespace": SYSTEM}])
    );

    let (entry, server) = (entry(fleet, "a"), fleet.server("a"));
    assert_eq!(entry["spec"]["apiEndpoint"], server.url());
    assert_eq!(entry["spec"]["caBundle"], server.authority_data());
    assert_eq!(
        entry["metadata"]["labels"],
        json!({"region": "eu", "tier": "1"})
    );
    let notes = &entry["metadata"]["annotations"];
    assert_eq!(
        notes["kubefed.io/cluster-id"],
        member
            .api("Namespace", "")
            .field("kube-system", "/metadata/uid")
    );
    assert_eq!(
        [
            &notes["kubefed.io/paused"],
            &notes["kubefed.io/pause-reason"]
        ],
        ["true", "staging"]
    );
    notes["kubefed.io/token-issued"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();
    assert!(works(fleet, &stored(fleet, "a", "kubeconfig")));
}

fn is_safe_to_repeat(fleet: &Fleet) {
    let state = || {
        (
            entry(fleet, "a"),
            traces(fleet.host()),
            traces(fleet.cluster("a")),
        )
    };
    let before = state();
    fleet.kubefedctl("join a").ok().says("already a member");
    fleet
        .kubefedctl("join a --error-on-existing=false --host-cluster-name other")
        .ok()
        .says("already a member");
    fleet
        .kubefedctl("join a --error-on-existing")
        .fails()
        .says("already exists");
    fleet
        .kubefedctl("join twin --cluster-context a")
        .fails()
        .says(r#"already joined as member "a""#);
    fleet
        .kubefedctl("join a --cluster-context bare --error-on-existing=false")
        .fails()
        .says("is another cluster");
    assert_eq!(state(), before);

    fleet
        .kubefedctl("join a --secret-name a-access --labels tier=2")
        .ok()
        .says("was updated");
    assert_eq!(traces(fleet.host()), ["Secret a-access".to_owned()].into());
    assert_eq!(
        entry(fleet, "a")["metadata"]["labels"],
        json!({"region": "eu", "tier": "2"})
    );
    fleet
        .kubefedctl("join host --secret-name a-access --error-on-existing=false")
        .fails()
        .says(r#"member "a""#);
    fleet
        .kubefedctl("join a --wait --timeout 3s")
        .fails()
        .says("no controller has probed it");
}

fn rotates_the_token(fleet: &Fleet) {
    let mut tokens = vec![stored(fleet, "a", "token")];
    for _ in 0..2 {
        fleet
            .kubefedctl("join a --rotate-token")
            .ok()
            .says("has a new token");
        assert!(!tokens.contains(&stored(fleet, "a", "token")));
        tokens.push(stored(fleet, "a", "token"));
        let mut issuers = fleet.cluster("a").api("Secret", SYSTEM).list();
        issuers.retain(|secret| {
            !super::is_unasked_token(secret["metadata"]["name"].as_str().unwrap())
        });
        assert_eq!(
            Vec::from_iter(issuers.iter().map(|it| decoded(&it["data"]["token"]))),
            [stored(fleet, "a", "token")]
        );
    }
    // The new token cannot work at another cluster, so the old one must stay.
    let before = traces(fleet.cluster("a"));
    let elsewhere = format!(
        "join a --rotate-token --timeout 3s --api-endpoint {}",
        fleet.server("host").url()
    );
    fleet
        .kubefedctl(&elsewhere)
        .fails()
        .says("does not accept the member's new token");
    assert_eq!(traces(fleet.cluster("a")), before);
    assert!(works(fleet, &stored(fleet, "a", "kubeconfig")));
}

fn keeps_a_chosen_endpoint(fleet: &Fleet) {
    let closed = format!("127.0.0.1:{}", crate::support::free_port().unwrap());
    fleet
        .kubefedctl(&format!("join a --api-endpoint {closed}"))
        .ok()
        .says("Warning")
        .says("--wait");
    fleet.kubefedctl("join a --rotate-token").ok();
    assert_eq!(entry(fleet, "a")["spec"]["apiEndpoint"], closed);
    assert!(stored(fleet, "a", "kubeconfig").contains(&format!("https://{closed}")));
    fleet.kubefedctl("unjoin a").ok();
    assert_no_traces(fleet);
}

fn derives_a_valid_and_stable_host_name(fleet: &Fleet) {
    for (context, account) in [
        (
            "kubernetes-admin@kubernetes",
            "a-kubernetes-admin-kubernetes-8ffef164",
        ),
        (
            "arn:aws:eks:eu-west-1:111122223333:cluster/Hub",
            "a-s-eks-eu-west-1-111122223333-cluster-hub-6decf605",
        ),
    ] {
        let renamed = fleet.kubeconfig_with(|config| {
            config["contexts"][0]["name"] = json!(context);
            config["current-context"] = json!(context);
        });
        fleet.kubefedctl("join a").env("KUBECONFIG", &renamed).ok();
        assert!(
            fleet
                .cluster("a")
                .api("ServiceAccount", SYSTEM)
                .get(account)
                .is_some(),
            "{:?}",
            traces(fleet.cluster("a"))
        );
        fleet
            .kubefedctl("join a --host-cluster-context")
            .arg(context)
            .env("KUBECONFIG", &renamed)
            .ok();
        // This context gives the host another name.
        fleet.kubefedctl("unjoin a").ok();
        assert_no_traces(fleet);
    }
}

fn reuses_a_strangers_objects_only_when_told(fleet: &Fleet) {
    let (member, name) = (fleet.cluster("a"), "kubefed-controller-manager:a-host");
    fleet
        .kubectl(&format!(
            "--context a create clusterrolebinding {name} --clusterrole view --user someone"
        ))
        .ok();
    fleet
        .kubefedctl("join a")
        .fails()
        .says("--error-on-existing=false");
    assert_eq!(traces(member).len(), 1);
    fleet.kubefedctl("join a --error-on-existing=false").ok();
    assert_eq!(
        member
            .api("ClusterRoleBinding", "")
            .field(name, "/roleRef/name"),
        name
    );
    fleet.kubefedctl("unjoin a").ok().says("was there before");
    assert_eq!(
        traces(member),
        [format!("ClusterRoleBinding {name}")].into()
    );
    member.api("ClusterRoleBinding", "").delete(name);
}

fn survives_a_mishap_at_every_write(fleet: &Fleet) {
    let front = Front::new(fleet, "127.0.0.1");
    let kubeconfig = front.kubeconfig(fleet);
    let run = |words: &str| fleet.kubefedctl(words).env("KUBECONFIG", &kubeconfig);
    let writes_of = |words: &str| {
        front.expect(None);
        run(words).ok();
        front.writes()
    };
    let cut_short = |words: &str, write: usize, signal: Signal| {
        front.expect(Some((write, Mishap::NoReply)));
        let running = run(words).spawn();
        eventually("the write", || front.writes() == write);
        running.signal(signal);
        running.wait()
    };
    // The time of issue has whole seconds, so a rotation within the join's second would not write it.
    let age_the_token = || {
        let long_ago = json!({"metadata": {"annotations": {"kubefed.io/token-issued": "2020-01-01T00:00:00Z"}}});
        fleet
            .host()
            .api("KubeFedCluster", SYSTEM)
            .merge("a", long_ago);
    };
    let joining = writes_of("join a");
    age_the_token();
    let (rotating, leaving) = (writes_of("join a --rotate-token"), writes_of("unjoin a"));
    assert_eq!((joining, rotating, leaving), (6, 4, 7));

    for write in 1..=leaving {
        if write <= joining {
            front.expect(Some((write, Mishap::GatewayError)));
            run("join a").fails().says("was undone");
            assert_no_traces(fleet);
            cut_short("join a", write, Signal::KILL);
        }
        run("join a").ok();
        if write <= rotating {
            age_the_token();
            cut_short("join a --rotate-token", write, Signal::KILL);
            run("join a").ok();
        }
        assert_eq!(
            (traces(fleet.cluster("a")).len(), traces(fleet.host()).len()),
            (4, 1),
            "write {write}"
        );
        cut_short("unjoin a", write, Signal::KILL);
        run("unjoin a").ok();
        assert_no_traces(fleet);
    }

    cut_short("join a", 5, Signal::INT).says("was undone: interrupted");
    assert_no_traces(fleet);
    cut_short("join a", 5, Signal::KILL);
    run("unjoin a").ok();
    assert_no_traces(fleet);
}
