use super::*;

/// A StatefulSet's Pod, with more in its spec.
fn workload(more: Value) -> PodTemplateSpec {
    let resources =
        json!({"requests": {"cpu": "3", "memory": "1Gi"}, "limits": {"example.com/gpu": "1"}});
    let database = json!({"name": "db", "volumeMounts": [{"name": "data", "mountPath": "/data"}], "resources": resources,
        "securityContext": {"capabilities": {"drop": ["ALL"]}}});
    let sidecar = json!({"name": "metrics", "resources": {"requests": {"cpu": "100m"}}, "securityContext": {"privileged": true}});
    let mut spec = json!({"containers": [sidecar, database]});
    json_patch::merge(&mut spec, &more);
    decode(json!({"metadata": {"labels": {"app": "db"}}, "spec": spec})).unwrap()
}

fn built(workload: &PodTemplateSpec, change: impl FnOnce(MoverPod) -> Result<Pod>) -> Value {
    let pod = change(MoverPod {
        label: "1",
        task: "",
        workload,
        user: None,
        claims: &["data-db-0"],
        kind: MoverKind::Destination,
        node: None,
        spec: &MoverSpec::default(),
        command: &[],
        allowance: Allowance::default(),
    });
    json!(pod.unwrap())
}

#[test]
fn the_destinations_movers_are_placed_as_the_workloads_pods_will_be() {
    let term =
        |app: &str| json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}});
    let mut spread = term("db");
    json_patch::merge(
        &mut spread,
        &json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let workload = workload(json!({
        "topologySpreadConstraints": [spread],
        "affinity": {"podAntiAffinity": {required: [term("db"), term("batch")]}, "podAffinity": {required: [term("web")]}},
        "runtimeClassName": "gvisor", "schedulerName": "volcano", "priorityClassName": "high",
    }));

    let pod = built(&workload, |pod| pod.build());
    let labels = &pod["metadata"]["labels"];
    let movers =
        json!({"matchLabels": {names::MOVER: "1", names::MOVER_OF: labels[names::MOVER_OF]}});
    let spec = &pod["spec"];
    assert!(labels["app"].is_null());
    assert_eq!(
        spec["topologySpreadConstraints"][0]["labelSelector"],
        movers
    );
    assert_eq!(
        spec["affinity"]["podAntiAffinity"][required],
        json!([term("db"), term("batch"), {"topologyKey": "zone", "labelSelector": movers}])
    );
    assert_eq!(spec["affinity"]["podAffinity"][required], json!([]));
    assert_eq!(
        ["runtimeClassName", "schedulerName", "priorityClassName"].map(|field| &spec[field]),
        ["gvisor", "volcano", "high"]
    );
    assert_eq!(
        spec["containers"][0]["resources"],
        json!({"requests": {"cpu": "3100m", "memory": "1024Mi", "example.com/gpu": "1"},
            "limits": {"cpu": "3100m", "memory": "1024Mi", "example.com/gpu": "1"}})
    );

    let source = built(&workload, |pod| {
        MoverPod {
            kind: MoverKind::Source,
            ..pod
        }
        .build()
    });
    assert_eq!(source["spec"]["affinity"], json!({}));
    assert_eq!(source["spec"]["priorityClassName"], "high");
    assert_eq!(
        source["spec"]["containers"][0]["resources"]["requests"],
        json!({"cpu": "10m", "memory": "64Mi"})
    );
}

