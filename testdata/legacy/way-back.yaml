# Objects that depend on policies in each way that `migrate --to-kubefed` must write down.
apiVersion: policy.kubefed.io/v1alpha1
kind: ClusterPropagatedPolicy
metadata: {name: namespaces}
spec:
  resourceSelectors: [{kind: FederatedNamespace, name: default}]
---
apiVersion: policy.kubefed.io/v1alpha1
kind: PropagatedPolicy
metadata: {name: weighted, namespace: default}
spec:
  resourceSelectors: [{kind: FederatedDeployment}]
  distribution:
    strategy: WeightedDistribution
    clusters: {cluster1: {weight: 3}, cluster2: {weight: 1}}
  propagateDependencies: true
---
apiVersion: policy.kubefed.io/v1alpha1
kind: OverridePolicy
metadata: {name: mirror, namespace: default}
spec:
  resourceSelectors: [{kind: FederatedDeployment}]
  rules:
  - targetClusters: {clusters: [{name: cluster2}]}
    images: [{registry: mirror.example.com}]
    env: [{name: REGION, value: eu}]
    patches: [{op: add, path: /metadata/labels/tier, value: edge}]
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedNamespace
metadata: {name: default, namespace: default}
spec: {}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedSecret
metadata: {name: keys, namespace: default}
spec:
  template:
    stringData: {key: not-a-real-key}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedConfigMap
metadata:
  name: notes
  namespace: default
  annotations: {kubefed.io/keep-when-deselected: "true"}
spec:
  placement: {clusterSelector: {}}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata: {name: api, namespace: default}
spec:
  template:
    metadata:
      annotations: {example.com/owner: retail}
    spec:
      replicas: 8
      selector: {matchLabels: {app: api}}
      template:
        metadata: {labels: {app: api}}
        spec:
          containers:
          - name: api
            image: example.com/api:1
            envFrom: [{secretRef: {name: keys}}]
  overrides:
  - clusterName: cluster2
    clusterOverrides: [{op: add, path: /spec/minReadySeconds, value: 5}]
