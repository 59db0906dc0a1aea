apiVersion: core.kubefed.io/v1beta1
kind: KubeFedCluster
metadata: {name: a, labels: {region: us, environment: production}}
---
apiVersion: core.kubefed.io/v1beta1
kind: KubeFedCluster
metadata: {name: b, labels: {region: eu, environment: production}}
---
apiVersion: core.kubefed.io/v1beta1
kind: KubeFedCluster
metadata: {name: c, labels: {region: cn, environment: staging}}
