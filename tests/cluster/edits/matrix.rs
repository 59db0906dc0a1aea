//! Every common built-in kind, created by the controller or adopted from Helm, then edited, then changed by hand.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    controller::with,
    support::{Api, Cluster, Federation, eventually},
};

const CREATED: &str = "created";
const ADOPTED: &str = "adopted";

#[derive(Deserialize)]
struct Case {
    object: Value,
    edit: Value,
    #[serde(default = "no_change")]
    follows: Value,
}

fn no_change() -> Value {
    json!({})
}

impl Case {
    fn named(&self, name: &str) -> Value {
        with(self.object.clone(), json!({"metadata": {"name": name}}))
    }

    fn edited(&self, name: &str) -> Value {
        let relabelled = with(
            self.named(name),
            json!({"metadata": {"labels": {"revision": "2"}}}),
        );
        with(relabelled, self.edit.clone())
    }

    fn api(&self, member: &Cluster, ns: &str) -> Api {
        let [version, kind] =
            ["apiVersion", "kind"].map(|field| self.object[field].as_str().unwrap());
        member.api(&format!("{version}/{kind}"), ns)
    }

    #[track_caller]
    fn expect_edit(&self, member: &Cluster, ns: &str, name: &str) {
        let expected = [&self.edited(name), &self.edit, &self.follows];
        self.api(member, ns)
            .wait_until(name, "show the edit", |copy| {
                expected.iter().all(|part| has(copy, part))
            });
    }
}

/// Whether the value has all that the part states, and lacks what the part sets to null.
fn has(value: &Value, part: &Value) -> bool {
    match (value, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, part)| has(&value[name], part)),
        (Value::Array(items), Value::Array(parts)) => {
            items.len() == parts.len()
                && items.iter().zip(parts).all(|(item, part)| has(item, part))
        }
        _ => value == part,
    }
}

#[test]
fn an_edit_of_any_kind_arrives_drift_is_undone_and_then_nothing_is_written() {
    let cases: Vec<Case> =
        serde_saphyr::from_str(include_str!("../../../testdata/edits/matrix.yaml")).unwrap();
    let fed = Federation::of(&["a"]).patient().start();
    let (ns, member) = (fed.namespace("matrix"), fed.cluster("a").clone());
    member.apply(&ns, "{apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/proxy},
        metadata: {name: default, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}}");
    member.api("ServiceAccount", &ns).wait_for("default");
    let each = || {
        cases
            .iter()
            .flat_map(|case| [(case, CREATED), (case, ADOPTED)])
    };
    let ship = |form: fn(&Case, &str) -> Value| {
        let input: String = each()
            .map(|(case, name)| form(case, name).to_string())
            .collect();
        fed.kubefedctl(&format!("federate -f - -n {ns} --apply --enable-type"))
            .stdin(input)
            .ok();
    };
    let settle = |fed: &Federation| {
        eventually("no difference", || {
            let diff = fed.kubefedctl("diff -A").output();
            if diff.code == 0 { Ok(()) } else { Err(diff) }
        })
    };

    for case in &cases {
        member.as_manager("helm").create(&ns, &case.named(ADOPTED));
    }
    ship(Case::named);
    for (case, name) in each() {
        case.api(&member, &ns)
            .wait_until(name, "be managed", |copy| {
                copy["metadata"]["labels"]["kubefed.io/managed"] == "true"
            });
    }
    ship(Case::edited);
    for (case, name) in each() {
        case.expect_edit(&member, &ns, name);
    }
    let pod = |kind| {
        member
            .api(kind, &ns)
            .field(ADOPTED, "/spec/template/spec/serviceAccount")
    };
    assert_eq!(
        ["Deployment", "StatefulSet"].map(pod),
        [Value::Null, Value::Null]
    );

    let by_hand = member.as_manager("kubectl-edit");
    let mut refused = Vec::new();
    for case in &cases {
        // Some of the old values cannot stand beside the new ones, and then the server prevents the drift.
        if case
            .api(&by_hand, &ns)
            .try_merge(CREATED, case.object.clone())
            .is_err()
        {
            refused.push(case.object["kind"].as_str().unwrap());
        }
    }
    assert_eq!(refused, ["Pod", "PodDisruptionBudget", "Ingress"]);
    for case in &cases {
        case.expect_edit(&member, &ns, CREATED);
    }
    settle(&fed);

    fed.controller.stop();
    fed.kubefedctl("controller --once").ok();
    let plurals = || {
        cases
            .iter()
            .map(|case| case.api(&member, &ns).plural().to_owned())
    };
    let writes = || {
        plurals()
            .map(|plural| (member.writes(&plural), plural))
            .collect::<Vec<_>>()
    };
    let before = writes();
    fed.kubefedctl("controller --once").ok();
    assert_eq!(writes(), before);
}
