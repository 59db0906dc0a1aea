spec:
  overrides:
  - clusterName: eu
    clusterOverrides:
    - {path: /spec/replicas, value: 5}
