use serde_json::json;

use super::App;
use crate::support::Federation;

/// Adds Nodes, so it needs a private federation, of `us`, `eu` and `cn`.
pub(super) fn strategies_follow_free_room(fed: &Federation, ns: &str) {
    for (member, cpu) in [("us", "12"), ("eu", "4"), ("cn", "500m")] {
        let nodes = fed.cluster(member).api("Node", "");
        fed.cluster(member).create(
            "",
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}}),
        );
        nodes.merge("one", json!({"spec": {"taints": null}}));
        let ready = json!([{"type": "Ready", "status": "True"}]);
        nodes.merge_status(
            "one",
            json!({"allocatable": {"cpu": cpu, "pods": "110"}, "conditions": ready}),
        );
    }
    let spec = json!({"nodeName": "one", "containers": [{"name": "app", "image": "nginx", "resources": {"requests": {"cpu": "4"}}}]});
    fed.cluster("us")
        .api("ServiceAccount", ns)
        .wait_for("default");
    fed.cluster("us").create(
        ns,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}, "spec": spec}),
    );

    let strategy = |name| json!({"distribution": {"strategy": name}});
    App::new(fed, ns, "dynamic")
        .with_policy(6, strategy("DynamicWeight"))
        .becomes("us=4 eu=2 cn=0");
    let packed = App::new(fed, ns, "packed").with_policy(3, strategy("Aggregated"));
    packed.becomes("eu=3");
    packed.scale(7);
    packed.becomes("us=3 eu=4");
}
