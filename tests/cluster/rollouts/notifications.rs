//! What receivers are told of a rollout, and what the metrics say of it.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};

use super::Staged;
use crate::{
    applications::config_map,
    support::{Receiver, SYSTEM, eventually, eventually_eq, shared_with_nodes},
};

fn release(number: u32) -> [Value; 1] {
    [config_map("settings", &number.to_string())]
}

#[test]
fn a_dead_receiver_delays_nothing_and_is_told_all_once_it_is_back() {
    let app = Staged::new("notify", &release(1), json!({}));
    let ns = &app.namespace;
    let is_back = Arc::new(AtomicBool::new(false));
    let answers = is_back.clone();
    let chat = Receiver::start(Ipv4Addr::LOCALHOST, move |_| {
        answers.load(SeqCst).then(String::new)
    });
    let hook = Receiver::start(Ipv4Addr::LOCALHOST, |_| Some(String::new()));
    let keys = json!({"url": format!("{}/hush", chat.url)});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": ns}, "stringData": keys});
    app.fleet.host().create(SYSTEM, &secret);
    let slack = json!({"type": "Slack", "secretRef": {"name": ns}, "timeout": "1s"});
    let slack = app.fleet.provider(ns, "chat", slack);
    let webhook = json!({"type": "Webhook", "url": hook.url, "timeout": "60s"});
    let webhook = app.fleet.provider(ns, "hook", webhook);
    let notify = json!([{"provider": slack}, {"provider": webhook, "events": ["Complete"]}]);
    let policies = app.api("host", "RolloutPolicy");
    policies.merge(app.name, json!({"spec": {"notify": notify}}));

    app.apply("", &release(2));
    app.approve(2);
    let events = || {
        Vec::from_iter(
            hook.taken()
                .iter()
                .map(|body| json!([body["event"], body["revision"]])),
        )
    };
    eventually_eq("the webhook's events", [json!(["Complete", 2])], events);
    let policy = policies.wait_until(app.name, "say what is unsent", |policy| {
        policy
            .to_string()
            .contains("2 notifications are not sent yet")
    });
    app.rollout("status").ok().says("no answer within 1s");
    let controller = &shared_with_nodes().controller;
    let metrics = controller.metrics();
    for series in [
        format!("kubefed_rollout_phase{{policy=\"{ns}/notify\",phase=\"Complete\"}} 1"),
        format!("kubefed_rollout_unsent_notifications{{policy=\"{ns}/notify\"}} 2"),
        format!("kubefed_provider_calls_total{{provider=\"{webhook}\",result=\"answered\"}} 1"),
    ] {
        assert!(metrics.contains(&series), "no {series} in {metrics}");
    }
    assert_eq!(metrics.matches(&format!("{ns}/notify\",phase")).count(), 1);
    for text in [policy.to_string(), controller.log(), metrics] {
        assert!(!text.contains("/hush"));
    }

    is_back.store(true, SeqCst);
    policies.wait_until(app.name, "have nothing unsent", |policy| {
        !policy.to_string().contains("Notified")
    });
    let mut texts = Vec::from_iter(chat.taken().iter().map(|body| body["text"].clone()));
    // An answer that came too late counts as none.
    texts.dedup();
    let headline = format!("RolloutPolicy {ns}/notify, revision 2");
    let waits = "WaitingForApproval: stage rest waits for `kubefedctl rollout approve`";
    assert_eq!(
        texts,
        [
            format!("{headline}: {waits}"),
            format!("{headline}: Complete")
        ]
    );
    assert_eq!(hook.taken().len(), 1);

    policies.delete(app.name);
    eventually("its series to go", || {
        !controller.metrics().contains(&format!("{ns}/notify"))
    });
}
