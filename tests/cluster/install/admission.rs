//! What a host accepts, refuses and fills in, with no webhook.

use serde_json::{Value, json};

use super::documents;
use crate::support::{Cluster, Controllers, Fleet};

const NAMESPACE: &str = "default";

#[test]
fn the_schemas_keep_every_field_and_enforce_every_rule() {
    let fleet = Fleet::with(&[("host", Controllers::None)]);
    fleet.kubefedctl("init").ok();
    let host = fleet.host();
    let examples = documents(include_str!("../../../testdata/api/populated.yaml"));
    std::thread::scope(|scope| {
        for example in &examples {
            scope.spawn(|| is_stored_whole(host, example));
        }
    });
    let edits = |kind: &str| Edits {
        host,
        example: examples.iter().find(|e| e["kind"] == kind).unwrap().clone(),
    };
    type_config_rules(&edits("FederatedTypeConfig"));
    member_rules(&edits("KubeFedCluster"));
    config_rules(&edits("KubeFedConfig"));
    federated_rules(&edits("FederatedDeployment"));
    propagation_policy_rules(&edits("ClusterPropagatedPolicy"));
    override_policy_rules(&edits("OverridePolicy"));
    scheduler_rules(&edits("Scheduler"));
    provider_rules(&edits("Provider"));
    move_rules(&edits("Move"));
    standby_rules(&edits("StandbyPolicy"));
    settings_get_their_defaults(host);

    let table = fleet
        .kubectl("get clusters,fdeploy,rsp,clusterpropagatedpolicies")
        .ok()
        .stdout;
    let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for text in [
        "NAME AGE READY KUBERNETES-VERSION",
        "True v1.34.3",
        "NAME PROPAGATED READY REASON REPLICAS AGE",
        "False CheckClusters 4",
        "FederatedDeployment 9 Missing",
        "-1 2 WeightedDistribution",
    ] {
        assert!(table.contains(text), "{text} is not in {table}");
    }
}

fn is_stored_whole(host: &Cluster, example: &Value) {
    let mut stored = host.create(NAMESPACE, example);
    if let Some(status) = example.get("status") {
        let api = host.api(example["kind"].as_str().unwrap(), NAMESPACE);
        // As the controller's does, the status replaces the one that a new object is given.
        let mut status = status.clone();
        let fields = status.as_object_mut().unwrap();
        fields.entry("observedGeneration").or_insert(Value::Null);
        stored = api.merge_status(example["metadata"]["name"].as_str().unwrap(), status);
    } else if stored.get("status") == Some(&json!({"observedGeneration": -1})) {
        stored.as_object_mut().unwrap().remove("status");
    }
    stored["metadata"] = example["metadata"].clone();
    assert_eq!(&stored, example);
}

/// Tries changes to a stored example. Each is a JSON pointer and a value, of which null removes the field.
struct Edits<'a> {
    host: &'a Cluster,
    example: Value,
}

impl Edits<'_> {
    fn attempt(&self, pointer: &str, value: &Value) -> Result<(), String> {
        let text = |pointer| {
            self.example
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap()
        };
        let kind = text("/kind").to_lowercase();
        let plural = kind
            .strip_suffix('y')
            .map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
        let scope = if kind.starts_with("cluster") {
            String::new()
        } else {
            format!("namespaces/{NAMESPACE}/")
        };
        let status = if pointer.starts_with("/status") {
            "/status"
        } else {
            ""
        };
        let path = format!(
            "/apis/{}/{scope}{plural}/{}{status}?dryRun=All",
            text("/apiVersion"),
            text("/metadata/name")
        );
        let op = if value.is_null() { "remove" } else { "replace" };
        let patch = json!([{"op": op, "path": pointer, "value": value}]);
        self.host
            .write("PATCH", &path, "application/json-patch+json", &patch)
            .map(drop)
            .map_err(|r| r.message)
    }

    #[track_caller]
    fn accepts(&self, pointer: &str, values: Value) {
        for value in values.as_array().unwrap() {
            assert_eq!(self.attempt(pointer, value), Ok(()), "{pointer}: {value}");
        }
    }

    /// Each value must be refused as invalid, in words that include `reason`.
    #[track_caller]
    fn refuses(&self, pointer: &str, values: Value, reason: &str) {
        for value in values.as_array().unwrap() {
            let message = self
                .attempt(pointer, value)
                .expect_err(&format!("{pointer}: {value} was accepted"));
            assert!(
                message.contains("is invalid") && message.contains(reason),
                "{pointer}: {value}: {message}"
            );
        }
    }
}

