# Prometheus alert rules for the controller. With several control planes, add a label such as `job` to each `by`.
groups:
- name: kubefed
  rules:
  - alert: KubeFedNoLeader
    expr: absent(kubefed_leader == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No controller is leading, so nothing is propagated or repaired.
  - alert: KubeFedMemberDown
    expr: max by (cluster) (kubefedcluster_total{state="ready"}) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.cluster }} is not ready. Run `kubefedctl status`."
  - alert: KubeFedCredentialsRunningOut
    expr: max by (cluster) (kubefed_member_credentials_running_out) == 1
    labels: {severity: critical}
    annotations:
      summary: "The credentials of {{ $labels.cluster }} were not renewed. Run `kubefedctl join {{ $labels.cluster }} --rotate-token`."
  # It fires at once, since the deletions wait for only a minute by default.
  - alert: KubeFedDeletionsDelayed
    expr: max by (cluster) (kubefed_delayed_deletions) > 0
    labels: {severity: critical}
    annotations:
      summary: "Copies in {{ $labels.cluster }} are about to be deleted. To stop that, run `kubefedctl pause --cluster {{ $labels.cluster }}`."
  - alert: KubeFedStandbyBehind
    expr: max by (policy) (kubefed_standby_needs_attention) == 1
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: "The standby of {{ $labels.policy }} has no recent copy. Run `kubefedctl status`."
  - alert: KubeFedWritesFailing
    expr: sum by (controller) (rate(controller_runtime_reconcile_errors_total{controller=~"federated.*"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "A member keeps refusing the copy of a {{ $labels.controller }}. Run `kubefedctl status`."
  - alert: KubeFedMemberBacklog
    expr: max by (cluster) (kubefed_member_queue_length) > 100
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "Copies have been waiting to be written to {{ $labels.cluster }} for 15 minutes."
  - alert: KubeFedRolloutStopped
    expr: max by (policy) (kubefed_rollout_phase{phase=~"Halted|RollingBack|RolledBack"}) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "The newest revision of {{ $labels.policy }} has stopped. Run `kubefedctl rollout status`."
  - alert: KubeFedNotificationsUnsent
    expr: max by (policy) (kubefed_rollout_unsent_notifications) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "A receiver takes no notifications of {{ $labels.policy }}. Run `kubefedctl rollout status`."
