apiVersion: policy.kubefed.io/v1alpha1
kind: PropagatedPolicy
metadata: {name: workers, namespace: shop}
spec:
  resourceSelectors: [{kind: FederatedDeployment, name: worker}]
  placement:
    clusterSelector: {matchLabels: {environment: production}}
  distribution:
    strategy: WeightedDistribution
    clusters: {us: {weight: 2}, eu: {weight: 1}}
  failover: {tolerationSeconds: 1}
