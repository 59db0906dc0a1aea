apiVersion: policy.kubefed.io/v1alpha1
kind: RolloutPolicy
metadata: {name: shop, namespace: shop}
spec:
  app: shop
  stages:
  - {name: canary, clusters: [{name: us}]}
  - {name: rest}
  progressDeadlineSeconds: 10
  onFailure: Rollback
