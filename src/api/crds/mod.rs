//! The CRDs, default types and RBAC of the control plane.
