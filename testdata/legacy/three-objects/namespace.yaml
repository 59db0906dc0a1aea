apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  labels:
    team: retail
---
apiVersion: core.federation.k8s.io/v1alpha1
kind: FederatedNamespacePlacement
metadata:
  name: storefront
spec:
  clusternames: [cluster1, cluster2]
