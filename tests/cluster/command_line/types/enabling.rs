use serde_json::json;

use super::define;
use crate::support::{Fleet, SYSTEM, eventually, shared};

#[test]
fn a_plural_that_two_groups_share_needs_a_group_of_its_own() {
    let fed = crate::support::Federation::new(&["a"]);
    let (host, ns) = (fed.host(), fed.namespace("plural"));
    let object = define(host, "example.com", "Deployment");
    let configs = host.api("FederatedTypeConfig", SYSTEM);

    fed.kubefedctl("enable deployments")
        .fails()
        .says("deployments.apps, deployments.example.com");
    fed.kubefedctl("enable deployments.example.com")
        .fails()
        .says("stands for deployments.apps")
        .says("--federated-group");
    assert_eq!(configs.get("deployments.example.com"), None);
    fed.kubefedctl("disable deployments.example.com --delete-crd")
        .fails()
        .says("belongs to deployments.apps");

    let enable = "enable deployments.example.com --federated-group kubefed.example.com";
    fed.kubefedctl(enable)
        .ok()
        .says("Granted the controller access")
        .says("is not yet served by: a.");
    fed.kubefedctl("enable customresourcedefinitions").ok();
    fed.kubefedctl("federate crd deployments.example.com").ok();
    host.create(&ns, &object);
    fed.kubefedctl(&format!("federate deployment.example.com one -n {ns}"))
        .ok();
    assert_eq!(
        fed.cluster("a")
            .api("example.com/v1/Deployment", &ns)
            .wait_for("one")["spec"],
        object["spec"]
    );
    assert_eq!(fed.kubefedctl(enable).ok().stderr, "");
    fed.kubefedctl("enable deployments.example.com --federated-group other.example.com")
        .fails()
        .says("cannot change");

    let printed = fed
        .kubefedctl("federate -f - -o json")
        .stdin(object.to_string())
        .ok()
        .json();
    assert_eq!(printed["apiVersion"], "kubefed.example.com/v1beta1");
}

