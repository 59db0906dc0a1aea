# Runs in eu. Name another member under placement.clusters, and it moves there, with its Secret.
apiVersion: policy.kubefed.io/v1alpha1
kind: PropagatedPolicy
metadata:
  name: reports
spec:
  resourceSelectors:
  - {kind: FederatedDeployment, name: reports}
  placement:
    clusters: [{name: eu}]
  propagateDependencies: true
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedSecret
metadata:
  name: reports
spec:
  placement: {}
  template:
    stringData: {API_KEY: example}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata:
  name: reports
spec:
  template:
    spec:
      replicas: 2
      selector:
        matchLabels: {app: reports}
      template:
        metadata:
          labels: {app: reports}
        spec:
          containers:
          - name: app
            image: nginx:1.27
            envFrom:
            - secretRef: {name: reports}
