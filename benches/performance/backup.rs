//! A backup of 10,000 propagated Deployments, and its restore into an empty cluster.

use serde_json::json;

use crate::{
    Figures, deployment, in_parallel,
    support::{Federation, Fleet},
    watched,
};

const OBJECTS: usize = 10_000;

pub fn measure() -> Figures {
    let fed = Federation::of(&["a"]).patient().start();
    let ns = fed.namespace("shop");
    let name = |number| format!("app-{number}");
    in_parallel(OBJECTS, |number| {
        let spec =
            json!({"template": deployment(&name(number)), "placement": {"clusterSelector": {}}});
        fed.host().create(&ns, &json!({"apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedDeployment", "metadata": {"name": name(number)}, "spec": spec}));
    });
    let records = fed.host().api("PropagatedVersion", &ns);
    for number in 0..OBJECTS {
        records.wait_until(
            &format!("deployment-{}", name(number)),
            "be written",
            |it| it["status"].is_object(),
        );
    }
    fed.controller.stop();

    let (file, new) = (fed.folder().join("backup"), Fleet::of_hosts(&["new"]));
    let (_, backup) = watched(fed.kubefedctl("backup -f").arg(&file), || ());
    let (_, restore) = watched(new.kubefedctl("restore --yes -f").arg(&file), || ());
    assert_eq!(
        new.host().api("FederatedDeployment", &ns).list().len(),
        OBJECTS
    );
    vec![
        ("the file, MB", file.metadata().unwrap().len() as f64 / 1e6),
        ("peak memory of backup, MB", backup),
        ("peak memory of restore, MB", restore),
    ]
}
