//! `apply` of 1,000 unchanged Deployments, beside `kubectl apply` of the same manifests.

use crate::{Figures, plain_deployment, seconds, support::Federation};

const WRITTEN: [&str; 2] = ["federateddeployments", "configmaps"];

pub fn measure() -> Figures {
    let fed = Federation::of(&["a"]).patient().start();
    let document = |number| {
        format!(
            "---\n{}",
            serde_yaml::to_string(&plain_deployment(&format!("app-{number}"))).unwrap()
        )
    };
    let file = fed.file(
        "manifests.yaml",
        (0..1000).map(document).collect::<String>(),
    );
    let ours = |flags: &str| {
        fed.kubefedctl(&format!("apply --app shop -n shop {flags} -f"))
            .arg(&file)
            .ok()
    };
    let theirs = || fed.kubectl("apply -n shop -f").arg(&file).ok();
    ours("");
    theirs();
    let objects = fed.host().api("FederatedDeployment", "shop");
    (0..1000).for_each(|number| {
        drop(objects.wait_condition(&format!("app-{number}"), "Propagation", "True"))
    });
    fed.controller.stop();

    let writes = || {
        WRITTEN
            .map(|resource| fed.host().writes(resource))
            .iter()
            .sum::<u64>()
    };
    let before = writes();
    let time = seconds(|| assert_eq!(ours("--prune").stdout.matches(" unchanged").count(), 1000));
    vec![
        ("apply, s", time),
        ("its writes", (writes() - before) as f64),
        ("over kubectl's time", time / seconds(|| drop(theirs()))),
    ]
}
