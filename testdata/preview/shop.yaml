apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata:
  name: web
spec:
  template:
    spec:
      replicas: 9
      selector:
        matchLabels: {app: web}
      template:
        metadata:
          labels: {app: web}
        spec:
          containers:
          - name: web
            image: registry.example/web:1
            envFrom:
            - secretRef: {name: login}
            resources:
              limits: {cpu: 1, memory: 64Mi}
              requests: {cpu: 0.5}
  overrides:
  - clusterName: a
    clusterOverrides:
    - {op: add, path: /spec/minReadySeconds, value: 5}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedSecret
metadata:
  name: login
spec:
  template:
    stringData: {user: shopkeeper, password: hunter2}
---
apiVersion: policy.kubefed.io/v1alpha1
kind: PropagatedPolicy
metadata:
  name: production
spec:
  resourceSelectors:
  - kind: FederatedDeployment
  placement:
    clusterSelector:
      matchLabels: {environment: production}
  distribution:
    strategy: WeightedDistribution
    clusters:
      a: {weight: 2}
      b: {weight: 1}
  propagateDependencies: true
---
apiVersion: policy.kubefed.io/v1alpha1
kind: OverridePolicy
metadata:
  name: mirror
spec:
  resourceSelectors:
  - kind: FederatedDeployment
  rules:
  - targetClusters:
      clusterSelector:
        matchLabels: {region: eu}
    images:
    - registry: eu.example
