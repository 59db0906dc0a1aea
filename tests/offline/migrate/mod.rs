//! `migrate -f`, from files to what it prints.

mod members;
mod overrides;

use std::{fs, process::Command};

use serde_json::{Value, json};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/legacy");

struct Migrated {
    objects: Vec<Value>,
    stderr: String,
    succeeded: bool,
}

fn migrate_files(files: &[&str]) -> Migrated {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubefedctl"));
    let output = command
        .env_clear()
        .current_dir(SAMPLES)
        .args(["migrate", "-f"])
        .args(files)
        .output()
        .unwrap();
    Migrated {
        objects: serde_saphyr::from_multiple(&String::from_utf8(output.stdout).unwrap()).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        succeeded: output.status.success(),
    }
}

fn migrate(objects: &[Value]) -> Migrated {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )
    .unwrap();
    migrate_files(&[file.path().to_str().unwrap()])
}

fn sample(name: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(format!("{SAMPLES}/{name}")).unwrap()).unwrap()
}

/// `shop/web` in the group `<group>.federation.k8s.io`.
fn old(group: &str, kind: &str, spec: Value) -> Value {
    let api_version = format!("{group}.federation.k8s.io/v1alpha1");
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "shop"}, "spec": spec})
}

impl Migrated {
    #[track_caller]
    fn only(&self, kind: &str) -> &Value {
        let found: Vec<_> = self
            .objects
            .iter()
            .filter(|object| object["kind"] == kind)
            .collect();
        assert_eq!(found.len(), 1, "{:?}\n{}", self.objects, self.stderr);
        found[0]
    }

    #[track_caller]
    fn warns(&self, text: &str) {
        assert!(
            self.succeeded && self.stderr.contains(text),
            "no {text:?} in {}",
            self.stderr
        );
    }

    #[track_caller]
    fn refuses(&self, text: &str) {
        assert!(
            !self.succeeded && self.stderr.contains(text),
            "no {text:?} in {}",
            self.stderr
        );
        assert!(self.objects.is_empty());
    }
}

#[test]
fn three_objects_become_one_in_any_order() {
    let whole = migrate_files(&["three-objects"]);
    assert_eq!(whole.stderr, "Passed through, being in no legacy form: 1\n");
    let placement = |first, second| json!({"clusters": [{"name": first}, {"name": second}]});
    let deployment = json!({
        "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedDeployment",
        "metadata": {"name": "web", "namespace": "storefront"},
        "spec": {
            "template": sample("three-objects/template.yaml")[0]["spec"]["template"],
            "placement": placement("cluster2", "cluster1"),
            "overrides": [{"clusterName": "cluster2", "clusterOverrides": [{"path": "/spec/replicas", "value": 5}]}],
        },
    });
    let namespace = json!({
        "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedNamespace",
        "metadata": {"name": "storefront", "namespace": "storefront"},
        "spec": {"template": {"metadata": {"labels": {"team": "retail"}}}, "placement": placement("cluster1", "cluster2")},
    });
    assert_eq!(
        whole.objects,
        [
            sample("three-objects/namespace.yaml")[0].clone(),
            namespace,
            deployment.clone()
        ]
    );

    let mut files = [
        "three-objects/template.yaml",
        "three-objects/placement.yaml",
        "three-objects/override.yaml",
    ];
    for turn in 0..6 {
        files.swap(turn % 2, turn % 2 + 1);
        let migrated = migrate_files(&files);
        assert_eq!(
            migrated.objects,
            std::slice::from_ref(&deployment),
            "{files:?}"
        );
        migrated.warns("kubefedctl federate namespace storefront");
    }
    assert_eq!(migrate(&whole.objects).objects, whole.objects);
}

#[test]
fn an_export_loses_what_its_server_set_and_takes_todays_shapes() {
    let migrated = migrate_files(&["export.yaml"]);
    assert_eq!(
        migrated.stderr,
        "Passed through, being in no legacy form: 1\n"
    );
    assert_eq!(
        migrated.only("Namespace")["metadata"],
        json!({"name": "archive"})
    );
    let map = migrated.only("FederatedConfigMap");
    let metadata = json!({"name": "settings", "namespace": "archive", "annotations": {"kubefed.io/orphan": "true"}});
    assert_eq!(
        (&map["metadata"], &map["spec"]["template"]),
        (&metadata, &json!({"data": {"mode": "quiet"}}))
    );
    assert_eq!(
        map["spec"]["placement"],
        json!({"clusterSelector": {"matchLabels": {"tier": "cold"}}})
    );

    let ingress = &migrated.only("FederatedIngress")["spec"];
    let fallback = |port| json!({"service": {"name": "fallback", "port": {"number": port}}});
    let reader = json!({"service": {"name": "reader", "port": {"name": "http"}}});
    let paths = json!([{"path": "/", "pathType": "ImplementationSpecific", "backend": reader}]);
    let rules = json!([{"host": "archive.example.com", "http": {"paths": paths}}]);
    assert_eq!(
        ingress["template"],
        json!({"spec": {"defaultBackend": fallback(80), "rules": rules}})
    );
    let patches = json!([{"path": "/spec/defaultBackend", "value": fallback(8080)}]);
    assert_eq!(ingress["overrides"][0]["clusterOverrides"], patches);

    let preference = migrated.only("ReplicaSchedulingPreference");
    assert_eq!(preference["apiVersion"], "scheduling.kubefed.io/v1alpha1");
    assert_eq!(
        preference["spec"],
        sample("export.yaml")[0]["items"][6]["spec"]
    );
}

