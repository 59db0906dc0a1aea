# Members labelled region=cn get their own registry, setting and count.
apiVersion: policy.kubefed.io/v1alpha1
kind: OverridePolicy
metadata:
  name: china
spec:
  resourceSelectors:
  - {kind: FederatedDeployment, name: catalog}
  rules:
  - targetClusters:
      clusterSelector:
        matchLabels: {region: cn}
    images:
    - registry: registry.example.cn
    env:
    - {name: REGION, value: cn}
    replicas: 1
    patches:
    - {op: add, path: /spec/minReadySeconds, value: 30}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata:
  name: catalog
spec:
  template:
    spec:
      replicas: 2
      selector:
        matchLabels: {app: catalog}
      template:
        metadata:
          labels: {app: catalog}
        spec:
          containers:
          - name: app
            image: nginx:1.27
  placement:
    clusterSelector: {}
