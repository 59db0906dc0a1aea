apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: Domain
metadata: {name: prod, namespace: kube-federation-system}
domain: example.com
---
apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: ServiceDNSRecord
metadata: {name: web, namespace: shop}
spec:
  domainRef: prod
  dnsPrefix: www
