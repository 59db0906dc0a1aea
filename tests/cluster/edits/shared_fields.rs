//! Fields that the template and something in the member both write.

use serde_json::{Value, json};

use crate::{
    controller::{Objects, annotations, deployment, federated, message, placed_in, with},
    support::{Api, eventually_eq, shared},
};

/// One object called `web`, in member `a` of a new namespace.
struct One {
    kind: &'static str,
    ns: String,
}

impl One {
    fn of(kind: &'static str) -> Self {
        Self {
            kind,
            ns: shared().namespace("edit"),
        }
    }

    fn objects(&self) -> Objects<'_> {
        Objects {
            fed: shared(),
            kind: self.kind,
            namespace: &self.ns,
        }
    }

    #[track_caller]
    fn create(&self, template: Value, expected: &str) -> Value {
        let object = federated(self.kind, "web", json!({"template": template}));
        self.objects()
            .create(&with(object, placed_in(&["a"])), expected)
    }

    #[track_caller]
    fn edit(&self, template: Value, expected: &str) -> Value {
        self.objects()
            .edit("web", json!({"spec": {"template": template}}), expected)
    }

    fn by(&self, manager: &str) -> Api {
        shared()
            .cluster("a")
            .as_manager(manager)
            .api(self.kind, &self.ns)
    }

    fn field(&self, pointer: &str) -> Value {
        self.by("test").field("web", pointer)
    }
}

fn container(image: &str, port: u16) -> Value {
    let container =
        json!({"name": "app", "image": image, "ports": [{"name": "http", "containerPort": port}]});
    json!({"spec": {"template": {"spec": {"containers": [container]}}}})
}

#[test]
fn a_named_port_that_a_console_changed_is_put_back_and_its_other_additions_stay() {
    let web = One::of("Deployment");
    web.create(
        with(
            deployment("web")["spec"]["template"].clone(),
            container("web:1", 80),
        ),
        "True a",
    );
    web.by("console").merge(
        "web",
        with(
            container("web:1", 81),
            json!({"spec": {"minReadySeconds": 4}}),
        ),
    );
    let ports = json!([{"name": "http", "containerPort": 80, "protocol": "TCP"}]);
    eventually_eq("the ports", ports, || {
        web.field("/spec/template/spec/containers/0/ports")
    });
    web.edit(container("web:2", 80), "True a");
    assert_eq!(web.field("/spec/template/spec/containers/0/image"), "web:2");
    assert_eq!(web.field("/spec/minReadySeconds"), 4);
}

#[test]
fn a_value_that_helm_chose_stays_until_it_stands_against_the_template() {
    let web = One::of("Deployment");
    let template = deployment("web")["spec"]["template"].clone();
    let chosen = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"revisionHistoryLimit": 2, "strategy": {"rollingUpdate": {"maxSurge": 7}}}});
    shared()
        .cluster("a")
        .as_manager("helm")
        .create(&web.ns, &with(template.clone(), chosen));
    web.create(template, "True a");
    assert_eq!(web.field("/spec/strategy/rollingUpdate/maxSurge"), 7);
    web.edit(
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
        "True a",
    );
    assert_eq!(web.field("/spec/strategy"), json!({"type": "Recreate"}));
    assert_eq!(web.field("/spec/revisionHistoryLimit"), 2);
}

#[test]
fn a_stated_port_or_address_wins_or_its_refusal_shows_and_replacing_mends_that() {
    let web = One::of("Service");
    let port = |number: u16| json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": number}]}});
    web.create(port(30011), "True a");
    web.edit(port(30012), "True a");
    assert_eq!(web.field("/spec/ports/0/nodePort"), 30012);

    let headless =
        json!({"spec": {"type": "ClusterIP", "clusterIP": "None", "ports": [{"port": 80}]}});
    let refused = web.edit(headless, "CheckClusters a=UpdateFailed");
    assert!(
        message(&refused).contains("may not change once set"),
        "{refused}"
    );
    assert!(
        message(&refused).ends_with("kubefed.io/replace=true"),
        "{refused}"
    );
    shared()
        .kubefedctl(&format!("diff -n {}", web.ns))
        .fails()
        .says("the member refuses it");
    web.objects().edit(
        "web",
        annotations(json!({"kubefed.io/replace": "true"})),
        "True a",
    );
    assert_eq!(web.field("/spec/clusterIP"), "None");
}