fn type_config_rules(config: &Edits) {
    config.refuses(
        "/spec/targetType/pluralName",
        json!(["gadgets"]),
        "the name must be",
    );
    config.refuses(
        "/spec/targetType/group",
        json!(["example.org", "", null]),
        "the name must be",
    );
    for reference in ["targetType", "federatedType", "statusType"] {
        let refuses = |field, values| {
            config.refuses(
                &format!("/spec/{reference}/{field}"),
                values,
                &format!("spec.{reference}.{field}"),
            )
        };
        refuses("group", json!(["Example.com", "a..b", "-a.b"]));
        refuses("version", json!(["", "1", "V1", "v1.0", null]));
        refuses("pluralName", json!(["", "Widgets", "a".repeat(64), null]));
        refuses("kind", json!(["", "1Widget", "Wid_get", null]));
        refuses("scope", json!(["cluster", null]));
        if reference != "targetType" {
            refuses("group", json!(["", "nodot", null]));
        }
    }
    config.accepts("/spec/statusType", json!([null]));
    config.refuses("/spec/propagation", json!(["On", null]), "spec.propagation");
    config.refuses(
        "/spec/statusCollection",
        json!(["On"]),
        "spec.statusCollection",
    );
    config.accepts("/spec/statusCollection", json!(["Disabled", null]));
    config.refuses(
        "/status/observedGeneration",
        json!([-2, null]),
        "observedGeneration",
    );
    config.refuses(
        "/status/propagationController",
        json!(["Up", null]),
        "propagationController",
    );
    config.refuses(
        "/status/statusController",
        json!(["Up"]),
        "statusController",
    );
}

fn member_rules(member: &Edits) {
    let good = json!([
        "a.example",
        "a.example:1",
        "192.0.2.1:65535",
        "http://a",
        "https://[::1]:6443",
        "https://a/"
    ]);
    member.accepts("/spec/apiEndpoint", good);
    let bad = json!([
        "",
        "ftp://a",
        "a/path",
        "a:0",
        "a:65536",
        "https://a:x",
        "https://",
        "a b",
        null
    ]);
    member.refuses("/spec/apiEndpoint", bad, "spec.apiEndpoint");
    member.refuses(
        "/spec/secretRef/name",
        json!(["", "Token", "a_b", null]),
        "spec.secretRef.name",
    );
    member.accepts("/spec/disabledTLSValidations", json!([["*"], [], null]));
    member.refuses(
        "/spec/disabledTLSValidations",
        json!([["Expiry"]]),
        "Unsupported value",
    );
    member.refuses(
        "/spec/disabledTLSValidations",
        json!([["SubjectName", "*"]]),
        "must stand alone",
    );
    member.accepts(
        "/spec/proxyURL",
        json!(["", "http://user:secret@proxy:3128", "https://proxy/", null]),
    );
    member.refuses(
        "/spec/proxyURL",
        json!(["proxy:3128", "socks4://proxy", "http://"]),
        "spec.proxyURL",
    );
    member.accepts(
        "/status/conditions/0/type",
        json!(["Offline", "ConfigMalformed"]),
    );
    member.refuses(
        "/status/conditions/0/type",
        json!(["Fine"]),
        "conditions[0].type",
    );
    member.refuses(
        "/status/conditions/0/status",
        json!(["Yes"]),
        "conditions[0].status",
    );
    member.refuses(
        "/status/conditions/0/lastProbeTime",
        json!([null]),
        "lastProbeTime",
    );
}

