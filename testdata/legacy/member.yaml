apiVersion: clusterregistry.k8s.io/v1alpha1
kind: Cluster
metadata: {name: cluster1, namespace: kube-multicluster-public}
spec:
  kubernetesApiEndpoints:
    serverEndpoints:
    - {clientCIDR: 10.0.0.0/8, serverAddress: "https://inside.example.com"}
    - {clientCIDR: 0.0.0.0/0, serverAddress: "https://cluster1.example.com"}
---
apiVersion: core.federation.k8s.io/v1alpha1
kind: FederatedCluster
metadata:
  name: cluster1
  namespace: federation-system
  labels: {tier: cold}
spec:
  clusterRef: {name: cluster1}
  secretRef: {name: cluster1-x7k2p}
---
apiVersion: v1
kind: Secret
metadata: {name: cluster1-x7k2p, namespace: federation-system}
stringData:
  token: not-a-real-token
  ca.crt: not-a-real-ca
