# What `kubectl get -o yaml` gives on an old host, with the forms of several releases.
apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: archive
    uid: 6f1c2d0e-0000-4000-8000-000000000001
    resourceVersion: "812"
    finalizers: [federation.kubernetes.io/delete-from-underlying-clusters]
  status: {phase: Active}
- apiVersion: types.federation.k8s.io/v1alpha1
  kind: FederatedNamespace
  metadata: {name: archive, namespace: archive}
  spec:
    placement: {clusterSelector: {}}
- apiVersion: primitives.federation.k8s.io/v1alpha1
  kind: FederatedConfigMap
  metadata:
    name: settings
    namespace: archive
    uid: 6f1c2d0e-0000-4000-8000-000000000002
    generation: 4
    creationTimestamp: "2018-11-02T09:00:00Z"
    finalizers: [federation.k8s.io/sync-controller, orphan]
    annotations:
      federation.k8s.io/orphan: "true"
      kubectl.kubernetes.io/last-applied-configuration: "{}"
  spec:
    template:
      apiVersion: v1
      kind: ConfigMap
      data: {mode: quiet}
  status: {}
- apiVersion: primitives.federation.k8s.io/v1alpha1
  kind: FederatedConfigMapPlacement
  metadata: {name: settings, namespace: archive}
  spec:
    clusterSelector:
      matchLabels: {tier: cold}
- apiVersion: primitives.federation.k8s.io/v1alpha1
  kind: FederatedConfigMapOverride
  metadata: {name: settings, namespace: archive}
  spec:
    overrides:
    - clusterName: cluster1
      clusterOverrides:
      - {path: data.mode, value: loud}
      - {path: data.colour, value: green}
      - {path: metadata.labels.site, value: north}
      - {path: metadata.labels.rack, value: "7"}
- apiVersion: types.federation.k8s.io/v1alpha1
  kind: FederatedIngress
  metadata: {name: front, namespace: archive}
  spec:
    template:
      apiVersion: extensions/v1beta1
      spec:
        backend: {serviceName: fallback, servicePort: 80}
        rules:
        - host: archive.example.com
          http:
            paths:
            - path: /
              backend: {serviceName: reader, servicePort: http}
    placement:
      clusterNames: [cluster1, cluster2]
    overrides:
    - clusterName: cluster2
      clusterOverrides:
      - {path: spec.backend.servicePort, value: 8080}
- apiVersion: scheduling.federation.k8s.io/v1alpha1
  kind: ReplicaSchedulingPreference
  metadata: {name: reader, namespace: archive}
  spec:
    targetKind: FederatedDeployment
    totalReplicas: 9
    clusters:
      cluster1: {weight: 2, minReplicas: 1}
      "*": {weight: 1}