#[test]
fn disabling_names_the_objects_that_remain() {
    let fed = shared();
    let (host, ns) = (fed.host(), fed.namespace("disable"));
    host.apply(&ns, "{apiVersion: v1, kind: PodTemplate, metadata: {name: one}, template: {spec: {containers: [{name: a, image: a}]}}}");
    fed.kubefedctl(&format!("federate podtemplate one -n {ns}"))
        .fails()
        .says("podtemplates; add --enable-type");
    fed.kubefedctl(&format!("federate podtemplate one -n {ns} -t"))
        .ok();
    let copies = fed.cluster("a").api("PodTemplate", &ns);
    copies.wait_for("one");

    fed.kubefedctl("disable podtemplates --delete-crd")
        .fails()
        .says(&format!("{ns}/one"));
    assert_eq!(
        host.api("FederatedTypeConfig", SYSTEM)
            .field("podtemplates", "/spec/propagation"),
        "Enabled"
    );
    let disabled = fed.kubefedctl("disable PodTemplate").ok();
    disabled
        .says(&format!("{ns}/one"))
        .says("orphaning-deletion enable")
        .says("finalizer");
    insta::assert_snapshot!(disabled.stdout, @r#"
    Disabled propagation for FederatedTypeConfig "kube-federation-system/podtemplates"
    Verifying propagation controller is stopped for FederatedTypeConfig "kube-federation-system/podtemplates"
    Propagation controller for FederatedTypeConfig "kube-federation-system/podtemplates" is stopped
    federatedtypeconfig "kube-federation-system/podtemplates" deleted
    "#);
    copies.require("one");

    fed.kubefedctl("enable podtemplates")
        .ok()
        .says("already in the host (1)");
    let federated = host.api("FederatedPodTemplate", &ns);
    federated.delete("one");
    federated.wait_gone("one");
    assert_eq!(copies.get("one"), None);
}

#[test]
fn a_host_without_a_controller() {
    let fleet = Fleet::new(&["host"]);
    fleet
        .kubefedctl("enable sts")
        .fails()
        .says("run `kubefedctl init`");
    let printed = fleet
        .kubefedctl("enable statefulset.v1.apps -o json")
        .ok()
        .json();
    assert_eq!(
        printed["items"][0]["metadata"],
        json!({"name": "statefulsets.apps"})
    );
    assert_eq!(
        printed["items"][1]["spec"]["names"]["shortNames"],
        json!(["fsts"])
    );
    fleet
        .kubefedctl("federate namespace default -o yaml")
        .ok()
        .says("kind: FederatedNamespace");
    fleet.kubefedctl("init").ok();
    fleet
        .kubefedctl("enable statefulstes")
        .fails()
        .says("Unable to find api resource named \"statefulstes\". Did you mean");
    fleet
        .kubefedctl("enable tokenreviews")
        .fails()
        .says("cannot be federated");

    enabling_again_keeps_what_the_user_set(&fleet);
    disabling_finishes_and_says_that_no_controller_runs(&fleet);
    a_type_that_cannot_be_listed_is_reported(&fleet);
    the_control_planes_secrets_are_not_contents(&fleet);
    a_dead_api_service_costs_only_a_warning(&fleet);
}

fn enabling_again_keeps_what_the_user_set(fleet: &Fleet) {
    let host = fleet.host();
    define(host, "example.com", "Widget");
    let (configs, crds) = (
        host.api("FederatedTypeConfig", SYSTEM),
        host.api("CustomResourceDefinition", ""),
    );
    fleet
        .kubefedctl("enable widgets --version v2")
        .fails()
        .says("example.com/v1, example.com/v1alpha1");
    let directive = fleet.file(
        "directive.yaml",
        "metadata: {name: widget}\nspec: {targetVersion: v1alpha1}\n---\nignored",
    );
    let enable = |flags: &str| {
        fleet
            .kubefedctl(&format!("enable {flags} -f"))
            .arg(&directive)
            .ok()
            .stdout
    };
    let created =
        "customresourcedefinition.apiextensions.k8s.io/federatedwidgets.types.kubefed.io created
federatedtypeconfig.core.kubefed.io/widgets.example.com created in namespace kube-federation-system
";
    assert_eq!(enable("--dry-run"), created);
    assert_eq!(crds.get("federatedwidgets.types.kubefed.io"), None);
    assert_eq!(enable(""), created);
    host.get("/apis/types.kubefed.io/v1beta1/federatedwidgets")
        .unwrap();
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    assert_eq!(
        crds.field("federatedwidgets.types.kubefed.io", spec)["retainReplicas"]["type"],
        "boolean"
    );

    configs.merge(
        "widgets.example.com",
        json!({"spec": {"statusCollection": "Enabled", "propagation": "Disabled"}}),
    );
    assert_eq!(
        fleet.kubefedctl("enable widgets").ok().stdout,
        created.replace("created", "updated")
    );
    let spec = configs.field("widgets.example.com", "/spec");
    assert_eq!(
        [
            &spec["statusCollection"],
            &spec["propagation"],
            &spec["targetType"]["version"]
        ],
        ["Enabled", "Enabled", "v1alpha1"]
    );
}

fn disabling_finishes_and_says_that_no_controller_runs(fleet: &Fleet) {
    let configs = fleet.host().api("FederatedTypeConfig", SYSTEM);
    configs.merge(
        "widgets.example.com",
        json!({"metadata": {"finalizers": ["core.kubefed.io/federated-type-config"]}}),
    );
    fleet
        .kubefedctl("disable widget.example.com --dry-run")
        .ok()
        .says("Would disable");
    assert_eq!(
        configs.field("widgets.example.com", "/spec/propagation"),
        "Enabled"
    );
    fleet
        .kubefedctl("disable widget.example.com")
        .ok()
        .says("no controller is running");
    assert_eq!(configs.get("widgets.example.com"), None);
    insta::assert_snapshot!(fleet.kubefedctl("disable widgets --delete-crd").ok().stdout, @r#"
    FederatedTypeConfig "kube-federation-system/widgets.example.com" does not exist
    customresourcedefinition "federatedwidgets.types.kubefed.io" deleted
    "#);
}

fn a_type_that_cannot_be_listed_is_reported(fleet: &Fleet) {
    fleet
        .kubectl("create clusterrole reader --verb get,list --resource namespaces,configmaps")
        .ok();
    fleet.kubectl("create clusterrolebinding reader --clusterrole reader --serviceaccount default:default").ok();
    let token = fleet.host().token_of("default", "default");
    let kubeconfig =
        fleet.kubeconfig_with(|config| config["users"][0]["user"]["token"] = token.into());
    let read = || {
        fleet
            .kubefedctl("federate ns default -c -o yaml --kubeconfig")
            .arg(&kubeconfig)
            .output()
    };
    let output = eventually("the grant to take effect", || {
        Some(read()).filter(|output| output.code == 0)
    });
    output.says("secrets cannot be listed");
}

fn the_control_planes_secrets_are_not_contents(fleet: &Fleet) {
    fleet.kubefedctl("join host").ok();
    let output = fleet
        .kubefedctl(&format!("federate ns {SYSTEM} -c -o yaml"))
        .ok();
    assert!(
        !output
            .says("part of the federation's control plane")
            .stdout
            .contains("FederatedSecret")
    );
}

fn a_dead_api_service_costs_only_a_warning(fleet: &Fleet) {
    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.dead.example.com"},
        "spec": {"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "service": {"name": "absent", "namespace": "default"}},
    });
    fleet.host().create("", &service);
    let warns = |words| {
        fleet
            .kubefedctl(words)
            .ok()
            .stderr
            .contains("did not answer for dead.example.com/v1")
    };
    eventually("a warning", || warns("enable cronjobs"));
    assert!(warns("federate namespace default --contents -o yaml"));
}
