# For `promtool test rules`. Each fault begins in the eleventh minute, and its alert must fire on time and no sooner.
rule_files: [../../docs/alerts.yaml]
tests:
- interval: 1m
  input_series: [{series: 'kubefed_leader{pod="one"}', values: 1x10 0x40}]
  alert_rule_test:
  - {eval_time: 12m, alertname: KubeFedNoLeader, exp_alerts: []}
  - eval_time: 13m
    alertname: KubeFedNoLeader
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No controller is leading, so nothing is propagated or repaired."}
- interval: 1m
  input_series: [{series: 'kubefedcluster_total{cluster="eu",state="ready"}', values: 1x10 0x40}]
  alert_rule_test:
  - {eval_time: 15m, alertname: KubeFedMemberDown, exp_alerts: []}
  - eval_time: 16m
    alertname: KubeFedMemberDown
    exp_alerts:
    - exp_labels: {severity: warning, cluster: eu}
      exp_annotations: {summary: "eu is not ready. Run `kubefedctl status`."}
- interval: 1m
  input_series: [{series: 'kubefed_member_credentials_running_out{cluster="eu"}', values: 0x10 1x40}]
  alert_rule_test:
  - {eval_time: 10m, alertname: KubeFedCredentialsRunningOut, exp_alerts: []}
  - eval_time: 11m
    alertname: KubeFedCredentialsRunningOut
    exp_alerts:
    - exp_labels: {severity: critical, cluster: eu}
      exp_annotations: {summary: "The credentials of eu were not renewed. Run `kubefedctl join eu --rotate-token`."}
- interval: 1m
  input_series: [{series: 'kubefed_delayed_deletions{cluster="eu"}', values: 0x10 12x40}]
  alert_rule_test:
  - {eval_time: 10m, alertname: KubeFedDeletionsDelayed, exp_alerts: []}
  - eval_time: 11m
    alertname: KubeFedDeletionsDelayed
    exp_alerts:
    - exp_labels: {severity: critical, cluster: eu}
      exp_annotations: {summary: "Copies in eu are about to be deleted. To stop that, run `kubefedctl pause --cluster eu`."}
- interval: 1m
  input_series: [{series: 'controller_runtime_reconcile_errors_total{controller="federatedsecret"}', values: 0x10 1+1x40}]
  alert_rule_test:
  - {eval_time: 25m, alertname: KubeFedWritesFailing, exp_alerts: []}
  - eval_time: 26m
    alertname: KubeFedWritesFailing
    exp_alerts:
    - exp_labels: {severity: warning, controller: federatedsecret}
      exp_annotations: {summary: "A member keeps refusing the copy of a federatedsecret. Run `kubefedctl status`."}
- interval: 1m
  input_series: [{series: 'kubefed_standby_needs_attention{policy="shop/db"}', values: 0x10 1x40}]
  alert_rule_test:
  - {eval_time: 11m, alertname: KubeFedStandbyBehind, exp_alerts: []}
  - eval_time: 12m
    alertname: KubeFedStandbyBehind
    exp_alerts:
    - exp_labels: {severity: warning, policy: shop/db}
      exp_annotations: {summary: "The standby of shop/db has no recent copy. Run `kubefedctl status`."}
- interval: 1m
  input_series: [{series: 'kubefed_member_queue_length{cluster="eu"}', values: 0x10 500x40}]
  alert_rule_test:
  - {eval_time: 25m, alertname: KubeFedMemberBacklog, exp_alerts: []}
  - eval_time: 26m
    alertname: KubeFedMemberBacklog
    exp_alerts:
    - exp_labels: {severity: warning, cluster: eu}
      exp_annotations: {summary: "Copies have been waiting to be written to eu for 15 minutes."}
- interval: 1m
  input_series:
  - {series: 'kubefed_rollout_phase{policy="shop/shop",phase="Progressing"}', values: 1x10 stale}
  - {series: 'kubefed_rollout_phase{policy="shop/shop",phase="RollingBack"}', values: _x11 1 1 stale}
  - {series: 'kubefed_rollout_phase{policy="shop/shop",phase="RolledBack"}', values: _x13 1x30}
  - {series: 'kubefed_rollout_phase{policy="blog/blog",phase="WaitingForApproval"}', values: 1x50}
  alert_rule_test:
  - {eval_time: 15m, alertname: KubeFedRolloutStopped, exp_alerts: []}
  - eval_time: 16m
    alertname: KubeFedRolloutStopped
    exp_alerts:
    - exp_labels: {severity: warning, policy: shop/shop}
      exp_annotations: {summary: "The newest revision of shop/shop has stopped. Run `kubefedctl rollout status`."}
- interval: 1m
  input_series: [{series: 'kubefed_rollout_unsent_notifications{policy="shop/shop"}', values: 0x10 1x40}]
  alert_rule_test:
  - {eval_time: 25m, alertname: KubeFedNotificationsUnsent, exp_alerts: []}
  - eval_time: 26m
    alertname: KubeFedNotificationsUnsent
    exp_alerts:
    - exp_labels: {severity: warning, policy: shop/shop}
      exp_annotations: {summary: "A receiver takes no notifications of shop/shop. Run `kubefedctl rollout status`."}
