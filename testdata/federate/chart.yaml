---
# Source: gadgets/templates/disabled.yaml
---
# Source: gadgets/templates/gadget.yaml
apiVersion: chart.example.com/v1
kind: Gadget
metadata:
  name: first
spec:
  size: 1
---
# Source: gadgets/crds/gadgets.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gadgetry.chart.example.com
spec:
  group: chart.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgetry}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# Source: gadgets/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations:
    helm.sh/hook: pre-install,pre-delete
    helm.sh/resource-policy: keep
data:
  colour: red
---
# Source: gadgets/templates/cleanup.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: cleanup
  annotations:
    helm.sh/hook: post-delete, pre-rollback
---
# Source: gadgets/templates/tests/connection.yaml
apiVersion: v1
kind: Pod
metadata:
  generateName: connection-
  annotations:
    helm.sh/hook: test
