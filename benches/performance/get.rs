//! `get pods` in three members, beside three runs of kubectl.

use serde_json::json;

use crate::{Figures, in_parallel, seconds, support::Federation, watched};

const MEMBERS: [&str; 3] = ["a", "b", "c"];

pub fn measure() -> Figures {
    let fed = Federation::of(&MEMBERS).patient().start();
    fed.controller.stop();
    let fill = |numbers: std::ops::Range<usize>| {
        in_parallel(numbers.len(), |index| {
            let metadata = json!({"name": format!("web-5d8f7c9b64-{}", numbers.start + index), "labels": {"app": "web"}});
            let spec = json!({"automountServiceAccountToken": false, "containers": [{"name": "web", "image": "web:1"}]});
            fed.members()[index % 3].create(
                "default",
                &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
            );
        })
    };
    let over_kubectl = || {
        let kubectl = || {
            seconds(|| {
                MEMBERS.into_iter().for_each(|it| {
                    drop(watched(
                        fed.kubectl(&format!("get pods --context {it}")),
                        || (),
                    ))
                })
            })
        };
        let mut peak = 0.0;
        let ours = seconds(|| peak = watched(fed.kubefedctl("get pods"), || ()).1);
        (ours / kubectl(), peak)
    };
    fill(0..300);
    let (few, _) = over_kubectl();
    fill(300..100_000);
    let (many, peak) = over_kubectl();
    vec![
        ("300 Pods, over three runs of kubectl", few),
        ("100,000 Pods, over three runs of kubectl", many),
        ("its peak memory, MB", peak),
    ]
}
