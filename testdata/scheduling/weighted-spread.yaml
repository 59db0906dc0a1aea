# Nine replicas, two in us for each one in eu.
apiVersion: policy.kubefed.io/v1alpha1
kind: PropagatedPolicy
metadata:
  name: web
spec:
  resourceSelectors:
  - {kind: FederatedDeployment, name: web}
  distribution:
    strategy: WeightedDistribution
    clusters:
      us: {weight: 2}
      eu: {weight: 1}
    rebalance: true
  failover: {tolerationSeconds: 30}
---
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
          - name: app
            image: nginx:1.27
