apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: IngressDNSRecord
metadata: {name: front, namespace: shop}
spec:
  hosts: [shop.example.com]
  recordTTL: 300
