//! What `failover` refuses, and what follows one. The tests on real containers start a copy.

use serde_json::{Value, json};

use super::{carrying::database, scene::CLAIM};
use crate::{
    applications::tenants::tenant,
    support::{Federation, Run, eventually, eventually_eq, shared_with_nodes},
};

const MARK: &str = "kubefed.io/data";

fn mark_in(fed: &Federation, member: &str, ns: &str) -> Value {
    let claim = fed.cluster(member).api(CLAIM, ns).require("data-db-0");
    let mark = claim["metadata"]["annotations"][MARK].as_str();
    serde_json::from_str(mark.unwrap_or("null")).unwrap()
}

#[test]
fn a_tenants_pipeline_goes_on_after_a_failover_and_only_a_person_gives_the_old_claims_up() {
    let fed = shared_with_nodes();
    let ns = &fed.namespace("failover");
    let kubeconfig = tenant(fed, ns);
    let run = |words: &str| -> Run {
        let run = fed.kubefedctl(&format!("{words} -n {ns}"));
        run.env("KUBECONFIG", &kubeconfig)
    };
    let grant = |words: &str| {
        let words = format!("create rolebinding {words} --serviceaccount {ns}:ci -n {ns}");
        fed.kubectl(&words).ok();
    };
    fed.kubectl(&format!(
        "create role sets --verb * --resource federatedstatefulsets -n {ns}"
    ))
    .ok();
    grant("sets --role sets");
    eventually("the role", || run("status statefulsets").output().code == 0);
    let ship = |image: &str| {
        let mut set = database(1);
        set["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
        run("apply -f - --app db --clusters a --wait")
            .stdin(set.to_string())
            .ok()
    };
    ship("db:1");

    let unprotected = run("failover --app db --yes").fails();
    unprotected.says("no StandbyPolicy that you may read selects it");
    let to_b = "failover --app db --to b --yes";
    run(to_b).fails().says("kubefed-mover");
    grant("mover --clusterrole kubefed-mover");
    eventually("the grant", || {
        let output = run(to_b).fails();
        output.stderr.contains("b has no whole copy of it")
    });
    for member in ["a", "b"] {
        let give_up = run(&format!(
            "failover --app db --give-up-claims-in {member} --yes"
        ));
        give_up.fails().says("has no old claims of it");
    }

    // The stand-in nodes hold no files, so the mark is made what a failover leaves.
    run("move --app db --to b --without-data --yes").ok();
    eventually("the mark", || mark_in(fed, "b", ns)["generation"] == 2);
    let mut mark = mark_in(fed, "b", ns);
    mark["generation"] = json!(3);
    mark["failedOverFrom"] = json!(["a"]);
    let annotations = json!({MARK: mark.to_string()});
    let claims = fed.cluster("b").api(CLAIM, ns);
    claims.merge(
        "data-db-0",
        json!({"metadata": {"annotations": annotations}}),
    );
    let owners = fed.host().api("FederatedStatefulSet", ns);
    eventually_eq("the status", json!(["a"]), || {
        owners.field("db", "/status/data/failedOverFrom")
    });

    ship("db:2");
    let sets = fed.cluster("b").api("StatefulSet", ns);
    assert_eq!(
        sets.field("db", "/spec/template/spec/containers/0/image"),
        "db:2"
    );
    run("status --app db --wait")
        .ok()
        .says("it has failed over to b");
    let again = run("failover --app db --yes -o json").ok();
    assert_eq!(again.json(), json!({"to": "b"}));

    let diff = fed.kubefedctl(&format!("diff -n {ns}")).ok();
    diff.says("its placement waits for a move");
    let back = fed.kubefedctl(&format!("move --app db --to a --dry-run -n {ns}"));
    back.fails().says("--give-up-claims-in a");

    let give_up = "failover --app db --give-up-claims-in a";
    run(give_up)
        .fails()
        .says("data-db-0 in a holds writes that b lacks")
        .says("add --yes");
    fed.kubefedctl(&format!("{give_up} -n {ns} --dry-run")).ok();
    assert_eq!(mark_in(fed, "a", ns)["replaceable"], Value::Null);
    for _ in 0..2 {
        run(give_up)
            .arg("--yes")
            .ok()
            .says("The claims in a are given up");
        assert_eq!(mark_in(fed, "a", ns)["replaceable"], true);
    }
    assert_eq!(mark_in(fed, "a", ns)["superseded"], true);
}