fn config_rules(config: &Edits) {
    config.refuses("/spec/scope", json!(["Global", null]), "spec.scope");
    config.refuses("/spec/scope", json!(["Cluster"]), "the scope cannot change");
    let refuses = |field: &str, values| {
        config.refuses(&format!("/spec/{}", field.replace('.', "/")), values, field)
    };
    for duration in [
        "controllerDuration.availableDelay",
        "controllerDuration.unavailableDelay",
        "controllerDuration.cacheSyncTimeout",
        "leaderElect.leaseDuration",
        "leaderElect.renewDeadline",
        "leaderElect.retryPeriod",
        "clusterHealthCheck.period",
        "clusterHealthCheck.timeout",
    ] {
        refuses(duration, json!(["0s", "-1s", "5", "1d", "9999999999h"]));
    }
    config.accepts(
        "/spec/clusterHealthCheck/period",
        json!(["500ms", "1.5h", "1m0s"]),
    );
    for count in [
        "clusterHealthCheck.failureThreshold",
        "clusterHealthCheck.successThreshold",
        "syncController.maxConcurrentReconciles",
        "statusController.maxConcurrentReconciles",
    ] {
        refuses(count, json!([0, -1]));
    }
    config.refuses(
        "/spec/leaderElect/leaseDuration",
        json!(["4s"]),
        "must be above renewDeadline",
    );
    config.refuses(
        "/spec/leaderElect/renewDeadline",
        json!(["1800ms"]),
        "1.2 times retryPeriod",
    );
    config.accepts("/spec/leaderElect/renewDeadline", json!(["1801ms"]));
    refuses("leaderElect.resourceLock", json!(["leases"]));
    refuses("syncController.adoptResources", json!(["Yes"]));
    config.refuses(
        "/spec/featureGates/0/name",
        json!(["Unheard"]),
        "Unsupported value",
    );
    config.refuses(
        "/spec/featureGates/0/name",
        json!(["FederatedIngress"]),
        "Duplicate value",
    );
    config.refuses(
        "/spec/featureGates/0/configuration",
        json!(["On", null]),
        "configuration",
    );
}

fn settings_get_their_defaults(host: &Cluster) {
    let given = "{apiVersion: core.kubefed.io/v1beta1, kind: KubeFedConfig, metadata: {name: bare}, \
                 spec: {scope: Cluster, leaderElect: {leaseDuration: 20s}}}";
    let expected = json!({
        "scope": "Cluster",
        "controllerDuration": {"availableDelay": "20s", "unavailableDelay": "1m0s", "cacheSyncTimeout": "5m0s"},
        "leaderElect": {"leaseDuration": "20s", "renewDeadline": "10s", "retryPeriod": "5s", "resourceLock": "configmaps"},
        "featureGates": [
            {"name": "PushReconciler", "configuration": "Enabled"},
            {"name": "RawResourceStatusCollection", "configuration": "Disabled"},
            {"name": "SchedulerPreferences", "configuration": "Enabled"},
        ],
        "clusterHealthCheck": {"period": "10s", "timeout": "3s", "failureThreshold": 3, "successThreshold": 1},
        "syncController": {"maxConcurrentReconciles": 1, "adoptResources": "Enabled"},
        "statusController": {"maxConcurrentReconciles": 1},
        "deletionGuard": {"threshold": 10, "delay": "1m0s", "confirm": false},
    });
    assert_eq!(host.apply(NAMESPACE, given)["spec"], expected);
}

fn federated_rules(object: &Edits) {
    object.refuses("/spec", json!([null]), "spec: Required");
    object.refuses(
        "/spec/placement/clusters/0/name",
        json!([null]),
        "name: Required",
    );
    object.accepts(
        "/spec/overrides/0/clusterOverrides/0/op",
        json!(["", "remove", "replace", null]),
    );
    object.refuses(
        "/spec/overrides/0/clusterOverrides/0/op",
        json!(["move"]),
        "op",
    );
    object.refuses(
        "/spec/overrides/0/clusterOverrides/0/path",
        json!([null]),
        "path: Required",
    );
}

