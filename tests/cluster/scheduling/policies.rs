use serde_json::json;

use super::{App, four_to_six_each, one_to_two, weighted};
use crate::support::shared;

#[test]
fn a_policy_divides_by_weight_and_its_decision_outlives_it() {
    let fed = shared();
    let ns = fed.namespace("weights");
    let web = App::new(fed, &ns, "web").with_policy(9, weighted(one_to_two()));
    web.becomes("a=3 b=6");
    web.edit("PropagatedPolicy", weighted(four_to_six_each()));
    web.becomes("a=4 b=5");

    fed.host().api("PropagatedPolicy", &ns).delete("web");
    assert!(web.flagged("PolicyGone").contains("PropagatedPolicy/web"));
    assert_eq!(web.spread(), "a=4 b=5");
    let stored = web.federated().require("web");
    assert_eq!(
        (&stored["metadata"]["generation"], &stored["spec"]),
        (&json!(1), &web.manifest(9)["spec"])
    );

    web.edit(
        "FederatedDeployment",
        json!({"placement": {"clusters": [{"name": "c"}]}}),
    );
    web.becomes("c=9");
}

#[test]
fn duplicated_gives_each_selected_member_the_whole_count_until_none_is_selected() {
    let fed = shared();
    let ns = fed.namespace("duplicated");
    let placement = |environment| json!({"placement": {"clusterSelector": {"matchLabels": {"environment": environment}}}});
    let web = App::new(fed, &ns, "web").with_policy(2, placement("production"));
    web.becomes("a=2 b=2");
    web.edit("PropagatedPolicy", placement("prodcution"));
    web.flagged("NoEligibleMember");
    assert_eq!(web.spread(), "a=2 b=2");
}

#[test]
fn an_override_pins_one_member_and_the_others_share_the_rest() {
    let fed = shared();
    let ns = fed.namespace("pinned");
    let web = App::new(fed, &ns, "web").with_policy(9, weighted(json!({})));
    web.becomes("a=3 b=3 c=3");
    let rule = json!({"targetClusters": {"clusters": [{"name": "c"}]}, "replicas": 1});
    let spec = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}], "rules": [rule]});
    web.create("policy.kubefed.io/v1alpha1", "OverridePolicy", spec);
    web.becomes("a=4 b=4 c=1");
}
