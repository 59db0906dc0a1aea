# Runs in us alone. When us is lost, eu takes over, and hands back once us has ready replicas again.
apiVersion: policy.kubefed.io/v1alpha1
kind: PropagatedPolicy
metadata:
  name: checkout
spec:
  resourceSelectors:
  - {kind: FederatedDeployment, name: checkout}
  placement:
    clusters: [{name: us}, {name: eu}]
    maxClusters: 1
  distribution:
    clusters:
      us: {weight: 2}
      eu: {weight: 1}
    rebalance: true
  failover: {tolerationSeconds: 5}
  propagateDependencies: true
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedConfigMap
metadata:
  name: checkout
spec:
  placement: {}
  template:
    data: {CURRENCY: USD}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata:
  name: checkout
spec:
  template:
    spec:
      replicas: 3
      selector:
        matchLabels: {app: checkout}
      template:
        metadata:
          labels: {app: checkout}
        spec:
          containers:
          - name: app
            image: nginx:1.27
            envFrom:
            - configMapRef: {name: checkout}
