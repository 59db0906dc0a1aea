# Enough of external-dns's kind for a server to store it. Install the real one with external-dns.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dnsendpoints.externaldns.k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, for tests
spec:
  group: externaldns.k8s.io
  names: {kind: DNSEndpoint, plural: dnsendpoints}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
