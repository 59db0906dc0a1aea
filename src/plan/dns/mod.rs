//! The DNS records that a Service or an Ingress should have.