#[test]
fn a_programs_pull_secret_stays_beside_the_templates() {
    let web = One::of("ServiceAccount");
    let listing = |names: &[&str]| json!({"imagePullSecrets": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    let expect = |names: &[&str]| {
        assert_eq!(
            web.field("/imagePullSecrets"),
            listing(names)["imagePullSecrets"]
        )
    };
    web.create(listing(&["ours"]), "True a");
    web.by("registry-operator")
        .merge("web", listing(&["ours", "theirs"]));
    web.objects().wait_recorded("web", "a");
    expect(&["ours", "theirs"]);
    web.edit(listing(&["rotated"]), "True a");
    expect(&["rotated", "theirs"]);
    web.edit(json!({"imagePullSecrets": null}), "True a");
    expect(&["theirs"]);
}

#[test]
fn a_grown_claim_keeps_its_size_and_is_never_replaced_by_one_annotation() {
    let (fed, web) = (shared(), One::of("PersistentVolumeClaim"));
    fed.kubefedctl("enable persistentvolumeclaims").ok();
    fed.cluster("a").apply("", json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": web.ns}, "provisioner": "example.com/disks", "allowVolumeExpansion": true}));
    let size = |size: &str| json!({"spec": {"resources": {"requests": {"storage": size}}}});
    web.create(
        with(
            size("1Gi"),
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": web.ns}}),
        ),
        "True a",
    );
    web.by("binder").merge_status(
        "web",
        json!({"phase": "Bound", "capacity": {"storage": "1Gi"}}),
    );
    web.by("resizer").merge("web", size("2Gi"));
    for revision in ["2", "3"] {
        web.edit(
            json!({"metadata": {"labels": {"revision": revision}}}),
            "True a",
        );
        assert_eq!(web.field("/spec/resources/requests/storage"), "2Gi");
    }
    web.edit(size("3Gi"), "True a");
    assert_eq!(web.field("/spec/resources/requests/storage"), "3Gi");

    let uid = web.field("/metadata/uid");
    web.objects().edit(
        "web",
        annotations(json!({"kubefed.io/replace": "true"})),
        "True a",
    );
    let refused = web.edit(size("1Mi"), "CheckClusters a=UpdateFailed");
    assert!(message(&refused).contains("with all its data"), "{refused}");
    assert_eq!(web.field("/metadata/uid"), uid);
}

#[test]
fn what_only_inherits_the_managed_label_keeps_it_and_is_no_stray() {
    let (fed, web) = (shared(), One::of("ConfigMap"));
    web.create(json!({}), "True a");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "web", "uid": web.field("/metadata/uid")});
    for (name, owners) in [("child", json!([owner])), ("stray", json!([]))] {
        let metadata = json!({"name": name, "labels": {"kubefed.io/managed": "true"}, "ownerReferences": owners});
        fed.cluster("a").create(
            &web.ns,
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
        );
    }
    let label = |name| {
        web.by("test")
            .field(name, "/metadata/labels/kubefed.io~1managed")
    };
    eventually_eq("the stray's label", Value::Null, || label("stray"));
    let report = fed
        .kubefedctl(&format!("audit -n {} -o json", web.ns))
        .output();
    assert!(
        report.stdout.contains("stray") && !report.stdout.contains("child"),
        "{report:?}"
    );
    assert_eq!(label("child"), "true");
}

#[test]
fn a_version_that_the_member_does_not_serve_is_named() {
    let web = One::of("Deployment");
    let old = with(
        deployment("web")["spec"]["template"].clone(),
        json!({"apiVersion": "apps/v1beta2"}),
    );
    let words = "the member does not serve deployments.apps in apps/v1beta2";
    assert_eq!(
        message(&web.create(old, "CheckClusters a=CreationFailed")),
        words
    );
    shared()
        .kubefedctl(&format!("diff -n {}", web.ns))
        .fails()
        .says(words);
}