fn propagation_policy_rules(policy: &Edits) {
    policy.refuses(
        "/spec/resourceSelectors",
        json!([[], [{}], [{"kind": ""}], null]),
        "spec.resourceSelectors",
    );
    let requirement = "/spec/placement/clusterSelector/matchExpressions/0";
    let mismatched = json!([{"key": "a", "operator": "In"}, {"key": "a", "operator": "Exists", "values": ["b"]}]);
    policy.refuses(requirement, mismatched, "In and NotIn need values");
    policy.refuses(
        requirement,
        json!([{"key": "a", "operator": "Equals"}]),
        "Unsupported value",
    );
    policy.accepts(
        requirement,
        json!([{"key": "a", "operator": "NotIn", "values": ["b"]}]),
    );
    policy.refuses("/spec/placement/maxClusters", json!([0]), "maxClusters");
    policy.accepts(
        "/spec/distribution/strategy",
        json!(["Duplicated", "DynamicWeight", "Aggregated", null]),
    );
    policy.refuses(
        "/spec/distribution/strategy",
        json!(["Weighted"]),
        "strategy",
    );
    policy.refuses(
        "/spec/distribution/clusters/us/weight",
        json!([-1]),
        "weight",
    );
    policy.refuses(
        "/spec/distribution/clusters/us/minReplicas",
        json!([10]),
        "must not be above maxReplicas",
    );
    policy.refuses(
        "/spec/failover/tolerationSeconds",
        json!([-1, 1_u64 << 32]),
        "tolerationSeconds",
    );
}

fn override_policy_rules(policy: &Edits) {
    policy.refuses("/spec/rules", json!([[], null]), "spec.rules");
    policy.refuses(
        "/spec/rules/0/images/0",
        json!([{"containers": ["app"]}]),
        "set registry, repository or tag",
    );
    let unclear = json!([{"name": "A"}, {"name": "A", "value": "b", "remove": true}]);
    policy.refuses("/spec/rules/0/env/0", unclear, "set exactly one of");
    policy.accepts(
        "/spec/rules/0/env/0",
        json!([{"name": "A", "value": ""}, {"name": "A", "value": "b", "remove": false}]),
    );
    policy.refuses("/spec/rules/0/replicas", json!([-1]), "replicas");
    policy.refuses(
        "/spec/rules/0/patches/0/path",
        json!(["", "spec.replicas"]),
        "path",
    );
}

fn move_rules(stored: &Edits) {
    stored.refuses("/spec/to", json!(["c"]), "to cannot be changed");
    stored.refuses("/spec/from", json!(["c", null]), "from cannot be changed");
    stored.refuses("/spec/objects", json!([[]]), "an app or some");
    stored.refuses("/spec/mover/image", json!(["other"]), "mover cannot be");
    stored.refuses("/spec/consent", json!([{}, null]), "consent cannot be");
    stored.refuses("/spec/abort", json!([false, null]), "cannot be taken back");
}

fn standby_rules(policy: &Edits) {
    policy.refuses("/spec/app", json!([null]), "exactly one of app and");
    policy.refuses("/spec/cluster", json!(["", null]), "spec.cluster");
    policy.refuses("/spec/interval", json!(["0s", "5"]), "spec.interval");
    policy.refuses("/spec/command", json!([null]), "Hold needs a command");
    policy.refuses("/spec/consistency", json!(["Stop", null]), "no other takes");
    let unfenced = json!([{}, {"acceptTwoWriters": false}]);
    policy.refuses("/spec/failover", unfenced, "may still be running");
    let allowed = json!([null, {"acceptTwoWriters": true}, {"fence": {"provider": "power"}}]);
    policy.accepts("/spec/failover", allowed);
}

fn scheduler_rules(scheduler: &Edits) {
    scheduler.refuses(
        "/spec/url",
        json!(["", "file:///a", "scheduler.example", null]),
        "spec.url",
    );
    scheduler.accepts("/spec/caBundle", json!(["", null]));
    scheduler.refuses("/spec/caBundle", json!(["-----BEGIN"]), "spec.caBundle");
    scheduler.refuses("/spec/timeout", json!(["0s", "soon"]), "spec.timeout");
}

fn provider_rules(provider: &Edits) {
    provider.accepts("/spec/url", json!(["http://metrics:9090/a?b=c@d", null]));
    let no_urls = json!(["", "file:///a", "https://ada:secret@example.com/"]);
    provider.refuses("/spec/url", no_urls, "spec.url");
    provider.refuses("/spec/type", json!(["Email", null]), "spec.type");
    provider.refuses("/spec/namespaces", json!([["*"]]), "spec.namespaces");
    provider.refuses(
        "/spec",
        json!([{"type": "Slack"}]),
        "set url, or a secretRef",
    );
}
