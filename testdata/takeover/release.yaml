---
# What a takeover meets of KubeFed's Helm release, in the order of installation. Nothing serves the webhooks.
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubefed-controller}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubefed-admission-webhook}
---
apiVersion: v1
kind: Secret
metadata: {name: kubefed-admission-webhook-serving-cert}
---
# From a chart that wraps KubeFed's.
apiVersion: v1
kind: ConfigMap
metadata: {name: of-the-wrapping-chart}
---
apiVersion: v1
kind: Secret
metadata: {name: member-token}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubefed-role}
rules:
- {apiGroups: [scheduling.kubefed.io, types.kubefed.io], resources: ["*"], verbs: [get, watch, list, update, patch]}
- {apiGroups: [core.kubefed.io], resources: ["*"], verbs: [get, watch, list, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubefed-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubefed-role}
subjects: [{kind: ServiceAccount, name: kubefed-controller, namespace: kube-federation-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubefed-config-role}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, update, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubefed-config-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubefed-config-role}
subjects: [{kind: ServiceAccount, name: kubefed-controller, namespace: kube-federation-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubefed-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [core.kubefed.io, multiclusterdns.kubefed.io, scheduling.kubefed.io, types.kubefed.io]
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kubefed-controller-manager}
spec:
  replicas: 2
  selector: {matchLabels: {kubefed-control-plane: controller-manager}}
  template:
    metadata: {labels: {kubefed-control-plane: controller-manager}}
    spec:
      serviceAccountName: kubefed-controller
      containers: [{name: controller-manager, image: "kubefed:v0.10.0", command: [/hyperfed/controller-manager, --v=2]}]
---
apiVersion: core.kubefed.io/v1beta1
kind: KubeFedConfig
metadata: {name: kubefed}
spec:
  scope: Cluster
  clusterHealthCheck: {period: 7s}
  featureGates: [{name: ForkGate, configuration: Enabled}, {name: SchedulerPreferences, configuration: Disabled}]
  forkSetting: kept
---
apiVersion: core.kubefed.io/v1beta1
kind: FederatedTypeConfig
metadata: {name: deployments.apps}
spec:
  propagation: Enabled
  targetType: {group: apps, version: v1, kind: Deployment, pluralName: deployments, scope: Namespaced}
  federatedType: {group: types.kubefed.io, version: v1beta1, kind: FederatedDeployment, pluralName: federateddeployments, scope: Namespaced}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validations.core.kubefed.io}
webhooks:
- name: kubefedconfigs.core.kubefed.io
  clientConfig: {service: {namespace: kube-federation-system, name: kubefed-admission-webhook, path: /validate-kubefedconfig}}
  rules: [{apiGroups: [core.kubefed.io], apiVersions: [v1beta1], operations: [CREATE, UPDATE], resources: ["*"]}]
  failurePolicy: Fail
  sideEffects: None
  admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mutation.core.kubefed.io}
webhooks:
- name: kubefedconfigs.core.kubefed.io
  clientConfig: {service: {namespace: kube-federation-system, name: kubefed-admission-webhook, path: /default-kubefedconfig}}
  rules: [{apiGroups: [core.kubefed.io], apiVersions: [v1beta1], operations: [CREATE], resources: [kubefedconfigs]}]
  failurePolicy: Fail
  sideEffects: None
  admissionReviewVersions: [v1]
