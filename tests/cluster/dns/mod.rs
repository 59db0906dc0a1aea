//! Multi-cluster DNS.
