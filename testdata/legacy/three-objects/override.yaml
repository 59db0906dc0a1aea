apiVersion: core.federation.k8s.io/v1alpha1
kind: FederatedDeploymentOverride
metadata:
  name: web
  namespace: storefront
spec:
  overrides:
  - clusterName: cluster2
    replicas: 5