#[test]
fn a_placement_keeps_its_meaning_or_is_refused() {
    let placed = |spec| {
        let template = old("primitives", "FederatedService", json!({"template": {}}));
        migrate(&[
            template,
            old("primitives", "FederatedServicePlacement", spec),
        ])
    };
    for (spec, placement) in [
        (json!({}), json!({})),
        (
            json!({"clusterNames": [], "clusterSelector": {}}),
            json!({"clusters": [], "clusterSelector": {}}),
        ),
        (
            json!({"clusterNames": null, "clusterSelector": {}}),
            json!({"clusterSelector": {}}),
        ),
        (
            json!({"clusterNames": ["a"], "clusternames": ["a"]}),
            json!({"clusters": [{"name": "a"}]}),
        ),
    ] {
        assert_eq!(
            placed(spec).only("FederatedService")["spec"]["placement"],
            placement
        );
    }
    for (spec, error) in [
        (
            json!({"clusterNames": ["a"], "clusternames": ["b"]}),
            "spec.clusterNames and clusternames differ",
        ),
        (
            json!({"clusterNames": "a"}),
            "FederatedServicePlacement shop/web: spec.clusterNames: expected a sequence",
        ),
        (
            json!({"clusterSelector": {"tier": "edge"}}),
            "spec.clusterSelector.tier is not a field of a selector",
        ),
        (
            json!({"clusterSelector": {"matchExpressions": [{"key": "a", "operator": "in"}]}}),
            "invalid clusterSelector",
        ),
    ] {
        placed(spec).refuses(error);
    }
}

#[test]
fn whatever_is_left_out_is_named() {
    let job = |spec| old("core", "FederatedJob", spec);
    let with = |mut object: Value, field: &str, value| {
        object["metadata"][field] = value;
        object
    };
    let placement = old(
        "core",
        "FederatedJobPlacement",
        json!({"clusterNames": ["a", "b"]}),
    );
    let namespace = old(
        "core",
        "FederatedNamespacePlacement",
        json!({"clusterNames": ["a"]}),
    );
    let named = with(namespace.clone(), "name", json!("shop"));
    let owners = json!([{"apiVersion": "v1", "kind": "Seal", "name": "key", "uid": "1"}]);
    for (objects, warning) in [
        (
            vec![placement.clone()],
            "FederatedJobPlacement shop/web: the input has no FederatedJob of this name",
        ),
        (
            vec![job(json!({}))],
            "FederatedJob shop/web: the input places it nowhere",
        ),
        (
            vec![job(json!({"paused": true}))],
            "FederatedJob shop/web: spec.paused has no counterpart",
        ),
        (
            vec![job(
                json!({"template": {"metadata": {"finalizers": ["a/b"]}}}),
            )],
            "finalizers no longer reach members",
        ),
        (
            vec![with(
                job(json!({})),
                "finalizers",
                json!(["example.com/hold"]),
            )],
            "finalizer example.com/hold is left out",
        ),
        (
            vec![with(
                job(json!({})),
                "deletionTimestamp",
                json!("2019-01-01T00:00:00Z"),
            )],
            "it is being deleted",
        ),
        (
            vec![
                job(json!({})),
                with(placement.clone(), "labels", json!({"a": "b"})),
            ],
            "its labels and annotations are",
        ),
        (
            vec![job(json!({})), placement, named.clone()],
            "FederatedJob shop/web: its placement may reach beyond",
        ),
        (
            vec![with(
                json!({"apiVersion": "v1", "kind": "Secret"}),
                "ownerReferences",
                owners,
            )],
            "its owner, Seal key, is left out",
        ),
        (vec![named], "add the host's Namespace to the input"),
        (vec![namespace], "it is not named after its namespace"),
        (
            vec![old("core", "PropagatedVersion", json!({}))],
            "PropagatedVersion shop/web: it is not converted",
        ),
        (
            vec![old("core", "FederatedTypeConfig", json!({}))],
            "kubefedctl enable web",
        ),
        (
            vec![old("multiclusterdns", "DNSEndpoint", json!({}))],
            "DNSEndpoint shop/web: no conversion is known",
        ),
    ] {
        migrate(&objects).warns(warning);
    }
}

#[test]
fn objects_that_contradict_each_other_convert_nothing() {
    let job = |group, image| old(group, "FederatedJob", json!({"template": {"image": image}}));
    migrate(&[job("core", "a"), job("core", "a")]).only("FederatedJob");
    migrate(&[job("core", "a"), job("core", "b")])
        .refuses("FederatedJob shop/web: it differs from the one at");
    migrate(&[
        job("types", "a"),
        old("core", "FederatedJobPlacement", json!({})),
    ])
    .refuses("keep one form");
}

#[test]
fn a_template_without_a_placement_gets_no_placement_field() {
    let migrated = migrate(&[old("core", "FederatedJob", json!({"template": {}}))]);
    assert_eq!(migrated.only("FederatedJob")["spec"].get("placement"), None);
}
