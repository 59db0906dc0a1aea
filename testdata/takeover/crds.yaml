# Three CRDs in the style of KubeFed v0.10, with no rules or defaults. Names that begin with "fork" are a fork's.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kubefedconfigs.core.kubefed.io}
spec:
  group: core.kubefed.io
  names: {kind: KubeFedConfig, plural: kubefedconfigs}
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              scope: {type: string}
              clusterHealthCheck: {type: object, properties: {period: {type: string}}}
              featureGates:
                type: array
                items: {type: object, required: [configuration, name], properties: {name: {type: string}, configuration: {type: string}}}
              forkSetting: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: federatedtypeconfigs.core.kubefed.io}
spec:
  group: core.kubefed.io
  names: {kind: FederatedTypeConfig, plural: federatedtypeconfigs}
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              propagation: {type: string}
              targetType: &reference
                type: object
                properties: {group: {type: string}, version: {type: string}, kind: {type: string}, pluralName: {type: string}, scope: {type: string}}
              federatedType: *reference
          status: {type: object, properties: {observedGeneration: {type: integer}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: federateddeployments.types.kubefed.io}
spec:
  group: types.kubefed.io
  names: {kind: FederatedDeployment, plural: federateddeployments}
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            properties:
              template: {type: object, x-kubernetes-preserve-unknown-fields: true}
              placement: {type: object, properties: {clusterSelector: {type: object}, forkSpread: {type: integer}}}
              overrides: {type: array, items: {type: object, properties: {clusterName: {type: string}}}}
              retainReplicas: {type: boolean}
          status: {type: object, properties: {observedGeneration: {type: integer}}}
  - name: v1alpha1
    served: true
    storage: false
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