#[test]
fn a_mover_fits_every_limit_range() {
    let fitted = |limits: Value, is_tight| {
        let ranges = [decode(json!({"metadata": {}, "spec": {"limits": limits}})).unwrap()];
        let allowance = Allowance {
            ranges: &ranges,
            is_tight,
        };
        let fitted = resources(None, allowance);
        let of = |name: &str| {
            let amounts = [&fitted.requests, &fitted.limits];
            amounts
                .map(|amounts| amounts.as_ref().unwrap()[name].0.clone())
                .join(" to ")
        };
        format!("{}, {}", of("cpu"), of("memory"))
    };
    assert_eq!(fitted(json!([]), false), "10m to 2, 64Mi to 512Mi");
    assert_eq!(fitted(json!([]), true), "10m to 250m, 64Mi to 128Mi");
    let bounds = json!([
        {"type": "Container", "max": {"cpu": "1"}, "min": {"memory": "1Gi"}},
        {"type": "Pod", "max": {"cpu": "1500m"}, "min": {"cpu": "50m"}},
    ]);
    assert_eq!(fitted(bounds, false), "50m to 1, 1024Mi to 1024Mi");
    let ratios =
        json!([{"type": "Container", "maxLimitRequestRatio": {"cpu": "2", "memory": "1"}}]);
    assert_eq!(fitted(ratios, false), "126m to 250m, 128Mi to 128Mi");
}

#[test]
fn a_mover_has_more_rights_than_the_workload_only_if_a_trusted_move_asks() {
    let context = |more: Value, found: &str, run_as: &str| {
        let spec = MoverSpec {
            run_as: run_as.to_owned(),
            ..MoverSpec::default()
        };
        let user: User = found.parse().unwrap();
        let pod = built(&workload(more), |pod| {
            MoverPod {
                spec: &spec,
                user: Some(&user),
                ..pod
            }
            .build()
        });
        assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
        pod["spec"]["containers"][0]["securityContext"].clone()
    };
    let none = json!({"drop": ["ALL"]});
    assert_eq!(
        context(json!({}), "0:0", ""),
        json!({"runAsUser": 0, "runAsGroup": 0, "capabilities": none})
    );
    let named = json!({"securityContext": {"runAsUser": 5}});
    assert_eq!(
        context(named.clone(), "0:0", ""),
        json!({"capabilities": none})
    );
    assert_eq!(
        context(named, "0:0", "7:8"),
        json!({"runAsUser": 7, "runAsGroup": 8, "capabilities": none})
    );
    assert_eq!(
        context(json!({}), "7", "0")["capabilities"]["add"][0],
        "CHOWN"
    );

    let check =
        |spec: &Value, is_trusted| check_spec(&decode(spec.clone()).unwrap(), is_trusted).is_ok();
    for spec in [
        json!({"asRoot": true}),
        json!({"runAs": "+00"}),
        json!({"runAs": "5:0"}),
        json!({"runAs": "5:5,0"}),
        json!({"image": "mine"}),
    ] {
        assert!(check(&spec, true) && !check(&spec, false), "{spec}");
    }
    for spec in [
        json!({"runAs": "postgres"}),
        json!({"runAs": "4294967296"}),
        json!({"runAs": "5", "asRoot": true}),
        json!({"exclude": ["/"]}),
        json!({"exclude": ["a/../.."]}),
    ] {
        assert!(!check(&spec, true), "{spec}");
    }
    assert!(check(
        &json!({"runAs": "5:5", "noOwners": true, "exclude": ["./.snapshot/"]}),
        false
    ));
}

#[test]
fn the_user_of_an_image_is_learnt_from_the_node_or_from_id() {
    let printed =
        "uid=999(postgres) gid=998(postgres) groups=101(ssl-cert),998(postgres) context=a:b\n";
    assert_eq!(User::of_id(printed).unwrap().to_string(), "999:998,101");
    assert_eq!(User::of_id("sh: id: not found"), None);

    let status = |name: &str, uid: u32| {
        json!({"name": name, "image": "", "imageID": "", "ready": true, "restartCount": 0,
            "user": {"linux": {"uid": uid, "gid": 70, "supplementalGroups": [70, 5]}}})
    };
    let statuses = json!({"containerStatuses": [status("metrics", 0), status("db", 70)]});
    let live =
        decode(json!({"metadata": {}, "spec": workload(json!({})).spec, "status": statuses}))
            .unwrap();
    assert_eq!(User::in_status(&live, "db").unwrap().to_string(), "70:70,5");
}
