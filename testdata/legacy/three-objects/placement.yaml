apiVersion: core.federation.k8s.io/v1alpha1
kind: FederatedDeploymentPlacement
metadata:
  name: web
  namespace: storefront
spec:
  clusternames: [cluster2, cluster1]
